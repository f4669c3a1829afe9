"""Dense SIFT: Lazebnik's descriptor on a grid, at several patch sizes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from dpmbias._errors import InputError
from dpmbias._params import check_integer
from dpmbias.features._hog.planes import size_of, to_planes
from dpmbias.features._sift import _sift
from dpmbias.features._simd import path_index

SIZES = (8, 12, 16, 24, 30)  # the patches' sides, in pixels
STEP = 4  # pixels
MAX_SIDE = 500  # pixels

_SMALLEST_PATCH = 4  # pixels
_MAX_SIZES = 32
_PIXELS_PER_BAND = 1 << 20  # described at a time


class DenseSift(NamedTuple):
    """Descriptors in the order of the patch sizes, then of rows, then of columns.

    Attributes
    ----------
    descriptors : float32 ndarray of shape (n, 128)
        Orientation varies fastest, then cell row, then cell column.
    centres : ndarray of shape (n, 2)
        x and y of each patch's centre, in the pixels of the image as given.
    sizes : ndarray of shape (n,)
        Each patch's side, in the pixels of the shrunk image.
    """

    descriptors: np.ndarray
    centres: np.ndarray
    sizes: np.ndarray


def dense_sift(
    image: ArrayLike,
    *,
    sizes: Sequence[int] = SIZES,
    step: int = STEP,
    max_side: int | None = MAX_SIDE,
) -> DenseSift:
    """Describe square patches on a grid.

    Parameters
    ----------
    image : array_like
        Grey or RGB, from 0 to 255 or, as floats, from 0 to 1.
    sizes : sequence of int, default (8, 12, 16, 24, 30)
        The patches' sides, in pixels. A size that does not fit gives no patch.
    step : int, default 4
        The pixels from one patch to the next.
    max_side : int or None, default 500
        The image is first shrunk so that no side is longer.

    Returns
    -------
    DenseSift
        The descriptors, and where their patches lie.
    """
    check_grid(sizes, step, max_side)
    pixels = _as_pixels(image)
    grey = shrunk_grey(pixels, max_side)
    grid = PatchGrid(grey.shape, sizes, step)
    stretch = np.divide(pixels.shape[1::-1], grey.shape[::-1])
    return DenseSift(grid.strips(grey).describe(), grid.centres() * stretch, grid.sizes())


def check_grid(sizes: Sequence[int], step: int, max_side: int | None) -> None:
    if np.ndim(sizes) != 1 or not 0 < len(sizes) <= _MAX_SIZES:
        raise InputError(f"sizes must list from 1 to {_MAX_SIZES} patch sizes, not {sizes!r}")
    for size in sizes:
        check_integer("a patch size", size, _SMALLEST_PATCH, _sift.MAX_PATCH)
    check_integer("step", step, 1, _sift.MAX_PATCH)
    if max_side is not None:
        check_integer("max_side", max_side, min(sizes))


def _as_pixels(image: ArrayLike) -> np.ndarray:
    """(height, width, 1 or 3) from 0 to 255, read as `hog` reads it."""
    pixels = np.asarray(image)
    if pixels.dtype == np.uint8 and pixels.shape[2:] == (3,) and pixels.size:
        return pixels
    planes = to_planes(image, keep_fractions=True)
    return planes[:, :, : size_of(planes)[1]].transpose(1, 2, 0)


def shrunk_grey(pixels: np.ndarray, max_side: int | None) -> np.ndarray:
    """float32 grey from 0 to 255, shrunk (bicubic, antialiased) if a side is over `max_side`."""
    height, width = pixels.shape[:2]
    longest = max(height, width)
    if min(longest, max_side or longest) > _sift.MAX_WIDTH:
        raise InputError(f"the image has a side over the limit of {_sift.MAX_WIDTH} pixels")
    if max_side is None or longest <= max_side:
        return _grey(pixels)
    new_height, new_width = (max(1, round(side * max_side / longest)) for side in (height, width))
    # Narrowing goes band by band, so that a large photo never exists as floats.
    rows = max(1, _PIXELS_PER_BAND // width)
    bands = (_grey(pixels[top : top + rows]) for top in range(0, height, rows))
    narrow = np.concatenate([_resize(band, new_width, len(band)) for band in bands])
    return _resize(narrow, new_width, new_height)


def _grey(pixels: np.ndarray) -> np.ndarray:
    if pixels.shape[2] == 1:
        return np.ascontiguousarray(pixels[:, :, 0], np.float32)
    if pixels.dtype == np.uint8:
        return _sift.to_grey(np.ascontiguousarray(pixels))
    return np.ascontiguousarray(pixels @ np.array([0.299, 0.587, 0.114]), np.float32)


def _resize(grey: np.ndarray, width: int, height: int) -> np.ndarray:
    return np.asarray(Image.fromarray(grey).resize((width, height), Image.Resampling.BICUBIC))


class PatchGrid:
    """Where the patches of an image lie. Each size's grid is centred in the image."""

    def __init__(self, shape: tuple[int, ...], sizes: Sequence[int], step: int) -> None:
        self._step = step = int(step)
        self._grids = [
            (size, _corners(shape[0], size, step), _corners(shape[1], size, step))
            for size in map(int, sizes)
            if size <= min(shape)
        ]
        rows = [(size, y, xs[0], len(xs)) for size, ys, xs in self._grids for y in ys.tolist()]
        self._rows = np.array(rows, np.int64).reshape(-1, 4)

    def __len__(self) -> int:
        return int(self._rows[:, 3].sum())

    def sizes(self) -> np.ndarray:
        """(n,) the side of each patch."""
        return self._rows[:, 0].repeat(self._rows[:, 3])

    def centres(self) -> np.ndarray:
        """(n, 2) x and y of each patch's centre."""
        centres, first = np.empty((2, len(self))), 0
        for size, ys, xs in self._grids:
            across, down = centres[:, first : first + len(ys) * len(xs)]
            across.reshape(len(ys), -1)[:] = xs + size / 2
            down.reshape(len(ys), -1)[:] = ys[:, None] + size / 2
            first += len(across)
        return centres.T

    def strips(self, grey: np.ndarray, chosen: np.ndarray | None = None) -> _sift.Strips:
        """The kernel's job for all patches, or for those with the `chosen` indices alone."""
        rows = self._rows
        if chosen is not None:
            row = np.searchsorted(_firsts(rows), chosen, side="right") - 1
            rows = rows[row]
            rows[:, 2] += (chosen - _firsts(self._rows)[row]) * self._step
            rows[:, 3] = 1
        by_bottom = np.argsort(rows[:, 0] + rows[:, 1], kind="stable")
        strips = np.column_stack([rows, _firsts(rows)])[by_bottom]
        return _sift.Strips(grey, strips, self._step, path_index())


def _corners(side: int, size: int, step: int) -> np.ndarray:
    return np.arange((side - size) % step // 2, side - size + 1, step)


def _firsts(rows: np.ndarray) -> np.ndarray:
    return np.cumsum(rows[:, 3]) - rows[:, 3]
