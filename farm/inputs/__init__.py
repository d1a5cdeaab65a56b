"""Reads files of claims and evidence."""
