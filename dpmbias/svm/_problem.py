"""The Unbias objective on given examples, laid out for the kernels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dpmbias._errors import InputError
from dpmbias._params import check_integer
from dpmbias.svm import _kernels
from dpmbias.svm._kernels import LabelledRows, Vectors
from dpmbias.svm._row_loops import CACHE_LINE
from dpmbias.svm._rows import Rows

# The order of each slice's vectors.
MEAN = 0  # the rows' mean direction
WORLD = 1
FIRST_BIAS = 2


@dataclass(frozen=True, eq=False)
class Solution:
    """What a solver found.

    `world` (n_weights,) is w_vw and `biases` (n_datasets, n_weights) holds each Δ_i. `duals`
    (n, 2) holds α and β, and `margins` (n, 2) holds y w_vw·x and y w_i·x. `objective` is at most
    the share `gap` of itself above the optimum. `epochs` is the work done, in passes over all rows.
    """

    world: np.ndarray
    biases: np.ndarray
    duals: np.ndarray
    margins: np.ndarray
    objective: float
    gap: float
    epochs: int


class Problem:
    """Checked examples and settings, and the arithmetic on `Vectors` that solvers share."""

    def __init__(
        self,
        rows: Rows,
        y: Any,
        datasets: Any,
        *,
        n_datasets: int,
        C1: float,
        C2: float,
        lam: float,
        sample_weight: Any,
    ) -> None:
        check_integer("n_datasets", n_datasets, 1)
        self.lam = float(lam)
        y, datasets, sample_weight = _checked_labels(len(rows), y, datasets, sample_weight)
        if np.any((datasets < 0) | (datasets >= n_datasets)):
            raise InputError(f"datasets must be numbers from 0 to {n_datasets - 1}")
        self.rows, self.n_datasets = rows, n_datasets
        self.offsets, self.widths, self.slice_of = rows.slices()
        self.per_slice = FIRST_BIAS + n_datasets
        self.examples = LabelledRows(
            _read_only(rows.values),
            None if rows.columns is None else _read_only(rows.columns),
            rows.starts,
            rows.lengths,
            float(rows.scale),
            float(rows.intercept_feature),
            y,
            self.slice_of * self.per_slice + WORLD,
            self.slice_of * self.per_slice + FIRST_BIAS + datasets,
            np.full(len(y), 1 / self.lam),
            np.outer(sample_weight, [float(C1), float(C2)]),
            bool(C2 > 0),
        )
        self._stride = -(-int(self.widths.max(initial=1)) // CACHE_LINE) * CACHE_LINE
        self._penalties = np.tile(
            np.append([0, 1], np.full(n_datasets, self.lam)), len(self.offsets)
        )

    def zeros(self, dtype: Any) -> Vectors:
        """Zero vectors, each starting on a cache line."""
        count = len(self._penalties)
        spare = np.zeros(count * self._stride + CACHE_LINE, dtype)
        skip = -spare.ctypes.data % CACHE_LINE // spare.itemsize
        weights = spare[skip : skip + count * self._stride]
        intercepts, lags, delays = np.zeros((3, count))
        at = np.arange(count) * self._stride
        return Vectors(weights, at, intercepts, lags, delays, self._penalties)

    def table(self, vectors: Vectors) -> np.ndarray:
        """A view of the weights: (slices, vectors of a slice, padded width)."""
        return vectors.weights.reshape(len(self.offsets), self.per_slice, self._stride)

    def add_duals(self, vectors: Vectors, duals: np.ndarray) -> Vectors:
        """Add Σ (α + β) y x to w and Σ β y x / λ to each Δ_i, in place."""
        e, total = self.examples, duals[:, 0] + duals[:, 1]
        # With one class after the other, partial sums would grow large and lose precision.
        support = np.random.default_rng(0).permutation(np.flatnonzero(total))
        steps = np.column_stack([total * e.y, duals[:, 1] * e.y * e.inverse_lam])
        _kernels.add_rows(e, vectors, support, steps[support])
        return vectors

    def settle_world(self, vectors: Vectors) -> None:
        """Keep each w + Δ_i, and give w the share of them that the regulariser prefers, in place.

        Without C1 no loss holds w, and an error that shifts all its scores hardly shows in the gap.
        A dataset with no loss in a slice keeps its Δ of zero there.
        """
        e, present = self.examples, np.zeros(len(self._penalties))
        present[e.bias[e.caps[:, 1] > 0]] = 1
        present = present.reshape(-1, self.per_slice, 1)[:, FIRST_BIAS:]
        lams = present * self.lam
        for part in (self.table(vectors), vectors.intercepts.reshape(-1, self.per_slice, 1)):
            pull = (lams * part[:, FIRST_BIAS:]).sum(axis=1)
            shift = (pull - part[:, WORLD]) / (1 + lams.sum(axis=1))
            part[:, WORLD] += shift
            part[:, FIRST_BIAS:] -= present * shift[:, None]

    def regulariser(self, vectors: Vectors) -> float:
        """½‖w‖² + (λ/2) Σ ‖Δ_i‖², lags aside."""
        table = self.table(vectors)
        squares = np.einsum("ijk,ijk->ij", table, table).ravel() + vectors.intercepts**2
        return float((self._penalties * squares).sum() / 2)

    def dual(self, duals: np.ndarray, vectors: Vectors) -> float:
        """The dual objective, given the vectors that `duals` add up to."""
        return float(duals.sum()) - self.regulariser(vectors)

    def evaluate(self, vectors: Vectors) -> tuple[np.ndarray, float]:
        """The margins (n, 2) and the objective, lags aside."""
        margins = np.empty((len(self.rows), 2))
        _kernels.find_margins(self.examples, vectors, np.arange(len(margins)), margins)
        check_finite(margins)
        loss = (self.examples.caps * np.maximum(1 - margins, 0)).sum()
        return margins, self.regulariser(vectors) + float(loss)

    def unpack(self, vectors: Vectors) -> tuple[np.ndarray, np.ndarray]:
        """w (n_weights,) and the Δ_i (n_datasets, n_weights), as the caller lays them out."""
        result = np.zeros((self.per_slice, self.rows.n_weights))
        intercepts = vectors.intercepts.reshape(-1, self.per_slice)
        for k, (offset, width) in enumerate(zip(self.offsets, self.widths, strict=True)):
            result[:, offset : offset + width] = self.table(vectors)[k, :, :width]
            if self.rows.has_intercept:
                result[:, offset + width] = intercepts[k]
        return result[WORLD], result[FIRST_BIAS:]


def check_finite(numbers: Any) -> None:
    """The features are checked through what is computed from them, which saves a pass."""
    if not np.isfinite(numbers).all():
        raise InputError("the features hold NaN or infinity, or they or C1 and C2 are too large")


def relative_gap(objective: float, dual: float) -> float:
    check_finite(objective + dual)
    return max(objective - dual, 0) / objective if objective else 0.0


def _checked_labels(n: int, y: Any, datasets: Any, sample_weight: Any) -> tuple[np.ndarray, ...]:
    y, datasets = np.array(y, dtype=np.float64), np.asarray(datasets, dtype=np.int64)
    weight = np.ones(n) if sample_weight is None else np.asarray(sample_weight, dtype=np.float64)
    for name, array in (("y", y), ("datasets", datasets), ("sample_weight", weight)):
        if array.shape != (n,):
            raise InputError(f"{name} has shape {array.shape}, but there are {n} rows")
    if np.any(np.abs(y) != 1):
        raise InputError("y must hold only -1 and +1")
    if not np.all(np.isfinite(weight) & (weight >= 0)):
        raise InputError("sample_weight must be finite and not negative")
    return y, datasets, weight


def _read_only(array: np.ndarray) -> np.ndarray:
    """Numba would compile writable and read-only arrays separately."""
    view = array.view()
    view.flags.writeable = False
    return view
