"""Overlap, matching, average precision and intervals."""

import lazy_loader

__all__ = [
    "METRICS",
    "Evaluation",
    "ImageMatches",
    "Interval",
    "average_precision",
    "iou",
    "match_detections",
    "ranking_ap",
]
__getattr__, __dir__ = lazy_loader.attach_stub(__name__, __file__)[0], __all__.copy
