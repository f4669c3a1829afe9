"""Deformable parts: where they are anchored, and how an example and a vector hold them.

After its root, a component holds each part's cells, and then one cell of 32 bytes for each part's
displacement. So the solver learns deformation costs as it does any weight.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dpmbias.features import (
    BYTE_SCALE,
    COMPONENT,
    CORNER,
    LEVEL,
    MIRRORED,
    Hits,
    Pyramid,
    cut_from_pyramid,
    levels_per_octave,
    unpadded,
)

MAX_COMPONENTS = 16
MAX_PARTS = 32
_CELL = 32  # features

# A displacement of up to 4 cells is stored as these combinations of dy², dy, dx², dx and 1. Bytes
# have no sign, so a linear term is a pair, 4 + d and 4 - d. Repeating a byte makes its weight
# cheaper under the SVM's norm; the counts come near voc-release5's regularisation.
_DISPLACEMENT_BYTES = 15 * np.repeat(
    [
        [1, 0, 0, 0, 0],
        [0, 0, 1, 0, 0],
        [0, 1, 0, 0, 4],
        [0, -1, 0, 0, 4],
        [0, 0, 0, 1, 4],
        [0, 0, 0, -1, 4],
    ],
    [12, 12, 2, 2, 2, 2],
    axis=0,
)
_DISPLACEMENT_FEATURES = _DISPLACEMENT_BYTES * BYTE_SCALE


@dataclass(frozen=True, eq=False)
class Parts:
    """The parts of a mixture: as many on each component, all of one `shape` in fine cells."""

    shape: tuple[int, int]
    anchors: np.ndarray  # components × sides × parts × (row, column), from the root's corner
    finest_offsets: np.ndarray  # what each component adds in its finest octave; ours add nothing

    @classmethod
    def anchored(
        cls, shape: tuple[int, int], anchors: np.ndarray, roots: np.ndarray, offsets: np.ndarray
    ) -> "Parts":
        """From the anchors of the unmirrored side, and the roots' shapes."""
        mirrored = anchors.copy()
        mirrored[..., 1] = 2 * roots[:, 1:] - shape[1] - anchors[..., 1]
        return cls(shape, np.stack([anchors, mirrored], axis=1), offsets)

    def __len__(self) -> int:
        return self.anchors.shape[2]

    @cached_property
    def length(self) -> int:
        """The number of a component's weights that follow its root."""
        return len(self) * (self.shape[0] * self.shape[1] + 1) * _CELL

    def filters(self, block: np.ndarray) -> np.ndarray:
        """parts × rows × columns × 32, as a view of a component's `length` weights."""
        return block[: -len(self) * _CELL].reshape(len(self), *self.shape, _CELL)

    def costs(self, block: np.ndarray) -> np.ndarray:
        """parts × 5: a displacement's cost is their product with dy², dy, dx², dx and 1."""
        return -block[-len(self) * _CELL :].reshape(len(self), _CELL) @ _DISPLACEMENT_FEATURES

    def set_costs(self, block: np.ndarray, costs: np.ndarray) -> None:
        block[-len(self) * _CELL :] = (-costs @ np.linalg.pinv(_DISPLACEMENT_FEATURES)).ravel()

    def corners(self, hits: Hits, pyramid: Pyramid) -> np.ndarray:
        """n × parts × (row, column) in the parts' unpadded level.

        Both levels lack a ring of one cell, so a root's cell c starts at the fine cell 2c + 1.
        """
        roots = unpadded(hits.locations, pyramid)
        anchors = self.anchors[roots[:, COMPONENT], roots[:, MIRRORED]]
        return 2 * roots[:, None, CORNER] + 1 + anchors + hits.displacements

    def boxes(self, hits: Hits, pyramid: Pyramid) -> np.ndarray:
        """n × parts × 4 in pixels, which may reach outside the image."""
        corners = self.corners(hits, pyramid)[..., ::-1] + 1
        cells = pyramid.cell_size / pyramid.scales[hits.locations[:, LEVEL]] / 2
        return np.concatenate([corners, corners + self.shape[::-1]], axis=2) * cells[:, None, None]

    def cut(self, hits: Hits, pyramid: Pyramid) -> np.ndarray:
        """n × `length` bytes. A mirrored hit is turned back, like its root."""
        locations = hits.locations[:, None].repeat(len(self), axis=1)
        locations[..., LEVEL] -= levels_per_octave(pyramid)
        locations[..., CORNER] = self.corners(hits, pyramid) + pyramid.padding
        locations = locations.reshape(-1, 5)
        cells = cut_from_pyramid(pyramid, locations, np.tile(self.shape, (len(locations), 1)))
        terms = displacement_terms(hits.displacements, hits.locations[:, MIRRORED])
        blocks = cells, (terms @ _DISPLACEMENT_BYTES.T).astype(np.uint8)
        return np.hstack([block.reshape(len(terms), -1) for block in blocks])


NO_PARTS = Parts((1, 1), np.empty((MAX_COMPONENTS, 2, 0, 2), int), np.zeros(MAX_COMPONENTS))


def displacement_terms(displacements: np.ndarray, mirrored: np.ndarray) -> np.ndarray:
    """n × parts × (dy², dy, dx², dx, 1), as the unmirrored side sees each displacement."""
    down, across = displacements[..., 0], displacements[..., 1] * (1 - 2 * mirrored[:, None])
    return np.dstack([down**2, down, across**2, across, np.ones_like(down)])
