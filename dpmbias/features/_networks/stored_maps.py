"""A network's feature map of one image at one working size, as bytes in the cache on disk."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dpmbias.features._cache import digest, entry_size, load_entry, store_entry
from dpmbias.features._networks.network import Network

# Attention's cost grows with the square of the area, so a large image is seen in tiles. Each one
# overlaps its neighbours by a margin, whose cells are dropped.
_TILE_PIXELS = 768
_MARGIN_PIXELS = 56
_SHAPE_BYTES = 12  # an entry starts with rows, columns and channels as int32


class ByteMap(NamedTuple):
    """A quantized feature map: a cell is `values[row, column] * steps[row, column]`."""

    values: np.ndarray  # int8, rows × columns × channels
    steps: np.ndarray  # float32, rows × columns


def map_key(content: str, size: tuple[int, int]) -> str:
    """The name of an image's map at a working `size` (width, height)."""
    return f"{digest(content, size)}.map"


def stored_bytes(network: Network, key: str) -> int:
    """The size of a stored map, or 0."""
    return entry_size(network.cache_key, key)


def byte_map(
    network: Network, key: str | None, size: tuple[int, int], read: Callable[[], np.ndarray]
) -> ByteMap:
    """The stored map; else that of the image `read()` at `size`, then stored. No key, no cache."""
    if key and (content := load_entry(network.cache_key, key)):
        rows, columns, channels = np.frombuffer(content, "<i4", 3).tolist()
        steps = np.frombuffer(content, "<f4", rows * columns, _SHAPE_BYTES)
        values = np.frombuffer(content, np.int8, offset=_SHAPE_BYTES + steps.nbytes)
        return ByteMap(values.reshape(rows, columns, channels), steps.reshape(rows, columns))
    found = _compute(network, read(), size)
    if key:
        parts = np.array(found.values.shape, "<i4"), found.steps.astype("<f4"), found.values
        store_entry(network.cache_key, key, b"".join(part.tobytes() for part in parts))
    return found


def _compute(network: Network, pixels: np.ndarray, size: tuple[int, int]) -> ByteMap:
    from PIL import Image

    patch = network.patch
    width, height = (max(1, round(side / patch)) * patch for side in size)
    resized = np.asarray(Image.fromarray(pixels).resize((width, height), Image.Resampling.BICUBIC))
    if patch == 1:  # A user's function has no known stride, so its tiles could not be joined.
        return _as_bytes(network.feature_map(resized))
    tiles = [
        [_tile(network, resized, down, across) for across in _spans(width, patch)]
        for down in _spans(height, patch)
    ]
    values = np.vstack([np.hstack([tile.values for tile in row]) for row in tiles])
    steps = np.vstack([np.hstack([tile.steps for tile in row]) for row in tiles])
    return ByteMap(values, steps)


class _Span(NamedTuple):
    """A tile along one side: the pixels that it sees, and those whose cells it gives."""

    seen: slice
    own: slice

    def own_cells(self, count: int) -> slice:
        per_pixel = count / (self.seen.stop - self.seen.start)
        start, stop = self.own.start - self.seen.start, self.own.stop - self.seen.start
        return slice(round(start * per_pixel), round(stop * per_pixel))


def _spans(side: int, patch: int) -> list[_Span]:
    margin = math.ceil(_MARGIN_PIXELS / patch) * patch
    count = max(1, math.ceil((side - 2 * margin) / (_TILE_PIXELS - 2 * margin)))
    edges = [round(side // patch * k / count) * patch for k in range(count + 1)]
    return [
        _Span(slice(max(0, start - margin), min(side, stop + margin)), slice(start, stop))
        for start, stop in pairwise(edges)
    ]


def _tile(network: Network, pixels: np.ndarray, down: _Span, across: _Span) -> ByteMap:
    cells = network.feature_map(pixels[down.seen, across.seen])
    return _as_bytes(cells[down.own_cells(cells.shape[0]), across.own_cells(cells.shape[1])])


def _as_bytes(cells: np.ndarray) -> ByteMap:
    steps = np.maximum(np.abs(cells).max(axis=2) / np.float32(127), np.finfo(np.float32).tiny)
    return ByteMap(np.rint(cells / steps[..., None]).astype(np.int8, order="C"), steps)
