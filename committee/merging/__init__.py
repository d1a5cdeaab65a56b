"""Merges speculative branches only when the merge closure has a quorum."""
