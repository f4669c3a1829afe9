"""Whole-image classification."""

import lazy_loader

from dpmbias.features import CacheUsage, cache_usage, clear_cache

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
