"""A user's function or scikit-learn transformer as an encoder.

A model file holds no code. It names them, and keeps their output for one fixed input, by which
they are recognised when they are passed again. That is too little to key the cache by.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np

from dpmbias._errors import InputError
from dpmbias._modelfile import ModelFile
from dpmbias._parallel import parallel_map
from dpmbias._params import check_integer
from dpmbias.classification._encoders.base import Encoder, require_pixels
from dpmbias.data import Dataset, FeatureRow, Sample, holds_features
from dpmbias.features import digest, unit_length

_MOST_VALUES = 1 << 30  # of the fixed input
_TOLERANCE = 1e-3  # between unit vectors


class Transformer(Protocol):
    def fit(self, X: Any, y: Any = None) -> Any: ...
    def transform(self, X: Any) -> Any: ...


def is_transformer(features: object) -> bool:
    return hasattr(features, "fit") and hasattr(features, "transform")


@dataclass(eq=False)
class CustomFeatures(Encoder):
    """`given` is None in a loaded model. `output` is its vector of the fixed input of `shape`."""

    given: Any
    name: str
    is_transformer: bool
    shape: tuple[int, ...]
    output: np.ndarray

    def __post_init__(self) -> None:
        self.dimensions = len(self.output)
        self._takes_vectors = len(self.shape) == 1
        self._kind = "transformer" if self.is_transformer else "function"
        self._title = f"the {self._kind} {self.name}"

    @classmethod
    def learn(cls, given: Any, datasets: Sequence[Dataset], *, n_jobs: int | None) -> Self:
        """A transformer is cloned, and fitted on these images without their labels."""
        if not all(map(holds_features, datasets)):
            require_pixels(datasets)
        samples = [sample for dataset in datasets for sample in dataset]
        first = next((x for x in map(_input, samples) if x is not None), None)
        if first is None:
            raise InputError("none of the training images can be read")
        name = getattr(given, "__qualname__", type(given).__qualname__)
        self = cls(given, name, is_transformer(given), first.shape, np.empty(0))
        if self.is_transformer:
            from sklearn.base import clone

            read = parallel_map(_input, samples, n_jobs=n_jobs)
            inputs = [x.copy() for x in read if x is not None]
            with self._explained("can't be fitted"):
                self.given = clone(given, safe=False)
                self.given.fit(np.stack(inputs) if self._takes_vectors else inputs, None)
        return replace(self, output=self.fixed_output())

    @classmethod
    def restore(cls, header: dict[str, Any], stored: ModelFile) -> Self:
        shape = tuple(header["input_shape"])
        for side in (*shape, math.prod(shape)):
            check_integer("the size of an input", side, 1, _MOST_VALUES)
        if len(shape) not in (1, 3):
            raise ValueError(f"an input can't have the shape {shape}")
        output = stored.array("fixed_answer", (None,))
        return cls(None, str(header["name"]), header["kind"] == "transformer", shape, output)

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        header = {"kind": self._kind, "name": self.name, "input_shape": self.shape}
        return header | {"to_load": self._to_load}, {"fixed_answer": self.output}

    @property
    def key(self) -> str:
        return digest(self.name, self.output)

    def found_at(self, features: Any) -> "CustomFeatures":
        if not (is_transformer(features) if self.is_transformer else callable(features)):
            raise InputError(self._to_load)
        found = replace(self, given=features)
        output = found.fixed_output()
        if output.shape != self.output.shape or np.linalg.norm(output - self.output) > _TOLERANCE:
            raise InputError(f"these features give other vectors than in training: {self._to_load}")
        return found

    def vectors(
        self, dataset: Dataset, *, n_jobs: int | None, cache: bool
    ) -> Iterator[np.ndarray | None]:
        if not self._takes_vectors:
            require_pixels([dataset])

        def encode(sample: Sample) -> np.ndarray | None:
            return None if (x := _input(sample)) is None else self._checked(x, sample.name)

        return parallel_map(encode, dataset, n_jobs=n_jobs, description=f"encoding {dataset.name}")

    def vector(self, image: Any, *, cache: bool) -> np.ndarray:
        if isinstance(image, FeatureRow):
            return self._checked(image.vector, image.name)
        if self._takes_vectors:
            return self._checked(np.asarray(image), "the array")
        sample = image if isinstance(image, Sample) else Sample(image)
        return self._checked(sample.read(), sample.name)

    @property
    def _to_load(self) -> str:
        what = "the trained model's transformer_" if self.is_transformer else "it"
        return (
            f"the model's features come from {self._title}; in Python, pass {what} as "
            "load_model(path, features=...)"
        )

    def fixed_output(self) -> np.ndarray:
        fixed = np.random.default_rng(0).integers(1, 256, self.shape, np.uint8)
        if self._takes_vectors:
            return self._encode(fixed / np.float32(255), "a test vector")
        # Light falls off towards one corner, so that pooling does not even the noise out.
        rows, columns, channels = (np.linspace(0.4, 1, n, dtype=np.float32) for n in self.shape)
        lit = fixed * rows[:, None, None] * columns[:, None] * channels
        return self._encode(lit.astype(np.uint8), "a test image of noise")

    def _checked(self, x: np.ndarray, what: str) -> np.ndarray:
        if self._takes_vectors and x.shape != self.shape:
            raise InputError(f"{what}: the model takes vectors of {self.shape[0]} numbers")
        vector = self._encode(x, what)
        if len(vector) != self.dimensions:
            raise InputError(
                f"{what}: {self._title} gave {len(vector)} values, and for another image "
                f"{self.dimensions}; it must always give as many"
            )
        return vector

    def _encode(self, x: np.ndarray, what: str) -> np.ndarray:
        if self.given is None:
            raise InputError(self._to_load)
        x = x.copy()  # It may be a dataset's own array, and the function may write to it.
        with self._explained(f"fails on {what}"):
            if self.is_transformer:
                rows = self.given.transform(x[None] if self._takes_vectors else [x])
                (result,) = np.asarray(rows.toarray() if hasattr(rows, "toarray") else rows)
            else:
                result = self.given(x)
            vector = np.asarray(result, np.float32).ravel()
            if result is None or not vector.size or not np.isfinite(vector).all():
                raise ValueError("it must return finite numbers")
        return unit_length(vector)

    @contextmanager
    def _explained(self, what: str) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise
        except Exception as error:  # The user's code may raise anything.
            raise InputError(f"{self._title} {what}: {type(error).__name__}: {error}") from error


def _input(sample: Sample) -> np.ndarray | None:
    return sample.vector if isinstance(sample, FeatureRow) else sample.read_or_skip()
