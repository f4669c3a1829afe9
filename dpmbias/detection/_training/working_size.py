"""The size at which a detector sees images. Objects decide it, and not how the files were saved."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dpmbias.detection._feature_maps.hog import FEWEST_OCTAVES, MOST_OCTAVES, HogMap
from dpmbias.detection._feature_maps.network import STRIDE, USUAL_SIDE, side_for
from dpmbias.detection._settings import Settings
from dpmbias.detection._training.images import TrainingImage
from dpmbias.detection._training.shapes import USUAL_AREA

_HOG_BOX_CELLS = 60  # the least area of the median box; enlarging beats a smaller template
_HOG_SHORT_SIDE = 320  # a photo's usual size, in pixels
_SMALL_BOXES = 0.1  # the quantile of sizes that a small image is enlarged for
_NETWORK_BOX_SIDE = 2.5  # cells


class ObjectSizes(NamedTuple):
    """For each box of one dataset: the root of its area, and its image's shorter side."""

    boxes: np.ndarray
    images: np.ndarray


def object_sizes(images: Sequence[TrainingImage], datasets: int) -> list[ObjectSizes]:
    rows: list[list[tuple[float, int]]] = [[] for _ in range(datasets)]
    for image in images:
        for x0, y0, x1, y1 in image.boxes.tolist():
            rows[image.dataset].append((math.sqrt((x1 - x0) * (y1 - y0)), min(image.sample.size)))
    return [ObjectSizes(*np.reshape(its, (-1, 2)).T) for its in rows]


def hog_maps(sizes: Sequence[ObjectSizes], settings: Settings) -> tuple[HogMap, list[HogMap]]:
    """The map for new images, which must suit every dataset, and the one to train on each with."""
    cell = settings.cell_size
    if settings.working_size is not None:
        fixed = HogMap(cell, octaves=FEWEST_OCTAVES, short_side=settings.working_size)
        return fixed, [fixed] * len(sizes)
    own = [_hog_map(its, cell) if len(its.boxes) else None for its in sizes]
    known = [each for each in own if each]
    short_side = max(each.short_side or 0 for each in known)
    common = replace(min(known, key=lambda each: each.octaves), short_side=short_side)
    return common, [each or common for each in own]


def _hog_map(sizes: ObjectSizes, cell: int) -> HogMap:
    """The smallest size, in whole octaves, that leaves the median box large enough for a template.

    Beyond that, large images shrink only to a photo's usual size, and small ones grow to it if
    their small boxes need that.
    """
    box_side = min(math.sqrt(_HOG_BOX_CELLS) * cell, math.sqrt(USUAL_AREA))
    short_side = np.median(sizes.images)
    for_small_boxes = max(1, box_side / np.quantile(sizes.boxes, _SMALL_BOXES))
    for_photos = min(_HOG_SHORT_SIDE / short_side, for_small_boxes)
    scale = max(box_side / np.median(sizes.boxes), for_photos)
    octaves = min(math.ceil(math.log2(scale)), MOST_OCTAVES)
    return HogMap(cell, octaves=octaves, short_side=float(short_side * 2.0**octaves))


def network_side(sizes: Sequence[ObjectSizes], settings: Settings) -> int:
    """The usual shorter side, or more if some dataset's median box would be too small at that."""
    shares = [np.median(its.boxes / its.images) for its in sizes if len(its.boxes)]
    return settings.working_size or side_for(
        max(USUAL_SIDE, _NETWORK_BOX_SIDE * STRIDE / min(shares))
    )
