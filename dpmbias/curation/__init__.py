"""What can be said of datasets, and mended, without training a model."""

import lazy_loader

__all__ = ["Merged"]
__getattr__, __dir__ = lazy_loader.attach_stub(__name__, __file__)[0], __all__.copy
