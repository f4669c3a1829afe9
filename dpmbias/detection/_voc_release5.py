"""The star models of voc-release5 (Girshick, Felzenszwalb and McAllester), from .mat files."""

import os
from typing import Any, NamedTuple

import numpy as np

from dpmbias._errors import InputError
from dpmbias._files import PathLike
from dpmbias.data import ClassSpec, read_mat
from dpmbias.detection._calibration import Calibration
from dpmbias.detection._feature_maps import HogMap
from dpmbias.detection._mixture import INTERCEPT_FEATURE, MAX_TEMPLATE_SIDE, Mixture, overhangs_for
from dpmbias.detection._parts import NO_PARTS, Parts
from dpmbias.detection._regression import PartRegression
from dpmbias.detection._settings import ClassModel, FittedState, Settings, checked_settings
from dpmbias.features import FEATURES, mirror_hog
from dpmbias.svm import WORLD, Weights

Struct = dict[str, Any]


class _Unsupported(Exception):
    """A whole model, of a kind that is not read."""


class _Rule(NamedTuple):
    """One side of a component. A cost multiplies dy², dy, dx², dx and 1, as in `Parts.costs`."""

    root: np.ndarray
    parts: np.ndarray
    anchors: np.ndarray
    costs: np.ndarray
    intercept: float
    finest_offset: float


def read_star_model(path: PathLike) -> tuple[Settings, FittedState]:
    found = read_mat(os.fspath(path), wanted=("model",)).get("model")
    model = found[0] if isinstance(found, list) and found and isinstance(found[0], dict) else {}
    try:
        if not {"rules", "symbols", "filters", "start"} <= model.keys():
            raise _Unsupported("is not a voc-release5 model: it has no `model` with rules")
        if "blocks" not in model:
            raise _Unsupported("is a model of voc-release4 or older; only voc-release5's are read")
        if model["type"] != "M":
            raise _Unsupported("is a grammar model of voc-release5; only its star models are read")
        return _convert(model)
    except _Unsupported as error:
        raise InputError(f"{path}: {error}") from None
    except (LookupError, ValueError, TypeError, AttributeError, ArithmeticError) as error:
        raise InputError(f"{path}: damaged voc-release5 model: {error!r}") from error


def _convert(model: Struct) -> tuple[Settings, FittedState]:
    rules = [_rule(model, rule) for rule in _entry(model["rules"], model["start"])]
    plain, mirrors = rules[::2], rules[1::2]
    if len(plain) != len(mirrors) or not all(map(_are_mirrors, plain, mirrors)):
        raise _Unsupported("its components are not mirrored pairs, as voc-release5 trains them")
    if len({rule.parts.shape for rule in plain}) != 1:
        raise _Unsupported("its components differ in the number or size of their parts")
    count, cell = len(plain[0].parts), int(model["sbin"].item())
    interval = int(model["interval"].item())
    settings = checked_settings(
        Settings(components=len(plain), parts=count, cell_size=cell, interval=interval)
    )

    shapes = np.array([rule.root.shape[:2] for rule in plain])
    # Their extra octave has cells of a quarter the size. Doubling the image gives the same grid.
    octaves = int(bool(model["features"][0]["extra_octave"].item()))
    features = HogMap(cell, octaves=octaves, part_octave=count > 0)
    parts = NO_PARTS
    if count:
        anchors = np.array([rule.anchors for rule in plain])
        offsets = np.array([rule.finest_offset for rule in plain])
        parts = Parts.anchored(plain[0].parts.shape[1:3], anchors, shapes, offsets)
        if (parts.anchors < 0).any() or (anchors + parts.shape > 2 * shapes[:, None]).any():
            raise _Unsupported("some of its parts are anchored outside their root")
    mixture = Mixture(shapes, overhangs_for(shapes), features, parts)

    vector = np.zeros(mixture.size)
    for rule, root, block in zip(
        plain, mixture.templates(vector), mixture.part_blocks(vector), strict=True
    ):
        root[:] = rule.root
        parts.filters(block)[:] = rule.parts
        parts.set_costs(block, rule.costs)
    vector[mixture.offsets + mixture.lengths] = [r.intercept / INTERCEPT_FEATURE for r in plain]
    unknown, threshold = np.full(len(plain), np.nan), float(model["thresh"].item())
    if not np.isfinite([*vector, threshold]).all():
        raise ValueError("it holds values that are not finite")
    converted = ClassModel(
        spec=ClassSpec.parse(model["class"]),
        mixture=mixture,
        calibrations={WORLD: Calibration(threshold, unknown, unknown)},
        unreachable={},
        regression=_box_prediction(model, len(plain), count),
    )
    return settings, FittedState(converted, Weights(vector, {}), np.empty(0, np.uint64))


