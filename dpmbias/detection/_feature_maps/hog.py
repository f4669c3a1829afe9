"""Felzenszwalb's HOG as a feature map."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from dpmbias import features
from dpmbias.detection._feature_maps.image import LazyImage

MOST_OCTAVES = 3  # of enlargement


@dataclass(frozen=True)
class HogMap:
    """`stride` is the side of a cell, in pixels of the image at its working size.

    That size is the image's own times 2 ** `octaves`. An image whose shorter side would then fall
    well short of `short_side` is doubled until it doesn't.
    """

    stride: int
    finer_octave: bool
    octaves: int = 0
    short_side: float | None = None
    part_octave: bool = False  # a finer octave that only parts use

    channels: ClassVar = features.FEATURES
    context: ClassVar = 0  # cells of a template that lie around its box
    byte_type: ClassVar = np.uint8
    byte_scale: ClassVar = features.BYTE_SCALE
    mirror: ClassVar = staticmethod(features.mirror_hog)
    needs_pixels: ClassVar = True
    candidate_overlap: ClassVar = 0.6  # of a box, by the windows that box regression learns from
    reach_overlap: ClassVar = 0.7  # by its best window, or the box is out of reach
    negative_overlap: ClassVar = 0.25
    mining_interval: ClassVar = 2
    mining_shifts: ClassVar = 5  # Between them, images show all ten levels of an octave.
    hard_per_image: ClassVar = 100

    @property
    def suppression_overlap(self) -> float | None:
        """An IoU; or None for the original's rule, which is of the share inside a better box."""
        return 0.3 if self.part_octave else None

    @property
    def vote_overlap(self) -> float:
        return 0.4 if self.part_octave else 0.5

    def scale(self, size: tuple[int, int]) -> float:
        """What an image of `size` (width, height) is resized by."""
        if self.short_side is None:
            return 2.0**self.octaves
        wanted = min(round(math.log2(self.short_side / min(size))), MOST_OCTAVES)
        return 2.0 ** max(self.octaves, wanted)

    @property
    def finest_cell(self) -> float:
        """In pixels at the working size."""
        return self.stride / 2 if self.finer_octave else self.stride

    def at_least(self, scale: float, size: tuple[int, int]) -> Self:
        """This map, with a working size for an image of `size` of at least `scale` times that."""
        if scale <= self.scale(size):
            return self
        return replace(
            self, octaves=max(self.octaves, min(math.ceil(math.log2(scale)), MOST_OCTAVES))
        )

    def running(self, device: str, cache: bool) -> Self:
        return self

    def signature(self, image: LazyImage) -> bytes:
        """A little of the image, which is the same in every model and under any file name."""
        return image.read()[::16, ::16].tobytes()

    def pyramid_key(self, size: tuple[int, int], interval: int) -> Hashable:
        """Equal for maps whose pyramids of an image are the same, or end in the same levels."""
        finer, scale = self.finer_octave or self.part_octave, self.scale(size)
        return self.stride, finer, scale if finer else min(scale, 1), interval

    def layout(self, size: tuple[int, int], interval: int, shift: float = 0) -> features.Layout:
        """The levels of an image of `size`, with scales from the image as it was given."""
        scale, finer = self.scale(size), self.finer_octave or self.part_octave
        enlarged = max(0, round(math.log2(scale)))
        width, height = self._reduced(size)
        levels = features.layout(height, width, self.stride, interval, finer, shift, enlarged)
        return levels if scale >= 1 else replace(levels, scales=levels.scales * scale)

    def _reduced(self, size: tuple[int, int]) -> tuple[int, int]:
        scale = min(self.scale(size), 1)
        return math.ceil(size[0] * scale), math.ceil(size[1] * scale)

    def pyramid(
        self,
        image: LazyImage,
        levels: features.Layout,
        padding: tuple[int, int],
        wanted: np.ndarray | None,
    ) -> features.Pyramid:
        """Every level, or those where the mask `wanted` is set."""
        planes, scale = image.planar.planes, self.scale(image.size)
        if scale < 1:
            width, height = self._reduced(image.size)
            planes = image.planar.warp((0, 0, width / scale, height / scale), height, width)
        return features.build_pyramid(planes, levels, padding, wanted)

    def warp(self, image: LazyImage, box: np.ndarray, shape: Sequence[int]) -> np.ndarray:
        """The features of `box`, stretched to `shape` (rows, columns) cells, as bytes."""
        (left, top, right, bottom), (rows, columns) = box.tolist(), map(int, shape)
        across, down = (right - left) / columns, (bottom - top) / rows
        grown = left - across, top - down, right + across, bottom + down
        planes = image.planar.warp(grown, (rows + 2) * self.stride, (columns + 2) * self.stride)
        cells = features.hog_of_planes(planes, self.stride)
        return np.rint(cells / self.byte_scale).astype(np.uint8)
