"""The Unbias SVM: its solver, its weights and its scikit-learn estimators."""

import lazy_loader

__all__ = ["UnbiasSVM", "UnbiasSVMCV", "Weights"]
__getattr__, __dir__ = lazy_loader.attach_stub(__name__, __file__)[0], __all__.copy
