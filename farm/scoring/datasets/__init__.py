"""Benchmarks by name: downloads of the public ones, and generators of the synthetic ones."""