def _entry(entries: list[Any], number: Any) -> Any:
    """MATLAB counts from 1."""
    if (index := int(number.item()) - 1) < 0:
        raise IndexError("a number of 0")
    return entries[index]


def _weights(model: Struct, owner: Struct) -> np.ndarray:
    return _entry(model["blocks"], owner["blocklabel"])["w"].astype(np.float64).ravel("F")


def _rule(model: Struct, rule: Struct) -> _Rule:
    bias, filters, costs = float(model["features"][0]["bias"].item()), [], []
    for symbol in rule["rhs"].ravel():
        (deformation,) = _entry(model["rules"], symbol)
        its = _entry(model["filters"], _entry(model["symbols"], deformation["rhs"])["filter"])
        shape = its["size"].ravel().astype(int)
        if shape.max() > MAX_TEMPLATE_SIDE:
            raise _Unsupported(f"it has a filter of over {MAX_TEMPLATE_SIDE} cells a side")
        cells = _weights(model, its).reshape((*shape, FEATURES), order="F")
        filters.append(mirror_hog(cells) if its["flip"].item() else cells)
        # Their displacement runs from the part to its anchor, and ours the other way.
        dx2, dx, dy2, dy = _weights(model, deformation["def"][0])
        dx = -dx if deformation["def"][0]["flip"].item() else dx
        costs.append([dy2, -dy, dx2, -dx, -bias * _weights(model, deformation["offset"][0]).item()])
    anchors = np.array([anchor.ravel() for anchor in rule["anchor"]], np.int64)
    if (
        anchors[0].any()
        or (anchors[1:, 2] != 1).any()
        or len({part.shape for part in filters[1:]}) > 1
    ):
        raise _Unsupported("its parts are not all of one size, an octave finer than the root")
    _, finest, others = _weights(model, rule["loc"][0])
    intercept = bias * _weights(model, rule["offset"][0]).item() + others - costs[0][4]
    parts = np.array(filters[1:]) if filters[1:] else np.empty((0, 1, 1, FEATURES))
    return _Rule(
        filters[0],
        parts,
        anchors[1:, 1::-1],
        np.reshape(costs[1:], (-1, 5)),
        intercept,
        finest - others,
    )


def _are_mirrors(a: _Rule, b: _Rule) -> bool:
    across = 2 * a.root.shape[1] - a.parts.shape[2] - a.anchors[:, 1]
    return (
        np.array_equal(mirror_hog(a.root), b.root)
        and np.array_equal(mirror_hog(a.parts), b.parts)
        and np.array_equal(np.column_stack([a.anchors[:, 0], across]), b.anchors)
        and np.array_equal(a.costs * [1, 1, 1, -1, 1], b.costs)
        and a.intercept == b.intercept
    )


def _box_prediction(model: Struct, components: int, parts: int) -> PartRegression | None:
    """Their box prediction. Without parts it would be a constant shift, and is left out."""
    rules = model.get("bboxpred")
    if not (parts and isinstance(rules, list) and rules):
        return None
    edges = [np.hstack([rule[0][edge] for edge in ("x1", "y1", "x2", "y2")]) for rule in rules]
    matrices = np.array(edges, np.float64).reshape(components, 2, 2 * parts + 3, 4)
    return PartRegression(np.nan_to_num(matrices))
