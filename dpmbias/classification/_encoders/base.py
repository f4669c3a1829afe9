"""What every kind of features offers the classifier."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from dpmbias._errors import InputError
from dpmbias._parallel import parallel_map
from dpmbias.data import Dataset, Sample, file_digest, holds_features
from dpmbias.features import cached_vector, digest


class Encoder(ABC):
    """Turns an image into float32 (dimensions,) of unit length. It is ready to use, and pickles."""

    dimensions: int

    @property
    @abstractmethod
    def key(self) -> str:
        """A digest of everything that decides the vectors."""

    @abstractmethod
    def vectors(
        self, dataset: Dataset, *, n_jobs: int | None, cache: bool
    ) -> Iterator[np.ndarray | None]:
        """Each sample's vector in turn. An unreadable image is reported, and gives None."""

    @abstractmethod
    def vector(self, image: Any, *, cache: bool) -> np.ndarray:
        """The vector of one path or array, or `InputError`."""

    @abstractmethod
    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Its part of a model file: header fields, with a "kind", and arrays."""

    def matrix(self, images: Any, *, n_jobs: int | None, cache: bool) -> np.ndarray:
        """The vectors of a sequence of paths or arrays. An unreadable one is an error."""
        images, encode = as_list(images), partial(self.vector, cache=cache)
        vectors = parallel_map(encode, images, n_jobs=n_jobs, description="encoding")
        return np.fromiter(vectors, (np.float32, (self.dimensions,)), len(images))

    def found_at(self, features: Any) -> "Encoder":
        """The same encoder, with the files that it reads in another place."""
        raise InputError(f"this model carries its own features, so it can't use {features!r}")

    def on(self, device: str) -> "Encoder":
        """The same encoder, with any network of its on a PyTorch `device`."""
        return self


class PixelEncoder(Encoder):
    """An encoder that computes its vectors, and keeps them in the cache."""

    @abstractmethod
    def encode(self, pixels: np.ndarray) -> np.ndarray:
        """The vector of uint8 (height, width, 3) RGB. Threads may call this at once."""

    def vectors(
        self, dataset: Dataset, *, n_jobs: int | None, cache: bool
    ) -> Iterator[np.ndarray | None]:
        require_pixels([dataset])
        encode = partial(self._cached, cache=cache, skip=True)
        title = f"encoding {dataset.name}"
        return parallel_map(encode, dataset, n_jobs=n_jobs, description=title, spread=True)

    def vector(self, image: Any, *, cache: bool) -> np.ndarray:
        sample = image if isinstance(image, Sample) else Sample(image)
        vector = self._cached(sample, cache=cache, skip=False)
        assert vector is not None
        return vector

    def _cached(self, sample: Sample, *, cache: bool, skip: bool) -> np.ndarray | None:
        def compute() -> np.ndarray | None:
            pixels = sample.read_or_skip() if skip else sample.read()
            return None if pixels is None else self.encode(pixels)

        key = content_key(sample) if cache else None
        return cached_vector(self.key, key, self.dimensions, compute)


def as_list(images: Any) -> list[Any]:
    if isinstance(images, str | os.PathLike):
        raise InputError(f"expected a sequence of images, not the one path {images}")
    if isinstance(images, np.ndarray) and images.ndim == 3 and images.shape[2] <= 4:
        raise InputError(f"expected a sequence of images, not one image of shape {images.shape}")
    if not isinstance(images, Iterable):
        raise InputError(f"expected a sequence of images, not {type(images).__name__}")
    return list(images)


def require_pixels(datasets: Sequence[Dataset]) -> None:
    for dataset in datasets:
        if holds_features(dataset):
            raise InputError(f"{dataset.name}: holds precomputed features, where images are needed")


def content_key(sample: Sample) -> str | None:
    """A name for the image's pixels, whatever its file is called. None if it can't be opened."""
    if sample.path is None:
        return digest(sample.read())
    return digest(*content) if (content := file_digest(sample)) else None
