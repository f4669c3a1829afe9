"""What `Detector.explain` gives."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Explanation:
    """A detection's score, split over the cells of its window: `cells.sum() + intercept`.

    Attributes
    ----------
    window : x0, y0, x1, y1 of the cells, before the box is refined. It may reach outside the image.
    cells, intercept : rows × columns shares, as the window lies in the image, and the constant.
        With parts, the cells are half as large, and also hold each part's shares less its cost.
    """

    window: np.ndarray
    cells: np.ndarray
    intercept: float

    @property
    def score(self) -> float:
        return float(self.cells.sum() + self.intercept)
