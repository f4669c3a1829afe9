"""Which detections hit a label, and which are candidates for an object that has none."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dpmbias.curation._label_map import REGION, LabelMap
from dpmbias.curation._pairing import pair_greedily
from dpmbias.data import Detections, Sample
from dpmbias.metrics import FALSE, HIT, IGNORED, Ranking, iou, share_inside

HIT_OVERLAP = 0.4  # IoU. It is under the usual 0.5, since datasets draw their boxes differently.
MISPLACED_OVERLAP = 0.15  # IoU from which a label that nothing hits may be a detection's object
OTHER_CLASS_OVERLAP = 0.6  # IoU from which a label of another class is a detection's object

_CANDIDATE = FALSE
_CONFUSION = 2
_REPEAT_OVERLAP = 0.35  # IoU
_PART = 0.7  # share of a box inside another
_AROUND = 0.8  # share of the other box inside it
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
# `by_chance` is the best score that hits the label once all detections are moved at random.
_LABEL = np.dtype([("image", int), ("class", int), ("by_chance", float)])


class Objects(NamedTuple):
    """Boxes (n, 4) in one image, and the number (n,) of each one's class."""

    boxes: np.ndarray
    classes: np.ndarray


@dataclass(frozen=True, eq=False)
class LabelMatches:
    """A model's hits and candidates in some images, best first, and the labels that it might hit.

    `confusions` are its detections that lie on a label of another class. All three are structured
    arrays, whose "image" is a position in `samples`.
    """

    samples: list[Sample]
    detections: np.ndarray
    confusions: np.ndarray
    labels: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["LabelMatches"]) -> "LabelMatches":
        """The matches in several datasets as one, each with only the classes that it labels."""
        samples: list[Sample] = []
        detections, labels = [np.empty(0, _DETECTION)], [np.empty(0, _LABEL)]
        for part in parts:
            own = part.of_classes(*np.unique(part.labels["class"]).tolist())
            for rows, gathered in ((own.detections, detections), (own.labels, labels)):
                rows["image"] += len(samples)
                gathered.append(rows)
            samples += own.samples
        return cls(samples, _best_first(detections), detections[0], np.concatenate(labels))

    @property
    def classes(self) -> set[int]:
        """Those that the model has detected."""
        return {*self.detections["class"].tolist(), *self.confusions["class"].tolist()}

    def of_classes(self, *numbers: int) -> "LabelMatches":
        tables = self.detections, self.confusions, self.labels
        return LabelMatches(
            self.samples, *(rows[np.isin(rows["class"], numbers)] for rows in tables)
        )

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
    for sample, its in found:
        rows, its_labels = _match_image(sample, numbered(its, label_map), label_map, random)
        rows["image"] = its_labels["image"] = len(samples)
        samples.append(sample)
        detections.append(rows)
        labels.append(its_labels)
    best_first = _best_first(detections)
    is_confusion = best_first["outcome"] == _CONFUSION
    return LabelMatches(
        samples, best_first[~is_confusion], best_first[is_confusion], np.concatenate(labels)
    )


def _best_first(detections: Sequence[np.ndarray]) -> np.ndarray:
    every = np.concatenate(detections)
    return every[np.argsort(-every["score"], kind="stable")]


def numbered(found: Detections, label_map: LabelMap) -> Detections:
    """Best first, with each class's number as "class". A class that no dataset has is left out."""
    if "class" in found.data:
        return found
    numbers = [REGION if n is None else n for n in label_map.named(found.labels.tolist())]
    found = found.replace(data={"class": np.array(numbers, int)})
    order = np.argsort(-found.scores, kind="stable")
    return found[order[found.data["class"][order] != REGION]]


