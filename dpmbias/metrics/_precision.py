"""Average precision, of a test set as it is or with its images drawn several times."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from dpmbias._errors import InputError
from dpmbias._params import check_choice
from dpmbias.metrics._loops import areas_under_curves
from dpmbias.metrics._matching import HIT, IGNORED, METRICS, ImageMatches, match_detections

_RECALL_STEPS = {
    "all-point": np.empty(0),
    "11-point": np.arange(11) / 10,
    "coco": np.linspace(0, 1, 101),
}
_COCO_OVERLAPS = np.linspace(0.5, 0.95, 10)


@dataclass(frozen=True, eq=False)
class Ranking:
    """Every prediction that counts on a test set, best first.

    `scores`, `hits` (bool) and `images` (the index of each one's image) have shape (n,).
    `positives` holds the number of objects to find in each image. Predictions with equal scores
    count together, so the order of the images never changes a result.
    """

    scores: np.ndarray
    hits: np.ndarray
    images: np.ndarray
    positives: np.ndarray

    @classmethod
    def of_matches(cls, matches: Sequence[ImageMatches]) -> Self:
        scores = np.concatenate([np.empty(0), *(image.scores for image in matches)])
        outcomes = np.concatenate([np.empty(0), *(image.outcomes for image in matches)])
        images = np.repeat(np.arange(len(matches)), [len(image.scores) for image in matches])
        positives = np.array([image.positives for image in matches], np.int64)
        return cls._sorted(scores, outcomes, images, positives)

    @classmethod
    def of_labels(cls, labels: ArrayLike, scores: ArrayLike, ignore: ArrayLike = False) -> Self:
        """One prediction per image. A label above zero is a positive."""
        labels, scores = np.asarray(labels), np.asarray(scores, np.float64)
        if labels.ndim != 1 or labels.shape != scores.shape:
            raise InputError(f"{labels.shape} labels don't go with {scores.shape} scores")
        outcomes = np.where(ignore, IGNORED, labels > 0)
        positives = (outcomes == HIT).astype(np.int64)
        return cls._sorted(scores, outcomes, np.arange(len(labels)), positives)

    @classmethod
    def _sorted(
        cls, scores: np.ndarray, outcomes: np.ndarray, images: np.ndarray, positives: np.ndarray
    ) -> Self:
        if np.isnan(scores).any():
            raise InputError("scores that are not numbers can't be ranked")
        order = np.argsort(-scores, kind="stable")
        order = order[outcomes[order] != IGNORED]
        return cls(scores[order], outcomes[order] == HIT, images[order], positives)

    def ap(self, metric: str = "all-point") -> float:
        """Average precision, or NaN if there is nothing to find."""
        return float(self.resampled_ap(np.ones((1, len(self.positives)), np.uint8), metric)[0])

    def curve(self) -> tuple[np.ndarray, np.ndarray]:
        """Recall and precision at each hit, both (hits,)."""
        hits = np.flatnonzero(self.hits)
        predicted = np.searchsorted(-self.scores, -self.scores[hits], side="right")
        found = np.searchsorted(hits, predicted)
        return found / max(1, self.positives.sum()), found / predicted

    def resampled_ap(self, counts: np.ndarray, metric: str = "all-point") -> np.ndarray:
        """AP (draws,) of test sets that hold image j `counts[draw, j]` times: uint8 or int32."""
        check_choice("metric", metric, METRICS)
        return areas_under_curves(
            np.ascontiguousarray(counts),
            np.ascontiguousarray(self.scores, float),
            np.ascontiguousarray(self.hits, np.uint8),
            np.ascontiguousarray(self.images, np.int64),
            np.ascontiguousarray(self.positives, np.int64),
            _RECALL_STEPS[metric],
        )


def average_precision(matches: Sequence[ImageMatches], *, metric: str = "all-point") -> float:
    """Average precision over a test set.

    Parameters
    ----------
    matches : sequence of ImageMatches
        Each image's `match_detections`.
    metric : {"all-point", "11-point", "coco"}
        The area under the interpolated curve (VOC from 2010), its mean at recalls 0, 0.1, … 1
        (VOC2007), or its mean at 101 recalls (COCO's AP50).

    Returns
    -------
    float
        From 0 to 1, or NaN without positives.
    """
    return Ranking.of_matches(matches).ap(metric)


class CocoPrecision:
    """COCO's average precision at its ten overlaps, over the images that are added."""

    def __init__(self) -> None:
        self._images: list[list[ImageMatches]] = []

    def add(
        self,
        boxes: np.ndarray,
        scores: np.ndarray,
        truth: np.ndarray,
        ignore: np.ndarray,
        regions: np.ndarray,
    ) -> None:
        """Match one image, as `match_detections` does."""
        match = partial(
            match_detections, boxes, scores, truth, ignore, regions=regions, metric="coco"
        )
        if len(boxes) and (len(truth) or len(regions)):
            self._images.append([match(min_overlap=overlap) for overlap in _COCO_OVERLAPS])
        else:
            self._images.append([match()] * len(_COCO_OVERLAPS))

    def summary(self) -> dict[str, float]:
        """`Evaluation`'s "ap75" and "ap50_95"."""
        aps = [
            average_precision([image[k] for image in self._images], metric="coco")
            for k in range(len(_COCO_OVERLAPS))
        ]
        return {"ap75": aps[5], "ap50_95": float(np.mean(aps))}


def ranking_ap(labels: ArrayLike, scores: ArrayLike, *, metric: str = "all-point") -> float:
    """Average precision of a ranking of whole images.

    Parameters
    ----------
    labels, scores : array_like of shape (n,)
        A label above zero marks a positive.
    metric : str
        As in `average_precision`.

    Returns
    -------
    float
        From 0 to 1, or NaN without positives.
    """
    return Ranking.of_labels(labels, scores).ap(metric)


@dataclass(frozen=True)
class Evaluation:
    """One weight vector's result on one class of one dataset.

    Attributes
    ----------
    dataset, split, class_name, weights, metric : str
        What was measured, and by which rule.
    ap : float
        From 0 to 1, or NaN. A box is right from an overlap of 0.5.
    positives, images : int
        How many objects there were to find, and in how many images.
    accuracy, precision, recall : float or None
        A classifier of several classes gives the first. A detector gives the other two, at its
        default threshold; NaN where undefined.
    ap75, ap50_95 : float or None
        For boxes, by COCO's rule whatever the `metric`: AP at an overlap of 0.75, and the mean AP
        at 0.5, 0.55, … 0.95, which COCO calls simply AP.
    """

    dataset: str
    split: str | None
    class_name: str
    weights: str
    metric: str
    ap: float
    positives: int
    images: int
    accuracy: float | None = None
    precision: float | None = None
    recall: float | None = None
    ap75: float | None = None
    ap50_95: float | None = None
