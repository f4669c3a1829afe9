"""One estimate from several seeds, whose interval covers them as well as the test images."""

import copy
from collections.abc import Hashable, Sequence
from functools import cache

import numpy as np

from dpmbias._params import check_integer, check_seed
from dpmbias.metrics import DRAWS, Estimate, Resampler

_MOST_SEEDS = 100


def consecutive_seeds(seed: int, seeds: int) -> list[int]:
    """So many seeds, from `seed` up."""
    check_seed(seed)
    check_integer("seeds", seeds, 1, _MOST_SEEDS)
    return [(int(seed) + step) % 2**32 for step in range(seeds)]


def shared_resamplers(
    test_sets: Sequence[Sequence[Hashable]], seed: int | Sequence[int]
) -> list[Resampler]:
    """One for each seed's test set. An image that several hold is drawn as often in each.

    Drawn apart, the sets would pass for new images, and their mean would seem too sure.
    """
    images = dict.fromkeys(image for test_set in test_sets for image in test_set)
    indices = {image: index for index, image in enumerate(images)}
    whole = Resampler(len(indices), seed=seed)
    parts = [copy.copy(whole) for _ in test_sets]
    for part, test_set in zip(parts, test_sets, strict=True):
        part.counts = np.take(whole.counts, [indices[image] for image in test_set], axis=1)
    return parts


def over_seeds(estimates: Sequence[Estimate]) -> Estimate:
    """The mean. Each draw also gets an error of that mean, from Student's t over the seeds.

    The error is a fixed weighted sum of the seeds' values, so a difference or a mean of such
    estimates gets the error of its own values, and stays paired.
    """
    values = np.array([each.value for each in estimates if not np.isnan(each.value)])
    if len(values) < 2:
        return next((each for each in estimates if not np.isnan(each.value)), estimates[0])
    mean = Estimate.mean(estimates)
    return Estimate(mean.value, mean.draws + _t_weights(len(values)) @ (values - mean.value))


@cache
def _t_weights(seeds: int) -> np.ndarray:
    """(draws, seeds). Times deviations from a mean, they give t times its standard error.

    The rows follow a spherical t distribution. Their lengths are its even quantiles, as so few
    random ones would fill its long tails badly, and each row comes with its opposite.
    """
    from scipy.stats import f, norm, qmc

    half, freedom = DRAWS // 2, seeds - 1
    lengths = np.sqrt(f.ppf((np.arange(half) + 0.5) / half, freedom, freedom) / seeds)
    rows = norm.ppf(qmc.Halton(seeds, seed=0).random(half))
    rows -= rows.mean(axis=1, keepdims=True)
    rows *= (lengths / np.linalg.norm(rows, axis=1))[:, None]
    return np.vstack([rows, -rows])
