"""A component's parts as pictures: their filters, and their deformation costs, at their anchors."""

import numpy as np

from dpmbias.features import Star

_REACH = 4


def at_anchors(star: Star, pictures: list[np.ndarray]) -> np.ndarray:
    """One picture of the root's extent, which is NaN on each part's outline."""
    cell = len(pictures[0]) // star.parts.shape[1]
    canvas = np.zeros(2 * cell * np.array(star.root.shape[:2]))
    for picture, corner in zip(pictures, cell * star.anchors[0], strict=True):
        box = canvas[corner[0] :, corner[1] :][: picture.shape[0], : picture.shape[1]]
        box[:] = np.nan
        box[2:-2, 2:-2] = picture[2:-2, 2:-2]
    return canvas


def cost_pictures(star: Star, cell: int) -> list[np.ndarray]:
    """For each part, the cost of moving its centre to each point; 0 if negative."""
    rows, columns = (np.linspace(-_REACH, _REACH, cell * side) for side in star.parts.shape[1:3])
    return [
        (np.add.outer((a * rows + b) * rows, (c * columns + d) * columns)).clip(0)
        for a, b, c, d in star.costs
    ]
