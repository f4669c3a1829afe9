"""A detector's classes in a model file. docs/models.md describes the formats."""

from collections.abc import Iterator, Sequence
from itertools import count, pairwise
from typing import Any

import numpy as np

from dpmbias._modelfile import ModelFile
from dpmbias._params import check_integer, check_number
from dpmbias.data import ClassSpec
from dpmbias.detection._calibration import Calibration
from dpmbias.detection._feature_maps import FeatureMap, HogMap, NetworkMap
from dpmbias.detection._feature_maps.hog import FEWEST_OCTAVES, MOST_OCTAVES
from dpmbias.detection._feature_maps.network import LARGEST_SIDE, NetworkInput
from dpmbias.detection._mixture import MAX_TEMPLATE_SIDE, Mixture
from dpmbias.detection._parts import MAX_COMPONENTS, MAX_PARTS, NO_PARTS, Parts
from dpmbias.detection._refinement import LAYER_SIZES, Layers, Refinement, SideModel
from dpmbias.detection._regression import PartRegression, RootRegression
from dpmbias.detection._rescoring import overlap_layer_sizes
from dpmbias.detection._settings import ClassModel, TrainingBox
from dpmbias.features import Network, Projection
from dpmbias.svm import WORLD

Arrays = dict[str, np.ndarray]


def store_classes(models: Sequence[ClassModel]) -> tuple[dict[str, Any], Arrays]:
    """Header fields and arrays. What classes share is stored once, and referred to."""
    maps = list(dict.fromkeys(model.mixture.features for model in models))
    sides = list(dict.fromkeys(model.refinement.sides for model in models if model.refinement))
    classes = [
        {
            "class": str(model.spec),
            "feature_map": maps.index(model.mixture.features),
            "shapes": model.mixture.shapes.tolist(),
            "overhangs": model.mixture.overhangs.tolist(),
            "parts": _store_parts(model),
            "unreachable": model.unreachable,
            "calibrations": {
                name: {
                    "threshold": its.threshold,
                    "slopes": its.slopes.tolist(),
                    "offsets": its.offsets.tolist(),
                    "by_probability": its.by_probability,
                }
                for name, its in model.calibrations.items()
            },
            "side_model": model.refinement and sides.index(model.refinement.sides),
            "rewarded": {
                key: [[[f"{each.image:016x}", each.box] for each in row] for row in rows]
                for key, rows in model.rewarded.items()
            },
        }
        for model in models
    ]
    arrays = {}
    if coverages := [model.refinement.coverage for model in models if model.refinement]:
        arrays["coverage"] = np.stack(coverages)
    for number, side_model in enumerate(sides):
        arrays[f"nearness_{number}"] = side_model.nearness
        for name, layers in (("side", side_model.layers), ("overlap", side_model.overlap_layers)):
            arrays |= {f"{name}_layer_{number}_{k}": each for k, each in enumerate(layers)}
    if roots := [m.regression for m in models if isinstance(m.regression, RootRegression)]:
        arrays["regression"] = np.hstack([regression.vectors for regression in roots])
    described = [_store_map(each, number, arrays) for number, each in enumerate(maps)]
    return {"classes": classes, "feature_maps": described}, arrays


def _store_parts(model: ClassModel) -> dict[str, Any] | None:
    if not (parts := model.mixture.parts):
        return None
    regression = model.regression if isinstance(model.regression, PartRegression) else None
    return {
        "shape": parts.shape,
        "anchors": parts.anchors[:, 0].tolist(),
        "finest_offsets": parts.finest_offsets.tolist(),
        "box_prediction": regression and regression.matrices.tolist(),
    }


def _store_map(features: FeatureMap, number: int, arrays: Arrays) -> dict[str, Any]:
    if isinstance(features, HogMap):
        return {"kind": "hog", **vars(features)}
    assert isinstance(features, NetworkMap)
    projection, network = features.projection, features.source.network
    arrays[f"projection_{number}"] = np.vstack([projection.matrix, projection.offset])
    named = {"name": network.name, "fingerprint": network.fingerprint}
    return {"kind": "network", **named, "short_side": features.source.short_side}