def _match_image(
    sample: Sample, found: Detections, label_map: LabelMap, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    boxes, classes = found.boxes, found.data["class"]
    labelled = Objects(sample.boxes, label_map.of(sample)[: len(sample.boxes)])
    counts = ~sample.ignore[: len(sample.boxes)] & (labelled.classes != REGION)
    may_hit = (classes[:, None] == labelled.classes) & counts
    every_overlap = iou(boxes, labelled.boxes)
    overlaps = every_overlap * may_hit
    ranks = np.arange(len(boxes))[:, None]
    partners, hit_by = pair_greedily(overlaps - ranks, overlaps >= HIT_OVERLAP)

    is_hit = partners >= 0
    is_candidate = ~is_hit & ~are_explained(Objects(boxes, classes), labelled)
    is_candidate &= ~(overlaps[:, hit_by < 0] >= MISPLACED_OVERLAP).any(axis=1)
    is_candidate[is_candidate] = are_distinct(Objects(boxes[is_candidate], classes[is_candidate]))

    rows = np.empty(len(boxes), _DETECTION)
    rows["class"], rows["box"] = classes, boxes
    rows["score"], rows["probability"] = found.scores, found.probabilities
    rows["outcome"] = IGNORED
    on_other = (every_overlap >= OTHER_CLASS_OVERLAP) & counts & ~may_hit
    rows["outcome"][on_other.any(axis=1)] = _CONFUSION
    rows["outcome"][is_candidate] = _CANDIDATE
    rows["outcome"][is_hit] = HIT
    rows["log_scale"] = np.nan
    rows["log_scale"][is_hit] = _log_scales(
        boxes[is_hit], labelled.boxes[partners[is_hit]], sample.size
    )

    by_chance = iou(_moved_at_random(boxes, sample.size, random), labelled.boxes) * may_hit
    labels = np.empty(len(labelled.boxes), _LABEL)
    labels["class"] = labelled.classes
    scores = np.where(by_chance >= HIT_OVERLAP, found.scores[:, None], -np.inf)
    labels["by_chance"] = scores.max(axis=0, initial=-np.inf)
    return rows[rows["outcome"] != IGNORED], labels[counts]


def are_explained(proposed: Objects, labelled: Objects) -> np.ndarray:
    """Which proposed boxes are a labelled object, a part of one, or lie in a don't-care region."""
    is_same = (proposed.classes[:, None] == labelled.classes) | (labelled.classes == REGION)
    on_other = iou(proposed.boxes, labelled.boxes) >= OTHER_CLASS_OVERLAP
    return np.where(is_same, _repeats(proposed.boxes, labelled.boxes), on_other).any(axis=1)


def are_distinct(proposed: Objects) -> np.ndarray:
    """Which of some boxes, best first, repeat no better one of their class."""
    is_distinct = np.ones(len(proposed.boxes), bool)
    is_same = np.tril(proposed.classes[:, None] == proposed.classes, -1)
    rivals = np.flatnonzero(is_same.any(axis=0) | is_same.any(axis=1))
    boxes = proposed.boxes[rivals]
    repeats = _repeats(boxes, boxes) & is_same[np.ix_(rivals, rivals)]
    for row in np.flatnonzero(repeats.any(axis=1)).tolist():
        is_distinct[rivals[row]] = not (repeats[row] & is_distinct[rivals]).any()
    return is_distinct


def _repeats(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """(n, m) whether a box overlaps another much, is a part of it, or lies around it."""
    return (
        (iou(boxes, others) >= _REPEAT_OVERLAP)
        | (share_inside(boxes, others) >= _PART)
        | (share_inside(others, boxes).T >= _AROUND)
    )


def at_edges(boxes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """(n, 4) whether each side of a box lies at the edge of its image."""
    shares = boxes / (size * 2)
    return np.hstack([shares[:, :2] <= _EDGE, shares[:, 2:] >= 1 - _EDGE])


def _log_scales(found: np.ndarray, labels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    scales = np.log((labels[:, 2:] - labels[:, :2]) / (found[:, 2:] - found[:, :2]))
    cut = at_edges(found, size) | at_edges(labels, size)
    return np.where(cut[:, :2] | cut[:, 2:], np.nan, scales)


def _moved_at_random(
    boxes: np.ndarray, size: tuple[int, int], random: np.random.Generator
) -> np.ndarray:
    sides = boxes[:, 2:] - boxes[:, :2]
    corners = random.random(sides.shape) * (size - sides)
    return np.hstack([corners, corners + sides])
