"""Whole-image classification."""

import lazy_loader

__all__ = [
    "CacheUsage",
    "ClassScores",
    "Classifier",
    "SiftEncoder",
    "TimmEncoder",
    "cache_usage",
    "clear_cache",
]
__getattr__, __dir__ = lazy_loader.attach_stub(__name__, __file__)[0], __all__.copy
