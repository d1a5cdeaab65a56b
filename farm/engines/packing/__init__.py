"""Prompts laid end to end for the `torch` engine, so that nothing is padded."""
