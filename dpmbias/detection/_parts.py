"""Deformable parts: where they are anchored, and how an example and a vector hold them.

After its root, a component holds each part's cells, and then one cell of 32 bytes for each part's
move. So the solver learns deformation costs as it does any weight.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dpmbias.features import (
    BYTE_SCALE,
    Hits,
    Pyramid,
    cut_from_pyramid,
    levels_per_octave,
    part_corners,
)

MAX_PARTS = 32
LEAST_QUADRATIC_COST = 0.01
_CELL = 32

# A move's bytes are these combinations of dy², dy, dx², dx and 1, for moves of up to 4 cells. Bytes
# have no sign, so a linear term is a pair, 4 + d and 4 - d. Repeating a byte makes its weight
# cheaper under the SVM's norm; the counts come near voc-release5's regularisation.
_MOVE_BYTES = 15 * np.repeat(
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
_MOVE_FEATURES = _MOVE_BYTES * BYTE_SCALE


@dataclass(frozen=True, eq=False)
class Parts:
    """Every component has as many parts, all of one `shape` (rows, columns) in fine cells."""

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

    @property
    def count(self) -> int:
        return self.anchors.shape[2]

    @cached_property
    def length(self) -> int:
        """Of a component, after its root."""
        return self.count * (self.shape[0] * self.shape[1] + 1) * _CELL

    def filters(self, block: np.ndarray) -> np.ndarray:
        """parts × rows × columns × 32, as a view of a component's `length` weights."""
        return block[: -self.count * _CELL].reshape(self.count, *self.shape, _CELL)

    def costs(self, block: np.ndarray) -> np.ndarray:
        """parts × 5: a move's cost is their product with dy², dy, dx², dx and 1."""
        return -block[-self.count * _CELL :].reshape(self.count, _CELL) @ _MOVE_FEATURES

    def set_costs(self, block: np.ndarray, costs: np.ndarray) -> None:
        block[-self.count * _CELL :] = (-costs @ np.linalg.pinv(_MOVE_FEATURES)).ravel()

    def corners(self, places: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """n × parts × (row, column) in the parts' unpadded level, for unpadded places."""
        return part_corners(places, self.anchors[places[:, 3], places[:, 4]]) + moves

    def boxes(self, places: np.ndarray, moves: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """n × parts × 4 in pixels, where `cells` (n,) are the sizes of the roots' cells."""
        corners = self.corners(places, moves)[..., ::-1] + 1
        return np.dstack([corners, corners + self.shape[::-1]]) * (cells / 2)[:, None, None]

    def cut(self, hits: Hits, pyramid: Pyramid) -> np.ndarray:
        """n × `length` bytes. A mirrored hit is turned back, like its root."""
        assert hits.moves is not None
        places = hits.places[:, None].repeat(self.count, axis=1)
        places[..., 0] -= levels_per_octave(pyramid)
        unpadded = hits.places - [0, *pyramid.padding, 0, 0]
        places[..., 1:3] = self.corners(unpadded, hits.moves) + pyramid.padding
        places = places.reshape(-1, 5)
        cells = cut_from_pyramid(pyramid, places, np.tile(self.shape, (len(places), 1)))
        moves = (move_terms(hits.moves, hits.places[:, 4]) @ _MOVE_BYTES.T).astype(np.uint8)
        tail = self.count * _CELL
        return np.hstack([cells.reshape(-1, self.length - tail), moves.reshape(-1, tail)])


def move_terms(moves: np.ndarray, mirrored: np.ndarray) -> np.ndarray:
    """n × parts × (dy², dy, dx², dx, 1), as the unmirrored side sees each move."""
    down, across = moves[..., 0], moves[..., 1] * (1 - 2 * mirrored[:, None])
    return np.dstack([down**2, down, across**2, across, np.ones_like(down)])


def layout_features(windows: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """What voc-release5 predicts a box from: each filter's centre within the window, and a 1.

    `windows` (n × 4) and `parts` (n × parts × 4) are clipped to the image.
    """
    boxes = np.concatenate([windows[:, None], parts], axis=1)
    centres, sizes = (boxes[..., :2] + boxes[..., 2:]) / 2, windows[:, 2:] - windows[:, :2]
    relative = (centres - centres[:, :1]) / np.maximum(sizes, 1)[:, None]
    return np.hstack(
        [relative.reshape(len(windows), 2 * boxes.shape[1]), np.ones((len(windows), 1))]
    )


def predicted_boxes(
    prediction: np.ndarray, places: np.ndarray, windows: np.ndarray, parts: np.ndarray
) -> np.ndarray:
    """`prediction` is components × sides × features × 4: each edge's shift, in window sizes."""
    shifts = np.einsum(
        "nf,nfe->ne", layout_features(windows, parts), prediction[places[:, 3], places[:, 4]]
    )
    return windows + shifts * np.tile(windows[:, 2:] - windows[:, :2], 2)
