"""Where two detectors differ on one test set. They are compared by rank, as their scales differ."""

from collections.abc import Iterable
from itertools import compress
from typing import NamedTuple

import numpy as np

from dpmbias.metrics import HIT, IGNORED, MIN_OVERLAP, iou, share_inside
from dpmbias.studies import Outcome

_NEAR = MIN_OVERLAP / 2  # the IoU from which a box is near an object


class Ranked(NamedTuple):
    """Detection `row` of the test set's `image`, which is `rank`, from 1, in the whole set."""

    rank: int
    image: int
    row: int
    score: float
    box: np.ndarray
    hit: bool


class Contrast(NamedTuple):
    """One model's detection, and the other's counterpart of it, if there is one."""

    own: Ranked
    other: Ranked | None


def ranked(outcome: Outcome, *, ignored: bool = False) -> list[Ranked]:
    """The detections that count, best first. `ignored` ones share the rank of the next."""
    found = sorted(
        (-score, image, index, int(matches.outcomes[index]))
        for image, matches in enumerate(outcome.matches)
        for index, score in enumerate(matches.scores.tolist())
    )
    result, rank = [], 1
    for score, image, index, verdict in found:
        if ignored or verdict != IGNORED:
            box = outcome.detections[image].boxes[index]
            result.append(Ranked(rank, image, index, -score, box, verdict == HIT))
        rank += verdict != IGNORED
    return result


def allowance(outcome: Outcome) -> int:
    """How many detections are a model's "top": as many as there are objects."""
    return int(outcome.ranking.positives.sum())


def differences(outcome: Outcome, other: Outcome) -> list[Contrast]:
    """The top detections of `outcome` whose counterparts are not among the top of `other`.

    A hit's counterpart is a hit on the same object, and a mistake's is a mistake that overlaps it.
    """
    top, theirs, result = allowance(outcome), _by_image(ranked(other)), []
    for own in ranked(outcome)[:top]:
        alike = [found for found in theirs.get(own.image, []) if found.hit == own.hit]
        if own.hit:
            target = _object(outcome, own)
            same = next((f for f in alike if np.array_equal(_object(other, f), target)), None)
        else:
            same = _first_overlapping(alike, own.box, MIN_OVERLAP)
        if same is None or same.rank > top:
            result.append(Contrast(own, same))
    return result


def clear_wins(outcome: Outcome, other: Outcome) -> list[Contrast]:
    """The top hits of `outcome` on objects that `other` plainly overlooks.

    Its best detection near the object, even one that fits too badly to be right, must score
    lower, lie outside its top, and have at least twice the rank.
    """
    top, theirs, result = allowance(outcome), _by_image(ranked(other, ignored=True)), []
    for own in filter(lambda found: found.hit, ranked(outcome)[:top]):
        others = theirs.get(own.image, [])
        near = _first_overlapping(others, _object(outcome, own), _NEAR)
        # A larger box may have suppressed one on the object, and so stands in for it.
        covers = share_inside([own.box], [each.box for each in others])[0] >= MIN_OVERLAP
        contenders = list(compress(others, covers))
        if near:
            contenders.append(near)
        least = max(top + 1, 2 * own.rank)
        if all(each.rank >= least and each.score < own.score for each in contenders):
            result.append(Contrast(own, near))
    return result


def _by_image(detections: Iterable[Ranked]) -> dict[int, list[Ranked]]:
    grouped: dict[int, list[Ranked]] = {}
    for found in detections:
        grouped.setdefault(found.image, []).append(found)
    return grouped


def _object(outcome: Outcome, hit: Ranked) -> np.ndarray:
    """The true box that a hit overlaps most."""
    boxes, ignore = outcome.dataset[hit.image].objects(outcome.model.class_specs_[0])
    return boxes[~ignore][iou([hit.box], boxes[~ignore]).argmax()]


def _first_overlapping(detections: list[Ranked], box: np.ndarray, least: float) -> Ranked | None:
    close = iou([box], [found.box for found in detections])[0] >= least
    return detections[int(close.argmax())] if close.any() else None
