"""What makes the `torch` engine fast on a CPU."""
