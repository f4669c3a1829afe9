"""How likely a detection is to be an object, learnt from labels of which some may be missing.

If a share c of the objects is labelled, a detection hits a label with c times the probability
that it is an object (Elkan and Noto, KDD 2008). A model's best detections are nearly all objects,
so they give c. Only the order of the scores is used.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import isotonic_regression

from dpmbias.curation._coverage.matching import LabelMatches

FEWEST_LABELS = 5  # to calibrate or test a model on
DOUBTFUL = 0.05  # the probability from which a candidate is no safe background
CONFIDENT = 0.5  # the probability from which a detection counts as an object
SURE = 0.7  # the probability from which a detection counts against labels that seem complete

_BEST_RECALL = 1 / 3  # A model's best detections are those that find this share of the labels.
_STEADY_RECALL = 0.6
_STEADY_PRECISION = 0.75  # times that of the best detections


class ScoreCalibration(NamedTuple):
    """The probability of an object at each of some rising `scores`.

    A model `is_steady` if it stays nearly as precise as its best detections until it has found
    most labels. Only then can missing labels be told from its own mistakes.
    """

    scores: np.ndarray
    probabilities: np.ndarray
    is_steady: bool

    @classmethod
    def fit(cls, matches: LabelMatches) -> Self:
        unknown = cls(np.zeros(1), np.zeros(1), False)
        if len(matches.labels) < FEWEST_LABELS:
            return unknown
        rising = matches.detections["score"][::-1]
        is_new = np.ones(len(rising), bool)
        is_new[1:] = rising[1:] != rising[:-1]
        scores, groups = rising[is_new], is_new.cumsum() - 1
        counts, hits = np.bincount(groups), np.bincount(groups, matches.hits[::-1])
        found, seen = hits[::-1].cumsum(), counts[::-1].cumsum()

        def precision_at(recall: float) -> float:
            last = np.searchsorted(found, max(1, recall * len(matches.labels)))
            return float(found[last] / seen[last]) if last < len(found) else 0.0

        labelled_share = precision_at(_BEST_RECALL)
        if not labelled_share:
            return unknown
        hit_rates = isotonic_regression(hits / counts, weights=counts).x
        is_steady = precision_at(_STEADY_RECALL) >= _STEADY_PRECISION * labelled_share
        return cls(scores, np.minimum(hit_rates / labelled_share, 1), is_steady)

    def __call__(self, detections: np.ndarray) -> np.ndarray:
        """The probabilities of some rows of `LabelMatches`.

        A model's own stand, unless the labels show it to be too modest, as it is if it has learnt
        from incomplete labels.
        """
        own = detections["probability"]
        by_labels = np.interp(detections["score"], self.scores, self.probabilities, left=0)
        return (
            np.fmax(own, by_labels) if self.is_steady else np.where(np.isnan(own), by_labels, own)
        )
