from ._cv import UnbiasSVMCV as UnbiasSVMCV
from ._estimator import UnbiasSVM as UnbiasSVM
from ._folds import stratified_folds as stratified_folds
from ._problem import Solution as Solution
from ._rows import Rows as Rows
from ._solve import solve as solve
from ._weights import METHODS as METHODS, SOLVERS as SOLVERS, WORLD as WORLD, Weights as Weights
from ._weights import check_setting as check_setting, Costs as Costs, SOURCES_GRID as SOURCES_GRID
from ._weights import checked_dataset_weights as checked_dataset_weights
from ._weights import weights_by_dataset as weights_by_dataset
