from collections.abc import Sequence
from typing import Any

import numpy as np

LONGEST_MOVE: int

class ProjectedLevels:
    def __init__(
        self,
        path: int,
        block: np.ndarray,
        table: np.ndarray,
        padding: tuple[int, int],
        gap: tuple[int, int],
        axes: np.ndarray,
        outside: np.ndarray,
    ) -> None: ...

class Simplified:
    def __init__(
        self,
        filters: Sequence[Any],
        anchors: np.ndarray,
        costs: np.ndarray,
        offsets: tuple[float, float],
        overhang: Sequence[int],
        margin: float,
        tolerance: float,
    ) -> None: ...

def candidates(
    levels: ProjectedLevels,
    stars: Sequence[Simplified],
    interval: int,
    threshold: float,
    wanted: int,
    sure: float,
) -> np.ndarray: ...
