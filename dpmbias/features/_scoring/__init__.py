"""Templates against pyramids, and against windows stored as bytes."""
