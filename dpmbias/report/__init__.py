"""The audit: what happens if these datasets are merged?"""

import lazy_loader

__all__ = ["Audit", "Finding", "audit"]
__getattr__, __dir__ = lazy_loader.attach_stub(__name__, __file__)[0], __all__.copy
