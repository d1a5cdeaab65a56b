"""Which models to seat, worked out from the judgments of a scored run."""
