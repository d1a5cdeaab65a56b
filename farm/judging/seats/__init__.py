"""What can stand behind a seat: a local model, an endpoint or a recording."""
