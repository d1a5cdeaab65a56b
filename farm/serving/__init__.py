"""`astral serve`: members for hire, verdicts and judgments, over HTTP."""
