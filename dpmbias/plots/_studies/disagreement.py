"""Where two detectors differ on one test set. They are compared by rank, as their scales differ."""

from collections.abc import Iterable, Iterator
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


def clear_wins(outcome: Outcome, other: Outcome) -> list[Contrast]:
    """The top hits of `outcome` on objects that `other` plainly overlooks.

    Its best detection near the object, even one that fits too badly to be right, must score
    lower, lie outside its top, and have at least twice the rank.
    """
    top, result = allowance(outcome), []
    for contrast, contenders in _top_hits(outcome, other):
        least = max(top + 1, 2 * contrast.own.rank)
        if all(each.rank >= least and each.score < contrast.own.score for each in contenders):
            result.append(contrast)
    return result


def leads(outcome: Outcome, other: Outcome) -> list[Contrast]:
    """The top hits of `outcome` that it ranks before any box that `other` has there.

    The greatest lead in ranks comes first.
    """
    found = [
        (min((each.rank for each in contenders), default=np.inf) - contrast.own.rank, contrast)
        for contrast, contenders in _top_hits(outcome, other)
    ]
    return [contrast for lead, contrast in sorted(found, key=lambda pair: -pair[0]) if lead > 0]


def _top_hits(outcome: Outcome, other: Outcome) -> Iterator[tuple[Contrast, list[Ranked]]]:
    """Each top hit with the best box of `other` near its object, and all that stand for it."""
    theirs = _by_image(ranked(other, ignored=True))
    for own in filter(lambda found: found.hit, ranked(outcome)[: allowance(outcome)]):
        others = theirs.get(own.image, [])
        near = _first_overlapping(others, _object(outcome, own), _NEAR)
        # A larger box may have suppressed one on the object, and so stands in for it.
        covers = share_inside([own.box], [each.box for each in others])[0] >= MIN_OVERLAP
        contenders = list(compress(others, covers))
        if near:
            contenders.append(near)
        yield Contrast(own, near), contenders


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
