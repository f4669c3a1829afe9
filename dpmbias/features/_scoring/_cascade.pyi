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
        axes: np.ndarray,
        outside: np.ndarray,
    ) -> None: ...

class Star:
    def __init__(
        self,
        filters: Sequence[Any],
        anchors: np.ndarray,
        costs: np.ndarray,
        offset: float,
        finest_offset: float,
        overhang: Sequence[int],
    ) -> None: ...
    def near_peaks(
        self, levels: ProjectedLevels, component: int, interval: int, least: float, tolerance: float
    ) -> np.ndarray: ...
