"""Datasets: their annotation formats, images and splits."""

import lazy_loader

__all__ = ["Annotations", "Dataset", "Sample", "load_dataset", "read_image", "write_dataset"]
__getattr__, __dir__ = lazy_loader.attach_stub(__name__, __file__)[0], __all__.copy
