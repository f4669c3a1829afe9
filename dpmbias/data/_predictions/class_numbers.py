"""Which class each number of a results file means.

The file does not say. The likely numberings are tried in turn, and the labels on which the
detections lie refute a wrong one, so that classes are never shifted silently.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dpmbias._errors import InputError, worded
from dpmbias.data._classes import ClassSpec, normalize_label
from dpmbias.data._dataset import Dataset, class_order
from dpmbias.data._detections import Detections
from dpmbias.data._predictions.files import Results
from dpmbias.data._sample import Sample

_IMAGES_TRIED = 2000
_SAME_SIDE = 0.7  # a detection lies on a label if they share this much of their width and height
_LEAST_BOXES = 5  # so many detections on another class refute a numbering,
_LEAST_SHARE = 0.8  # if they are this share of those that lie on any label
_log = logging.getLogger(__name__)


class Numbering(NamedTuple):
    """`is_stated` if a file gives these numbers; otherwise they are a guess."""

    names: Mapping[int, str]
    source: str
    is_stated: bool


def name_classes(
    found: Mapping[Sample, Detections],
    results: Results,
    dataset: Dataset,
    classes: Sequence[ClassSpec],
) -> Mapping[int, str]:
    """The name of each number in the column "class" of `found`."""
    written = set().union(*(one.data["class"] for one in found.values()))
    used = {label for label in written if isinstance(label, int)}
    if not used:
        return {}
    fitting = [each for each in _numberings(results, dataset, classes) if used <= each.names.keys()]
    if not fitting:
        raise InputError(
            f"{results.path}: has class numbers up to {max(used)}, which {dataset.name} does not "
            f"name; {_advice()}"
        )
    lies_on = _labels_under(found)
    doubts = [_refuted(each, lies_on, dataset, classes) for each in fitting]
    chosen = doubts.index(None) if None in doubts else 0
    if doubts[chosen] and not fitting[chosen].is_stated:
        raise InputError(f"{results.path}: {doubts[0]}; {_advice()}")
    if doubts[0] and fitting[0].is_stated:
        _log.warning("%s: %s", results.path, doubts[0])
    _log.info("%s: class numbers follow %s", results.path, fitting[chosen].source)
    return fitting[chosen].names


def _numberings(
    results: Results, dataset: Dataset, classes: Sequence[ClassSpec]
) -> Iterator[Numbering]:
    if results.names:
        yield Numbering(results.names, "the names beside them", True)
        return
    is_coco = results.format.startswith("coco")
    if is_coco and (ids := dataset.load_report.category_ids):
        yield Numbering(ids, f"the category ids of {dataset.name}", True)
    is_declared = bool(dataset.load_report.declared_classes)
    own = class_order(dataset), f"the classes of {dataset.name}", is_declared and not is_coco
    given = [spec.name for spec in classes], worded("classes", "--class"), False
    for names, source, is_stated in [own, given] if is_declared else [given, own]:
        for start in [1, 0] if is_coco else [0]:
            numbers = dict(enumerate(names, start))
            yield Numbering(numbers, f"the order of {source}, from {start}", is_stated)


def _labels_under(found: Mapping[Sample, Detections]) -> dict[int, Counter[str]]:
    """For each number, the labels whose best detection has it."""
    lies_on: dict[int, Counter[str]] = defaultdict(Counter)
    for sample in list(found)[:: 1 + len(found) // _IMAGES_TRIED]:
        one, labelled = found[sample], sample.boxes[:, None]
        starts, ends = one.boxes[:, :2], one.boxes[:, 2:]
        shared = np.minimum(ends, labelled[..., 2:]) - np.maximum(starts, labelled[..., :2])
        around = np.maximum(ends, labelled[..., 2:]) - np.minimum(starts, labelled[..., :2])
        close = (shared > _SAME_SIDE * around).all(axis=2)
        for row in np.flatnonzero(close.any(axis=1)):
            if (label := sample.labels[row]) is not None:
                best = np.where(close[row], one.scores, -np.inf).argmax()
                lies_on[one.data["class"][best]][label] += 1
    return lies_on


def _refuted(
    numbering: Numbering,
    lies_on: Mapping[int, Counter[str]],
    dataset: Dataset,
    classes: Sequence[ClassSpec],
) -> str | None:
    for number, labels in lies_on.items():
        name = numbering.names.get(number)
        label, count = labels.most_common(1)[0]
        if name is None or count < max(_LEAST_BOXES, _LEAST_SHARE * labels.total()):
            continue
        spec = next((each for each in classes if each.matches(name)), ClassSpec((name,)))
        has_own_number = normalize_label(label) in map(normalize_label, numbering.names.values())
        if not spec.matches(label) and (dataset.knows(spec) or has_own_number):
            return (
                f"by {numbering.source}, class {number} is {name!r}, "
                f"but {count} of its detections lie on {label!r}"
            )
    return None


def _advice() -> str:
    each = worded("classes= with each", "a --class for each")
    return f"give {each} of the model's classes, in its order"
