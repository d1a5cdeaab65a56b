"""The page of any run, and the server on which a person reviews it."""
