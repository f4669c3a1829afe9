"""All that the detector knows of its features."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from dpmbias.features import (
    BYTE_SCALE,
    FEATURES,
    Layout,
    PlanarImage,
    Pyramid,
    build_pyramid,
    hog_of_planes,
    layout,
    mirror_hog,
)


@dataclass(frozen=True)
class HogMap:
    """Felzenszwalb's HOG. `stride` is the side of a cell in pixels.

    A level leaves out `border` cells on each side of its image. A feature is stored as a byte, in
    steps of `byte_scale`. Equal feature maps share their pyramids.
    """

    stride: int
    finer_octave: bool
    channels: ClassVar = FEATURES
    border: ClassVar = 1
    byte_scale: ClassVar = BYTE_SCALE
    mirror: ClassVar = staticmethod(mirror_hog)

    def layout(self, size: tuple[int, int], interval: int) -> Layout:
        """The levels of an image of `size` (width, height)."""
        return layout(size[1], size[0], self.stride, interval, self.finer_octave)

    def pyramid(
        self,
        image: PlanarImage,
        levels: Layout,
        padding: tuple[int, int],
        wanted: np.ndarray | None,
    ) -> Pyramid:
        """Every level, or those where the mask `wanted` is set."""
        return build_pyramid(image.planes, levels, padding, wanted)

    def warp(self, image: PlanarImage, box: np.ndarray, shape: Sequence[int]) -> np.ndarray:
        """The features of `box`, stretched to `shape` (rows, columns) cells, as bytes."""
        (left, top, right, bottom), (rows, columns) = box.tolist(), map(int, shape)
        across, down = (right - left) / columns, (bottom - top) / rows
        grown = left - across, top - down, right + across, bottom + down
        planes = image.warp(grown, (rows + 2) * self.stride, (columns + 2) * self.stride)
        return np.rint(hog_of_planes(planes, self.stride) / self.byte_scale).astype(np.uint8)
