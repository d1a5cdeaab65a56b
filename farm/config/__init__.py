"""Committee and policy files."""
