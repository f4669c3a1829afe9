"""The estimate against simulated reviews, in which the truth is known."""

import numpy as np
import pytest
from scipy.stats import beta

from dpmbias.review._precision import BINS, estimate_precision, score_bins

CHANCES = {
    "flat": lambda scores: np.full(len(scores), 0.8),
    "calibrated": lambda scores: scores,
    "falling late": lambda scores: 0.97 - 0.6 * (1 - scores) ** 2,
}


def estimate(scores, is_right, is_seen):
    bins = score_bins(scores, np.zeros(len(scores), int))
    rows = (is_seen & is_right, is_seen & ~is_right, ~is_seen)
    return estimate_precision(*(np.bincount(bins[each], minlength=BINS)[None] for each in rows))


@pytest.mark.parametrize("order", ["random", "confident"])
@pytest.mark.parametrize("chances", CHANCES)
def test_the_interval_holds_the_truth(chances, order):
    rng, held, widths = np.random.default_rng(0), [], []
    for _ in range(60):
        scores = rng.random(2000)
        is_right = rng.random(2000) < CHANCES[chances](scores)
        is_seen = scores > 0.9 if order == "confident" else rng.random(2000) < 0.1
        found = estimate(scores, is_right, is_seen)
        held.append(found.low <= is_right[~is_seen].mean() <= found.high)
        widths.append(found.high - found.low)
    assert np.mean(held) >= 0.8
    assert np.mean(widths) < 0.12 if order == "random" else np.mean(widths) > 0.3


def test_without_scores_it_is_a_binomial_interval():
    rows = np.arange(100_000)
    found = estimate(np.full(len(rows), np.nan), rows < 80, rows < 100)
    assert [found.low, found.high] == pytest.approx(beta(80.5, 20.5).ppf([0.05, 0.95]), abs=0.025)


def test_a_kind_that_nobody_has_judged_is_left_out():
    right, wrong, rest = np.zeros((3, 2, BINS), int)
    right[:, 0], rest[:, 0] = [20, 9], [100, 500]
    assert estimate_precision(right, wrong, rest).covered == 100
    assert estimate_precision(right[1:], wrong[1:], rest[1:]) is None
