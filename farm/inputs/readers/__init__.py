"""One reader for each format: from a row's fields to its claim, evidence and label."""
