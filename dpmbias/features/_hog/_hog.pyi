import numpy as np

SLACK: int

def split(path: int, rgb: np.ndarray, out: np.ndarray) -> None: ...
def resize(
    path: int,
    planes: np.ndarray,
    left: float,
    top: float,
    step_x: float,
    step_y: float,
    out: np.ndarray,
) -> None: ...
def hog_of_bytes(path: int, planes: np.ndarray, cell: int, out: np.ndarray) -> None: ...
def hog_of_floats(path: int, planes: np.ndarray, cell: int, out: np.ndarray) -> None: ...
def aligned_floats(count: int) -> np.ndarray: ...
def pyramid(
    path: int,
    planes: np.ndarray,
    sizes: np.ndarray,
    shapes: np.ndarray,
    wanted: np.ndarray | None,
    interval: int,
    shift: float,
    enlarged: int,
    cell: int,
    pad_y: int,
    pad_x: int,
) -> tuple[np.ndarray, np.ndarray]: ...
