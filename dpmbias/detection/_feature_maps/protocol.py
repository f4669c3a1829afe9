"""What the detector asks of any kind of features."""

from collections.abc import Hashable, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from dpmbias.detection._feature_maps.image import LazyImage
from dpmbias.features import Layout, Pyramid


class SearchRules(NamedTuple):
    """The constants of mining and suppression that suit some features. Overlaps are IoUs."""

    candidate_overlap: float  # of a box, by the windows that box regression learns from
    reach_overlap: float  # by its best window, or the box is out of reach
    negative_overlap: float  # A negative overlaps every object by less.
    mining_interval: int  # levels an octave
    mining_shifts: int  # of those levels within one step; an image takes one of them a round
    hard_per_image: int  # the most negatives that an image gives a round
    suppression_overlap: float | None  # None drops a box that lies mostly inside a better one.
    vote_overlap: float  # with a kept box, of the suppressed ones that are averaged into it


class FeatureMap(Protocol):
    """Features on a grid of cells, at an image's working size. A `size` is (width, height)."""

    context: ClassVar[int]  # cells of a template that lie around its box
    byte_type: ClassVar[type]  # of a stored feature
    byte_scale: ClassVar[float]  # what a byte of 1 stands for
    mirror: ClassVar[Any]  # a function that flips cells from left to right, or None
    needs_pixels: ClassVar[bool]  # or may come from the cache on disk

    @property
    def rules(self) -> SearchRules: ...

    @property
    def channels(self) -> int: ...

    @property
    def stride(self) -> int:
        """The side of a cell, in pixels at the working size."""

    @property
    def finest_cell(self) -> float:
        """The same, on the finest level that roots search."""

    def scale(self, size: tuple[int, int]) -> float:
        """What an image is resized by, to reach the working size."""

    def at_least(self, scale: float, size: tuple[int, int]) -> Self:
        """This map, with a working size of at least `scale` times the image's."""

    def running(self, device: str, cache: bool) -> Self:
        """This map, computed on a device, with or without the cache on disk."""

    def signature(self, image: LazyImage) -> bytes:
        """A little of the image, which is the same in every model and under any file name."""

    def pyramid_key(self, size: tuple[int, int], interval: int) -> Hashable:
        """A value that is equal for maps whose pyramids of an image end in the same levels."""

    def layout(self, size: tuple[int, int], interval: int, shift: float = 0) -> Layout:
        """An image's levels, with scales from the image as it was given."""

    def pyramid(
        self, image: LazyImage, levels: Layout, padding: tuple[int, int], wanted: np.ndarray | None
    ) -> Pyramid:
        """Every level, or those where the mask `wanted` is set."""

    def warp(self, image: LazyImage, box: np.ndarray, shape: Sequence[int]) -> np.ndarray:
        """The features of `box`, stretched to `shape` (rows, columns) cells, as bytes."""
