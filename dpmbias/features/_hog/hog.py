"""Felzenszwalb's HOG of one image at one scale. hog_cells.c gives the steps."""

import numpy as np
from numpy.typing import ArrayLike

from dpmbias._errors import InputError
from dpmbias._params import check_integer
from dpmbias.features._hog import _hog
from dpmbias.features._hog.planes import size_of, to_planes
from dpmbias.features._simd import path_index

FEATURES = 32
MAX_CELL_SIZE = 1024
MIRRORED_FEATURES = np.r_[9:-1:-1, 17:9:-1, 18, 26:18:-1, 29, 30, 27, 28, 31].astype(np.uint8)


def hog(image: ArrayLike, cell_size: int = 8) -> np.ndarray:
    """The HOG features of voc-release5.

    Parameters
    ----------
    image : array_like
        Grey or RGB: uint8, uint16, or floats in 0..255 or 0..1.
    cell_size : int, default 8
        There are round(side / cell_size) cells a side, of which the outer ring is dropped.

    Returns
    -------
    ndarray of shape (rows, columns, 32)
        Features 0-17 are signed orientations, 18-26 unsigned ones, 27-30 texture, and 31 is
        truncation: 0 here, and 1 in a pyramid's padding.

    Examples
    --------
    >>> db.hog(np.zeros((64, 80), np.uint8)).shape
    (6, 8, 32)
    """
    check_integer("cell_size", cell_size, 1, MAX_CELL_SIZE)
    return hog_of_planes(to_planes(image, keep_fractions=True), int(cell_size))


def hog_of_planes(planes: np.ndarray, cell_size: int) -> np.ndarray:
    height, width = size_of(planes)
    rows, columns = cell_count(height, cell_size), cell_count(width, cell_size)
    if not (rows and columns):
        smallest = (5 * cell_size + 1) // 2
        raise InputError(
            f"an image {width} wide and {height} high has no HOG cell at cell size {cell_size}; "
            f"the smallest size is {smallest} x {smallest} pixels"
        )
    out = np.empty((rows, columns, FEATURES), np.float32)
    kernel = _hog.hog_of_bytes if planes.dtype == np.uint8 else _hog.hog_of_floats
    kernel(path_index(), planes, cell_size, out)
    return out


def cell_count(pixels: int, cell_size: int) -> int:
    """Output cells along a side. Halves round up, as in MATLAB."""
    return max(0, (2 * pixels + cell_size) // (2 * cell_size) - 2)


def mirror_hog(features: np.ndarray) -> np.ndarray:
    """Mirror HOG features, or a template, from left to right.

    Parameters
    ----------
    features : ndarray of shape (..., rows, columns, 32)
        As from `hog`.

    Returns
    -------
    ndarray
        The HOG of the mirrored image, but for vertical gradients, which tie between two bins.
    """
    features = np.asarray(features)
    if features.ndim < 3 or features.shape[-1] != FEATURES:
        raise InputError(f"HOG features are rows × columns × 32, not of shape {features.shape}")
    return features[..., ::-1, :].take(MIRRORED_FEATURES, axis=-1)
