"""k-means over descriptors, on the coding kernel's exact search.

scikit-learn's KMeans sums in an order that depends on its threads; this gives the same words for
any number of them.
"""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from dpmbias._errors import InputError
from dpmbias._parallel import parallel_map
from dpmbias._params import check_integer
from dpmbias.features._sift import _sift
from dpmbias.features._sift.llc import as_vectors
from dpmbias.features._sift.search import exact_search, pad_vectors
from dpmbias.features._simd import path_index

WORDS = 256

_MAX_ROUNDS = 100  # of k-means
_LEAST_GAIN = 3e-4  # the share of the error that a round must remove
_SEEDING_SAMPLE = 4096  # descriptors that k-means++ chooses from
_CHUNK = 4096  # descriptors in a thread's task


def learn_vocabulary(
    descriptors: ArrayLike, words: int = WORDS, *, seed: int = 0, n_jobs: int | None = -1
) -> np.ndarray:
    """Cluster descriptors by k-means, from k-means++, until a round gains under 0.03%.

    Parameters
    ----------
    descriptors : array_like of shape (n, d)
        At least as many as `words`.
    words : int, default 256
        The number of clusters.
    seed : int, default 0
        Seeds k-means++.
    n_jobs : int or None, default -1
        The number of threads; -1 is all cores. It never changes a result.

    Returns
    -------
    float32 ndarray of shape (words, d)
        The clusters' centres.
    """
    check_integer("the number of words", words, 1, _sift.MAX_WORDS)
    check_integer("seed", seed, 0)
    given = as_vectors(descriptors, "descriptors")
    if len(given) < words:
        raise InputError(f"{words} words need as many descriptors, but there are only {len(given)}")
    vectors = pad_vectors(given)
    chunks = [vectors[first : first + _CHUNK] for first in range(0, len(vectors), _CHUNK)]
    centres, error = _spread_out(vectors, words, np.random.default_rng(seed)), np.inf
    for _ in range(_MAX_ROUNDS):
        assign = partial(_assign, exact_search(centres), words)
        sums, counts, errors = np.zeros(centres.shape), np.zeros(words), 0.0
        for its_sums, its_counts, its_error in parallel_map(assign, chunks, n_jobs=n_jobs):
            sums, counts, errors = sums + its_sums, counts + its_counts, errors + its_error
        used = counts > 0
        centres[used] = sums[used] / counts[used, None]
        if errors >= error * (1 - _LEAST_GAIN):
            break
        error = errors
    return np.ascontiguousarray(centres[:, : given.shape[1]])


def _assign(
    search: _sift.Search, words: int, vectors: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    nearest, distances = search.nearest(vectors, 1, path_index())
    sums = _sift.sum_by_word(vectors, nearest.ravel(), words)
    return sums, np.bincount(nearest.ravel(), minlength=words), distances.sum(dtype=np.float64)


def _spread_out(vectors: np.ndarray, words: int, random: np.random.Generator) -> np.ndarray:
    """k-means++ on a sample: draw each centre in proportion to the squared distance so far."""
    pool = vectors[random.permutation(len(vectors))[: max(_SEEDING_SAMPLE, 2 * words)]]
    chosen, distances = [0], np.full(len(pool), np.inf)
    while len(chosen) < words:
        differences = pool - pool[chosen[-1]]
        distances = np.minimum(distances, np.einsum("ij,ij->i", differences, differences))
        drawn = np.searchsorted(np.cumsum(distances), random.random() * distances.sum())
        chosen.append(min(int(drawn), len(pool) - 1))
    return pool[chosen]
