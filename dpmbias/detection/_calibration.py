"""Probabilities and a default threshold, from detections that are known to be right or wrong."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from dpmbias.metrics import HIT, IGNORED, ImageMatches

# What a few detections can't tell is drawn towards this curve, which gives 0.5 at a score of -0.4.
_USUAL_SLOPE = 5.0
_USUAL_OFFSET = 2.0
_SHARED_PENALTY = 0.1  # on the distance from that curve of the one that components share
_COMPONENT_PENALTY = 1.0  # on each component's distance from the shared curve
_LEAST_SLOPE = 0.5
_NEWTON_STEPS = 50
_MARGIN = -1.0  # the score at which the SVM's negatives end


class MatchedImage(NamedTuple):
    """One image's detections. It stands for `weight` images, if only some were looked at."""

    matches: ImageMatches
    components: np.ndarray
    weight: float = 1.0


@dataclass(frozen=True, eq=False)
class Calibration:
    """For one class and weight vector: Platt's sigmoid for each component, and a threshold."""

    threshold: float
    slopes: np.ndarray  # NaN in a model of format 1
    offsets: np.ndarray

    def probabilities(self, scores: np.ndarray, components: np.ndarray) -> np.ndarray:
        return _sigmoid(self.slopes[components] * scores + self.offsets[components])

    @classmethod
    def fit(cls, images: Iterable[MatchedImage], components: int, *, slack: float = 0.0) -> Self:
        """Fit the sigmoids, and the lowest threshold whose F1 is within `slack` of the best."""
        images = list(images)
        tables = [np.c_[m.scores, m.outcomes, its, np.full(len(its), w)] for m, its, w in images]
        rows = np.concatenate([np.empty((0, 4)), *tables])
        rows = rows[rows[:, 1] != IGNORED]
        scores, outcomes, groups, weights = rows[np.argsort(-rows[:, 0], kind="stable")].T
        hits = outcomes == HIT
        objects = sum(image.matches.positives * image.weight for image in images)
        curves = _platt(scores, hits, np.eye(components)[groups.astype(int)], weights)
        return cls(_threshold(scores, hits, weights, objects, slack), *curves)


def _sigmoid(values: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(values / 2)


def _platt(
    scores: np.ndarray, hits: np.ndarray, components: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each component's slope and offset: a shared pair, plus a small change of its own."""
    members = np.column_stack([np.ones(len(scores)), components])
    X = np.hstack([members * scores[:, None], members])
    penalties = np.tile([_SHARED_PENALTY] + [_COMPONENT_PENALTY] * components.shape[1], 2)
    usual, changes = _USUAL_SLOPE * scores + _USUAL_OFFSET, np.zeros(X.shape[1])
    for _ in range(_NEWTON_STEPS):
        p = _sigmoid(usual + np.einsum("ij,j->i", X, changes))
        gradient = np.einsum("i,ij->j", weights * (p - hits), X) + penalties * changes
        curvature = np.einsum("ij,ik->jk", X * (weights * p * (1 - p))[:, None], X)
        step = np.linalg.solve(curvature + np.diag(penalties), gradient)
        changes -= step / max(1, np.abs(step).max())
        if np.abs(step).max() < 1e-6:
            break
    slopes, offsets = changes.reshape(2, -1)
    slopes = _USUAL_SLOPE + slopes[0] + slopes[1:]
    return np.maximum(slopes, _LEAST_SLOPE), _USUAL_OFFSET + offsets[0] + offsets[1:]


def _threshold(
    scores: np.ndarray, hits: np.ndarray, weights: np.ndarray, objects: float, slack: float
) -> float:
    if not hits.any():
        return float(scores.max(initial=_MARGIN))
    f1 = 2 * (weights * hits).cumsum() / (weights.cumsum() + objects)
    last = np.flatnonzero(f1 >= (1 - slack) * f1.max())[-1]
    below = scores[last + 1] if last + 1 < len(scores) else min(_MARGIN, scores[last])
    return float(scores[last] + below) / 2
