"""Training a detector. `run` is the recipe."""
