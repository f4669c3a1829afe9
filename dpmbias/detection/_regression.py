"""Box regression: from a root's features as in R-CNN, or from where the parts lie."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from dpmbias.detection import _boxes
from dpmbias.detection._mixture import INTERCEPT_FEATURE, Mixture
from dpmbias.features import (
    COMPONENT,
    MIRRORED,
    FilterBank,
    Hits,
    Pyramid,
    window_products,
    window_sums,
)

_RIDGE = 300.0  # the penalty on the weights of a root's features
_ITERATIONS = 12  # of conjugate gradients
_PART_RIDGE = 0.1  # the penalty on the weights of the parts' positions


class RegressionExamples(NamedTuple):
    """One component's examples, as its unmirrored side sees them, and each one's image."""

    features: np.ndarray
    targets: np.ndarray
    images: np.ndarray

    def among(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The features and targets of the images that a mask chooses."""
        kept = slice(None) if images.all() else images[self.images]
        return self.features[kept], self.targets[kept]


@dataclass(frozen=True, eq=False)
class RootRegression:
    """A box's shift and log size, from the features of its window."""

    vectors: np.ndarray  # 4 × `Mixture.size`: one for each of the `targets`

    @staticmethod
    def targets(windows: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        """n × 4: each centre's shift in units of its window's size, and the log of each ratio."""
        sizes = windows[:, 2:] - windows[:, :2]
        shifts = (boxes[:, :2] + boxes[:, 2:] - windows[:, :2] - windows[:, 2:]) / (2 * sizes)
        return np.hstack([shifts, np.log((boxes[:, 2:] - boxes[:, :2]) / sizes)])

    @classmethod
    def fit(cls, mixture: Mixture, examples: list[RegressionExamples], images: np.ndarray) -> Self:
        """Learn from a mask of `images`. A component with no example there keeps its windows."""
        vectors = np.zeros((4, mixture.size), np.float32)
        for start, its in zip(mixture.offsets, examples, strict=True):
            cells, targets = its.among(images)
            if len(cells):
                end = start + cells.shape[1]
                vectors[:, start:end], bias = ridge(cells, mixture.features.byte_scale, targets)
                vectors[:, end] = bias / INTERCEPT_FEATURE
        return cls(vectors)

    def predict(
        self, mixture: Mixture, hits: Hits, pyramid: Pyramid, size: tuple[int, int]
    ) -> np.ndarray:
        """The boxes of `hits`, in an image of `size`."""
        changes = _bank(self, mixture).responses(pyramid, hits.locations)
        cells, shapes = pyramid.cell_size / pyramid.scales, mixture.box_shapes
        return _boxes.regressed(hits.locations, changes, cells, shapes, *pyramid.padding, *size)


@dataclass(frozen=True, eq=False)
class PartRegression:
    """voc-release5's box prediction: each edge's shift in window sizes, from the parts' centres."""

    matrices: np.ndarray  # components × sides × features × 4

    @staticmethod
    def example(
        mixture: Mixture, hit: Hits, pyramid: Pyramid, size: tuple[int, int], box: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The features and targets of one hit that stands for `box`."""
        (window,), (features,) = _part_features(mixture, hit, pyramid, size)
        shifts = (box - window) / np.tile(window[2:] - window[:2], 2)
        if hit.locations[0, MIRRORED]:
            return features * _mirror_signs(mixture), _mirrored_shifts(shifts)
        return features, shifts

    @classmethod
    def fit(cls, mixture: Mixture, examples: list[RegressionExamples], images: np.ndarray) -> Self:
        signs, matrices = _mirror_signs(mixture), []
        for X, Y in (its.among(images) for its in examples):
            matrix = np.linalg.solve(X.T @ X + _PART_RIDGE * np.eye(len(signs)), X.T @ Y)
            matrices.append([matrix, _mirrored_shifts(matrix) * signs[:, None]])
        return cls(np.array(matrices))

    def predict(
        self, mixture: Mixture, hits: Hits, pyramid: Pyramid, size: tuple[int, int]
    ) -> np.ndarray:
        windows, features = _part_features(mixture, hits, pyramid, size)
        matrices = self.matrices[hits.locations[:, COMPONENT], hits.locations[:, MIRRORED]]
        shifts = np.einsum("nf,nfe->ne", features, matrices)
        return (windows + shifts * np.tile(windows[:, 2:] - windows[:, :2], 2)).clip(0, size * 2)


BoxRegression = RootRegression | PartRegression


@lru_cache(maxsize=256)
def _bank(regression: RootRegression, mixture: Mixture) -> FilterBank:
    return mixture.bank(list(regression.vectors))


def _part_features(
    mixture: Mixture, hits: Hits, pyramid: Pyramid, size: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """The hits' windows; and the root's and each part's centre within them, followed by a 1."""
    windows = mixture.clipped_windows(hits.locations, pyramid, size)
    boxes = np.hstack([windows[:, None], mixture.parts.boxes(hits, pyramid).clip(0, size * 2)])
    centres, sizes = (boxes[..., :2] + boxes[..., 2:]) / 2, windows[:, 2:] - windows[:, :2]
    relative = (centres - centres[:, :1]) / np.maximum(sizes, 1)[:, None]
    return windows, np.c_[relative.reshape(len(windows), -1), np.ones(len(windows))]


def _mirror_signs(mixture: Mixture) -> np.ndarray:
    return np.r_[np.tile([-1, 1], len(mixture.parts) + 1), 1]


def _mirrored_shifts(shifts: np.ndarray) -> np.ndarray:
    return shifts[..., [2, 1, 0, 3]] * [-1, 1, -1, 1]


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
