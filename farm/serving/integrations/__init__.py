"""Thin layers over `check` for other tools. In each, an answer that could not be checked does not pass."""
