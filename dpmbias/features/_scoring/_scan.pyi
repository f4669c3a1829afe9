import numpy as np

TILE_CELLS: int
TILE_POSITIONS: int

def scan(
    path: int,
    block: np.ndarray,
    levels: np.ndarray,
    skip_y: int,
    skip_x: int,
    weights: np.ndarray,
    table: np.ndarray,
    intercepts: np.ndarray,
    transposed: bool,
    waves: np.ndarray,
    threshold: float,
    peaks: bool,
    channels: int,
    is_signed: bool,
) -> np.ndarray: ...
def place_part(
    path: int,
    block: np.ndarray,
    levels: np.ndarray,
    skip_y: int,
    skip_x: int,
    taps: np.ndarray,
    costs: np.ndarray,
    level_of: np.ndarray,
    anchors: np.ndarray,
    scores: np.ndarray,
    moves: np.ndarray,
) -> None: ...
def locate(
    levels: np.ndarray, places: np.ndarray, shapes: np.ndarray, channels: int
) -> np.ndarray: ...
def cut(
    path: int,
    block: np.ndarray,
    windows: np.ndarray,
    permutation: np.ndarray,
    out: np.ndarray,
    channels: int,
    is_signed: bool,
) -> None: ...
def score_windows(
    path: int, block: np.ndarray, windows: np.ndarray, taps: np.ndarray, out: np.ndarray
) -> None: ...
def score_signed_windows(
    path: int, block: np.ndarray, windows: np.ndarray, template: np.ndarray, out: np.ndarray
) -> None: ...
def multiply_adds(path: int, repeats: int) -> float: ...
