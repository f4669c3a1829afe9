"""Cutting a network's map to a few channels, and resampling that into a pyramid."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from dpmbias._errors import InputError
from dpmbias.features._hog._hog import aligned_floats
from dpmbias.features._networks import _maps
from dpmbias.features._networks.stored_maps import ByteMap
from dpmbias.features._pyramid import Layout, Pyramid
from dpmbias.features._simd import path_index

CHANNELS = 96  # after the projection, with the one that marks cells outside an image
CELL_LENGTH = 2.0  # At this length, the C that suits HOG suits a network too.
_WHITENING = 0.25  # the power of its variance that a component is divided by
_CELLS_PER_IMAGE = 256  # sampled to fit the projection


@dataclass(frozen=True, eq=False)
class Projection:
    """The PCA of cells, `cell @ matrix + offset`. The last channel marks cells outside an image."""

    matrix: np.ndarray  # float32, the network's channels × ours
    offset: np.ndarray

    @classmethod
    def fit(cls, maps: Iterable[ByteMap]) -> Self:
        """The principal components, each divided by the fourth root of its variance."""
        random, parts = np.random.default_rng(0), []
        for values, steps in maps:
            chosen = random.permutation(steps.size)[:_CELLS_PER_IMAGE]
            parts.append(values.reshape(steps.size, -1)[chosen] * steps.reshape(-1, 1)[chosen])
        if len({part.shape[1] for part in parts}) != 1:
            raise InputError("the images give no feature maps of one number of channels")
        cells = np.concatenate(parts)
        mean = cells.mean(axis=0, dtype=np.float64)
        cells -= mean
        variances, axes = np.linalg.eigh((cells.T @ cells).astype(np.float64) / len(cells))
        kept = np.flatnonzero(variances > 1e-6 * variances[-1])[::-1][: CHANNELS - 1]
        matrix = np.zeros((len(mean), (len(kept) // 32 + 1) * 32))
        matrix[:, : len(kept)] = axes[:, kept] / variances[kept] ** _WHITENING
        matrix /= np.sqrt(np.sum(variances[kept] ** (1 - 2 * _WHITENING))) or 1
        return cls(matrix.astype(np.float32), (-mean @ matrix).astype(np.float32))

    def __call__(self, found: ByteMap) -> np.ndarray:
        matrix, unit = self._quantized
        return _maps.project(
            path_index(), found.values, found.steps, len(self.matrix), matrix, unit, self.offset
        )

    @cached_property
    def _quantized(self) -> tuple[np.ndarray, float]:
        """The matrix in 16 bits, and its unit: the finest at which no sum overflows 32 bits."""
        sizes = np.abs(self.matrix)
        unit = max(float(sizes.max()) / 32767, float(sizes.sum(axis=0).max()) / 2**23, 1e-30)
        whole = np.pad(np.rint(self.matrix / unit), [(0, len(sizes) % 2), (0, 0)]).astype(np.int16)
        return whole.reshape(-1, 2, whole.shape[1]).transpose(0, 2, 1).copy(), unit


def resampled_pyramid(
    cells: np.ndarray,
    size: tuple[int, int],
    geometry: Layout,
    padding: tuple[int, int],
    wanted: np.ndarray | None = None,
) -> Pyramid:
    """Levels of square cells, from the projected map of an image of `size` (width, height)."""
    channels, shapes = cells.shape[2], geometry.shapes + 2 * np.array(padding)
    shapes = shapes if wanted is None else shapes * wanted[:, None]
    lengths = shapes.prod(axis=1) * channels
    table = np.column_stack([np.where(lengths > 0, lengths.cumsum() - lengths, -1), shapes])
    steps = (geometry.cell_size / geometry.scales)[:, None] * cells.shape[:2] / size[::-1]
    block, grids = aligned_floats(lengths.sum()), np.hstack([-steps * padding, steps])
    _maps.resample(path_index(), cells, grids, table, CELL_LENGTH, block)
    return Pyramid(geometry.scales, geometry.cell_size, padding, block, table, channels, True)


def resampled_box(
    cells: np.ndarray, size: tuple[int, int], box: np.ndarray, shape: tuple[int, int]
) -> np.ndarray:
    """The cells under `box`, stretched to `shape` (rows, columns)."""
    corners = box.reshape(2, 2)[:, ::-1] * cells.shape[:2] / size[::-1]
    grids = np.r_[corners[0], (corners[1] - corners[0]) / shape][None]
    out = np.empty((*shape, cells.shape[2]), np.float32)
    _maps.resample(path_index(), cells, grids, np.array([[0, *shape]]), CELL_LENGTH, out.ravel())
    return out
