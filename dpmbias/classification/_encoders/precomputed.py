"""Features that the user has computed: each sample's row is looked up, never guessed."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any, Self

import numpy as np

from dpmbias import data
from dpmbias._errors import ImageError, InputError
from dpmbias._params import check_integer
from dpmbias.classification._encoders.base import Encoder
from dpmbias.features import digest, unit_length

_PLACEHOLDER = "{dataset}"
_log = logging.getLogger(__name__)


class FileFeatures(Encoder):
    """Rows of the files that `pattern` names; with no pattern, the rows that samples carry.

    A file whose name and rows don't say which dataset it is for serves only the first: `owner`.
    """

    def __init__(self, pattern: str | None, dimensions: int, owner: str | None = None) -> None:
        self.pattern, self.dimensions, self.owner = pattern, dimensions, owner
        self._files: dict[str, _RowIndex] = {}

    @classmethod
    def open(cls, pattern: str | None, datasets: Sequence[data.Dataset]) -> Self:
        encoder = cls(pattern and os.path.abspath(pattern), 0)
        lookups = [encoder._lookup(dataset) for dataset in datasets]
        encoder.dimensions = len(lookups[0](datasets[0][0]))
        return encoder

    @classmethod
    def restore(cls, header: dict[str, Any]) -> Self:
        check_integer("dimensions", header["dimensions"], 1)
        pattern = None if header["pattern"] is None else os.fspath(header["pattern"])
        return cls(pattern, header["dimensions"], header["owner"])

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        fields = {name: getattr(self, name) for name in ("pattern", "dimensions", "owner")}
        return {"kind": "file", **fields}, {}

    @cached_property
    def key(self) -> str:
        return digest(self.stored()[0], *(table.file.features for table in self._files.values()))

    def found_at(self, features: str) -> "FileFeatures":
        return FileFeatures(os.path.abspath(features), self.dimensions)

    def vectors(
        self, dataset: data.Dataset, *, n_jobs: int | None, cache: bool
    ) -> Iterator[np.ndarray | None]:
        lookup = self._lookup(dataset)
        return (self._checked(lookup(sample), dataset.name) for sample in dataset)

    def vector(self, image: Any, *, cache: bool) -> np.ndarray:
        if isinstance(image, data.FeatureRow):
            return self._checked(image.vector, image.name)
        if not isinstance(image, str | os.PathLike | data.Sample):
            return self._checked(np.asarray(image), "the array")
        sample = image if isinstance(image, data.Sample) else data.Sample(image)
        if not self.pattern or _PLACEHOLDER in self.pattern or not self._table(self.pattern).rows:
            raise InputError(
                f"{sample.name}: the model takes precomputed features; give one file of features "
                "that lists the images' paths"
            )
        return self._checked(self._table(self.pattern).by_path(sample), sample.name)

    def _checked(self, row: np.ndarray, what: str) -> np.ndarray:
        if row.shape != (self.dimensions,) or row.dtype.kind not in "biuf":
            raise InputError(
                f"{what}: features of shape {row.shape}, where {self.dimensions} numbers are needed"
            )
        if not np.isfinite(row).all():
            raise InputError(f"{what}: the features are not finite")
        return unit_length(row)

    def _table(self, path: str) -> "_RowIndex":
        if path not in self._files:
            self._files[path] = _RowIndex(path, data.read_feature_file(path))
        return self._files[path]

    def _lookup(self, dataset: data.Dataset) -> Callable[[Any], np.ndarray]:
        if data.holds_features(dataset):
            return lambda sample: sample.vector
        if self.pattern is None:
            raise InputError(
                f"{dataset.name}: holds images, but precomputed features are in use; "
                "name the file of its features"
            )
        table = self._table(self.pattern.replace(_PLACEHOLDER, dataset.name))
        if table.rows:
            return table.by_path
        self.owner = self.owner or dataset.name
        if _PLACEHOLDER not in self.pattern and self.owner != dataset.name:
            raise InputError(
                f"{self.pattern}: lists no image paths, so it can't serve {dataset.name} as well "
                f"as {self.owner}; add an array 'paths', or put {_PLACEHOLDER} in the file's name"
            )
        return table.in_order(dataset)


class _RowIndex:
    """One file. `rows` maps the parts of each listed path to its row."""

    def __init__(self, path: str, file: data.FeatureFile) -> None:
        self.path, self.file = path, file
        self.rows: dict[tuple[str, ...], int] = {}
        self._taken: dict[int, str] = {}
        self._announced: set[str] = set()
        for row, listed in enumerate(file.paths or ()):
            if self.rows.setdefault(_parts(listed), row) != row:
                raise InputError(f"{path}: lists {listed!r} twice")

    def by_path(self, sample: data.Sample) -> np.ndarray:
        """The row whose path is the longest ending of the image's."""
        image = os.path.abspath(sample.path) if sample.path else sample.name
        parts = _parts(image)
        row = next((self.rows[e] for i in range(len(parts)) if (e := parts[i:]) in self.rows), None)
        if row is None:
            raise ImageError(f"{self.path}: has no row for {image}")
        other = self._taken.setdefault(row, image)
        if other != image and os.path.realpath(other) != os.path.realpath(image):
            raise InputError(
                f"{self.path}: row {row} fits both {other} and {image}; list longer paths"
            )
        return self.file.features[row]

    def in_order(self, dataset: data.Dataset) -> Callable[[data.Sample], np.ndarray]:
        features, whole = self.file.features, dataset.all_samples
        if len(features) != len(whole):
            raise InputError(
                f"{self.path}: has {len(features)} rows and lists no image paths, but "
                f"{dataset.name} has {len(whole)} images in all its splits"
            )
        if dataset.name not in self._announced:
            self._announced.add(dataset.name)
            _log.info("%s: rows are taken in the order of %s's images", self.path, dataset.name)
        rows = {sample: row for row, sample in enumerate(whole)}
        return lambda sample: features[rows[sample]]


def _parts(path: str) -> tuple[str, ...]:
    return PurePosixPath(path.replace("\\", "/")).parts
