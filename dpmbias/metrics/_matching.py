"""Which detections of one image are right. Boxes are x0, y0, x1, y1, with x1 and y1 exclusive."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from dpmbias._errors import InputError
from dpmbias._params import check_choice, check_number

METRICS = ("all-point", "11-point", "coco")
HIT = 1
FALSE = 0
IGNORED = -1
MIN_OVERLAP = 0.5  # IoU
_COCO_DETECTIONS = 100  # an image


@dataclass(frozen=True, eq=False)
class ImageMatches:
    """How one image's detections fared.

    Attributes
    ----------
    scores, outcomes : ndarray of shape (n,)
        In the order given. An outcome is 1 (hit), 0 (false) or -1 (ignored).
    positives : int
        How many objects there were to find.
    """

    scores: np.ndarray
    outcomes: np.ndarray
    positives: int


def match_detections(
    boxes: ArrayLike,
    scores: ArrayLike,
    truth: ArrayLike,
    ignore: ArrayLike | None = None,
    *,
    regions: ArrayLike = (),
    metric: str = "all-point",
    min_overlap: float = MIN_OVERLAP,
) -> ImageMatches:
    """Match one image's detections to its objects, best score first.

    Parameters
    ----------
    boxes, scores, truth : array_like of shape (n, 4), (n,) and (m, 4)
        The detections, their scores, and the true boxes.
    ignore : array_like of shape (m,), optional
        True boxes that need not be found, and absorb the detections that match them.
    regions : array_like of shape (k, 4), optional
        Areas such as crowds, which absorb a false detection that lies `min_overlap` inside them.
    metric : {"all-point", "11-point", "coco"}
        The VOC rules give a detection the true box that it overlaps most, even a taken one.
        "coco" gives it the best box still free, and counts the image's 100 best detections.
    min_overlap : float, default 0.5
        The least intersection over union of a hit.

    Returns
    -------
    ImageMatches
        The outcome of each detection.
    """
    check_choice("metric", metric, METRICS)
    if min_overlap != MIN_OVERLAP:
        check_number("min_overlap", min_overlap, 0, 1, above=True)
    boxes, truth, scores = as_boxes(boxes), as_boxes(truth), np.asarray(scores, np.float64)
    ignore = np.zeros(len(truth), bool) if ignore is None else np.asarray(ignore, bool)
    if scores.shape != (len(boxes),) or ignore.shape != (len(truth),):
        raise InputError("give one score per detection and one ignore flag per true box")
    order = (-scores).argsort(kind="stable")
    if metric == "coco":
        order = order[:_COCO_DETECTIONS]
    match = _match_coco if metric == "coco" else _match_voc
    outcomes = np.full(len(boxes), IGNORED, np.int8)
    outcomes[order] = match(iou(boxes[order], truth), ignore, min_overlap) if len(truth) else FALSE
    if len(regions := as_boxes(regions)):
        inside = (share_inside(boxes, regions) >= min_overlap).any(axis=1)
        outcomes[inside & (outcomes == FALSE)] = IGNORED
    return ImageMatches(scores, outcomes, int(np.count_nonzero(~ignore)))


def _match_voc(overlaps: np.ndarray, ignore: np.ndarray, least: float) -> np.ndarray:
    return voc_outcomes(overlaps.argmax(axis=1), overlaps.max(axis=1) >= least, ignore)


def voc_outcomes(best: np.ndarray, is_close: np.ndarray, ignore: np.ndarray) -> np.ndarray:
    """Of detections in order, given the true box that each overlaps most, and if that is enough."""
    outcomes = np.full(len(best), FALSE, np.int8)
    close = np.flatnonzero(is_close)
    outcomes[close[np.unique(best[close], return_index=True)[1]]] = HIT
    outcomes[close[ignore[best[close]]]] = IGNORED
    return outcomes


def _match_coco(overlaps: np.ndarray, ignore: np.ndarray, least: float) -> np.ndarray:
    close = overlaps >= least
    outcomes = np.where(close @ ignore, IGNORED, FALSE)
    free = ~ignore
    for detection in (close @ free).nonzero()[0].tolist():
        best = -1 - (overlaps[detection] * free)[::-1].argmax()  # COCO takes the last of equals.
        if free[best] and close[detection, best]:
            free[best] = False
            outcomes[detection] = HIT
    return outcomes


def iou(a: ArrayLike, b: ArrayLike) -> np.ndarray:
    """Intersection over union.

    Parameters
    ----------
    a, b : array_like of shape (n, 4) and (m, 4)
        Boxes x0, y0, x1, y1.

    Returns
    -------
    ndarray of shape (n, m)
        From 0 to 1, for each pair.
    """
    a, b = as_boxes(a), as_boxes(b)
    if not len(a) or not len(b):
        return np.zeros((len(a), len(b)))
    shared = _intersection(a, b)
    return _ratio(shared, box_areas(a)[:, None] + box_areas(b) - shared)


def share_inside(a: ArrayLike, b: ArrayLike) -> np.ndarray:
    """The share of each box of `a` (n, 4) that lies inside each box of `b` (m, 4), as (n, m)."""
    a, b = as_boxes(a), as_boxes(b)
    if not len(a) or not len(b):
        return np.zeros((len(a), len(b)))
    return _ratio(_intersection(a, b), box_areas(a)[:, None])


def as_boxes(boxes: ArrayLike) -> np.ndarray:
    try:
        array = np.asarray(boxes, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"boxes must be rows of four numbers: {error}") from error
    if array.size == 0:
        return array.reshape(0, 4)
    if array.ndim != 2 or array.shape[1] != 4:
        raise InputError(f"boxes must have shape (n, 4), not {array.shape}")
    return array


def _intersection(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    width = np.minimum(a[:, None, 2], b[:, 2]) - np.maximum(a[:, None, 0], b[:, 0])
    height = np.minimum(a[:, None, 3], b[:, 3]) - np.maximum(a[:, None, 1], b[:, 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def box_areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.divide(part, whole, out=np.zeros(part.shape), where=whole > 0)
