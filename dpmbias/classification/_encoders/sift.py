"""The paper's features as an encoder: learning the vocabulary from datasets, and storing it."""

import logging
import math
from collections.abc import Sequence
from dataclasses import asdict, fields
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from dpmbias import features
from dpmbias._errors import InputError
from dpmbias._modelfile import ModelFile
from dpmbias._parallel import parallel_map
from dpmbias.classification._encoders.base import PixelEncoder, content_key, require_pixels
from dpmbias.data import Dataset, Sample

_SAMPLE_IMAGES = 400  # that a vocabulary is learnt from
_SAMPLE_PER_WORD = 250  # descriptors
_SAMPLE_DESCRIPTORS = 100_000  # at most
_log = logging.getLogger(__name__)


class SiftFeatures(features.BagOfWords, PixelEncoder):
    """A bag of words whose vocabulary is learnt from datasets, and stored with the model."""

    @classmethod
    def learn(
        cls,
        settings: features.SiftSettings,
        datasets: Sequence[Dataset],
        *,
        seed: int,
        n_jobs: int | None,
        cache: bool,
    ) -> Self:
        """Learn the vocabulary from an equal number of descriptors of each dataset."""
        require_pixels(datasets)
        draws = _plan_draws(datasets, settings.words, seed, n_jobs)
        grid = settings.sizes, settings.step, settings.max_side
        patches = [(draw.key, draw.patches) for draw in draws]
        key = features.digest(grid, settings.words, seed, patches)
        vocabulary = features.cached_vector(
            "vocabularies",
            key if cache else None,
            settings.words * features.DESCRIPTOR_LENGTH,
            lambda: _cluster(draws, settings, seed, n_jobs).ravel(),
        )
        assert vocabulary is not None
        return cls(settings, vocabulary.reshape(settings.words, -1))

    @classmethod
    def restore(cls, header: dict[str, Any], stored: ModelFile) -> Self:
        given = {field.name: header[field.name] for field in fields(features.SiftSettings)}
        settings = features.SiftSettings.checked(**given)
        vocabulary = stored.array("vocabulary", (settings.words, features.DESCRIPTOR_LENGTH))
        return cls(settings, vocabulary)

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        return {"kind": "sift", **asdict(self.settings)}, {"vocabulary": self.vocabulary}

    @cached_property
    def key(self) -> str:
        return features.digest(asdict(self.settings), self.vocabulary)


class _Draw(NamedTuple):
    """A number of random patches of one image."""

    key: str
    patches: int
    sample: Sample


def _plan_draws(
    datasets: Sequence[Dataset], words: int, seed: int, n_jobs: int | None
) -> list[_Draw]:
    """Names and labels play no part, nor does the order of the datasets."""
    descriptors = min(words * _SAMPLE_PER_WORD, _SAMPLE_DESCRIPTORS) / len(datasets)
    draws = []
    for dataset in datasets:
        order = np.random.default_rng(seed).permutation(len(dataset)).tolist()
        samples = [dataset[i] for i in order[: math.ceil(_SAMPLE_IMAGES / len(datasets))]]
        keys = parallel_map(content_key, samples, n_jobs=n_jobs)
        count = math.ceil(descriptors / len(samples))
        draws += [_Draw(key or "0", count, s) for key, s in zip(keys, samples, strict=True)]
    return sorted(draws, key=lambda draw: (draw.key, draw.patches))


def _cluster(
    draws: Sequence[_Draw], settings: features.SiftSettings, seed: int, n_jobs: int | None
) -> np.ndarray:
    def describe(draw: _Draw) -> np.ndarray:
        pixels = draw.sample.read_or_skip()
        if pixels is None:
            return np.empty((0, features.DESCRIPTOR_LENGTH), np.float32)
        random = np.random.default_rng([seed, int(draw.key, 16)])
        return features.sample_descriptors(pixels, settings, draw.patches, random)

    _log.debug("learning %d visual words from %d images", settings.words, len(draws))
    descriptors = np.empty((sum(d.patches for d in draws), features.DESCRIPTOR_LENGTH), np.float32)
    filled = 0
    for found in parallel_map(describe, draws, n_jobs=n_jobs, description="sampling patches"):
        descriptors[filled : filled + len(found)] = found
        filled += len(found)
    if filled < settings.words:
        raise InputError(
            f"the readable training images hold {filled} patches of at least "
            f"{min(settings.sizes)} pixels, too few for {settings.words} visual words"
        )
    return features.learn_vocabulary(descriptors[:filled], settings.words, seed=seed, n_jobs=n_jobs)
