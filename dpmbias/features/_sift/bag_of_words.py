"""The paper's image features: dense SIFT, coded by LLC, max-pooled over a spatial pyramid."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np

from dpmbias._errors import InputError
from dpmbias._params import check_choice, check_integer
from dpmbias.features._sift import _sift, dense_sift, llc
from dpmbias.features._sift.pooling import LEVELS, MAX_LEVELS, pool_pyramid, pyramid_cells
from dpmbias.features._sift.search import projected_search
from dpmbias.features._sift.vocabulary import WORDS

DESCRIPTOR_LENGTH = _sift.LENGTH
_LARGEST_SIDE = 2000  # pixels

_MAX_PATCHES = 2_000_000  # in one image


@dataclass(frozen=True)
class SiftSettings:
    """The defaults are the paper's."""

    sizes: tuple[int, ...] = dense_sift.SIZES
    step: int = dense_sift.STEP
    max_side: int = dense_sift.MAX_SIDE
    words: int = WORDS
    neighbours: int = llc.NEIGHBOURS
    beta: float = llc.BETA
    levels: int = LEVELS

    @classmethod
    def checked(cls, **given: Any) -> Self:
        """Settings within their limits, as plain Python numbers."""
        raw = cls(**given)
        check_integer("max_side", raw.max_side, 1, _LARGEST_SIDE)
        dense_sift.check_grid(raw.sizes, raw.step, raw.max_side)
        llc.check_coding(raw.words, raw.neighbours, raw.beta)
        check_integer("levels", raw.levels, 1, MAX_LEVELS)
        if len(raw.sizes) * (raw.max_side / raw.step) ** 2 > _MAX_PATCHES:
            raise InputError(f"these SIFT settings give over {_MAX_PATCHES:,} patches an image")
        whole = {name: int(v) for name, v in vars(raw).items() if name not in ("sizes", "beta")}
        return cls(sizes=tuple(map(int, raw.sizes)), beta=float(raw.beta), **whole)

    @classmethod
    def parse(cls, options: str) -> Self:
        """Read "step=8,sizes=16+24"."""
        given: dict[str, Any] = {}
        for option in filter(None, options.split(",")):
            name, _, value = map(str.strip, option.partition("="))
            check_choice("a SIFT setting", name, [field.name for field in fields(cls)])
            try:
                if name == "sizes":
                    given[name] = tuple(map(int, value.split("+")))
                else:
                    given[name] = float(value) if name == "beta" else int(value)
            except ValueError:
                raise InputError(
                    f"can't read the SIFT setting {option!r}; write sift:step=8,sizes=16+24"
                ) from None
        return cls.checked(**given)


def sample_descriptors(
    pixels: np.ndarray, settings: SiftSettings, count: int, random: np.random.Generator
) -> np.ndarray:
    """The descriptors (at most `count`, 128) of random patches of an RGB image."""
    grey = dense_sift.shrunk_grey(pixels, settings.max_side)
    grid = dense_sift.PatchGrid(grey.shape, settings.sizes, settings.step)
    chosen = random.choice(len(grid), min(count, len(grid)), replace=False)
    return grid.strips(grey, chosen).describe()


class BagOfWords:
    """Settings, and the float32 (words, 128) vocabulary learnt under them."""

    def __init__(self, settings: SiftSettings, vocabulary: np.ndarray) -> None:
        self.settings, self.vocabulary = settings, llc.as_vectors(vocabulary, "the vocabulary")
        self.dimensions = settings.words * pyramid_cells(settings.levels)

    def __reduce__(self) -> tuple[type, tuple[SiftSettings, np.ndarray]]:
        return type(self), (self.settings, self.vocabulary)

    @cached_property
    def _search(self) -> _sift.Search:
        return projected_search(self.vocabulary)

    def encode(self, pixels: np.ndarray) -> np.ndarray:
        settings = self.settings
        grey = dense_sift.shrunk_grey(pixels, settings.max_side)
        grid = dense_sift.PatchGrid(grey.shape, settings.sizes, settings.step)
        found = grid.strips(grey).encode(self._search, settings.neighbours, settings.beta)
        codes = llc.Codes(*found, settings.words)
        return pool_pyramid(codes, grid.centres(), grey.shape, levels=settings.levels)
