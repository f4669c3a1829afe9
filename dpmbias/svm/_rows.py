"""Training examples as the solver reads them: in place, each against a slice of the weights."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dpmbias._errors import InputError
from dpmbias._params import check_number

VALUE_TYPES = (np.float64, np.float32, np.uint8, np.int8)


@dataclass(frozen=True, eq=False)
class Rows:
    """Row j is `scale * values[starts[j]:][:lengths[j]]`, against `weights[offsets[j]:]`.

    Unless `intercept_feature` is zero, it is one more feature of every row, against the weight
    after the row's slice. Two rows' slices are either the same or disjoint, as those of a
    mixture's components are.

    Sparse rows have `columns`, which gives the weight of each of `values`. They all share one
    slice, the whole of the weights.
    """

    values: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray
    offsets: np.ndarray
    n_weights: int
    scale: float = 1.0
    intercept_feature: float = 0.0
    columns: np.ndarray | None = None

    def __post_init__(self) -> None:
        # The kernels check no bounds, so everything that they rely on is checked here.
        for name in ("starts", "lengths", "offsets"):
            object.__setattr__(self, name, np.array(getattr(self, name), dtype=np.int64))
        check_number("intercept_feature", self.intercept_feature, 0)
        check_number("scale", self.scale, 0, above=True)
        values, starts, lengths = self.values, self.starts, self.lengths
        if values.ndim != 1 or values.dtype not in VALUE_TYPES or not values.flags.c_contiguous:
            raise InputError("values must be a flat, contiguous array of floats or bytes")
        if starts.ndim != 1 or not starts.shape == lengths.shape == self.offsets.shape:
            raise InputError("starts, lengths and offsets must have one entry for each row")
        if np.any((starts < 0) | (lengths < 0) | (starts + lengths > values.size)):
            raise InputError("a row lies outside the values")
        ends = self.offsets + self._widths() + self.has_intercept
        if np.any((self.offsets < 0) | (ends > self.n_weights)):
            raise InputError(f"a row lies outside the {self.n_weights} weights")
        if self.columns is not None and not self._columns_fit(self.columns):
            raise InputError("a sparse row has a column outside the weights")

    @classmethod
    def from_matrix(cls, X: Any, *, intercept_feature: float = 0.0) -> "Rows":
        """The rows of a dense or SciPy sparse (n, d) matrix.

        There are d weights, and one more if `intercept_feature` isn't zero. The float32, float64
        or byte values of a C-ordered or CSR matrix are not copied.
        """
        if len(np.shape(X)) != 2:
            raise InputError(f"features must be a matrix, not of shape {np.shape(X)}")
        n, width = np.shape(X)
        if hasattr(X, "tocsr"):
            X = X.tocsr()
            if not X.has_canonical_format:
                X = X.copy()
                X.sum_duplicates()
            index_type = np.int32 if width < 2**31 else np.int64
            values, columns = _flat(X.data), np.ascontiguousarray(X.indices, dtype=index_type)
            starts, lengths = X.indptr[:-1], np.diff(X.indptr)
        else:
            values, columns = _flat(np.asarray(X)), None
            starts, lengths = np.arange(n) * width, np.full(n, width)
        n_weights = width + bool(intercept_feature)
        return cls(values, starts, lengths, np.zeros(n), n_weights, 1.0, intercept_feature, columns)

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def has_intercept(self) -> bool:
        return bool(self.intercept_feature)

    def take(self, subset: np.ndarray) -> "Rows":
        """The rows that indices or a mask pick. They share the values."""
        starts, lengths, offsets = self.starts[subset], self.lengths[subset], self.offsets[subset]
        return replace(self, starts=starts, lengths=lengths, offsets=offsets)

    def slices(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each distinct slice's offset and width (without the intercept), and each row's slice."""
        offsets, first, slice_of = np.unique(self.offsets, return_index=True, return_inverse=True)
        widths = self._widths()
        ends = offsets + widths[first] + self.has_intercept
        if np.any(widths != widths[first][slice_of]) or np.any(ends[:-1] > offsets[1:]):
            raise InputError("two rows' slices of the weights overlap without being the same")
        return offsets, widths[first], slice_of

    def _widths(self) -> np.ndarray:
        if self.columns is None:
            return self.lengths
        return np.full(len(self), self.n_weights - self.has_intercept)

    def _columns_fit(self, columns: np.ndarray) -> bool:
        width = self.n_weights - self.has_intercept
        return columns.shape == self.values.shape and (
            columns.size == 0 or (columns.min() >= 0 and columns.max() < width)
        )


def _flat(array: np.ndarray) -> np.ndarray:
    dtype = array.dtype if array.dtype in VALUE_TYPES else np.float64
    return np.ascontiguousarray(array, dtype=dtype).reshape(-1)
