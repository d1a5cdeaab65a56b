"""Live evidence: fetched once, pinned, and read from the pin ever after."""
