"""Dense SIFT, coded by LLC and pooled over a spatial pyramid."""
