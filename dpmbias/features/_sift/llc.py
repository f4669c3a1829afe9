"""Locality-constrained linear coding (Wang et al. 2010), with Khosla et al.'s settings."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dpmbias._errors import InputError
from dpmbias._params import check_integer, check_number
from dpmbias.features._sift import _sift
from dpmbias.features._simd import path_index

NEIGHBOURS = 3
BETA = 0.03

_LEAST_BETA = 1e-5
_LARGEST_VALUE = 1e15  # Squared distances must fit a float32.


class Codes(NamedTuple):
    """Sparse codes: row i is `weights[i]` at the columns `words[i]`, and zero elsewhere.

    Attributes
    ----------
    words : int32 (n, k) the nearest words, nearest first.
    weights : float32 (n, k). Each row sums to 1; a weight may be negative.
    n_words : the size of the vocabulary.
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
    descriptors, vocabulary : (n, d) and (words, d). Fastest where none is negative or over 1 long.
    neighbours, beta : with Z the rows `word - descriptor` of so many words, the weights minimise
        |Z'w|² + beta tr(ZZ') |w|² and sum to 1.

    Returns
    -------
    Codes
    """
    words, vectors = as_vectors(vocabulary, "vocabulary"), as_vectors(descriptors, "descriptors")
    check_coding(len(words), neighbours, beta)
    if vectors.shape[1] != words.shape[1]:
        raise InputError(f"descriptors have {vectors.shape[1]} values, but words {words.shape[1]}")
    found = prepare_search(words).encode(pad_vectors(vectors), neighbours, beta, path_index())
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
    if (
        not -_LARGEST_VALUE
        < float(array.min(initial=0))
        <= float(array.max(initial=0))
        < _LARGEST_VALUE
    ):
        raise InputError(f"{name} must be finite, and within ±{_LARGEST_VALUE:g}")
    return np.require(array, np.float32, ["C", "A"])


def pad_vectors(vectors: np.ndarray) -> np.ndarray:
    """Add columns of zeros, up to a length that the kernels take."""
    missing = -vectors.shape[1] % _sift.LENGTH_BLOCK
    return np.pad(vectors, ((0, 0), (0, missing))) if missing else vectors


def prepare_search(words: np.ndarray) -> _sift.Search:
    """Round float32 words to the bytes that sift_nearest.c screens them with.

    A descriptor is scaled to X and rounded to X + e; a word is scaled to B and rounded to B + f.
    Their product is off by X·f + e·(B + f). So the difference between two words' scores is off
    by at most |X| |f₁ - f₂| + |e| |(B₁ + f₁) - (B₂ + f₂)|. The kernel is given the largest of
    each of these distances.
    """
    words = pad_vectors(words)
    count, length = words.shape
    exact = words.astype(np.float64)
    squares = (exact**2).sum(axis=1)
    rounded = np.zeros((count + -count % _sift.WORD_BLOCK, length), np.uint16)
    offsets = np.full(len(rounded), np.iinfo(np.int16).min, np.int16)
    word_error = diameter = math.inf
    if words.min() >= 0 and squares.max() <= 1.001:
        scale = _largest_scale(exact)
        rounded[:count] = np.rint(scale * exact)
        offsets[:count] = np.rint(-_sift.LEVELS * scale * squares / 2)
        word_error = _sift.LEVELS * _diameter(rounded[:count] - scale * exact)
        diameter = _diameter(rounded[:count])
    pairs = rounded[:, : length // 2] | rounded[:, length // 2 :] << 8
    table = np.ascontiguousarray(pairs.reshape(-1, 16, length // 2).transpose(0, 2, 1))
    return _sift.Search(words, _squared_distances(exact), table, offsets, word_error, diameter)


def _largest_scale(words: np.ndarray) -> float:
    """Keep each pair of products below 2¹⁵, and each score with its rounding error too."""
    longest_pair = np.hypot(*np.hsplit(words, 2)).max()
    length = words.shape[1]
    worst_error = _sift.LEVELS * math.sqrt(length) + length / 4
    return min(126 / max(longest_pair, 0.1), (32600 - worst_error) / (_sift.LEVELS / 2))


def _diameter(points: np.ndarray) -> float:
    return math.sqrt(_squared_distances(points).max())


def _squared_distances(points: np.ndarray) -> np.ndarray:
    centred = points - points.mean(axis=0)
    squares = (centred**2).sum(axis=1)
    distances = np.empty((len(points), len(points)), np.float32)
    for first in range(0, len(points), 256):
        rows = slice(first, first + 256)
        distances[rows] = (squares[rows, None] + squares - 2 * centred[rows] @ centred.T).clip(0)
    np.fill_diagonal(distances, 0)
    return distances
