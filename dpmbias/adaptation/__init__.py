"""Unsupervised domain adaptation on feature matrices."""

import lazy_loader

__all__ = [
    "AdaptationMachine",
    "Discovery",
    "GeodesicFlow",
    "Landmarks",
    "NoAdaptation",
    "Reshape",
    "ReshapeAlignment",
    "ReshapeMachine",
    "ReshapeUnbias",
    "SelfLabelling",
    "SubspaceAlignment",
    "Unbias",
    "disagreement_dimension",
    "discover_domains",
    "standardize",
]
__getattr__, __dir__ = lazy_loader.attach_stub(__name__, __file__)[0], __all__.copy
