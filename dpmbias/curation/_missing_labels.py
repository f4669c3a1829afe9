"""Confident detections where nothing is labelled.

Scores may be on any scale, so the labels themselves say what is confident. A model's *recall* here
is the share of labelled objects that it finds while one detection in three is still right, which
missing labels hardly lower. The less that is, the fewer of its best detections are believed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dpmbias.data import ClassSpec, Sample
from dpmbias.metrics import (
    FALSE,
    HIT,
    IGNORED,
    MIN_OVERLAP,
    ImageMatches,
    Ranking,
    iou,
    share_inside,
)

SAME_OBJECT = 0.25
"""The overlap from which two boxes, however drawn, are taken to be around one object."""

_LEAST_PRECISION = 1 / 3
_LEAST_RECALL, _GOOD_RECALL, _LEAST_LABELS = 0.5, 0.75, 5
_MOST_BELIEVED = 0.98
_SMALLEST_LABELS, _SMALLER = 0.05, 0.8
_LEAST_COUNT, _LEAST_BACKED = 5, 2
_POORER_HITS = 0.25
_MOST_HALVINGS = 2
_SHARE_PER_MISS = 0.5

Found = Mapping[Sample, tuple[np.ndarray, np.ndarray]]
"""The boxes (n, 4) and scores (n,) of one class in each image, best first."""


class LabelIssue(NamedTuple):
    """A detection that contradicts the labels, and the position of the label, if there is one."""

    score: float
    sample: Sample
    box: np.ndarray
    label: int | None = None


class Confidence(NamedTuple):
    """A model's recall, and the score from which it is believed."""

    recall: float
    threshold: float

    @property
    def is_weak(self) -> bool:
        return self.recall < _LEAST_RECALL

    @property
    def is_good(self) -> bool:
        return self.recall >= _GOOD_RECALL

    def is_clear(self, count: int, confident: int, least_share: float) -> bool:
        """Whether `count` of the confident detections are more than the model would get wrong."""
        share = max(least_share, _SHARE_PER_MISS * (1 - self.recall))
        return count >= _LEAST_COUNT and count - count**0.5 >= share * confident


@dataclass(frozen=True, eq=False)
class MissingLabels:
    """Of the confident detections in some `images`, how many are `labelled`; the others, ranked.

    `is_clear` says that there are more of those than the model's own mistakes would explain.
    """

    images: int
    labelled: int
    suspects: list[LabelIssue]
    confidence: Confidence
    is_clear: bool

    @property
    def confident(self) -> int:
        return self.labelled + len(self.suspects)

    @property
    def share(self) -> float:
        return len(self.suspects) / max(1, self.confident)


def confidence(found: Found, words: ClassSpec) -> Confidence:
    return _confidence([loose_matches(sample, *found[sample], words) for sample in found])


