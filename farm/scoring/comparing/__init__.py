"""Holds one run against another, or against its labels."""
