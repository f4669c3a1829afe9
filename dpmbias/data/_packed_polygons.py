"""Outlines in little memory. They are most of a COCO file, and most commands never look at them."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from dpmbias.data._json_columns import polygon_numbers

_SCALES = (1, 100, 1000)  # that may make whole numbers of all coordinates
_LARGEST_NUMBER = 2**31 / max(_SCALES)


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


def pack_polygons(outlines: list[Any]) -> list[Any]:
    """Pack each that is lists of x, y, x, y and so on. Any other outline stays as it is."""
    positions, numbers, *edges = polygon_numbers(outlines, _LARGEST_NUMBER)
    packed = outlines.copy()
    if positions:
        block = _Block(*_smallest(numbers), *edges)
        for index, position in enumerate(positions):
            packed[position] = PackedPolygons(block, index)
    return packed


def _smallest(numbers: np.ndarray) -> tuple[np.ndarray, int]:
    """Whole numbers and their scale, if those give these back exactly."""
    for scale in _SCALES:
        whole = np.rint(numbers * scale)
        if np.array_equal(whole / scale, numbers):
            is_short = whole.min() >= 0 and whole.max() < 2**16
            return whole.astype(np.uint16 if is_short else np.int32), scale
    return numbers, 1
