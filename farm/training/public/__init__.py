"""The rows that the shipped heads learn from: cuts of public sets, and model-written, model-labelled answers."""
