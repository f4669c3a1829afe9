"""Precomputed features in .npy, .npz and .mat files. Nothing is unpickled."""

import hashlib
import os
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, TypeGuard

import numpy as np

from dpmbias._errors import InputError
from dpmbias._files import PathLike
from dpmbias.data._dataset import Dataset
from dpmbias.data._matfile import mat_names, read_mat
from dpmbias.data._sample import Sample
from dpmbias.data._selection import parse_spec

SUFFIXES = (".npy", ".npz", ".mat")
MAX_BYTES = 8 << 30

_FEATURES = ("features", "fts", "feas", "x")
_LABELS = ("labels", "label", "y")
_PATHS = ("paths", "names", "filenames")
_DATASETS = ("datasets", "domains")
_VLCS = "data"  # features, and then a column of labels
_ARCHIVE_SPLITS = ("train", "test")  # of Khosla et al.'s files, as in train_features
_ARCHIVE_FEATURES = tuple(f"{split}_features" for split in _ARCHIVE_SPLITS)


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
    presence : dict of str to ndarray of shape (n,), or None
        In place of `labels`, by class: 1 where it is present, -1 where absent, and 0 where unknown.
    splits : dict of str to range, or None
        The rows of each split.
    """

    features: np.ndarray
    labels: np.ndarray | None
    paths: list[str] | None
    datasets: np.ndarray | None
    presence: dict[str, np.ndarray] | None = None
    splits: dict[str, range] | None = None


def read_feature_file(path: PathLike) -> FeatureFile:
    """Read a matrix alone (.npy), or with labels and image paths (.npz, .mat)."""
    try:
        arrays = {name.lower(): value for name, value in _read_arrays(Path(path)).items()}
        if any(name in arrays for name in _ARCHIVE_FEATURES):
            return _read_archive(arrays)
        if _has_labels_last(arrays):
            arrays |= {"features": arrays[_VLCS][:, :-1], "labels": arrays[_VLCS][:, -1]}
        name = _features_name(arrays)
        features = _matrix(arrays[name], name)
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
    variables = read_mat(str(path), limit=MAX_BYTES)
    return {name: _as_array(value) for name, value in variables.items()}


def _as_array(value: Any) -> np.ndarray:
    """Cells of text or of single numbers become a vector, and cells of equal vectors its rows."""
    if not isinstance(value, list):
        return np.asarray(value)
    cells = [cell.item() if np.shape(cell) == (1, 1) else cell for cell in value]
    if all(map(np.isscalar, cells)):
        return np.asarray(cells)
    vectors = [c.ravel() for c in cells if isinstance(c, np.ndarray) and c.size == max(c.shape)]
    if len(vectors) == len(cells) and len(set(map(len, vectors))) == 1:
        return np.array(vectors)
    return np.empty(len(cells), object)


def _has_labels_last(arrays: Mapping[str, np.ndarray]) -> bool:
    """Whether they are as VLCS's. Its last column is whole numbers, and its features are not."""
    matrix = arrays.get(_VLCS)
    if matrix is None or any(name in arrays for name in _FEATURES + _LABELS):
        return False
    if matrix.ndim != 2 or matrix.dtype.kind != "f" or not matrix.size:
        return False
    whole = (matrix == matrix.round()).all(axis=0)
    return bool(whole[-1] and matrix[:, -1].any() and not whole.all())


def _read_archive(arrays: Mapping[str, np.ndarray]) -> FeatureFile:
    """Khosla et al.'s arrays: `classes`, and each split's features and one label vector a class."""
    needed = ["classes", *_ARCHIVE_FEATURES, *(f"{split}_labels" for split in _ARCHIVE_SPLITS)]
    if missing := [name for name in needed if name not in arrays]:
        raise ValueError(f"it has no {', '.join(missing)}; such a file needs {', '.join(needed)}")
    named: Any = _column(arrays, ["classes"], arrays["classes"].size)
    classes = list(map(str, named))
    if len(set(classes)) < len(classes):
        raise ValueError("'classes' names a class twice")
    train, test = (_matrix(arrays[name], name) for name in _ARCHIVE_FEATURES)
    if train.shape[1] != test.shape[1]:
        raise ValueError(
            f"train_features has {train.shape[1]} columns, but test_features has {test.shape[1]}"
        )
    labels = np.hstack(
        [
            _label_vectors(arrays, "train_labels", len(classes), len(train)),
            _label_vectors(arrays, "test_labels", len(classes), len(test)),
        ]
    )
    if labels.min() == 0:  # Its labels are 0 and 1.
        labels[labels == 0] = -1
    splits = {"train": range(len(train)), "test": range(len(train), len(train) + len(test))}
    presence = dict(zip(classes, labels, strict=True))
    return FeatureFile(np.vstack([train, test]), None, None, None, presence, splits)


