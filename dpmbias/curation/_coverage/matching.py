"""Which detections hit a label, and which are candidates for an object that has none."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dpmbias.curation._label_map import REGION, LabelMap
from dpmbias.curation._pairing import pair_greedily
from dpmbias.data import Detections, Sample
from dpmbias.metrics import FALSE, HIT, Ranking, iou

# The outcomes of mistakes.
CONFUSION = 2  # on a label of another class
FRAGMENT = 3  # a part of a labelled object of its class

HIT_OVERLAP = 0.4  # IoU. It is under the usual 0.5, since datasets draw their boxes differently.
MISPLACED_OVERLAP = 0.15  # IoU from which a label that nothing hits may be a detection's object
OTHER_CLASS_OVERLAP = 0.6  # IoU from which a label of another class is a detection's object

_CANDIDATE = FALSE
_REPEAT_OVERLAP = 0.35  # IoU
_PART = 0.7  # share of a box inside another
_AROUND = 0.8  # share of the other box inside it
_LEAST_AREA = 1e-9  # pixels
_EDGE = 0.01  # share of an image's side within which a box may be cut off

_DETECTION = np.dtype(
    [
        ("image", int),
        ("class", int),
        ("box", float, 4),
        ("score", float),
        ("probability", float),
        ("outcome", np.int8),
        # Of a hit that no edge cuts: the label's width and height over its own, as logarithms.
        ("log_scale", float, 2),
    ]
)
# `by_chance` is the best score that hits the label among another image's detections, put at random.
_LABEL = np.dtype([("image", int), ("class", int), ("by_chance", float)])


class Objects(NamedTuple):
    """Boxes (n, 4) in one image, and the number (n,) of each one's class."""

    boxes: np.ndarray
    classes: np.ndarray


class _Comparison(NamedTuple):
    """A box `repeats` another if it overlaps it much, is a part of it, or lies around it."""

    overlaps: np.ndarray  # IoU
    is_part: np.ndarray
    repeats: np.ndarray


@dataclass(frozen=True, eq=False)
class LabelMatches:
    """A model's hits and candidates in some images, best first, and the labels that it might hit.

    `mistakes` are its detections that the labels refute. All three are structured arrays, whose
    "image" is a position in `samples`.
    """

    samples: list[Sample]
    detections: np.ndarray
    mistakes: np.ndarray
    labels: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["LabelMatches"]) -> "LabelMatches":
        """The matches in several datasets as one, each with only the classes that it labels."""
        samples: list[Sample] = []
        detections, labels = [np.empty(0, _DETECTION)], [np.empty(0, _LABEL)]
        for part in parts:
            own = part.of_classes(set(part.labels["class"].tolist()))
            for rows in (own.detections, own.mistakes, own.labels):
                rows["image"] += len(samples)
            samples += own.samples
            detections += own.detections, own.mistakes
            labels.append(own.labels)
        return _gathered(samples, detections, labels)

    @property
    def classes(self) -> set[int]:
        """Those that the model has detected."""
        return {*self.detections["class"].tolist(), *self.mistakes["class"].tolist()}

    def of_class(self, number: int) -> "LabelMatches":
        return self._where(lambda classes: classes == number)

    def of_classes(self, numbers: Collection[int]) -> "LabelMatches":
        return self._where(lambda classes: np.isin(classes, list(numbers)))

    def _where(self, is_chosen: Callable[[np.ndarray], np.ndarray]) -> "LabelMatches":
        tables = self.detections, self.mistakes, self.labels
        return LabelMatches(self.samples, *(it.compress(is_chosen(it["class"])) for it in tables))

    @property
    def hits(self) -> np.ndarray:
        return self.detections["outcome"] == HIT

    def ap(self) -> float:
        """Average precision at `HIT_OVERLAP`, if every candidate is false; NaN with no labels."""
        positives = np.bincount(self.labels["image"], minlength=len(self.samples))
        return Ranking(
            self.detections["score"], self.hits, self.detections["image"], positives
        ).ap()


def match_labels(found: Iterable[tuple[Sample, Detections]], label_map: LabelMap) -> LabelMatches:
    """Match each image's detections to its labels, for all classes at once."""
    samples: list[Sample] = []
    detections, labels = [np.empty(0, _DETECTION)], [np.empty(0, _LABEL)]
    random = np.random.default_rng(0)
    previous = None
    for sample, given in found:
        its = numbered(given, label_map)
        other, other_size = previous or (its, sample.size)
        previous = its, sample.size
        guesses = other.replace(boxes=_put_at_random(other.boxes, other_size, sample.size, random))
        rows, its_labels = _match_image(sample, its, guesses, label_map)
        rows["image"] = its_labels["image"] = len(samples)
        samples.append(sample)
        detections.append(rows)
        labels.append(its_labels)
    return _gathered(samples, detections, labels)


def _gathered(
    samples: list[Sample], detections: Sequence[np.ndarray], labels: Sequence[np.ndarray]
) -> LabelMatches:
    every = np.concatenate(detections, dtype=_DETECTION)
    every = every.take(np.argsort(-every["score"], kind="stable"))
    is_mistake = np.isin(every["outcome"], (CONFUSION, FRAGMENT))
    tables = every.compress(~is_mistake), every.compress(is_mistake)
    return LabelMatches(samples, *tables, np.concatenate(labels, dtype=_LABEL))


def numbered(found: Detections, label_map: LabelMap) -> Detections:
    """Best first, with each class's number as "class". A class that no dataset has is left out."""
    if "class" in found.data:
        return found
    numbers = [REGION if n is None else n for n in label_map.named(found.labels.tolist())]
    found = found.replace(data={"class": np.array(numbers, int)})
    order = np.argsort(-found.scores, kind="stable")
    return found[order[found.data["class"][order] != REGION]]


