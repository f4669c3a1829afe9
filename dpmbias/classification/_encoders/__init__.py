"""From a description of features to an encoder, and from a dataset to a matrix."""

import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dpmbias._errors import InputError, worded
from dpmbias._files import PathLike
from dpmbias._modelfile import ModelFile
from dpmbias.classification._encoders.base import Encoder, require_pixels
from dpmbias.classification._encoders.custom import CustomFeatures, Transformer, is_transformer
from dpmbias.classification._encoders.network import NetworkFeatures
from dpmbias.classification._encoders.precomputed import FileFeatures
from dpmbias.classification._encoders.sift import SiftFeatures
from dpmbias.data import SUFFIXES, Dataset, holds_features
from dpmbias.features import NETWORK_NAMES, SiftSettings, names_network

DEFAULT_FEATURES = "sift"
Features = PathLike | Callable[[np.ndarray], Any] | Transformer
_KINDS = f"sift, sift:SETTINGS, {NETWORK_NAMES} or a .npy, .npz or .mat file"


class Encoded(NamedTuple):
    """float32 (n, d) rows of unit length, and (n,) which images were read. The others are zero."""

    X: np.ndarray
    readable: np.ndarray


def fit_encoder(
    features: Features,
    datasets: Sequence[Dataset],
    *,
    seed: int = 0,
    n_jobs: int | None = -1,
    cache: bool = True,
    device: str = "cpu",
) -> Encoder:
    """The encoder that `features` describes, learnt from exactly these images and no labels.

    `features` is "sift", "sift:step=8,sizes=16+24", the name of a network, a file, a function or a
    scikit-learn transformer.
    """
    check_features(features)
    if not isinstance(features, str | os.PathLike):
        return CustomFeatures.learn(features, datasets, n_jobs=n_jobs)
    spec = os.fspath(features)
    if spec == DEFAULT_FEATURES and all(map(holds_features, datasets)):
        return FileFeatures.open(None, datasets)
    kind, _, options = spec.partition(":")
    if kind == "sift":
        settings = SiftSettings.parse(options)
        return SiftFeatures.learn(settings, datasets, seed=int(seed), n_jobs=n_jobs, cache=cache)
    if names_network(spec):
        require_pixels(datasets)
        return NetworkFeatures.open(spec, device)
    if spec.lower().endswith(SUFFIXES):
        return FileFeatures.open(spec, datasets)
    raise _unknown(features)


def check_features(features: object) -> None:
    if isinstance(features, type) or not (
        isinstance(features, str | os.PathLike) or callable(features) or is_transformer(features)
    ):
        raise _unknown(features)


def _unknown(features: object) -> InputError:
    own = worded("; or a function, or a scikit-learn transformer", "")
    return InputError(f"features must be {_KINDS}{own}, not {features!r}")


def restore_encoder(stored: ModelFile) -> Encoder:
    header = stored.header["encoder"]
    if header["kind"] == "sift":
        return SiftFeatures.restore(header, stored)
    if header["kind"] in ("timm", "hf"):
        return NetworkFeatures.restore(header)
    if header["kind"] == "file":
        return FileFeatures.restore(header)
    if header["kind"] in ("function", "transformer"):
        return CustomFeatures.restore(header, stored)
    raise ValueError(f"unknown kind of features {header['kind']!r}")


def encode_datasets(
    encoder: Encoder, datasets: Sequence[Dataset], *, n_jobs: int | None = -1, cache: bool = True
) -> Encoded:
    """One row for each sample, dataset after dataset."""
    # Opening every source first finds a missing file before the work starts.
    sources = [encoder.vectors(dataset, n_jobs=n_jobs, cache=cache) for dataset in datasets]
    count = sum(map(len, datasets))
    encoded = Encoded(np.zeros((count, encoder.dimensions), np.float32), np.zeros(count, bool))
    for row, vector in enumerate(vector for source in sources for vector in source):
        if vector is not None:
            encoded.X[row], encoded.readable[row] = vector, True
    return encoded
