"""Probabilities and a default threshold, from detections that are known to be right or wrong."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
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
    dataset: int = 0


@dataclass(frozen=True, eq=False)
class Calibration:
    """For one class and weight vector: Platt's sigmoid for each component, and a threshold.

    One raw score can mean 10% for one component and 50% for another. With `by_probability`, the
    scores that are reported and compared with `threshold` lie on the components' mean sigmoid, so
    that equal scores are equally likely. Models of formats 1 and 2 report raw scores.
    """

    threshold: float
    slopes: np.ndarray  # NaN in a model of format 1
    offsets: np.ndarray
    by_probability: bool = False

    @cached_property
    def rescaling(self) -> tuple[np.ndarray, np.ndarray]:
        """Each component's factor and term, which turn its raw scores into reported ones."""
        if not self.by_probability:
            return np.ones(len(self.slopes)), np.zeros(len(self.slopes))
        slope = self.slopes.mean()
        return self.slopes / slope, (self.offsets - self.offsets.mean()) / slope

    def reported(self, raw: np.ndarray, components: np.ndarray) -> np.ndarray:
        factors, terms = self.rescaling
        return factors[components] * raw + terms[components]

    def lowest_raw(self, threshold: float) -> float:
        """The lowest raw score that some component reports as `threshold`."""
        factors, terms = self.rescaling
        return float(((threshold - terms) / factors).min())

    def probabilities(self, reported: np.ndarray, components: np.ndarray) -> np.ndarray:
        if self.by_probability:
            return _sigmoid(self.slopes.mean() * reported + self.offsets.mean())
        return _sigmoid(self.slopes[components] * reported + self.offsets[components])

    def at_least_even(self) -> Self:
        """This calibration, with a threshold that reports no box of a probability under 0.5."""
        even = -self.offsets.mean() / self.slopes.mean()
        return replace(self, threshold=max(self.threshold, float(even)))

    @classmethod
    def fit(cls, images: Iterable[MatchedImage], components: int, *, slack: float = 0.0) -> Self:
        """Fit sigmoids to raw scores, and the lowest threshold within `slack` of the best F1."""
        images = list(images)
        tables = [np.c_[m.scores, m.outcomes, c, np.full(len(c), w)] for m, c, w, _ in images]
        rows = np.concatenate([np.empty((0, 4)), *tables])
        raw, outcomes, groups, weights = rows[rows[:, 1] != IGNORED].T
        hits, groups = outcomes == HIT, groups.astype(int)
        fitted = cls(0, *_platt(raw, hits, np.eye(components)[groups], weights), True)
        scores = fitted.reported(raw, groups)
        order = np.argsort(-scores, kind="stable")
        objects = sum(image.matches.positives * image.weight for image in images)
        threshold = _threshold(scores[order], hits[order], weights[order], objects, slack)
        return replace(fitted, threshold=threshold)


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
