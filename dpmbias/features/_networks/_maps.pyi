import numpy as np

def project(
    path: int,
    values: np.ndarray,
    steps: np.ndarray,
    inputs: int,
    matrix: np.ndarray,
    unit: float,
    offset: np.ndarray,
) -> np.ndarray: ...
def resample(
    path: int,
    cells: np.ndarray,
    grids: np.ndarray,
    table: np.ndarray,
    length: float,
    block: np.ndarray,
) -> None: ...
