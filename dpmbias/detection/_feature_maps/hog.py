"""Felzenszwalb's HOG as a feature map."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from dpmbias import features
from dpmbias.detection._feature_maps.image import LazyImage
from dpmbias.detection._feature_maps.protocol import SearchRules
from dpmbias.features import Layout, Pyramid

MOST_OCTAVES = 3  # of enlargement
FEWEST_OCTAVES = -30  # so few that `short_side` alone decides
_RULES = SearchRules(
    candidate_overlap=0.6,
    reach_overlap=0.7,
    negative_overlap=0.25,
    mining_interval=2,
    mining_shifts=5,  # Between them, images show all ten levels of an octave.
    hard_per_image=100,
    suppression_overlap=None,
    vote_overlap=0.5,
)
_RULES_WITH_PARTS = _RULES._replace(suppression_overlap=0.3, vote_overlap=0.4)


@dataclass(frozen=True)
class HogMap:
    """HOG as a `FeatureMap`.

    The working size is the image's own times 2 ** `octaves`. An image whose shorter side would then
    fall well short of `short_side` is doubled until it doesn't.
    """

    stride: int
    finer_octave: bool = False  # Only stored models have one, at half the cell size.
    octaves: int = 0
    short_side: float | None = None
    part_octave: bool = False  # a finer octave that only parts use

    channels: ClassVar = features.FEATURES
    context: ClassVar = 0
    byte_type: ClassVar[type] = np.uint8
    byte_scale: ClassVar = features.BYTE_SCALE
    mirror: ClassVar[Any] = staticmethod(features.mirror_hog)
    needs_pixels: ClassVar = True

    @property
    def rules(self) -> SearchRules:
        return _RULES_WITH_PARTS if self.part_octave else _RULES

    def scale(self, size: tuple[int, int]) -> float:
        if self.short_side is None:
            return 2.0**self.octaves
        wanted = min(round(math.log2(self.short_side / min(size))), MOST_OCTAVES)
        return 2.0 ** max(self.octaves, wanted)

    @property
    def finest_cell(self) -> float:
        return self.stride / 2 if self.finer_octave else self.stride

    def at_least(self, scale: float, size: tuple[int, int]) -> Self:
        if scale <= self.scale(size):
            return self
        octaves = min(math.ceil(math.log2(scale)), MOST_OCTAVES)
        return replace(self, octaves=max(self.octaves, octaves))

    def running(self, device: str, cache: bool) -> Self:
        return self

    def signature(self, image: LazyImage) -> bytes:
        return image.read()[::16, ::16].tobytes()

    def pyramid_key(self, size: tuple[int, int], interval: int) -> Hashable:
        finer, scale = self.finer_octave or self.part_octave, self.scale(size)
        return self.stride, finer, scale if finer else min(scale, 1), interval

    def layout(self, size: tuple[int, int], interval: int, shift: float = 0) -> Layout:
        scale, finer = self.scale(size), self.finer_octave or self.part_octave
        enlarged = max(0, round(math.log2(scale)))
        width, height = self._reduced(size)
        levels = features.layout(height, width, self.stride, interval, finer, shift, enlarged)
        return levels if scale >= 1 else replace(levels, scales=levels.scales * scale)

    def _reduced(self, size: tuple[int, int]) -> tuple[int, int]:
        scale = min(self.scale(size), 1)
        return math.ceil(size[0] * scale), math.ceil(size[1] * scale)

    def pyramid(
        self, image: LazyImage, levels: Layout, padding: tuple[int, int], wanted: np.ndarray | None
    ) -> Pyramid:
        planes, scale = image.planar.planes, self.scale(image.size)
        if scale < 1:
            width, height = self._reduced(image.size)
            planes = image.planar.warp((0, 0, width / scale, height / scale), height, width)
        return features.build_pyramid(planes, levels, padding, wanted)

    def warp(self, image: LazyImage, box: np.ndarray, shape: Sequence[int]) -> np.ndarray:
        (left, top, right, bottom), (rows, columns) = box.tolist(), map(int, shape)
        across, down = (right - left) / columns, (bottom - top) / rows
        grown = left - across, top - down, right + across, bottom + down
        planes = image.planar.warp(grown, (rows + 2) * self.stride, (columns + 2) * self.stride)
        cells = features.hog_of_planes(planes, self.stride)
        return np.rint(cells / self.byte_scale).astype(np.uint8)
