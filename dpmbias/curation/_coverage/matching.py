"""Which detections hit a label, and which are candidates for an object that has none."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from dpmbias.curation._coverage.batches import Batch, in_batches
from dpmbias.curation._coverage.overlaps import (
    OTHER_CLASS_OVERLAP,
    PART,
    are_distinct,
    are_explained,
    at_edges,
)
from dpmbias.curation._label_map import LabelMap
from dpmbias.curation._pairing import pair_in_order
from dpmbias.data import Detections, Sample
from dpmbias.metrics import FALSE, HIT, IGNORED, Objects, Pairs, Ranking

# The outcomes of mistakes.
CONFUSION = 2  # on a label of another class
FRAGMENT = 3  # a part of a labelled object of its class

HIT_OVERLAP = 0.4  # IoU. It is under the usual 0.5, since datasets draw their boxes differently.
MISPLACED_OVERLAP = 0.15  # IoU from which a label that nothing hits may be a detection's object

_CANDIDATE = FALSE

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

    def by_class(self, numbers: Sequence[int]) -> list["LabelMatches"]:
        parts = []
        for table in self.detections, self.mistakes, self.labels:
            ordered = table.take(np.argsort(table["class"], kind="stable"))
            edges = (np.searchsorted(ordered["class"], numbers, side) for side in ("left", "right"))
            parts.append([ordered[start:stop] for start, stop in zip(*edges, strict=True)])
        return [LabelMatches(self.samples, *tables) for tables in zip(*parts, strict=True)]

    def of_classes(self, numbers: Collection[int]) -> "LabelMatches":
        tables = self.detections, self.mistakes, self.labels
        chosen = (table.compress(np.isin(table["class"], list(numbers))) for table in tables)
        return LabelMatches(self.samples, *chosen)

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
    return match_batches(in_batches(found, label_map))


def match_batches(batches: Iterable[Batch]) -> LabelMatches:
    samples: list[Sample] = []
    detections, labels = [np.empty(0, _DETECTION)], [np.empty(0, _LABEL)]
    random = np.random.default_rng(0)
    for batch in batches:
        rows, its_labels = _match_batch(batch, random)
        rows["image"] += len(samples)
        its_labels["image"] += len(samples)
        samples += batch.samples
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


def _match_batch(batch: Batch, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the hits, candidates and mistakes, and those of the labels to be found."""
    found, labelled, counts = batch.found, batch.labelled, batch.counts
    sizes = np.array([sample.size for sample in batch.samples])
    outcomes, partners = _outcomes(found, labelled, counts)

    rows = np.empty(len(outcomes), _DETECTION)
    rows["box"], rows["class"], rows["image"] = found
    rows["score"], rows["probability"] = batch.scores, batch.probabilities
    rows["outcome"], rows["log_scale"] = outcomes, np.nan
    hits = outcomes == HIT
    rows["log_scale"][hits] = _log_scales(
        found.boxes[hits], labelled.boxes[partners[hits]], sizes[found.images[hits]]
    )

    labels = np.empty(len(counts), _LABEL)
    labels["class"], labels["image"] = labelled.classes, labelled.images
    labels["by_chance"] = _chance_scores(found, batch.scores, labelled, sizes, random)
    return rows.compress(outcomes != IGNORED), labels[counts]


def _outcomes(
    found: Objects, labelled: Objects, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each detection's outcome, and the label that it hits, of those that are set in `counts`."""
    pairs = Pairs.of(found, labelled)
    is_own = pairs.is_same_class & counts[pairs.columns]
    is_other = ~pairs.is_same_class & counts[pairs.columns]
    is_close = is_own & (pairs.iou >= HIT_OVERLAP)
    close = pairs.closest_first(is_close)
    partners, hit_by = pair_in_order(
        pairs.rows[close], pairs.columns[close], (len(found.boxes), len(counts))
    )
    is_misplaced = is_own & (pairs.iou >= MISPLACED_OVERLAP) & (hit_by[pairs.columns] < 0)

    # Of two outcomes, the later stands.
    outcomes = np.full(len(found.boxes), _CANDIDATE, np.int8)
    for is_chosen, outcome in (
        (are_explained(pairs, labelled) | is_misplaced, IGNORED),
        (is_own & (pairs.inside >= PART), FRAGMENT),
        (is_close, IGNORED),
        (is_other & (pairs.iou >= OTHER_CLASS_OVERLAP), CONFUSION),
    ):
        outcomes[pairs.rows[is_chosen]] = outcome
    outcomes[partners >= 0] = HIT
    candidates = np.flatnonzero(outcomes == _CANDIDATE)
    is_distinct = are_distinct(found.take(candidates))
    outcomes[candidates[~is_distinct]] = IGNORED
    return outcomes, partners


def _chance_scores(
    found: Objects,
    scores: np.ndarray,
    labelled: Objects,
    sizes: np.ndarray,
    random: np.random.Generator,
) -> np.ndarray:
    """For each label, the best score that hits it once all detections are put in the next image."""
    images = (found.images + 1) % len(sizes)
    sides = (found.boxes[:, 2:] - found.boxes[:, :2]) * sizes[images] / sizes[found.images]
    corners = random.random(sides.shape) * (sizes[images] - sides)
    pairs = Pairs.of(
        Objects(np.hstack([corners, corners + sides]), found.classes, images), labelled
    )
    is_hit = pairs.is_same_class & (pairs.iou >= HIT_OVERLAP)
    best = np.full(len(labelled.boxes), -np.inf)
    np.maximum.at(best, pairs.columns[is_hit], scores[pairs.rows[is_hit]])
    return best


def _log_scales(found: np.ndarray, labels: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    scales = np.log((labels[:, 2:] - labels[:, :2]) / (found[:, 2:] - found[:, :2]))
    cut = at_edges(found, sizes) | at_edges(labels, sizes)
    return np.where(cut[:, :2] | cut[:, 2:], np.nan, scales)
