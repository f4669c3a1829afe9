"""Overlaps and matches in many images at once. Only the pairs of boxes that touch are listed."""

from typing import NamedTuple, Self

import numpy as np

from dpmbias.metrics._loops import touching_in_ranges
from dpmbias.metrics._matching import FALSE, IGNORED, MIN_OVERLAP, box_areas, voc_outcomes


class Objects(NamedTuple):
    """Boxes (n, 4), the number (n,) of each one's class, and that of its image."""

    boxes: np.ndarray
    classes: np.ndarray
    images: np.ndarray

    @classmethod
    def of_images(cls, boxes: list[np.ndarray], classes: list[np.ndarray]) -> Self:
        images = np.arange(len(boxes)).repeat(list(map(len, boxes)))
        return cls(np.concatenate(boxes), np.concatenate(classes), images)

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(column.take(rows, axis=0) for column in self))


class Pairs(NamedTuple):
    """The boxes `rows` of some objects and `columns` of others that touch, in the order of both.

    `inside` is the share of the first box that lies in the second, and `covered` the reverse.
    """

    rows: np.ndarray
    columns: np.ndarray
    iou: np.ndarray
    inside: np.ndarray
    covered: np.ndarray
    is_same_class: np.ndarray

    @classmethod
    def of(cls, first: Objects, second: Objects) -> Self:
        """Only boxes of one image are compared. `second` must be in the order of its images."""
        rows, columns, shared = touching_in_ranges(
            np.ascontiguousarray(first.boxes, float),
            np.ascontiguousarray(second.boxes, float),
            *(np.searchsorted(second.images, first.images, side) for side in ("left", "right")),
        )
        area, other_area = box_areas(first.boxes)[rows], box_areas(second.boxes)[columns]
        iou = shared / (area + other_area - shared)
        is_same_class = first.classes[rows] == second.classes[columns]
        return cls(rows, columns, iou, shared / area, shared / other_area, is_same_class)

    def closest_first(self, is_chosen: np.ndarray) -> np.ndarray:
        """The positions of the chosen pairs: by row, and within a row by falling IoU."""
        chosen = np.flatnonzero(is_chosen)
        return chosen[np.lexsort((-self.iou[chosen], self.rows[chosen]))]

    def closest(self, is_chosen: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """For each of `count` rows, the column and IoU of its best chosen pair; or -1 and 0."""
        order = self.closest_first(is_chosen)
        best = order[np.diff(self.rows[order], prepend=-1) > 0]
        columns, overlaps = np.full(count, -1), np.zeros(count)
        columns[self.rows[best]], overlaps[self.rows[best]] = self.columns[best], self.iou[best]
        return columns, overlaps


def match_many(found: Objects, truth: Objects, ignore: np.ndarray, regions: Objects) -> np.ndarray:
    """The outcomes that `match_detections` gives by VOC's rule, for each image and class.

    Each image's detections must be best first.
    """
    pairs = Pairs.of(found, truth)
    best, overlaps = pairs.closest(pairs.is_same_class, len(found.boxes))
    outcomes = voc_outcomes(best, overlaps >= MIN_OVERLAP, ignore)
    pairs = Pairs.of(found, regions)
    absorbed = pairs.rows[pairs.is_same_class & (pairs.inside >= MIN_OVERLAP)]
    outcomes[absorbed[outcomes[absorbed] == FALSE]] = IGNORED
    return outcomes
