from typing import Any

import numpy as np

FEATURE_STEPS: int

class Filters:
    count: int
    sides: int
    channels: int
    def __init__(self, taps: np.ndarray, intercepts: np.ndarray, rounded: Any) -> None: ...

class Levels:
    def __init__(
        self,
        path: int,
        block: np.ndarray,
        table: np.ndarray,
        channels: int,
        padding: tuple[int, int],
    ) -> None: ...

class Placer:
    def __init__(
        self,
        levels: Levels,
        parts: Filters,
        anchors: np.ndarray,
        costs: np.ndarray,
        interval: int,
        padding: tuple[int, int],
        locations: np.ndarray,
    ) -> None: ...
    def place(self, exact: bool) -> tuple[np.ndarray, np.ndarray]: ...
    def exact_scores(self, which: np.ndarray) -> np.ndarray: ...

def scan(
    levels: Levels,
    components: list[Filters],
    overhangs: list[list[int]],
    threshold: float,
    least: float,
    peaks: bool,
) -> np.ndarray: ...
def best_at_each_position(
    locations: np.ndarray, scores: np.ndarray, least: float, peaks: bool
) -> np.ndarray: ...
def responses(
    levels: Levels, components: list[Filters], locations: np.ndarray, first: int = 0
) -> np.ndarray: ...
