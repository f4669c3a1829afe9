"""The linear SVMs under every method."""
