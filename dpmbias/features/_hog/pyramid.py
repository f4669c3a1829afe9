"""HOG at many scales, in one block of memory."""

import math
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dpmbias._errors import InputError
from dpmbias._params import check_integer
from dpmbias.features._hog import _hog
from dpmbias.features._hog.hog import FEATURES, MAX_CELL_SIZE, cell_count
from dpmbias.features._hog.planes import size_of, to_planes
from dpmbias.features._simd import path_index

MAX_INTERVAL = 100
MAX_PADDING = 256


@dataclass(frozen=True, eq=False)
class Layout:
    """The geometry of a pyramid, known before any pixel is read."""

    cell_size: int
    interval: int
    finer_octave: bool
    sizes: np.ndarray  # height and width of each resized image
    scales: np.ndarray  # of each level, the finer octave first
    shapes: np.ndarray  # rows and columns of each level, unpadded
    shift: float = 0
    enlarged: int = 0


@dataclass(frozen=True, eq=False, repr=False)
class Pyramid:
    """HOG levels from fine to coarse; also a sequence of them.

    With k = cell_size / scales[i], cell (row, column) of level i starts at pixel
    y = (row - padding[0] + 1) k and x = (column - padding[1] + 1) k of the image.

    Attributes
    ----------
    scales, cell_size, padding : of each level; in pixels; rows and columns added on each side.
    """

    scales: np.ndarray
    cell_size: int
    padding: tuple[int, int]
    _block: np.ndarray
    _table: np.ndarray  # per level: start in the block (-1 if left out), rows, columns
    _channels: int = FEATURES
    _signed: bool = False  # a network's pyramid has this layout too
    _for_kernels: dict[tuple, Any] = field(default_factory=dict, init=False)

    @cached_property
    def levels(self) -> list[np.ndarray]:
        """float32 arrays of shape rows × columns × 32, padding included."""
        return [self[index] for index in range(len(self))]

    def __len__(self) -> int:
        return len(self._table)

    def __getitem__(self, index: int) -> np.ndarray:
        if isinstance(index, slice):
            return self.levels[index]
        start, rows, columns = self._table[index].tolist()
        cells = self._block[start : start + rows * columns * self._channels]
        return cells.reshape(rows, columns, self._channels)

    def __repr__(self) -> str:
        return f"<Pyramid of {len(self)} levels, cell size {self.cell_size}>"


def hog_pyramid(
    image: ArrayLike,
    interval: int = 10,
    *,
    cell_size: int = 8,
    padding: int | tuple[int, int] = 0,
    finer_octave: bool = False,
) -> Pyramid:
    """HOG at scales 2^(-i / interval), down to about five cells a side.

    Parameters
    ----------
    image, interval, cell_size : as in `hog`, and the levels an octave.
    padding : cells to add on each side (rows, columns), zero but for the truncation feature.
    finer_octave : start with an octave at half the cell size, for objects half as large.

    Returns
    -------
    Pyramid : the first octave is resized bilinearly; each later one halves the last, in 8 bits.
    """
    check_integer("interval", interval, 1, MAX_INTERVAL)
    check_integer("cell_size", cell_size, 1, MAX_CELL_SIZE)
    if finer_octave and cell_size % 2:
        raise InputError(f"a finer octave needs an even cell_size, not {cell_size}")
    pads = tuple(padding) if isinstance(padding, tuple | list) else (padding, padding)
    if len(pads) != 2:
        raise InputError(f"padding must be a number or (rows, columns), not {padding!r}")
    for pad in pads:
        check_integer("padding", pad, 0, MAX_PADDING)
    planes = to_planes(image)
    geometry = layout(*size_of(planes), int(cell_size), int(interval), bool(finer_octave))
    return build_pyramid(planes, geometry, (int(pads[0]), int(pads[1])))


@lru_cache(maxsize=1024)
def layout(
    height: int,
    width: int,
    cell_size: int,
    interval: int,
    finer_octave: bool,
    shift: float = 0,
    enlarged: int = 0,
) -> Layout:
    """Every level is coarser by `shift` of the step between two levels.

    So many `enlarged` octaves come before the image's own, which are the same with or without them.
    """
    octaves = math.log2(min(height, width) / (5 * cell_size))
    count = max(interval, 1 + math.floor(interval * octaves - shift + 1e-9))
    scales = [2 ** (-(level + shift) / interval) for level in range(count)]
    sizes = [(int(height * scale + 0.5), int(width * scale + 0.5)) for scale in scales[:interval]]
    for level in range(interval, count):
        sizes.append(((sizes[level - interval][0] + 1) // 2, (sizes[level - interval][1] + 1) // 2))
    larger = [2 ** (-(level + shift) / interval) for level in range(-enlarged * interval, 0)]
    scales[:0] = larger
    sizes[:0] = [(int(height * scale + 0.5), int(width * scale + 0.5)) for scale in larger]
    shapes = [[cell_count(side, cell_size) for side in size] for size in sizes]
    if finer_octave:
        scales[:0] = [2 * scale for scale in scales[:interval]]
        shapes[:0] = [[cell_count(side, cell_size // 2) for side in s] for s in sizes[:interval]]
    arrays = np.array(sizes, np.int64), np.array(scales), np.array(shapes, np.int64)
    for array in arrays:
        array.flags.writeable = False
    return Layout(cell_size, interval, finer_octave, *arrays, shift, enlarged)


def unpadded(places: np.ndarray, pyramid: Pyramid) -> np.ndarray:
    """`places` as in `Hits`, but counted from each level's first cell of the image."""
    return places - _first_cell(*pyramid.padding)


@lru_cache(maxsize=64)
def _first_cell(row: int, column: int) -> np.ndarray:
    return np.array([0, row, column, 0, 0], np.int32)


def coarsest_levels(pyramid: Pyramid, count: int) -> Pyramid:
    """The last `count` levels, as a pyramid on the same memory."""
    if count == len(pyramid):
        return pyramid
    table, start = pyramid._table[-count:].copy(), pyramid._table[:-count, 1:].prod(axis=1).sum()
    table[table[:, 0] >= 0, 0] -= start * FEATURES
    block = pyramid._block[start * FEATURES :]
    return Pyramid(pyramid.scales[-count:], pyramid.cell_size, pyramid.padding, block, table)


def build_pyramid(
    planes: np.ndarray, geometry: Layout, padding: tuple[int, int], wanted: np.ndarray | None = None
) -> Pyramid:
    """Compute every level, or only those where the mask `wanted` is set."""
    levels = geometry.sizes, geometry.shapes, wanted
    scales = geometry.interval, geometry.shift, geometry.enlarged
    block, table = _hog.pyramid(
        path_index(), planes, *levels, *scales, geometry.cell_size, *padding
    )
    return Pyramid(geometry.scales, geometry.cell_size, padding, block, table)
