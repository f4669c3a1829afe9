"""A pretrained network's map, projected and resampled, as a feature map."""

import math
import threading
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, ClassVar, Self

import numpy as np

from dpmbias import features
from dpmbias.detection._feature_maps.image import LazyImage
from dpmbias.detection._feature_maps.protocol import SearchRules
from dpmbias.features import ByteMap, Layout, Network, Projection, Pyramid

STRIDE = 14  # pixels
USUAL_SIDE = 336  # an image's shorter side, in pixels
LARGEST_SIDE = 2688
_LONGEST_ASPECT = 8  # A longer strip gets the area of one this long.
_MOST_LEVELS_PER_OCTAVE = 4  # All come from one map, so more would add nothing.
_FINEST_SCALE = 2.0  # times the map's own size
_FEWEST_CELLS = 3  # on the coarsest level's shorter side
_recent = threading.local()


def side_for(wanted: float) -> int:
    """The next working size up, in half octaves: few sizes mean few maps of an image."""
    steps = max(0, math.ceil(2 * math.log2(wanted / USUAL_SIDE) - 1e-9))
    return min(round(USUAL_SIDE * 2 ** (steps / 2) / STRIDE) * STRIDE, LARGEST_SIDE)


@dataclass(frozen=True)
class NetworkInput:
    """A network, and the shorter side of the images that it is given."""

    network: Network
    short_side: int
    cache: bool = True

    def scale(self, size: tuple[int, int]) -> float:
        """What an image of `size` (width, height) is resized by."""
        return self.short_side / max(min(size), math.sqrt(size[0] * size[1] / _LONGEST_ASPECT))

    def working_size(self, size: tuple[int, int]) -> tuple[int, int]:
        scale = self.scale(size)
        return round(size[0] * scale), round(size[1] * scale)

    def key(self, image: LazyImage) -> str:
        return features.map_key(image.content, self.working_size(image.size))

    def byte_map(self, image: LazyImage) -> ByteMap:
        """The image's map. Each thread remembers its last, since `explain` follows `predict`."""
        key, size = self.key(image), self.working_size(image.size)
        if getattr(_recent, "key", None) != (self.network.fingerprint, key):
            stored = key if self.cache and image.lasting else None
            _recent.map = features.byte_map(self.network, stored, size, image.read)
            _recent.key = self.network.fingerprint, key
        return _recent.map

    def cells(self, image: LazyImage) -> np.ndarray:
        """The image's map as floats, rows × columns × the network's channels."""
        values, steps = self.byte_map(image)
        return values * steps[..., None]


@dataclass(frozen=True)
class NetworkMap:
    """A network's map as a `FeatureMap`."""

    source: NetworkInput
    projection: Projection

    stride: ClassVar = STRIDE
    finest_cell: ClassVar = STRIDE / _FINEST_SCALE
    context: ClassVar = 1
    byte_type: ClassVar[type] = np.int8
    byte_scale: ClassVar = features.SIGNED_BYTE_SCALE
    mirror: ClassVar[Any] = None
    needs_pixels: ClassVar = False
    rules: ClassVar = SearchRules(
        candidate_overlap=0.4,
        reach_overlap=0.5,
        negative_overlap=0.3,
        mining_interval=2,
        mining_shifts=2,
        hard_per_image=20,
        suppression_overlap=0.45,
        vote_overlap=0.5,
    )

    @property
    def channels(self) -> int:
        return len(self.projection.offset)

    def scale(self, size: tuple[int, int]) -> float:
        return self.source.scale(size)

    def at_least(self, scale: float, size: tuple[int, int]) -> Self:
        if scale <= self.scale(size):
            return self
        side = side_for(self.source.short_side * scale / self.scale(size))
        return replace(self, source=replace(self.source, short_side=side))

    def running(self, device: str, cache: bool) -> Self:
        network = self.source.network.on(device)
        return replace(self, source=replace(self.source, network=network, cache=cache))

    def signature(self, image: LazyImage) -> bytes:
        return self.source.byte_map(image).values[0, 0].tobytes()

    def pyramid_key(self, size: tuple[int, int], interval: int) -> Hashable:
        return self, min(interval, _MOST_LEVELS_PER_OCTAVE)

    def layout(self, size: tuple[int, int], interval: int, shift: float = 0) -> Layout:
        return _layout(size, self.scale(size), min(interval, _MOST_LEVELS_PER_OCTAVE), shift)

    def pyramid(
        self, image: LazyImage, levels: Layout, padding: tuple[int, int], wanted: np.ndarray | None
    ) -> Pyramid:
        return features.resampled_pyramid(
            self.projected(image), image.size, levels, padding, wanted
        )

    def warp(self, image: LazyImage, box: np.ndarray, shape: Sequence[int]) -> np.ndarray:
        rows, columns = map(int, shape)
        cell = (box[2:] - box[:2]) / (np.array([columns, rows]) - 2 * self.context)
        grown = box + self.context * np.r_[-cell, cell]
        cells = features.resampled_box(self.projected(image), image.size, grown, (rows, columns))
        return np.rint(cells / self.byte_scale).astype(np.int8)

    def projected(self, image: LazyImage) -> np.ndarray:
        """The image's map, cut to `channels`."""
        if self not in image.derived:
            image.derived[self] = self.projection(self.source.byte_map(image))
        return image.derived[self]


@lru_cache(maxsize=256)
def _layout(size: tuple[int, int], scale: float, interval: int, shift: float) -> Layout:
    finest = _FINEST_SCALE * scale * 2 ** (-shift / interval)
    octaves = math.log2(min(size) * finest / (STRIDE * _FEWEST_CELLS))
    scales = finest * 2 ** (-np.arange(max(1, 1 + math.floor(interval * octaves))) / interval)
    sizes = np.outer(scales, size[::-1])
    shapes = np.floor(sizes / STRIDE + 0.499).astype(np.int64)
    return Layout(STRIDE, interval, False, sizes, scales, shapes)