def restore_classes(stored: ModelFile) -> list[ClassModel]:
    header = stored.header if stored.header["format_version"] > 1 else _from_format_1(stored)
    networks: dict[tuple[str, str], Network] = {}
    maps = [_restore_map(its, k, stored, networks) for k, its in enumerate(header["feature_maps"])]
    if not header["classes"] or len({type(each) for each in maps}) != 1:
        raise ValueError("it has no classes, or no one kind of features")
    mixtures = [_mixture(its, maps[its["feature_map"]]) for its in header["classes"]]
    regressions: Sequence[RootRegression | None] = [None] * len(mixtures)
    if "regression" in stored.arrays:
        ends = np.cumsum([mixture.size for mixture in mixtures])
        vectors = stored.array("regression", (4, ends[-1])).astype(np.float32)
        regressions = list(map(RootRegression, np.hsplit(vectors, ends[:-1])))
    refinements, patches = _refinements(header["classes"], mixtures, stored), []
    if "patches" in stored.arrays:
        patches = list(stored.array("patches", (None, None, None, 3), "u"))
    return [
        ClassModel(
            spec=ClassSpec.parse(its["class"]),
            mixture=mixture,
            calibrations={
                name: _calibration(its["calibrations"][name], len(mixture.shapes))
                for name in (WORLD, *header["datasets"])
            },
            unreachable=dict(its["unreachable"]),
            regression=_box_prediction(its["parts"], mixture) if mixture.parts else regression,
            refinement=next(refinements),
            rewarded={
                key: [list(map(_training_box, rows[c])) for c in range(len(mixture.shapes))]
                for key, rows in its.get("rewarded", {}).items()
            },
            patches={
                key: [[patches[k] for k in rows[c]] for c in range(len(mixture.shapes))]
                for key, rows in its.get("patches", {}).items()
            },
        )
        for its, mixture, regression in zip(header["classes"], mixtures, regressions, strict=True)
    ]


def _training_box(its: list[Any]) -> TrainingBox:
    x0, y0, x1, y1 = np.asarray_chkfinite(its[1], float).tolist()
    return TrainingBox(int(its[0], 16), (x0, y0, x1, y1))


def _refinements(
    classes: list[dict[str, Any]], mixtures: Sequence[Mixture], stored: ModelFile
) -> Iterator[Refinement | None]:
    """Each class's. The rows of "coverage" belong to the classes that have a side model."""
    sides: dict[int, SideModel] = {}
    rows = count()
    for its, mixture in zip(classes, mixtures, strict=True):
        if (number := its.get("side_model")) is None:
            yield None
            continue
        if not isinstance(mixture.features, NetworkMap):
            raise ValueError("it refines boxes without a network")
        inputs = len(mixture.features.projection.matrix) + 1
        if number not in sides:
            overlap_sizes = overlap_layer_sizes(mixture.features.channels)
            sides[number] = SideModel(
                stored.array(f"nearness_{number}", (inputs, 4)),
                _layers(stored, f"side_layer_{number}", LAYER_SIZES),
                _layers(stored, f"overlap_layer_{number}", overlap_sizes),
            )
        yield Refinement(sides[number], stored.array("coverage", (None, inputs))[next(rows)])


def _layers(stored: ModelFile, name: str, sizes: Sequence[int]) -> Layers:
    return tuple(
        stored.array(f"{name}_{k}", (before + 1, after))
        for k, (before, after) in enumerate(pairwise(sizes))
    )


def _from_format_1(stored: ModelFile) -> dict[str, Any]:
    """One class on HOG, at each image's own size, with one threshold and no probabilities."""
    header, cell_size = stored.header, stored.header["settings"]["cell_size"]
    shapes, overhangs = (stored.array(name, (None, 2), "i") for name in ("shapes", "overhangs"))
    unknown = [None] * len(shapes)
    calibration = {"threshold": header["threshold"], "slopes": unknown, "offsets": unknown}
    hog = HogMap(cell_size, bool(header["finer_octave"]) and cell_size % 2 == 0)
    only = {
        "class": header["class"],
        "feature_map": 0,
        "shapes": shapes,
        "overhangs": overhangs,
        "unreachable": header["unreachable"],
        "calibrations": dict.fromkeys((WORLD, *header["datasets"]), calibration),
        "parts": None,
    }
    return header | {"classes": [only], "feature_maps": [{"kind": "hog", **vars(hog)}]}


