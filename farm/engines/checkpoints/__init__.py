"""A model's files: fetching them, sizing the model from its config, checking the weights and cutting them short."""
