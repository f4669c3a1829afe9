"""The inner loops of the search for copies: blobs, their gradients, and nearest descriptors."""
