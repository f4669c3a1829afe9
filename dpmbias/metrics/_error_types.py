"""What a detector's lost AP is lost to, after Hoiem et al. (2012) and COCO's analysis."""

import numpy as np

from dpmbias.metrics._matching import FALSE, HIT, IGNORED, MIN_OVERLAP, ImageMatches, iou
from dpmbias.metrics._precision import Ranking

ERROR_TYPES = ("location", "class", "background", "misses")
_NEAR = 0.1  # IoU from which a false detection is a badly placed one, as in Hoiem et al.


def mended_matches(
    matches: ImageMatches,
    boxes: np.ndarray,
    truth: np.ndarray,
    others: np.ndarray,
    misnamed: np.ndarray,
) -> list[ImageMatches]:
    """One image's matches as they are, and then with each of the first three errors mended too.

    `boxes` (n, 4) are the detections that gave `matches`, and `truth` (m, 4) the objects to find.
    `others` (k, 4) are other classes' objects, and `misnamed` (j, 4) their detections.
    """
    outcomes, overlaps = matches.outcomes, iou(boxes, truth)
    best = overlaps.max(axis=1, initial=0)
    nearest = overlaps.argmax(axis=1) if len(truth) else np.zeros(len(boxes), int)
    on_other = (iou(boxes, others) >= MIN_OVERLAP).any(axis=1) & (best < MIN_OVERLAP)
    found = np.zeros(len(truth), bool)
    found[nearest[outcomes == HIT]] = True
    # A box beside an object moves onto it. If that is found already, the box is dropped.
    placed = outcomes.copy()
    beside = np.flatnonzero((outcomes == FALSE) & (best >= _NEAR) & ~on_other)
    for index in beside[np.argsort(-matches.scores[beside], kind="stable")]:
        placed[index] = IGNORED if found[nearest[index]] else HIT
        found[nearest[index]] = True
    named = np.where((placed == FALSE) & on_other, IGNORED, placed)
    has_other_name = (iou(truth[~found], misnamed) >= MIN_OVERLAP).any(axis=1)
    to_find = matches.positives - int(has_other_name.sum())
    return [
        matches,
        ImageMatches(matches.scores, placed, matches.positives),
        ImageMatches(matches.scores, named, to_find),
        ImageMatches(matches.scores, np.where(named == FALSE, IGNORED, named), to_find),
    ]


def lost_ap(images: list[list[ImageMatches]]) -> list[float]:
    """The AP lost to each of `ERROR_TYPES`, from each image's `mended_matches`.

    With the AP itself, they add up to 1.
    """
    aps = np.array([Ranking.of_matches(stage).ap() for stage in zip(*images, strict=True)])
    return np.diff(np.nan_to_num(aps, nan=1), append=1).tolist()
