"""All that the detector knows of its features."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from dpmbias import features


@dataclass(frozen=True)
class HogMap:
    """Felzenszwalb's HOG. `stride` is the side of a cell in pixels.

    A level leaves out `border` cells on each side of its image. A feature is stored as a byte, in
    steps of `byte_scale`. Equal feature maps share their pyramids.
    """

    stride: int
    finer_octave: bool
    channels: ClassVar = features.FEATURES
    border: ClassVar = 1
    byte_scale: ClassVar = features.BYTE_SCALE
    mirror: ClassVar = staticmethod(features.mirror_hog)

    def layout(self, size: tuple[int, int], interval: int) -> features.Layout:
        """The levels of an image of `size` (width, height)."""
        return features.layout(size[1], size[0], self.stride, interval, self.finer_octave)

    def pyramid(
        self,
        image: features.PlanarImage,
        levels: features.Layout,
        padding: tuple[int, int],
        wanted: np.ndarray | None,
    ) -> features.Pyramid:
        """Every level, or those where the mask `wanted` is set."""
        return features.build_pyramid(image.planes, levels, padding, wanted)

    def warp(
        self, image: features.PlanarImage, box: np.ndarray, shape: Sequence[int]
    ) -> np.ndarray:
        """The features of `box`, stretched to `shape` (rows, columns) cells, as bytes."""
        (left, top, right, bottom), (rows, columns) = box.tolist(), map(int, shape)
        across, down = (right - left) / columns, (bottom - top) / rows
        grown = left - across, top - down, right + across, bottom + down
        planes = image.warp(grown, (rows + 2) * self.stride, (columns + 2) * self.stride)
        return np.rint(features.hog_of_planes(planes, self.stride) / self.byte_scale).astype(
            np.uint8
        )
