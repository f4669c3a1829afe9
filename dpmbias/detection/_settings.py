"""What training is given, and what it returns."""

from dataclasses import dataclass, fields

import numpy as np

from dpmbias._errors import InputError
from dpmbias._params import check_choice, check_integer, check_number
from dpmbias.detection._mixture import Mixture
from dpmbias.features import MAX_INTERVAL
from dpmbias.svm import METHODS, Weights, check_setting

MAX_COMPONENTS = 16


@dataclass(eq=False, repr=False, kw_only=True)
class Settings:
    """What decides a detector's training. `Detector` says what each setting means."""

    method: str = "unbias"
    C1: float = 0.001
    C2: float = 0.003
    lam: float = 0.5
    components: int = 2
    balance_components: bool = False
    cell_size: int = 8
    template_area: float | None = None
    finer_octave: bool | None = None
    interval: int = 10
    rounds: int = 7
    cache_mb: float = 128
    seed: int = 0


def checked_settings(given: Settings) -> Settings:
    """A copy that later changes to a `Detector` don't reach, or `InputError`."""
    settings = Settings(**{field.name: getattr(given, field.name) for field in fields(Settings)})
    check_choice("method", settings.method, METHODS)
    check_setting(settings.C1, settings.C2, settings.lam)
    check_integer("components", settings.components, 1, MAX_COMPONENTS)
    check_choice("balance_components", settings.balance_components, (False, True))
    check_integer("cell_size", settings.cell_size, 2, 64)
    if settings.template_area is not None:
        check_number("template_area", settings.template_area, 0, above=True)
    check_choice("finer_octave", settings.finer_octave, (None, True, False))
    if settings.finer_octave and settings.cell_size % 2:
        raise InputError(f"a finer octave needs an even cell_size, not {settings.cell_size}")
    check_integer("interval", settings.interval, 1, MAX_INTERVAL)
    check_integer("rounds", settings.rounds, 1, 100)
    check_number("cache_mb", settings.cache_mb, 1, 2**20)
    check_integer("seed", settings.seed, 0)
    return settings


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedState:
    """A trained detector of one class. `training_images` are the ids of those images."""

    mixture: Mixture
    weights: Weights
    threshold: float
    unreachable: dict[str, dict[str, int]]
    training_images: np.ndarray
