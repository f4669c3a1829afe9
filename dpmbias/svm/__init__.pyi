from ._cv import UnbiasSVMCV as UnbiasSVMCV
from ._estimator import UnbiasSVM as UnbiasSVM
from ._weights import Weights as Weights
