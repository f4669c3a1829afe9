"""The geometry of a mixture: its templates' shapes, and how a vector holds them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dpmbias.detection import _boxes
from dpmbias.detection._feature_maps import FeatureMap
from dpmbias.detection._parts import NO_PARTS, Parts
from dpmbias.features import (
    COMPONENT,
    CORNER,
    LEVEL,
    FilterBank,
    Hits,
    Layout,
    Pyramid,
    Star,
    cut_from_pyramid,
)

INTERCEPT_FEATURE = 10.0  # the constant that ends every example
MAX_TEMPLATE_SIDE = 64  # cells
_OVERHANG = 0.33  # the share of a window that may lie outside the image, for truncated objects


def overhangs_for(shapes: np.ndarray) -> np.ndarray:
    return 1 + (shapes * _OVERHANG).astype(np.int64)


@dataclass(frozen=True, eq=False)
class Mixture:
    """Star models, which a weight vector holds in turn: root, parts (if any) and intercept."""

    shapes: np.ndarray  # int64, components × (rows, columns)
    overhangs: np.ndarray  # the same: how many cells a window may reach past a level's edge
    features: FeatureMap
    parts: Parts = NO_PARTS

    @cached_property
    def box_shapes(self) -> np.ndarray:
        """The cells of each template that its box covers: all but the ring of context."""
        return self.shapes - 2 * self.features.context

    @cached_property
    def root_lengths(self) -> np.ndarray:
        return self.shapes.prod(axis=1) * self.features.channels

    @cached_property
    def lengths(self) -> np.ndarray:
        """The number of features of each component's examples."""
        return self.root_lengths + self.parts.length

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
        rows, columns = (self.overhangs.max(axis=0) * (2 if self.parts else 1)).tolist()
        return rows, columns

    def templates(self, vector: np.ndarray) -> list[np.ndarray]:
        roots = zip(self.offsets, self.offsets + self.root_lengths, self.shapes, strict=True)
        return [vector[start:end].reshape(*shape, -1) for start, end, shape in roots]

    def part_blocks(self, vector: np.ndarray) -> list[np.ndarray]:
        """Views of what follows each root, for `Parts` to read."""
        starts, ends = self.offsets + self.root_lengths, self.offsets + self.lengths
        return [vector[start:end] for start, end in zip(starts, ends, strict=True)]

    def stars(self, vector: np.ndarray) -> list[Star]:
        stars, roots, intercepts = [], self.templates(vector), self.intercepts(vector)
        for c, block in enumerate(self.part_blocks(vector)):
            costs, filters = self.parts.costs(block), self.parts.filters(block)
            intercept, offset = intercepts[c] - costs[:, 4].sum(), self.parts.finest_offsets[c]
            anchors = self.parts.anchors[c]
            stars.append(Star(roots[c], intercept, filters, anchors, costs[:, :4], offset))
        return stars

    def intercepts(self, vector: np.ndarray) -> np.ndarray:
        return INTERCEPT_FEATURE * vector[self.offsets + self.lengths]

    def bank(self, vectors: Sequence[np.ndarray]) -> FilterBank:
        """Filters that give each window the best of its scores under `vectors`."""
        stars, mirror = list(map(self.stars, vectors)), self.features.mirror is not None
        return FilterBank(stars, self.overhangs, self.padding, mirror=mirror)

    def cut(self, hits: Hits, pyramid: Pyramid) -> np.ndarray:
        """The examples at `hits`, as bytes, one after another."""
        components = hits.locations[:, COMPONENT]
        roots = cut_from_pyramid(pyramid, hits.locations, self.shapes.take(components, axis=0))
        if not hits.displacements.size:
            return roots
        each = np.split(roots, self.root_lengths[components].cumsum()[:-1])
        pairs = zip(each, self.parts.cut(hits, pyramid), strict=True)
        return np.concatenate([piece for pair in pairs for piece in pair])

    def placements(
        self, box: np.ndarray, size: tuple[int, int], geometry: Layout, overlap: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each unpadded (level, row, column, component) that fits `box`, and its overlap."""
        cells = self.features.stride / geometry.scales
        levels = np.maximum(geometry.shapes - 2 * self.features.context, 0)
        return _boxes.placements(
            box, *size, cells, levels, self.box_shapes, self.overhangs, overlap
        )

    def clipped_windows(
        self, locations: np.ndarray, pyramid: Pyramid, size: tuple[int, int]
    ) -> np.ndarray:
        """The pixels (n × 4) of locations in a pyramid, within an image of `size`."""
        cells = self.features.stride / pyramid.scales
        return _boxes.windows(locations, cells, self.box_shapes, *pyramid.padding, *size)

    def windows(self, locations: np.ndarray, scales: np.ndarray) -> np.ndarray:
        """The boxes (n × 4) of unpadded locations, which may reach outside the image.

        A box starts one cell past its location: HOG drops a ring of cells, and a network's template
        starts with a ring of context.
        """
        corners = locations[:, CORNER][:, ::-1] + 1
        cells = np.hstack([corners, corners + self.box_shapes[locations[:, COMPONENT], ::-1]])
        return cells * (self.features.stride / scales[locations[:, LEVEL], None])
