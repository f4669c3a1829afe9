import numpy as np

def peaks(
    path: int,
    blurred: np.ndarray,
    inside: np.ndarray,
    least_strength: float,
    most_elongation: float,
) -> np.ndarray: ...
def harmonics(
    path: int, blurred: np.ndarray, patches: np.ndarray, grid: np.ndarray, from_root: bool
) -> np.ndarray: ...
def tree(
    path: int, descriptors: np.ndarray, owners: np.ndarray, directions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]: ...
