import numpy as np

def locate(
    levels: np.ndarray, locations: np.ndarray, shapes: np.ndarray, channels: int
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
def products(path: int, matrix: np.ndarray, vectors: np.ndarray) -> np.ndarray: ...
def sums(path: int, matrix: np.ndarray, factors: np.ndarray) -> np.ndarray: ...
