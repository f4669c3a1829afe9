"""What the Unbias SVM is given and what it learns, apart from the solver: these need no Numba."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dpmbias._errors import InputError
from dpmbias._params import check_choice, check_number

WORLD = "world"
METHODS = ("unbias", "pooled", "multitask")
SOLVERS = ("dual", "sgd")
# Tommasi et al., "A Deeper Look at Dataset Bias", section 1 of the supplement.
SOURCES_GRID: dict[str, list[float]] = {
    "C1": [1e2, 1e3, 1e4],
    "C2": [10, 20, 40, 60, 80, 100],
    "lam": [0.5, 1, 5, 10],
}


@dataclass(frozen=True, eq=False)
class Weights:
    """What the Unbias SVM learns. `weights[name]` is w_i = w_vw + Δ_i, or w_vw for "world".

    Attributes
    ----------
    world : ndarray
        w_vw.
    biases : dict of str to ndarray
        Each Δ_i, by its dataset's name. A pooled model's are zero.
    """

    world: np.ndarray
    biases: dict[str, np.ndarray]

    @property
    def names(self) -> tuple[str, ...]:
        """Every name that can be looked up: "world", then the datasets."""
        return (WORLD, *self.biases)

    def __getitem__(self, name: str) -> np.ndarray:
        if not isinstance(name, str) or name not in self.names:
            raise InputError(f"the model has no weights {name!r}; it has {', '.join(self.names)}")
        return self.world if name == WORLD else self.world + self.biases[name]


class Costs(NamedTuple):
    """C1, C2 and λ of the Unbias objective. With C2 = 0 it is the ordinary SVM."""

    C1: float
    C2: float = 0.0
    lam: float = 1.0

    def scaled(self, factor: float) -> "Costs":
        return Costs(self.C1 * factor, self.C2 * factor, self.lam)

    def for_method(self, method: str) -> "Costs":
        """The costs that one of `METHODS` trains with. The baselines have C = C1 + C2."""
        total = self.C1 + self.C2
        C1, C2 = {"unbias": self[:2], "pooled": (total, 0.0), "multitask": (0.0, total)}[method]
        return Costs(C1, C2, self.lam)


def check_setting(C1: float, C2: float, lam: float, method: str = "unbias") -> None:
    check_choice("method", method, METHODS)
    check_number("C1", C1, 0)
    check_number("C2", C2, 0)
    check_number("lam", lam, 0)
    if C1 + C2 == 0:
        raise InputError("C1 and C2 can't both be 0")
    if lam == 0 and Costs(C1, C2).for_method(method).C1 == 0:
        raise InputError("with lam = 0, the multitask SVM (C1 = 0) would learn no shared weights")


def checked_dataset_weights(given: object) -> dict[str, float] | None:
    """A copy of a model's `dataset_weights`, or `InputError`."""
    if given is None:
        return None
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise InputError(
            f"dataset_weights must be a dict from a dataset's name to a number, not {given!r}"
        )
    for name, weight in given.items():
        check_number(f"the weight of {name}", weight, 0, above=True)
    return {name: float(weight) for name, weight in given.items()}


def weights_by_dataset(given: Mapping[str, float] | None, names: Sequence[str]) -> np.ndarray:
    """How many times an example of each of the datasets `names` counts."""
    weights = given or {}
    for name in weights:
        check_choice("a name in dataset_weights", name, names)
    return np.array([weights.get(name, 1.0) for name in names])
