"""Box regression, as in R-CNN: from a window's features to its object's shift and log size."""

import numpy as np

from dpmbias.detection import _boxes
from dpmbias.detection._mixture import Mixture
from dpmbias.features import FilterBank, Hits, Pyramid, window_products, window_sums

_RIDGE = 300.0
_ITERATIONS = 12


def targets(windows: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """n × 4: the shift of each centre in units of its window's size, and the log of each ratio."""
    sizes = windows[:, 2:] - windows[:, :2]
    shifts = (boxes[:, :2] + boxes[:, 2:] - windows[:, :2] - windows[:, 2:]) / (2 * sizes)
    return np.hstack([shifts, np.log((boxes[:, 2:] - boxes[:, :2]) / sizes)])


def regressed_boxes(
    mixture: Mixture, bank: FilterBank, hits: Hits, pyramid: Pyramid, size: tuple[int, int]
) -> np.ndarray:
    """The boxes of `hits` in an image of `size`. `bank` holds a vector for each of the targets."""
    changes, cells = bank.responses(pyramid, hits.places), mixture.features.stride / pyramid.scales
    shapes = mixture.box_shapes
    return _boxes.regressed(hits.places, changes, cells, shapes, *pyramid.padding, *size)


def ridge(cells: np.ndarray, scale: float, Y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weights (4, d) and intercepts (4,) that predict `Y` (n, 4).

    The features are `scale` times the bytes in `cells`. Conjugate gradients solve all four targets
    in the same passes over those.
    """
    zero = 0
    if cells.dtype == np.int8:
        cells, zero = cells.view(np.uint8) ^ np.uint8(128), 128
    Y = Y.T.astype(np.float32, "C")

    def predictions(weights: np.ndarray) -> np.ndarray:
        return window_products(cells, scale * weights) - zero * scale * weights.sum(axis=1)[:, None]

    def correlations(values: np.ndarray) -> np.ndarray:
        """With the features, about the mean."""
        return window_sums(cells, scale * (values - values.mean(axis=1, keepdims=True)))

    def dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return (a * b).sum(axis=1, keepdims=True, dtype=np.float64).astype(np.float32) + 1e-20

    residual = direction = correlations(Y)
    weights = np.zeros_like(residual)
    for _ in range(_ITERATIONS):
        product = correlations(predictions(direction)) + _RIDGE * direction
        before = dots(residual, residual)
        step = before / dots(direction, product)
        weights, residual = weights + step * direction, residual - step * product
        direction = residual + dots(residual, residual) / before * direction
    return weights, (Y - predictions(weights)).mean(axis=1)
