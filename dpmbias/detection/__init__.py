"""The deformable part model."""

import lazy_loader

__all__ = ["Detection", "Detections", "Detector", "Explanation"]
__getattr__, __dir__ = lazy_loader.attach_stub(__name__, __file__)[0], __all__.copy