def _label_vectors(
    arrays: Mapping[str, np.ndarray], name: str, classes: int, rows: int
) -> np.ndarray:
    labels = arrays[name]
    if labels.shape != (classes, rows):
        raise ValueError(
            f"{name!r} must hold a vector of {rows} labels for each of the {classes} classes"
        )
    if labels.dtype.kind not in "biuf" or not np.isin(labels, (-1, 0, 1)).all():
        raise ValueError(f"{name!r} must hold only 1, -1 and 0")
    return labels.astype(np.int8)


def _features_name(arrays: Mapping[str, np.ndarray]) -> str:
    names = [name for name in _FEATURES if name in arrays] or [
        name for name, array in arrays.items() if array.ndim == 2 and min(array.shape) > 1
    ]
    if len(names) != 1:
        raise ValueError(f"name one array 'features'; it holds {', '.join(arrays) or 'none'}")
    return names[0]


def _matrix(array: np.ndarray, name: str) -> np.ndarray:
    if array.ndim != 2 or not array.size or array.dtype.kind not in "biuf":
        raise ValueError(f"{name!r} is {array.dtype} {array.shape}, not a matrix of numbers")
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

    def __init__(
        self, vector: np.ndarray, labels: str | Sequence[str] | None, name: str, ignore: Any = None
    ) -> None:
        super().__init__(name, labels=labels, ignore=ignore, name=name)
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
    if path.suffix.lower() != ".mat":
        return True
    known = {*_FEATURES, *_LABELS, *_ARCHIVE_FEATURES, _VLCS}
    return any(name.lower() in known for name in mat_names(str(path), limit=MAX_BYTES))


def feature_datasets(spec: PathLike, *, divide: bool = True) -> list[Dataset]:
    """The rows of `[NAME=]PATH[@PATTERN]`. With `divide`, a column of datasets makes several."""
    name, path, split = parse_spec(os.fspath(spec))
    file = read_feature_file(path)
    parts = [Dataset(_rows(file), name=name or Path(path).stem, splits=file.splits)]
    if divide and file.datasets is not None and len(names := np.unique(file.datasets)) > 1:
        parts = [parts[0].select(file.datasets == each, name=str(each)) for each in names]
    for part in parts:
        part.format = "features"
        part.split = None if file.splits else "all"
    return [part.select(split) for part in parts] if split else parts


def _rows(file: FeatureFile) -> Iterator[FeatureRow]:
    for row, vector in enumerate(file.features):
        name = file.paths[row] if file.paths else f"row {row}"
        if file.presence is not None:
            held = {label: its[row] for label, its in file.presence.items() if its[row] >= 0}
            yield FeatureRow(vector, list(held), name, [value == 0 for value in held.values()])
        else:
            yield FeatureRow(vector, None if file.labels is None else str(file.labels[row]), name)


def array_dataset(name: str, X: Any, y: Any) -> Dataset:
    """Rows of features `X` (n, d) in memory, with a label each in `y` (n,)."""
    try:
        matrix, labels = np.asarray(X.toarray() if hasattr(X, "toarray") else X), np.asarray(y)
        if labels.dtype == object:  # pandas holds text so.
            if not all(isinstance(label, str | Integral) for label in labels.flat):
                raise ValueError("'y' must hold text or whole numbers, with none missing")
            labels = labels.astype(str)
        features = _matrix(matrix.astype(float) if matrix.dtype == object else matrix, "x")
        column: Any = _column({"y": labels}, _LABELS, len(features))
    except (TypeError, ValueError) as error:
        raise InputError(f"{name}: can't be taken as features (X, y): {error}") from error
    rows = (f"row {row}" for row in range(len(features)))
    dataset = Dataset(map(FeatureRow, features, map(str, column), rows), name=name)
    dataset.format, dataset.split = "features", "all"
    return dataset


def holds_features(dataset: Dataset) -> bool:
    return any(isinstance(sample, FeatureRow) for sample in dataset)