def _match_image(
    sample: Sample, found: Detections, guesses: Detections, label_map: LabelMap
) -> tuple[np.ndarray, np.ndarray]:
    boxes, classes = found.boxes, found.data["class"]
    labelled = Objects(sample.boxes, label_map.of(sample)[: len(sample.boxes)])
    counts = ~sample.ignore[: len(sample.boxes)] & (labelled.classes != REGION)
    is_same = classes[:, None] == labelled.classes
    compared = _compare(boxes[:, None], labelled.boxes)
    overlaps = compared.overlaps
    own = overlaps * (is_same & counts)
    partners, hit_by = pair_greedily(own - np.arange(len(boxes))[:, None], own >= HIT_OVERLAP)

    is_hit = partners >= 0
    is_candidate = ~is_hit & ~_explained(compared, is_same | (labelled.classes == REGION))
    is_candidate &= ~((own >= MISPLACED_OVERLAP) & (hit_by < 0)).any(axis=1)
    is_candidate[is_candidate] = _are_distinct(boxes[is_candidate], classes[is_candidate])
    is_confusion = ((overlaps >= OTHER_CLASS_OVERLAP) & counts & ~is_same).any(axis=1)
    is_fragment = (compared.is_part & counts & is_same).any(axis=1)
    is_fragment &= (own < HIT_OVERLAP).all(axis=1)

    rows = np.empty(len(boxes), _DETECTION)
    rows["class"], rows["box"] = classes, boxes
    rows["score"], rows["probability"] = found.scores, found.probabilities
    mistakes = np.where(is_confusion, CONFUSION, FRAGMENT)
    rows["outcome"] = np.where(is_hit, HIT, np.where(is_candidate, _CANDIDATE, mistakes))
    rows["log_scale"] = np.nan
    rows["log_scale"][is_hit] = _log_scales(
        boxes[is_hit], labelled.boxes[partners[is_hit]], sample.size
    )

    is_guessed = iou(guesses.boxes, labelled.boxes) >= HIT_OVERLAP
    is_guessed &= guesses.data["class"][:, None] == labelled.classes
    labels = np.empty(len(labelled.boxes), _LABEL)
    labels["class"] = labelled.classes
    scores = np.where(is_guessed, guesses.scores[:, None], -np.inf)
    labels["by_chance"] = scores.max(axis=0, initial=-np.inf)
    return rows.compress(is_hit | is_candidate | is_confusion | is_fragment), labels[counts]


def are_explained(proposed: Objects, labelled: Objects) -> np.ndarray:
    """Which proposed boxes are a labelled object, a part of one, or lie in a don't-care region."""
    may_be_same = (proposed.classes[:, None] == labelled.classes) | (labelled.classes == REGION)
    return _explained(_compare(proposed.boxes[:, None], labelled.boxes), may_be_same)


def _explained(compared: _Comparison, may_be_same: np.ndarray) -> np.ndarray:
    on_other = compared.overlaps >= OTHER_CLASS_OVERLAP
    return np.where(may_be_same, compared.repeats, on_other).any(axis=1)


def _are_distinct(boxes: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Which of some boxes, best first, repeat no better one of their class."""
    rows = np.arange(len(boxes))
    worse, better = np.nonzero((classes[:, None] == classes) & (rows[:, None] > rows))
    repeats = _compare(boxes[worse], boxes[better]).repeats
    is_distinct = [True] * len(boxes)
    for row, other in zip(worse[repeats].tolist(), better[repeats].tolist(), strict=True):
        is_distinct[row] = is_distinct[row] and not is_distinct[other]
    return np.array(is_distinct, bool)


def _compare(boxes: np.ndarray, others: np.ndarray) -> _Comparison:
    """Of boxes (..., 4) that broadcast together."""
    x0, y0, x1, y1 = (boxes[..., side] for side in range(4))
    u0, v0, u1, v1 = (others[..., side] for side in range(4))
    width = np.maximum(np.minimum(x1, u1) - np.maximum(x0, u0), 0)
    shared = width * np.maximum(np.minimum(y1, v1) - np.maximum(y0, v0), 0)
    area, other_area = (x1 - x0) * (y1 - y0), (u1 - u0) * (v1 - v0)
    overlaps = shared / np.maximum(area + other_area - shared, _LEAST_AREA)
    is_part, is_around = shared >= _PART * area, shared >= _AROUND * other_area
    return _Comparison(overlaps, is_part, (overlaps >= _REPEAT_OVERLAP) | is_part | is_around)


def at_edges(boxes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """(n, 4) whether each side of a box lies at the edge of its image."""
    shares = boxes / (size * 2)
    return np.hstack([shares[:, :2] <= _EDGE, shares[:, 2:] >= 1 - _EDGE])


def _log_scales(found: np.ndarray, labels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    scales = np.log((labels[:, 2:] - labels[:, :2]) / (found[:, 2:] - found[:, :2]))
    cut = at_edges(found, size) | at_edges(labels, size)
    return np.where(cut[:, :2] | cut[:, 2:], np.nan, scales)


def _put_at_random(
    boxes: np.ndarray, size: tuple[int, int], new_size: tuple[int, int], random: np.random.Generator
) -> np.ndarray:
    """The boxes of an image of `size`, each anywhere in one of `new_size`, and scaled with it."""
    sides = (boxes[:, 2:] - boxes[:, :2]) * new_size / size
    corners = random.random(sides.shape) * (new_size - sides)
    return np.hstack([corners, corners + sides])
