"""A file of any type as raw rows."""
