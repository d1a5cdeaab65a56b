"""Benchmarks by name, and the downloads of the public ones."""
