"""How detections lie to labels and to each other, for many images at once."""

from typing import NamedTuple

import numpy as np

from dpmbias.curation._label_map import REGION

OTHER_CLASS_OVERLAP = 0.6  # IoU from which a label of another class is a detection's object

_REPEAT_OVERLAP = 0.35  # IoU
_PART = 0.7  # share of a box inside another
_AROUND = 0.8  # share of the other box inside it
_EDGE = 0.01  # share of an image's side within which a box may be cut off


class Objects(NamedTuple):
    """Boxes (n, 4), the number (n,) of each one's class, and that of its image."""

    boxes: np.ndarray
    classes: np.ndarray
    images: np.ndarray


class Overlaps(NamedTuple):
    """The pairs of a box in `rows` and one in `columns` that touch.

    The first `repeats` the second if it overlaps it much, is a part of it, or lies around it.
    """

    rows: np.ndarray
    columns: np.ndarray
    iou: np.ndarray
    is_part: np.ndarray
    repeats: np.ndarray
    is_same_class: np.ndarray

    @classmethod
    def of(cls, first: Objects, second: Objects) -> "Overlaps":
        """Only boxes of one image are compared. `second` must be in the order of its images."""
        starts, stops = (
            np.searchsorted(second.images, first.images, it) for it in ("left", "right")
        )
        counts = stops - starts
        rows = np.arange(len(counts)).repeat(counts)
        columns = np.arange(len(rows)) + (stops - counts.cumsum()).repeat(counts)
        shared = np.ones(len(rows))
        for axis in (0, 1):
            start = np.maximum(first.boxes[rows, axis], second.boxes[columns, axis])
            stop = np.minimum(first.boxes[rows, axis + 2], second.boxes[columns, axis + 2])
            touch = np.flatnonzero(stop > start)
            rows, columns, shared = rows[touch], columns[touch], (shared * (stop - start))[touch]
        area, other_area = _areas(first.boxes)[rows], _areas(second.boxes)[columns]
        iou = shared / (area + other_area - shared)
        is_part = shared >= _PART * area
        repeats = (iou >= _REPEAT_OVERLAP) | is_part | (shared >= _AROUND * other_area)
        is_same_class = first.classes[rows] == second.classes[columns]
        return cls(rows, columns, iou, is_part, repeats, is_same_class)

    def explains(self, labelled: Objects) -> np.ndarray:
        """For each pair, whether the box is that labelled object or region, or a part of it."""
        may_be_same = self.is_same_class | (labelled.classes[self.columns] == REGION)
        return np.where(may_be_same, self.repeats, self.iou >= OTHER_CLASS_OVERLAP)


def are_distinct(found: Objects) -> np.ndarray:
    """Which boxes repeat no better one of their class. Each image's are best first."""
    groups = found.images * (found.classes.max(initial=0) + 1) + found.classes
    order = np.argsort(groups, kind="stable")
    grouped = Objects(found.boxes[order], found.classes[order], groups[order])
    pairs = Overlaps.of(grouped, grouped)
    is_rival = pairs.repeats & (pairs.rows > pairs.columns)
    is_distinct = np.ones(len(order), bool)
    for worse, better in zip(
        order[pairs.rows[is_rival]], order[pairs.columns[is_rival]], strict=True
    ):
        if is_distinct[better]:
            is_distinct[worse] = False
    return is_distinct


def at_edges(boxes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """(n, 4) whether each side of a box lies at the edge of its image, of `sizes` (n, 2)."""
    return np.hstack([boxes[:, :2] <= _EDGE * sizes, boxes[:, 2:] >= (1 - _EDGE) * sizes])


def _areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])
