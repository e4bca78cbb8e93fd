"""Running the models that are built into transformers."""
