from typing import Any

import numpy as np

def rows_of_numbers(rows: list[Any], width: int, limit: float) -> tuple[np.ndarray, np.ndarray]:
    """(n, width) floats; and (n,) which rows were lists of so many numbers within ±`limit`."""

def polygon_numbers(
    outlines: list[Any], limit: float
) -> tuple[list[int], np.ndarray, np.ndarray, np.ndarray]:
    """The outlines that are lists of polygons, each a list of x, y, x, y and so on within ±`limit`.

    Gives their positions, all their points (k, 2), the point at which each polygon starts, and the
    polygon at which each outline starts. The last two end with the total.
    """