def _restore_map(
    its: dict[str, Any], number: int, stored: ModelFile, networks: dict[tuple[str, str], Network]
) -> FeatureMap:
    if its["kind"] == "hog":
        check_integer("stride", its["stride"], 2, 64)
        check_integer("octaves", its["octaves"], FEWEST_OCTAVES, MOST_OCTAVES)
        if its["short_side"] is not None:
            check_number("short_side", its["short_side"], 0, above=True)
        finer_octave, part_octave = (
            bool(its[name]) and its["stride"] % 2 == 0 for name in ("finer_octave", "part_octave")
        )
        return HogMap(its["stride"], finer_octave, its["octaves"], its["short_side"], part_octave)
    if its["kind"] != "network":
        raise ValueError(f"unknown kind of features {its['kind']!r}")
    check_integer("short_side", its["short_side"], 1, LARGEST_SIDE)
    rows = stored.array(f"projection_{number}", (None, None)).astype(np.float32)
    if len(rows) < 2 or rows.shape[1] not in range(32, 1025, 32):
        raise ValueError("its projection has an impossible shape")
    named = its["name"], its["fingerprint"]
    source = NetworkInput(networks.setdefault(named, Network(*named)), its["short_side"])
    return NetworkMap(source, Projection(rows[:-1], rows[-1]))


def _mixture(its: dict[str, Any], features: FeatureMap) -> Mixture:
    shapes, overhangs = (np.array(its[name], np.int64) for name in ("shapes", "overhangs"))
    if not (
        shapes.shape == overhangs.shape == (len(shapes), 2)
        and 0 < len(shapes) <= MAX_COMPONENTS
        and ((shapes > 2 * features.context) & (shapes <= MAX_TEMPLATE_SIDE)).all()
        and ((overhangs >= 0) & (overhangs <= shapes)).all()
    ):
        raise ValueError("its template shapes are impossible")
    if (its["parts"] is not None) != getattr(features, "part_octave", False):
        raise ValueError("its parts and its pyramid don't go together")
    parts = NO_PARTS if its["parts"] is None else _parts(its["parts"], shapes)
    return Mixture(shapes, overhangs, features, parts)


def _parts(its: dict[str, Any], roots: np.ndarray) -> Parts:
    rows, columns = map(int, its["shape"])
    anchors = np.array(its["anchors"], np.int64).reshape(len(roots), -1, 2)
    offsets = np.array(its["finest_offsets"], float).reshape(len(roots))
    inside = (anchors >= 0) & (anchors <= 2 * roots[:, None] - [rows, columns])
    if not (
        min(rows, columns) > 0
        and 0 < anchors.shape[1] <= MAX_PARTS
        and inside.all()
        and np.isfinite(offsets).all()
    ):
        raise ValueError("its parts are impossible")
    return Parts.anchored((rows, columns), anchors, roots, offsets)


def _box_prediction(its: dict[str, Any], mixture: Mixture) -> PartRegression | None:
    if its["box_prediction"] is None:
        return None
    shape = len(mixture.shapes), 2, 2 * len(mixture.parts) + 3, 4
    return PartRegression(np.asarray_chkfinite(its["box_prediction"], float).reshape(shape))


def _calibration(its: dict[str, Any], components: int) -> Calibration:
    check_number("threshold", its["threshold"], -np.inf)
    slopes, offsets = (
        np.array(its[name], float).reshape(components) for name in ("slopes", "offsets")
    )
    by_probability = its.get("by_probability", False) is True
    if by_probability and not (np.isfinite([slopes, offsets]).all() and slopes.min() > 0):
        raise ValueError("its probabilities are impossible")
    return Calibration(its["threshold"], slopes, offsets, by_probability)
