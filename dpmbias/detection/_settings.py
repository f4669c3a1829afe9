"""What training is given, and what it returns."""

from dataclasses import dataclass

import numpy as np

from dpmbias._errors import InputError
from dpmbias._params import check_choice, check_integer, check_number
from dpmbias.detection._mixture import Mixture
from dpmbias.features import MAX_INTERVAL
from dpmbias.svm import METHODS, Weights, check_setting

MAX_COMPONENTS = 16


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A detector's settings, checked. `Detector` says what each means."""

    method: str
    C1: float
    C2: float
    lam: float
    components: int
    balance_components: bool
    cell_size: int
    template_area: float | None
    finer_octave: bool | None
    interval: int
    rounds: int
    cache_mb: float
    seed: int

    def __post_init__(self) -> None:
        check_choice("method", self.method, METHODS)
        check_setting(self.C1, self.C2, self.lam)
        check_integer("components", self.components, 1, MAX_COMPONENTS)
        check_choice("balance_components", self.balance_components, (False, True))
        check_integer("cell_size", self.cell_size, 2, 64)
        if self.template_area is not None:
            check_number("template_area", self.template_area, 0, above=True)
        check_choice("finer_octave", self.finer_octave, (None, True, False))
        if self.finer_octave and self.cell_size % 2:
            raise InputError(f"a finer octave needs an even cell_size, not {self.cell_size}")
        check_integer("interval", self.interval, 1, MAX_INTERVAL)
        check_integer("rounds", self.rounds, 1, 100)
        check_number("cache_mb", self.cache_mb, 1, 2**20)
        check_integer("seed", self.seed, 0)


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedState:
    """A trained detector of one class. `training_images` are the ids of those images."""

    mixture: Mixture
    weights: Weights
    threshold: float
    unreachable: dict[str, dict[str, int]]
    training_images: np.ndarray
