import numpy as np

def windows(
    locations: np.ndarray,
    cells: np.ndarray,
    shapes: np.ndarray,
    pad_y: int,
    pad_x: int,
    width: float,
    height: float,
) -> np.ndarray: ...
def regressed(
    locations: np.ndarray,
    changes: np.ndarray,
    cells: np.ndarray,
    shapes: np.ndarray,
    pad_y: int,
    pad_x: int,
    width: float,
    height: float,
) -> np.ndarray: ...
def placements(
    box: np.ndarray,
    width: float,
    height: float,
    cells: np.ndarray,
    levels: np.ndarray,
    shapes: np.ndarray,
    overhangs: np.ndarray,
    least: float,
) -> tuple[np.ndarray, np.ndarray]: ...
def cover(
    locations: np.ndarray, shapes: np.ndarray, pad_y: int, pad_x: int, features: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
def clear_of(
    boxes: np.ndarray, objects: np.ndarray, ignored: np.ndarray, most: float
) -> np.ndarray: ...
def suppress(boxes: np.ndarray, most: float, by_union: bool, limit: int) -> np.ndarray: ...
def vote(
    boxes: np.ndarray,
    scores: np.ndarray,
    kept: np.ndarray,
    least: float,
    score_range: float,
    width: float,
    height: float,
) -> np.ndarray: ...
