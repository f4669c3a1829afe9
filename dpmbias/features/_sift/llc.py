"""Locality-constrained linear coding (Wang et al. 2010), with Khosla et al.'s settings."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dpmbias._errors import InputError
from dpmbias._params import check_integer, check_number
from dpmbias.features._sift import _sift
from dpmbias.features._sift.search import exact_search, pad_vectors
from dpmbias.features._simd import path_index

NEIGHBOURS = 3  # words that code one descriptor
BETA = 0.03  # the weights' regularisation

_LEAST_BETA = 1e-5
_LARGEST_VALUE = 1e15  # Squared distances must fit a float32.


class Codes(NamedTuple):
    """Sparse codes: row i is `weights[i]` at the columns `words[i]`, and zero elsewhere.

    Attributes
    ----------
    words : int32 ndarray of shape (n, k)
        The nearest words, nearest first.
    weights : float32 ndarray of shape (n, k)
        Each row sums to 1; a weight may be negative.
    n_words : int
        The size of the vocabulary.
    """

    words: np.ndarray
    weights: np.ndarray
    n_words: int


def llc_codes(
    descriptors: ArrayLike,
    vocabulary: ArrayLike,
    *,
    neighbours: int = NEIGHBOURS,
    beta: float = BETA,
) -> Codes:
    """Write each descriptor as a sum of its nearest words, found by an exact search.

    Parameters
    ----------
    descriptors, vocabulary : array_like of shape (n, d) and (words, d)
        The search is fastest where no vector has a negative value or is longer than 1.
    neighbours : int, default 3
        How many words code a descriptor.
    beta : float, default 0.03
        With Z the rows `word - descriptor`, weights of sum 1 minimise |Z'w|² + beta tr(ZZ') |w|².

    Returns
    -------
    Codes
        Each descriptor's words and weights.
    """
    words, vectors = as_vectors(vocabulary, "vocabulary"), as_vectors(descriptors, "descriptors")
    check_coding(len(words), neighbours, beta)
    if vectors.shape[1] != words.shape[1]:
        raise InputError(f"descriptors have {vectors.shape[1]} values, but words {words.shape[1]}")
    found = exact_search(words).encode(pad_vectors(vectors), neighbours, beta, path_index())
    return Codes(*found, len(words))


def check_coding(n_words: int, neighbours: int, beta: float) -> None:
    check_integer("the number of words", n_words, 1, _sift.MAX_WORDS)
    check_integer("neighbours", neighbours, 1, min(n_words, _sift.MAX_NEIGHBOURS))
    check_number("beta", beta, _LEAST_BETA, 1 / _LEAST_BETA)


def as_vectors(values: ArrayLike, name: str) -> np.ndarray:
    """Contiguous float32 (n, d), within the kernels' limits."""
    array = np.asarray(values)
    if array.ndim != 2 or array.dtype.kind not in "biuf":
        raise InputError(f"{name} must be a matrix of numbers, not {array.dtype} {array.shape}")
    check_integer(f"the number of columns of {name}", array.shape[1], 1, _sift.MAX_LENGTH)
    low, high = float(array.min(initial=0)), float(array.max(initial=0))
    if not -_LARGEST_VALUE < low <= high < _LARGEST_VALUE:
        raise InputError(f"{name} must be finite, and within ±{_LARGEST_VALUE:g}")
    return np.require(array, np.float32, ["C", "A"])
