"""What training is given, and what it returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import NamedTuple

import numpy as np

from dpmbias._errors import InputError
from dpmbias._params import check_choice, check_integer, check_number
from dpmbias.data import ClassSpec
from dpmbias.detection._calibration import Calibration
from dpmbias.detection._feature_maps.network import LARGEST_SIDE
from dpmbias.detection._mixture import Mixture
from dpmbias.detection._parts import MAX_COMPONENTS, MAX_PARTS
from dpmbias.detection._refinement import Refinement
from dpmbias.detection._regression import BoxRegression
from dpmbias.features import MAX_INTERVAL, NETWORK_NAMES, MapFunction, names_network
from dpmbias.svm import METHODS, Weights, check_setting, checked_dataset_weights

HOG = "hog"
PATCHES = 4  # training boxes that picture each of a network's templates


@dataclass(eq=False, repr=False, kw_only=True)
class Settings:
    """What decides a detector's training. `Detector` says what each setting means."""

    features: str | MapFunction = HOG
    method: str = "unbias"
    C1: float = 0.001
    C2: float = 0.003
    lam: float = 0.5
    dataset_weights: Mapping[str, float] | None = None
    components: int = 2
    parts: int = 0
    balance_components: bool | None = None
    cell_size: int = 8
    template_area: float | None = None
    working_size: int | None = None
    interval: int = 10
    rounds: int = 7
    cache_mb: float = 128
    seed: int = 0


def checked_settings(given: Settings) -> Settings:
    """A copy that later changes to a `Detector` don't reach, or `InputError`."""
    settings = Settings(**{each.name: getattr(given, each.name) for each in fields(Settings)})
    check_choice("method", settings.method, METHODS)
    check_setting(settings.C1, settings.C2, settings.lam)
    settings.dataset_weights = checked_dataset_weights(settings.dataset_weights)
    check_integer("components", settings.components, 1, MAX_COMPONENTS)
    check_choice("balance_components", settings.balance_components, (None, False, True))
    check_integer("parts", settings.parts, 0, MAX_PARTS)
    check_integer("cell_size", settings.cell_size, 2, 64)
    if settings.template_area is not None:
        check_number("template_area", settings.template_area, 0, above=True)
    if settings.parts and settings.cell_size % 2:
        raise InputError(f"parts need an even cell_size, not {settings.cell_size}")
    if settings.working_size is not None:
        check_integer("working_size", settings.working_size, 64, LARGEST_SIDE)
    if not (isinstance(settings.features, str) and settings.features == HOG):
        _check_network(settings)
    check_integer("interval", settings.interval, 1, MAX_INTERVAL)
    check_integer("rounds", settings.rounds, 1, 100)
    check_number("cache_mb", settings.cache_mb, 1, 2**20)
    check_integer("seed", settings.seed, 0)
    return settings


def _check_network(settings: Settings) -> None:
    if not (callable(settings.features) or names_network(settings.features)):
        raise InputError(
            f"a detector's features must be {HOG}, {NETWORK_NAMES} or, in Python, a function; "
            f"not {settings.features!r}"
        )
    if settings.parts:
        raise InputError("parts are for HOG; a network's map is too coarse to place them on")
    if settings.cell_size != Settings.cell_size:
        raise InputError("cell_size is for HOG; with a network, set the working size")


class TrainingBox(NamedTuple):
    """A box, and its image's number from `image_ids`."""

    image: int
    box: tuple[float, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassModel:
    """All that training learns of one class, but for its weights.

    `calibrations` has an entry for w_vw and for each w_i. A model of format 1 has no `regression`.
    `rewarded` is for figures of a network's templates: see `rewarded_boxes`. A file of format 2
    holds those boxes' pixels instead, which become `patches` and are not saved again.
    """

    spec: ClassSpec
    mixture: Mixture
    calibrations: dict[str, Calibration]
    unreachable: dict[str, dict[str, int]]
    regression: BoxRegression | None = None
    refinement: Refinement | None = None
    rewarded: dict[str, list[list[TrainingBox]]] = field(default_factory=dict)
    patches: dict[str, list[list[np.ndarray]]] = field(default_factory=dict)


class FittedState(NamedTuple):
    """A trained detector of one class. `training_images` are the ids of those images."""

    model: ClassModel
    weights: Weights
    training_images: np.ndarray
