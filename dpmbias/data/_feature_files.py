"""Precomputed features in .npy, .npz and .mat files. Nothing is unpickled."""

import hashlib
import os
import zipfile
from collections.abc import Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, TypeGuard

import numpy as np

from dpmbias._errors import InputError
from dpmbias._files import PathLike
from dpmbias.data._dataset import Dataset
from dpmbias.data._matfile import read_mat
from dpmbias.data._sample import Sample
from dpmbias.data._selection import parse_spec

SUFFIXES = (".npy", ".npz", ".mat")
MAX_BYTES = 8 << 30

_FEATURES = ("features", "fts", "feas", "x")
_LABELS = ("labels", "label", "y")
_PATHS = ("paths", "names", "filenames")
_DATASETS = ("datasets", "domains")


class FeatureFile(NamedTuple):
    """One row per image.

    Attributes
    ----------
    features : ndarray of float32, of shape (n, d)
        As stored.
    labels, datasets : ndarray of shape (n,), or None
        Whole numbers or text.
    paths : list of str, or None
        The image of each row.
    """

    features: np.ndarray
    labels: np.ndarray | None
    paths: list[str] | None
    datasets: np.ndarray | None


def read_feature_file(path: PathLike) -> FeatureFile:
    """Read a matrix alone (.npy), or with labels and image paths (.npz, .mat)."""
    try:
        arrays = {name.lower(): value for name, value in _read_arrays(Path(path)).items()}
        features = _matrix(arrays)
        labels, paths, datasets = (
            _column(arrays, names, len(features)) for names in (_LABELS, _PATHS, _DATASETS)
        )
    except InputError:
        raise
    except Exception as error:  # NumPy and zipfile raise many kinds on damaged files.
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise InputError(f"{path}: can't be read as features: {cause}") from error
    return FeatureFile(features, labels, None if paths is None else list(map(str, paths)), datasets)


def _read_arrays(path: Path) -> Mapping[str, np.ndarray]:
    if path.suffix.lower() not in SUFFIXES:
        raise ValueError(f"its name must end in one of {', '.join(SUFFIXES)}")
    if path.stat().st_size > MAX_BYTES or not path.is_file():
        raise ValueError(f"it must be a regular file of at most {MAX_BYTES >> 30} GiB")
    if path.suffix.lower() == ".mat":
        return _read_mat(path)
    if not zipfile.is_zipfile(path):
        return {"features": np.lib.format.open_memmap(path, mode="r")}
    with np.load(path, allow_pickle=False) as archive:
        if sum(entry.file_size for entry in archive.zip.infolist()) > MAX_BYTES:
            raise ValueError(f"it unpacks to over the limit of {MAX_BYTES >> 30} GiB")
        return {name: np.asarray(value) for name, value in archive.items()}


def _read_mat(path: Path) -> Mapping[str, np.ndarray]:
    arrays = {}
    for name, value in read_mat(str(path)).items():
        if isinstance(value, list):  # A cell array, of text or of single numbers.
            value = [cell.item() if np.shape(cell) == (1, 1) else cell for cell in value]
        arrays[name] = np.asarray(value, None if _is_plain(value) else object)
    return arrays


def _is_plain(value: object) -> bool:
    return not isinstance(value, list) or all(map(np.isscalar, value))


def _matrix(arrays: Mapping[str, np.ndarray]) -> np.ndarray:
    names = [name for name in _FEATURES if name in arrays] or [
        name for name, array in arrays.items() if array.ndim == 2 and min(array.shape) > 1
    ]
    if len(names) != 1:
        raise ValueError(f"name one array 'features'; it holds {', '.join(arrays) or 'none'}")
    array = arrays[names[0]]
    if array.ndim != 2 or not array.size or array.dtype.kind not in "biuf":
        raise ValueError(f"{names[0]!r} is {array.dtype} {array.shape}, not a matrix of numbers")
    with np.errstate(over="ignore"):
        features = np.array(array, np.float32, order="C")
    if not (finite := np.isfinite(features).all(axis=1)).all():
        raise ValueError(f"row {finite.argmin()} holds values that are not finite")
    return features


