"""Between text and tokens: what a model is given, and what is read from its reply or its tags."""
