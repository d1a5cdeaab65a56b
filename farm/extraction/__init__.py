"""The text of documents and records, as a person sees it."""

READERS_VERSION = 2
"""It is raised whenever the same bytes would give other passages."""
