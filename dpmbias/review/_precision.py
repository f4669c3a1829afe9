"""How many of the undecided fixes are likely to be right, given the decisions so far.

Within a group of like fixes, the log odds of being right are taken to be linear in the rank of the
score. The posterior of that line is computed on a grid. A person who starts with the most
confident fixes has seen nothing of the least confident, and the interval there is wide.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

BINS = 20  # of equally many fixes, by the rank of their score
LEAST_DECISIONS = 10  # in a group, before anything is said of it

_LEVELS = np.linspace(-7, 7, 57)  # log odds at the median score
_SLOPES = np.linspace(-10, 16, 27)  # rise of the log odds from the lowest score to the highest
_LEVEL_SPREAD = 2.5  # standard deviation of the prior, whose mean is 0
_SLOPE_MEAN = 3.0
_SLOPE_SPREAD = 4.0
_DRAWS = 1000
_INTERVAL = (0.05, 0.95)  # quantiles


class Precision(NamedTuple):
    """The share that is right among `covered` undecided fixes, and its 90% interval."""

    value: float
    low: float
    high: float
    covered: int
    decisions: int


def score_bins(scores: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """(n,) each score's bin among those of its group. Equal scores share one, as do all NaNs."""
    bins = np.full(len(scores), BINS // 2)
    is_scored = ~np.isnan(scores)
    for group in np.unique(groups[is_scored]):
        members = is_scored & (groups == group)
        _, inverse, counts = np.unique(scores[members], return_inverse=True, return_counts=True)
        ranks = (counts.cumsum() - counts / 2) / counts.sum()
        bins[members] = (ranks * BINS).astype(int)[inverse]
    return bins


def estimate_precision(right: np.ndarray, wrong: np.ndarray, rest: np.ndarray) -> Precision | None:
    """From counts (groups, BINS) of fixes judged right, judged wrong, and undecided.

    Groups with too few decisions are left out. If all are, the result is None.
    """
    chances, log_prior, log_right, log_wrong = _grid()
    is_known = ((right + wrong).sum(axis=1) >= LEAST_DECISIONS) & rest.any(axis=1)
    if not is_known.any():
        return None
    rng = np.random.default_rng(0)
    hits = np.zeros(_DRAWS)
    for group in np.flatnonzero(is_known):
        log_posterior = log_prior + log_right @ right[group] + log_wrong @ wrong[group]
        weights = np.exp(log_posterior - log_posterior.max())
        lines = rng.choice(len(weights), _DRAWS, p=weights / weights.sum())
        count = rest[group].sum()
        hits += rng.binomial(count, chances[lines] @ rest[group] / count)
    covered = int(rest[is_known].sum())
    low, high = np.quantile(hits / covered, _INTERVAL).tolist()
    decisions = int((right + wrong)[is_known].sum())
    return Precision(float(hits.mean() / covered), low, high, covered, decisions)


@cache
def _grid() -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """For each line: its chances in the bins, its log prior, and the logs of right and wrong."""
    levels, slopes = (each.ravel() for each in np.meshgrid(_LEVELS, _SLOPES))
    ranks = (np.arange(BINS) + 0.5) / BINS - 0.5
    chances = 1 / (1 + np.exp(-levels[:, None] - slopes[:, None] * ranks))
    distances = (levels / _LEVEL_SPREAD) ** 2 + ((slopes - _SLOPE_MEAN) / _SLOPE_SPREAD) ** 2
    return chances, -distances / 2, np.log(chances), np.log1p(-chances)
