"""The tables of bytes with which sift_nearest.c shortlists a vector's nearest words."""

import math
from typing import NamedTuple

import numpy as np

from dpmbias.features._sift import _sift

# A projected search's margin, about six standard deviations of each error in a difference of two
# scores: that of rounding, and that of the words' residuals, as a share of their length.
_ROUNDING_MARGIN = 300
_RESIDUAL_MARGIN = 0.55


class _WordTable(NamedTuple):
    """Per column, pairs (columns, rows / 2, 2) of signed bytes, and what is added to the product.

    The kernel multiplies a pair by two unsigned bytes, and their sum must be within ±2¹⁵.
    """

    pairs: np.ndarray
    offsets: np.ndarray


def pad_vectors(vectors: np.ndarray) -> np.ndarray:
    """Add columns of zeros, up to a length that the kernels take."""
    missing = -vectors.shape[1] % _sift.LENGTH_BLOCK
    return np.pad(vectors, ((0, 0), (0, missing))) if missing else vectors


def exact_search(words: np.ndarray) -> _sift.Search:
    """A search that never misses one of the float32 words.

    A descriptor is scaled to X and rounded to X + e; a word is scaled to B and rounded to B + f.
    Their product is off by X·f + e·(B + f). So the difference between two words' scores is off
    by at most |X| |f₁ - f₂| + |e| |(B₁ + f₁) - (B₂ + f₂)|. The kernel is given the largest of
    each of these distances.
    """
    words = pad_vectors(words)
    exact = words.astype(np.float64)
    squares, distances = (exact**2).sum(axis=1), _squared_distances(exact)
    if not _like_descriptors(exact):
        blank = _WordTable(_pair_halves(np.zeros_like(exact)), np.zeros_like(squares))
        return _sift.Search(words, distances, blank)
    length = words.shape[1]
    worst_error = _sift.LEVELS * math.sqrt(length) + length / 4
    scale = min(_pair_limit(exact), (32600 - worst_error) / (_sift.LEVELS / 2))
    rounded = np.rint(scale * exact)
    return _sift.Search(
        words,
        distances,
        _WordTable(_pair_halves(rounded), np.rint(-_sift.LEVELS * scale * squares / 2)),
        word_error=_sift.LEVELS * _diameter(rounded - scale * exact),
        diameter=_diameter(rounded),
    )


def projected_search(words: np.ndarray) -> _sift.Search:
    """A faster search for SIFT descriptors, which misses a word for about one in a million.

    With m the mean word, a word b scores (x - m)·(b - m) - |b - m|² / 2. The product is taken
    along the words' first principal components, which hold about 99% of their variance.
    """
    exact = words.astype(np.float64)
    # With few words, projecting would cost more than it saves.
    if len(words) <= _sift.WORD_BLOCK or not _like_descriptors(exact):
        return exact_search(words)
    mean = exact.mean(axis=0)
    centred = exact - mean
    basis, slopes, intercepts = _principal_basis(centred)
    weights = centred @ np.linalg.pinv(slopes)
    kept, half_squares = weights @ slopes, (centred**2).sum(axis=1) / 2

    # Rounding adds at most 3,500 to a score, and each of a pair's bytes may meet a 255.
    largest_score = (np.linalg.norm(kept, axis=1) + abs(kept @ mean + half_squares)).max()
    largest_pair = abs(weights).reshape(-1, 2).sum(axis=1).max()
    scale = 1 / max(largest_score / 29_000, largest_pair / 127, 1e-6)
    rounded = np.rint(scale * weights)
    offsets = np.rint(-scale * half_squares - rounded @ (slopes @ mean + intercepts))

    residual = np.linalg.norm(centred - kept) / math.sqrt(len(words))
    margin = math.hypot(_ROUNDING_MARGIN, _RESIDUAL_MARGIN * scale * residual)
    scoring = _WordTable(rounded.reshape(len(words), -1, 2), offsets)
    return _sift.Search(
        words, _squared_distances(exact), scoring, basis=basis, margin=math.ceil(margin)
    )


def _like_descriptors(words: np.ndarray) -> bool:
    return bool(words.min() >= 0 and (words**2).sum(axis=1).max() <= 1.001)


def _principal_basis(centred: np.ndarray) -> tuple[_WordTable, np.ndarray, np.ndarray]:
    """The table that turns a descriptor x into bytes, which are about `slopes @ x + intercepts`."""
    axes = np.linalg.eigh(centred.T @ centred).eigenvectors.T[-_sift.RANK :]
    # Each strong component is paired with a weak one, so that the pair can be scaled up further.
    weak, strong = np.split(axes, 2)
    axes = np.stack([strong[::-1], weak], axis=1).reshape(axes.shape)
    # Descriptors are not negative, so their products with an axis span at most √2 times both
    # lengths. At a scale of 170 that fits 16 bits, of which the kernel keeps the upper 8.
    rounded = np.rint(min(_pair_limit(axes), 170) * axes)
    longest = _sift.LEVELS + math.sqrt(_sift.LENGTH) / 2
    offsets = np.ceil(longest * np.linalg.norm(rounded.clip(max=0), axis=1))
    return (
        _WordTable(_pair_halves(rounded), offsets),
        rounded * _sift.LEVELS / 256,
        offsets / 256 - 0.5,
    )


def _pair_halves(columns: np.ndarray) -> np.ndarray:
    return np.stack(np.hsplit(columns, 2), axis=2)


def _pair_limit(columns: np.ndarray) -> float:
    """The largest scale at which each pair's product with a unit vector's bytes is within ±2¹⁵."""
    return 126 / max(np.hypot(*np.hsplit(columns, 2)).max(), 0.1)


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
