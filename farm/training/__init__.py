"""Fits heads on labelled rows."""
