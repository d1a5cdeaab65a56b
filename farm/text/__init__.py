"""Sentences, languages and shared words: pure functions on strings."""
