"""The geometry of a root-only mixture: its templates' shapes, and how a vector holds them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dpmbias.detection import _boxes
from dpmbias.detection._feature_maps import FeatureMap
from dpmbias.features import FilterBank, Layout, Pyramid

INTERCEPT_FEATURE = 10.0
MAX_TEMPLATE_SIDE = 64


@dataclass(frozen=True, eq=False)
class Mixture:
    """A weight vector holds each component in turn: its cells, then its intercept's weight."""

    shapes: np.ndarray  # int64, components × (rows, columns)
    overhangs: np.ndarray  # the same: how many cells a window may reach past a level's edge
    features: FeatureMap

    @cached_property
    def box_shapes(self) -> np.ndarray:
        """The cells of each template that its box covers: all but the ring of context."""
        return self.shapes - 2 * self.features.context

    @cached_property
    def lengths(self) -> np.ndarray:
        """The number of features of each component's window."""
        return self.shapes.prod(axis=1) * self.features.channels

    @cached_property
    def offsets(self) -> np.ndarray:
        """Where each component starts in a vector."""
        return np.cumsum(self.lengths + 1) - self.lengths - 1

    @property
    def size(self) -> int:
        """The length of a vector."""
        return int(np.sum(self.lengths + 1))

    @cached_property
    def padding(self) -> tuple[int, int]:
        rows, columns = self.overhangs.max(axis=0).tolist()
        return rows, columns

    def templates(self, vector: np.ndarray) -> list[np.ndarray]:
        return [
            vector[start : start + length].reshape(*shape, self.features.channels)
            for start, length, shape in zip(self.offsets, self.lengths, self.shapes, strict=True)
        ]

    def intercepts(self, vector: np.ndarray) -> np.ndarray:
        return INTERCEPT_FEATURE * vector[self.offsets + self.lengths]

    def bank(self, vectors: Sequence[np.ndarray]) -> FilterBank:
        """Filters that give each window the best of its scores under `vectors`."""
        templates = [np.stack(each) for each in zip(*map(self.templates, vectors), strict=True)]
        intercepts = np.column_stack([self.intercepts(vector) for vector in vectors])
        return FilterBank(templates, intercepts, self.overhangs, signed=not self.features.mirror)

    def placements(
        self, box: np.ndarray, size: tuple[int, int], geometry: Layout, overlap: float
    ) -> np.ndarray:
        """Every (level, row, column, component), unpadded, whose window overlaps `box` enough."""
        cells = self.features.stride / geometry.scales
        levels = np.maximum(geometry.shapes - 2 * self.features.context, 0)
        return _boxes.placements(
            box, *size, cells, levels, self.box_shapes, self.overhangs, overlap
        )

    def clipped_windows(
        self, places: np.ndarray, pyramid: Pyramid, size: tuple[int, int]
    ) -> np.ndarray:
        """The pixels (n × 4) of places in a pyramid, within an image of `size`."""
        cells = self.features.stride / pyramid.scales
        return _boxes.windows(places, cells, self.box_shapes, *pyramid.padding, *size)

    def windows(self, places: np.ndarray, scales: np.ndarray) -> np.ndarray:
        """The boxes (n × 4) of unpadded places, which may reach outside the image.

        A box starts one cell past its place: HOG drops a ring of cells, and a network's template
        starts with a ring of context.
        """
        corners = places[:, 2:0:-1] + 1
        cells = np.hstack([corners, corners + self.box_shapes[places[:, 3], ::-1]])
        return cells * (self.features.stride / scales[places[:, :1]])
