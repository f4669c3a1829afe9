"""Experiments that return plain result tables."""

import lazy_loader

__all__ = ["StudyResult", "Table", "compare_adaptation", "study"]
__getattr__, __dir__ = lazy_loader.attach_stub(__name__, __file__)[0], __all__.copy
