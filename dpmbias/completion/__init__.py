"""Completing labels: the teacher that finds what a dataset lacks, and the merge that uses it."""

import lazy_loader

__all__ = ["merge"]
__getattr__, __dir__ = lazy_loader.attach_stub(__name__, __file__)[0], __all__.copy