def _column(arrays: Mapping[str, np.ndarray], names: Sequence[str], rows: int) -> np.ndarray | None:
    name = next((name for name in names if name in arrays), None)
    if name is None:
        return None
    column = arrays[name]
    if column.dtype.kind == "U" and not column.ndim and rows > 1:
        raise ValueError(f"{name!r} is one block of text; in MATLAB, save it as a cell array")
    if column.size != rows or max(column.shape, default=1) != rows:
        raise ValueError(f"the features have {rows} rows, but {name!r} has shape {column.shape}")
    column = column.ravel()
    if column.dtype.kind in "SU":
        return np.char.strip(np.char.decode(column) if column.dtype.kind == "S" else column)
    if column.dtype.kind not in "biuf" or not np.all(
        (abs(column * 1.0) < 2**53) & (column == column.round())
    ):
        raise ValueError(f"{name!r} must hold text or whole numbers")
    return column.astype(np.int64)


class FeatureRow(Sample):
    """A sample of which only the features are known."""

    def __init__(self, vector: np.ndarray, label: str | None, name: str) -> None:
        super().__init__(name, labels=label, name=name)
        self.vector = vector
        self._info.path = None
        self._info.key = hashlib.sha256(vector.data).hexdigest()[:20]

    def read(self) -> NoReturn:
        raise InputError(f"{self.name}: only its features are known, not its image")


def is_feature_file(spec: object) -> TypeGuard[PathLike]:
    """Whether a dataset argument names a file of features. Some .mat files hold boxes instead."""
    if not isinstance(spec, str | os.PathLike):
        return False
    path = Path(parse_spec(os.fspath(spec))[1])
    if not path.is_file() or path.suffix.lower() not in SUFFIXES:
        return False
    names = {spell(name) for name in _FEATURES + _LABELS for spell in (str, str.title, str.upper)}
    return path.suffix.lower() != ".mat" or bool(read_mat(str(path), wanted=names))


def feature_datasets(spec: PathLike, *, divide: bool = True) -> list[Dataset]:
    """The rows of `[NAME=]PATH[@PATTERN]`. With `divide`, a column of datasets makes several."""
    name, path, split = parse_spec(os.fspath(spec))
    file = read_feature_file(path)
    count = len(file.features)
    labels: list[Any] = [None] * count if file.labels is None else list(map(str, file.labels))
    images = file.paths or [f"row {row}" for row in range(count)]
    parts = [Dataset(map(FeatureRow, file.features, labels, images), name=name or Path(path).stem)]
    if divide and file.datasets is not None and len(names := np.unique(file.datasets)) > 1:
        parts = [parts[0].select(file.datasets == each, name=str(each)) for each in names]
    for part in parts:
        part.format, part.split = "features", "all"
    return [part.select(split) for part in parts] if split else parts


def array_dataset(name: str, X: Any, y: Any) -> Dataset:
    """Rows of features `X` (n, d) in memory, with a label each in `y` (n,)."""
    try:
        matrix, labels = np.asarray(X.toarray() if hasattr(X, "toarray") else X), np.asarray(y)
        if labels.dtype == object:  # pandas holds text so.
            if not all(isinstance(label, str | Integral) for label in labels.flat):
                raise ValueError("'y' must hold text or whole numbers, with none missing")
            labels = labels.astype(str)
        features = _matrix({"x": matrix.astype(float) if matrix.dtype == object else matrix})
        column: Any = _column({"y": labels}, _LABELS, len(features))
    except (TypeError, ValueError) as error:
        raise InputError(f"{name}: can't be taken as features (X, y): {error}") from error
    rows = (f"row {row}" for row in range(len(features)))
    dataset = Dataset(map(FeatureRow, features, map(str, column), rows), name=name)
    dataset.format, dataset.split = "features", "all"
    return dataset


def holds_features(dataset: Dataset) -> bool:
    return any(isinstance(sample, FeatureRow) for sample in dataset)
