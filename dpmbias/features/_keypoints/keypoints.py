"""Blobs in a scale space, the gradients around them, and the nearest among their descriptors.

A scale space is float32 (levels, side, side): one image under growing blur. A point or a gradient
is the complex number x + iy.
"""

from typing import NamedTuple

import numpy as np

from dpmbias.features._keypoints import _keypoints
from dpmbias.features._simd import path_index


class Blobs(NamedTuple):
    """`places` lie between pixels. `levels` are whole numbers, and `scales` lie between them."""

    places: np.ndarray
    levels: np.ndarray
    scales: np.ndarray


def strongest_blobs(
    blurred: np.ndarray, inside: np.ndarray, count: int, least: float, most_elongation: float
) -> Blobs:
    """The highest peaks over place and scale of the absolute difference of neighbouring levels.

    A peak lies where the uint8 mask `inside` is set, and is above `least`. The squared trace of its
    Hessian is less than `most_elongation` times the determinant.
    """
    peaks = _keypoints.peaks(path_index(), blurred, inside, least, most_elongation)
    x, y, levels, scales, _ = peaks[np.argsort(-peaks[:, -1], kind="stable")[:count]].T
    return Blobs(x + 1j * y, levels, scales)


def gradient_harmonics(
    blurred: np.ndarray, blobs: Blobs, spans: np.ndarray, grid: np.ndarray, *, from_root: bool
) -> np.ndarray:
    """Real and imaginary parts (blobs, 4, 2, samples) of each gradient, turned 0 to 3 times.

    A blob's samples are at `place + span * grid`, and their gradients are seen along the span. Each
    is turned by its own direction. With `from_root`, the root of its length is turned instead.
    """
    radii = np.abs(spans)
    directions = spans / radii
    columns = [blobs.places.real, blobs.places.imag, blobs.levels, radii]
    patches = np.array([*columns, directions.real, directions.imag], np.float32).T.copy()
    points = np.array([grid.real, grid.imag], np.float32)
    return _keypoints.harmonics(path_index(), blurred, patches, points, from_root)


def nearest_in_tree(
    descriptors: np.ndarray, owners: np.ndarray, directions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each descriptor, the nearest of another owner in its leaf, and their squared distance.

    The int8 descriptors (n, 32) are halved along each of the int16 `directions` in turn, until at
    most 256 are left. Where a leaf has only one owner, the nearest is -1.
    """
    return _keypoints.tree(
        path_index(),
        np.ascontiguousarray(descriptors),
        np.ascontiguousarray(owners, np.int32),
        np.ascontiguousarray(directions),
    )
