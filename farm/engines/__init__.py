"""Engines turn prompts into label probabilities or text. They import and run without Ray."""
