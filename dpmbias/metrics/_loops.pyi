import numpy as np

def touching_in_ranges(
    first: np.ndarray, second: np.ndarray, starts: np.ndarray, stops: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Row, column and shared area, where `first[i]` touches one of `second[starts[i]:stops[i]]`."""

def areas_under_curves(
    counts: np.ndarray,
    scores: np.ndarray,
    hits: np.ndarray,
    images: np.ndarray,
    positives: np.ndarray,
    steps: np.ndarray,
) -> np.ndarray:
    """`Ranking.resampled_ap`: at the recalls `steps`, or at every point if there are none."""
