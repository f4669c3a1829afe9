"""A component's parts at their anchors, on a grid twice as fine as the root's."""

import numpy as np

from dpmbias.features import Star
from dpmbias.plots._sheet import Slot

REACH = 4  # cells
_COST_PIXELS = 8  # to a cell


def part_slots(star: Star, root: Slot) -> list[Slot]:
    """Where each part lies, if the root fills `root`."""
    cell = root.height / (2 * len(star.root))
    height, width = cell * np.array(star.parts.shape[1:3])
    return [Slot(root.left + x, root.top + y, width, height) for y, x in cell * star.anchors[0]]


def filters_at_anchors(star: Star) -> np.ndarray:
    """One template. Where parts overlap, the later one is on top."""
    return _at_anchors(star, star.parts, 1)


def costs_at_anchors(star: Star) -> np.ndarray:
    """Over each part, the cost of moving its centre by up to `REACH` cells; 0 if negative."""
    rows, columns = (np.linspace(-REACH, REACH, _COST_PIXELS * n) for n in star.parts.shape[1:3])
    costs = [
        np.add.outer((a * rows + b) * rows, (c * columns + d) * columns)
        for a, b, c, d in star.costs
    ]
    return _at_anchors(star, np.clip(costs, 0, None), _COST_PIXELS)


def _at_anchors(star: Star, pictures: np.ndarray, cell: int) -> np.ndarray:
    canvas = np.zeros((*(2 * cell * np.array(star.root.shape[:2])), *pictures.shape[3:]))
    for picture, (y, x) in zip(pictures, cell * star.anchors[0], strict=True):
        canvas[y : y + picture.shape[0], x : x + picture.shape[1]] = picture
    return canvas
