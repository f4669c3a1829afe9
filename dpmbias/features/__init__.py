"""Arrays to arrays: HOG, pyramids, dense SIFT, LLC and spatial pooling."""

import lazy_loader

__all__ = [
    "Codes",
    "DenseSift",
    "Pyramid",
    "dense_sift",
    "hog",
    "hog_pyramid",
    "learn_vocabulary",
    "llc_codes",
    "mirror_hog",
    "pool_pyramid",
    "vector_path",
    "vector_paths",
]
__getattr__, __dir__ = lazy_loader.attach_stub(__name__, __file__)[0], __all__.copy
