"""The check and the audit: what is wrong with these datasets, and what if they are merged?"""

import lazy_loader

__all__ = ["Audit", "Check", "Finding", "audit", "check"]
__getattr__, __dir__ = lazy_loader.attach_stub(__name__, __file__)[0], __all__.copy
