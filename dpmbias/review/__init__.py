"""Judging proposed fixes by eye, in a page that is served from this machine."""

import lazy_loader

__all__: list[str] = []
__getattr__, __dir__ = lazy_loader.attach_stub(__name__, __file__)[0], __all__.copy
