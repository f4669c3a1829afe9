"""Outlines in little memory. They are most of a COCO file, and most commands never look at them."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from dpmbias.data._parsers import as_floats

_FEWEST_NUMBERS = 6  # of a polygon with an area
_SCALES = (1, 100, 1000)  # that may make whole numbers of all coordinates


class _Block(NamedTuple):
    """Many objects' `points` (k, 2), times `scale`. The edges are where each one starts."""

    points: np.ndarray
    scale: int
    piece_edges: np.ndarray
    object_edges: np.ndarray


class PackedPolygons(Sequence[np.ndarray]):
    """One object's pieces, each an array (k, 2) with exactly the numbers that were read."""

    __slots__ = ("_block", "_index")

    def __init__(self, block: _Block, index: int) -> None:
        self._block = block
        self._index = index

    def __len__(self) -> int:
        edges = self._block.object_edges
        return edges.item(self._index + 1) - edges.item(self._index)

    def __iter__(self) -> Iterator[np.ndarray]:
        points, scale, edges, object_edges = self._block
        for piece in range(object_edges[self._index], object_edges[self._index + 1]):
            yield points[edges[piece] : edges[piece + 1]] / scale

    def __getitem__(self, index: Any) -> Any:
        return tuple(self)[index]

    def __repr__(self) -> str:
        return repr(tuple(self))


def pack_polygons(outlines: Sequence[list]) -> list[PackedPolygons] | None:
    """Each object's lists of x, y, x, y and so on. None unless all are well-formed polygons."""
    pieces = list(chain.from_iterable(outlines))
    if set(map(type, pieces)) != {list}:
        return None
    lengths = np.fromiter(map(len, pieces), np.int32, len(pieces))
    if (lengths < _FEWEST_NUMBERS).any() or (lengths % 2).any():
        return None
    try:
        numbers = as_floats(pieces)
    except ValueError:
        return None
    if not np.abs(numbers).max() < 2**31 / max(_SCALES):  # Nor is a NaN.
        return None
    points, scale = _smallest(numbers)
    block = _Block(
        points=points.reshape(-1, 2),
        scale=scale,
        piece_edges=np.cumsum(np.r_[0, lengths // 2], dtype=np.int32),
        object_edges=np.cumsum([0, *map(len, outlines)], dtype=np.int32),
    )
    return [PackedPolygons(block, index) for index in range(len(outlines))]


def _smallest(numbers: np.ndarray) -> tuple[np.ndarray, int]:
    """Whole numbers and their scale, if those give these back exactly."""
    for scale in _SCALES:
        whole = np.rint(numbers * scale)
        if np.array_equal(whole / scale, numbers):
            is_short = whole.min() >= 0 and whole.max() < 2**16
            return whole.astype(np.uint16 if is_short else np.int32), scale
    return numbers, 1
