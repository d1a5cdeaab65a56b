"""Fits assessors on labelled claims or on the built-in probes, and chooses their operating point."""