def _confidence(matches: list[ImageMatches]) -> Confidence:
    ranking = Ranking.of_matches(matches)
    labels, (recall, precision) = ranking.positives.sum(), ranking.curve()
    reached = float(recall[precision >= _LEAST_PRECISION].max(initial=0))
    if labels < _LEAST_LABELS or not reached:
        return Confidence(0.0, np.inf)
    hits = np.flatnonzero(ranking.hits)
    nearly_all, false = int(_MOST_BELIEVED * reached * labels), hits - np.arange(len(hits))
    upper, lower = false[nearly_all // 2], false[nearly_all] - false[nearly_all // 2]
    # A good model that is as precise on the lower half of its hits as on the upper is believed.
    is_steady = reached >= _GOOD_RECALL and lower <= 1.2 * upper + 2 * upper**0.5 + 1
    believed = nearly_all if is_steady else int(min(nearly_all * reached**2, labels / 2))
    return Confidence(reached, float(ranking.scores[hits[believed]]))


def find_missing_labels(
    found: Found, words: ClassSpec, *, least_share: float, known: Confidence | None = None
) -> MissingLabels:
    """Search the images of `found`.

    The result is clear if over `least_share` of the confident detections have no label; a poorer
    model needs more. For images with no labels to measure it by, its confidence must be `known`.
    """
    matches = [loose_matches(sample, *found[sample], words) for sample in found]
    sure = known or _confidence(matches)
    hits, suspects, least_side = [], [], _least_side(found, words)
    for (sample, (boxes, scores)), image in zip(found.items(), matches, strict=True):
        confident = (scores >= sure.threshold) & (not sure.is_weak)
        hits += scores[confident & (image.outcomes == HIT)].tolist()
        for index in np.flatnonzero(confident & (image.outcomes == FALSE)):
            if _sides(boxes[index]) >= least_side:
                suspects.append(LabelIssue(float(scores[index]), sample, boxes[index]))
    suspects.sort(key=lambda suspect: -suspect.score)
    labelled, suspects = _like_labelled(sorted(hits, reverse=True), suspects)
    is_clear = sure.is_clear(len(suspects), labelled + len(suspects), least_share)
    return MissingLabels(
        images=len(found), labelled=labelled, suspects=suspects, confidence=sure, is_clear=is_clear
    )


def is_backed(suspects: Sequence[LabelIssue], second: Found, words: ClassSpec) -> bool:
    """Whether a `second` model, on its images, takes most of the suspects for the class too.

    It must score them as well as the poorer of the labelled objects that it finds.
    """
    ranking = Ranking.of_matches(
        [loose_matches(sample, *second[sample], words) for sample in second]
    )
    hits = ranking.scores[ranking.hits][ranking.curve()[1] >= _LEAST_PRECISION]
    least = np.quantile(hits, _POORER_HITS) if len(hits) else np.inf
    votes = []
    for suspect in (suspect for suspect in suspects if suspect.sample in second):
        boxes, scores = second[suspect.sample]
        votes.append((iou([suspect.box], boxes[scores >= least]) >= MIN_OVERLAP).any())
    return bool(sum(votes) >= max(_LEAST_BACKED, len(votes) / 2))


def _like_labelled(hits: list[float], suspects: list[LabelIssue]) -> tuple[int, list[LabelIssue]]:
    """Unlabelled objects score as labelled ones do, whereas false alarms gather at the bottom.

    So while well under half of the suspects reach the median hit, only those that do are kept.
    """
    for _ in range(_MOST_HALVINGS if hits else 0):
        median = hits[len(hits) // 2]
        upper = [suspect for suspect in suspects if suspect.score >= median]
        if len(upper) >= 0.45 * len(suspects) - 0.5 * len(suspects) ** 0.5:
            break
        hits, suspects = [score for score in hits if score >= median], upper
    return len(hits), suspects


def _least_side(found: Found, words: ClassSpec) -> float:
    """Objects smaller than any that a dataset labels were left out on purpose."""
    objects = (sample.objects(words) for sample in found)
    sides = np.concatenate([np.empty(0), *(_sides(boxes[~ignore]) for boxes, ignore in objects)])
    return _SMALLER * float(np.quantile(sides, _SMALLEST_LABELS)) if len(sides) else 0.0


def _sides(boxes: np.ndarray) -> np.ndarray:
    return np.sqrt(np.prod(boxes[..., 2:] - boxes[..., :2], axis=-1))


def loose_matches(
    sample: Sample, boxes: np.ndarray, scores: np.ndarray, words: ClassSpec
) -> ImageMatches:
    """Match an image's detections, best first, forgiving how boxes are drawn.

    A detection is false only if it is no part of a labelled object, does not lie around one, is
    not an object of another class, and does not repeat a better false one.
    """
    own, ignore = sample.objects(words)
    if not len(boxes):
        return ImageMatches(scores, np.empty(0, np.int8), int((~ignore).sum()))
    overlaps, inside = iou(boxes, own), share_inside(boxes, own)
    # A label that has a well-placed detection no longer explains those that only touch it.
    settled = (overlaps >= 0.5).any(axis=0) & ~ignore
    explained = (overlaps > 0.3) | (inside > 0.5) | (share_inside(own, boxes).T > 0.8)
    explained |= ((overlaps > 0.1) | (inside > 0.3)) & ~settled
    outcomes = np.where(explained.any(axis=1), IGNORED, FALSE)
    outcomes[(iou(boxes, sample.boxes) > 0.4).any(axis=1)] = IGNORED
    false = np.flatnonzero(outcomes == FALSE)
    repeats = np.tril(share_inside(boxes[false], boxes[false]) > 0.5, -1).any(axis=1)
    outcomes[false[repeats]] = IGNORED
    # In a crowd, a detection belongs to the label that it fits best.
    overlaps = overlaps[:, ~ignore]
    close = overlaps >= overlaps.max(axis=1, keepdims=True, initial=SAME_OBJECT)
    outcomes[close.argmax(axis=0)[close.any(axis=0)]] = HIT
    return ImageMatches(scores, outcomes, int((~ignore).sum()))
