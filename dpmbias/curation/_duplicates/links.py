"""What the pixels of two images say of them."""

import struct
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from dpmbias.curation._duplicates.thumbnails import TURN_MAPS

RELATIONS = ("exact", "near", "flipped", "turned", "cropped", "rotated")
"""How a copy may differ from its picture, from the least changed."""
UNCHANGED = RELATIONS[:2]

LEAST_INSIDE = 0.7  # share of an image that lies in another, of which it is then a copy
SLACK = 0.02  # share of the side by which a whole view may be shifted
_LEAST_TILT = 0.035  # tangent of the angle that counts as a rotation: 2°
_RECORD = struct.Struct("<B?12d")


class Likeness(IntEnum):
    """How alike two images are where both show the same part of the world."""

    FAINT = 1
    """Some of it can be aligned. That counts only where the files' names suggest it too."""
    SIMILAR = 2
    """Probably views of one scene or one object: reason to keep them together, and no more."""
    CHANGED = 3
    """Surely one scene, but something moved, or was drawn on it."""
    SAME = 4
    """The edges agree everywhere."""


class Link(NamedTuple):
    """Two images that have something in common.

    `mapping` (3, 3) goes from the first to the second, each taken as a unit square. `shares` are
    the parts of the first and of the second that the other shows. `change` is as in `Agreement`.
    `is_exact` means the same pixels.
    """

    likeness: Likeness
    mapping: np.ndarray
    shares: tuple[float, float]
    change: float = 0.0
    is_exact: bool = False

    def to_bytes(self) -> bytes:
        numbers = [self.change, *self.shares, *self.mapping.ravel().tolist()]
        return _RECORD.pack(self.likeness, self.is_exact, *numbers)

    @classmethod
    def from_bytes(cls, record: bytes) -> "Link":
        likeness, is_exact, change, ours, theirs, *mapping = _RECORD.unpack(record)
        rows = np.array([mapping[:3], mapping[3:6], mapping[6:]])
        return cls(Likeness(likeness), rows, (ours, theirs), change, is_exact)

    def reversed(self) -> "Link":
        return self._replace(mapping=np.linalg.inv(self.mapping), shares=self.shares[::-1])

    @property
    def is_copy(self) -> bool:
        """Whether they are the same picture: one lies largely in the other, and is unchanged."""
        return self.likeness == Likeness.SAME and max(self.shares) >= LEAST_INSIDE

    @property
    def is_inside(self) -> bool:
        """Whether the first lies largely in the second."""
        return self.shares[0] >= LEAST_INSIDE

    @property
    def turn(self) -> int | None:
        """Which flip or quarter turn of the whole image the map is, if any; 0 is none at all."""
        return turn_of(self.mapping, SLACK)

    @property
    def relation(self) -> str:
        """One of `RELATIONS`. A near copy has the same view, in other tones or another size."""
        if self.is_exact:
            return "exact"
        if is_rotation(self.mapping):
            return "rotated"
        turn = self.turn
        if turn is None:
            return "cropped"
        if turn == 0:
            return "near"
        return "flipped" if np.linalg.det(self.mapping) < 0 else "turned"


SAME_FILE = Link(Likeness.SAME, np.eye(3), (1.0, 1.0), is_exact=True)


def turn_of(mapping: np.ndarray, slack: float) -> int | None:
    """The position among `TURN_MAPS` of the one that is this close to the map, if any is."""
    errors = np.abs(TURN_MAPS - mapping).max(axis=(1, 2))
    return int(errors.argmin()) if errors.min() < slack else None


def is_rotation(mapping: np.ndarray) -> bool:
    """Whether the map tilts the axes, so that it takes no box to a box."""
    low, high = np.sort(np.abs(mapping[:2, :2])).T
    return bool((low > _LEAST_TILT * high).any())
