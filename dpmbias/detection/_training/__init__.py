"""Training a detector. Start with `recipe`."""
