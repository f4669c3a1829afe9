"""Paired bootstrap intervals over images."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from dpmbias.metrics._precision import Ranking

DRAWS = 1000
_DRAWN_AT_ONCE = 30_000  # images, so that a block of draws stays in the cache
CONFIDENCE = 0.95


class Interval(NamedTuple):
    """A measurement with its 95% percentile interval.

    Attributes
    ----------
    value, low, high : float
        NaN where undefined.
    """

    value: float
    low: float
    high: float

    @property
    def includes_zero(self) -> bool:
        """True unless the whole interval lies on one side of zero."""
        return not (self.low > 0 or self.high < 0)


@dataclass(frozen=True, eq=False)
class Estimate:
    """A measured value, and the same measure on each bootstrap draw (draws,).

    Arithmetic goes draw by draw, so estimates from one `Resampler` stay paired.
    """

    value: float
    draws: np.ndarray

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.draws - other.draws)

    def __truediv__(self, other: "Estimate") -> "Estimate":
        value = self.value / other.value if other.value else np.nan
        return Estimate(value, self.draws / np.where(other.draws == 0, np.nan, other.draws))

    @classmethod
    def mean(cls, estimates: Sequence["Estimate"]) -> Self:
        """The mean of those that are defined; in each draw too."""
        defined = [estimate for estimate in estimates if not np.isnan(estimate.value)]
        if not defined:
            return cls(np.nan, np.full(DRAWS, np.nan))
        draws = np.ma.masked_invalid([estimate.draws for estimate in defined]).mean(axis=0)
        return cls(float(np.mean([estimate.value for estimate in defined])), draws.filled(np.nan))

    @property
    def interval(self) -> Interval:
        """Draws without a positive have no AP, and are left out."""
        draws, tail = np.sort(self.draws[np.isfinite(self.draws)]), (1 - CONFIDENCE) / 2
        if not len(draws):
            return Interval(float(self.value), np.nan, np.nan)
        ranks = np.array([tail, 1 - tail]) * (len(draws) - 1)
        low, high = np.interp(ranks, np.arange(len(draws)), draws)  # as `np.quantile`, but quicker
        return Interval(float(self.value), float(low), float(high))


class Resampler:
    """Draws of one test set's images, with replacement. Use one for every model tested on it."""

    def __init__(self, images: int, *, seed: int | Sequence[int] = 0) -> None:
        random = np.random.default_rng(seed)
        self.counts = np.zeros((DRAWS, images), np.uint8)
        rows_at_once = 1 + _DRAWN_AT_ONCE // max(images, 1)
        for first in range(0, DRAWS if images else 0, rows_at_once):
            rows = self.counts[first : first + rows_at_once]
            drawn = random.integers(images, size=rows.shape)
            drawn += images * np.arange(len(rows))[:, None]
            rows[:] = np.bincount(drawn.ravel(), minlength=rows.size).reshape(rows.shape)

    def ap(self, ranking: Ranking, metric: str = "all-point") -> Estimate:
        return Estimate(ranking.ap(metric), ranking.resampled_ap(self.counts, metric))

    def mean(self, values: ArrayLike) -> Estimate:
        """The mean of one value per image, such as whether it was named rightly."""
        values = np.asarray(values, np.float64)
        draws = np.array([row @ values for row in self.counts])
        return Estimate(float(values.mean()), draws / len(values))
