"""Felzenszwalb's HOG, of one image and as a pyramid."""
