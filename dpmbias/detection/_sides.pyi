import numpy as np

def strips(
    maps: np.ndarray, boxes: np.ndarray, offsets: np.ndarray, bands: int, least: float
) -> np.ndarray: ...
