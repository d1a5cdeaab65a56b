"""Models that someone else hosts, behind an OpenAI-compatible API."""
