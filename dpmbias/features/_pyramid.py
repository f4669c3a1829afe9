"""Features at many scales in one block of memory, be they HOG's or a network's.

A location is where a template lies in a pyramid: an int32 row with the columns named below. Its row
and column count from the corner of the padding, unless it is said to be unpadded.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

LEVEL, ROW, COLUMN, COMPONENT, MIRRORED = range(5)
CORNER = slice(ROW, COLUMN + 1)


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
    """Levels of features from fine to coarse; also a sequence of them.

    With k = cell_size / scales[i], cell (row, column) of level i starts at pixel
    y = (row - padding[0] + 1) k and x = (column - padding[1] + 1) k of the image.

    Attributes
    ----------
    scales : ndarray
        What the image was resized by, for each level.
    cell_size : int
        In pixels.
    padding : tuple of int
        The rows and columns that were added on each side.
    levels : list of ndarray
        float32 of shape (rows, columns, 32), padding included.
    """

    scales: np.ndarray
    cell_size: int
    padding: tuple[int, int]
    _block: np.ndarray
    _table: np.ndarray  # per level: start in the block (-1 if left out), rows, columns
    _channels: int = 32
    _signed: bool = False  # whether features can be negative, so that their bytes are int8
    _for_kernels: dict[tuple, Any] = field(default_factory=dict, init=False)

    @cached_property
    def levels(self) -> list[np.ndarray]:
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


def unpadded(locations: np.ndarray, pyramid: Pyramid) -> np.ndarray:
    """The same locations, counted from each level's first cell of the image."""
    return locations - _first_cell(*pyramid.padding)


@lru_cache(maxsize=64)
def _first_cell(row: int, column: int) -> np.ndarray:
    return np.array([0, row, column, 0, 0], np.int32)


def levels_per_octave(pyramid: Pyramid) -> int:
    return int(np.count_nonzero(pyramid.scales > pyramid.scales[0] * 0.500001))


def coarsest_levels(pyramid: Pyramid, count: int) -> Pyramid:
    """The last `count` levels, as a pyramid on the same memory."""
    if count == len(pyramid):
        return pyramid
    start = pyramid._table[:-count, 1:].prod(axis=1).sum() * pyramid._channels
    table = pyramid._table[-count:].copy()
    table[table[:, 0] >= 0, 0] -= start
    scales = pyramid.scales[-count:]
    return replace(pyramid, scales=scales, _block=pyramid._block[start:], _table=table)
