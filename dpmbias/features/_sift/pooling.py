"""Max pooling of sparse codes over a spatial pyramid."""

import numpy as np
from numpy.typing import ArrayLike

from dpmbias._errors import InputError
from dpmbias._params import check_integer
from dpmbias.features._sift import _sift
from dpmbias.features._sift.llc import Codes

LEVELS = 3  # grids of 1×1, 2×2 and 4×4 cells
MAX_LEVELS = 5


def pool_pyramid(
    codes: Codes, centres: ArrayLike, shape: tuple[int, ...], *, levels: int = LEVELS
) -> np.ndarray:
    """Take each word's largest signed weight in each cell of 1×1, 2×2, 4×4 … grids.

    Parameters
    ----------
    codes : Codes
        From `llc_codes`.
    centres : array_like of shape (n, 2)
        The x and y of each code.
    shape : tuple of int
        The image's height and width.
    levels : int, default 3
        The number of grids. An empty cell is zero.

    Returns
    -------
    float32 ndarray
        A unit vector, the finest level first. In a level the word varies fastest, then x.
    """
    check_integer("levels", levels, 1, MAX_LEVELS)
    words, weights = _checked(codes)
    side = 2 ** (levels - 1)
    cells = _cells(np.asarray(centres, np.float64), shape, side, len(words))
    maxima, uses = _sift.max_by_cell(words, weights, cells, side * side, codes.n_words)
    has_zero = uses < np.bincount(cells, minlength=side * side)[:, None]
    grids = [np.maximum(maxima, 0, out=maxima, where=has_zero).reshape(side, side, -1)]
    while (half := len(grids[-1]) // 2) > 0:
        grids.append(grids[-1].reshape(half, 2, half, 2, -1).max(axis=(1, 3)))
    pooled = np.concatenate([grid.ravel() for grid in grids])
    pooled[np.isneginf(pooled)] = 0
    return unit_length(pooled)


def unit_length(vectors: np.ndarray) -> np.ndarray:
    """float32, scaled to length 1 along the last axis. Zeros stay zeros."""
    lengths = np.sqrt(np.square(vectors, dtype=np.float64).sum(axis=-1, keepdims=True))
    return (vectors / np.where(lengths > 0, lengths, 1)).astype(np.float32)


def pyramid_cells(levels: int) -> int:
    return (4**levels - 1) // 3


def split_levels(pooled: np.ndarray, levels: int) -> list[np.ndarray]:
    """A pooled vector, or weights on one, as (rows, columns, words) per level, finest first."""
    sides = [2**level for level in reversed(range(levels))]
    cells = pooled.reshape(pyramid_cells(levels), -1)
    parts = np.split(cells, np.cumsum(np.square(sides))[:-1])
    return [part.reshape(side, side, -1) for part, side in zip(parts, sides, strict=True)]


def _checked(codes: Codes) -> tuple[np.ndarray, np.ndarray]:
    words, weights = np.asarray(codes.words), np.require(codes.weights, np.float32, ["C", "A"])
    check_integer("the number of words", codes.n_words, 1, _sift.MAX_WORDS)
    if words.ndim != 2 or words.shape != weights.shape or not np.isfinite(weights).all():
        raise InputError("the codes must have one finite weight for each of their (n, k) words")
    if (
        words.dtype.kind not in "iu"
        or words.min(initial=0) < 0
        or words.max(initial=0) >= codes.n_words
    ):
        raise InputError(f"the codes' words must be whole numbers from 0 to {codes.n_words - 1}")
    return np.require(words, np.int32, ["C", "A"]), weights


def _cells(centres: np.ndarray, shape: tuple[int, ...], side: int, count: int) -> np.ndarray:
    if centres.shape != (count, 2):
        raise InputError(f"centres must have the shape ({count}, 2), not {centres.shape}")
    if len(shape) < 2:
        raise InputError(f"shape must be the image's (height, width), not {shape}")
    cells = np.zeros(count, np.int64)
    for positions, extent in zip(centres.T[::-1], shape, strict=False):
        if not (positions.min(initial=0) >= 0 and positions.max(initial=0) < extent):
            raise InputError(f"centres must be x, y inside an image of the shape {shape[:2]}")
        # A centre on a border belongs to the later cell, even after rescaling has rounded it.
        cells *= side
        cells += (positions * (side / extent) + 1e-9).astype(np.int64).clip(max=side - 1)
    return cells
