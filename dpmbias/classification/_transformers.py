"""The image encoders as scikit-learn transformers."""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from dpmbias._errors import InputError
from dpmbias._params import check_seed
from dpmbias.classification._encoders.base import PixelEncoder, as_list
from dpmbias.classification._encoders.network import NetworkFeatures
from dpmbias.classification._encoders.sift import SiftFeatures
from dpmbias.data import Dataset, Sample
from dpmbias.features import SiftSettings


class _ImageTransformer(TransformerMixin, BaseEstimator):
    n_jobs: int | None
    cache: bool
    _encoder: PixelEncoder

    def transform(self, X: Any) -> np.ndarray:
        """Encode images as the unit rows of a float32 matrix (images, `dimensions_`).

        Parameters
        ----------
        X : Dataset, or sequence of paths or arrays
            The images. An unreadable one is an error.
        """
        check_is_fitted(self)
        return self._encoder.matrix(X, n_jobs=self.n_jobs, cache=self.cache)

    def _hold(self, encoder: PixelEncoder) -> Self:
        self._encoder, self.dimensions_ = encoder, encoder.dimensions
        return self

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The class's name followed by each column's index.

        Parameters
        ----------
        input_features : ignored
            Images have no columns.
        """
        check_is_fitted(self)
        prefix = type(self).__name__.lower()
        return np.array([f"{prefix}{index}" for index in range(self.dimensions_)], object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = []
        return tags


@dataclass(eq=False, repr=False, kw_only=True)
class SiftEncoder(_ImageTransformer):
    """Dense SIFT, LLC and a spatial pyramid. The defaults are the paper's: 5,376 dimensions.

    Parameters
    ----------
    sizes, step, max_side : sequence of int, int, int
        The grid of patches, as in `features.dense_sift`.
    words : int, default 256
        The size of the vocabulary.
    neighbours, beta : int, float
        The coding, as in `features.llc_codes`.
    levels : int, default 3
        The grids of `features.pool_pyramid`.
    random_state : int, default 0
        Seeds the vocabulary.
    n_jobs : int or None, default -1
        The number of threads; -1 is all cores. It never changes a result.
    cache : bool, default True
        Keep features on disk, so that an image is encoded once.

    Attributes
    ----------
    vocabulary_ : float32 ndarray of shape (words, 128)
        The visual words.
    dimensions_ : int
        The length of a vector.
    """

    sizes: Sequence[int] = SiftSettings.sizes
    step: int = SiftSettings.step
    max_side: int = SiftSettings.max_side
    words: int = SiftSettings.words
    neighbours: int = SiftSettings.neighbours
    beta: float = SiftSettings.beta
    levels: int = SiftSettings.levels
    random_state: int = 0
    n_jobs: int | None = -1
    cache: bool = True

    def fit(self, X: Any, y: Any = None, datasets: Any = None) -> Self:
        """Learn the vocabulary, and return this encoder.

        Parameters
        ----------
        X : Dataset, or sequence of paths or arrays
            The images.
        y : ignored
            The vocabulary needs no labels.
        datasets : sequence, optional
            Each image's dataset id. The datasets are then sampled evenly.
        """
        given = self.get_params()
        seed, n_jobs, cache = (given.pop(name) for name in ("random_state", "n_jobs", "cache"))
        check_seed(seed, "random_state")
        settings, groups = SiftSettings.checked(**given), _grouped(as_list(X), datasets)
        encoder = SiftFeatures.learn(settings, groups, seed=int(seed), n_jobs=n_jobs, cache=cache)
        self.vocabulary_ = encoder.vocabulary
        return self._hold(encoder)


@dataclass(eq=False, repr=False)
class TimmEncoder(_ImageTransformer):
    """The pooled activations of a pretrained network. Needs the extra `dpmbias[deep]`.

    Parameters
    ----------
    model : str or Path, default "resnet18.a1_in1k"
        A timm name, or a folder with `config.json` and `model.safetensors`.
    n_jobs : int or None, default -1
        The number of threads; -1 is all cores. It never changes a result.
    cache : bool, default True
        Keep features on disk, so that an image is encoded once.
    """

    model: str = "resnet18.a1_in1k"
    _: KW_ONLY
    n_jobs: int | None = -1
    cache: bool = True

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Load the network, and return this encoder.

        Parameters
        ----------
        X, y : ignored
            Nothing is learnt.
        """
        return self._hold(NetworkFeatures.open(f"timm:{os.fspath(self.model)}"))


def _grouped(images: list[Any], ids: Any) -> list[Dataset]:
    ids = [0] * len(images) if ids is None else list(ids)
    if not images or len(ids) != len(images):
        raise InputError(f"there are {len(images)} images and {len(ids)} dataset ids to learn from")
    groups: dict[Any, list[Sample]] = {}
    for image, its_id in zip(images, ids, strict=True):
        groups.setdefault(its_id, []).append(image if isinstance(image, Sample) else Sample(image))
    return [Dataset(samples) for samples in groups.values()]
