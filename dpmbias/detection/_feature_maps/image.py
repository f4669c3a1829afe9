"""An image that is decoded only if something reads its pixels."""

import os
from collections.abc import Hashable
from typing import Any, Self

import numpy as np

from dpmbias.data import Sample, file_digest, original
from dpmbias.features import PlanarImage, digest


class LazyImage:
    """`lasting` says that it may be met again, so its features are worth keeping on disk."""

    _planar: PlanarImage | None = None
    _content = ""

    def __init__(
        self, sample: Sample, pixels: np.ndarray | None = None, *, lasting: bool = True
    ) -> None:
        self.sample, self._pixels, self.lasting = sample, pixels, lasting
        self.projected: dict[Hashable, np.ndarray] = {}  # by feature map

    @classmethod
    def of(cls, image: Any) -> Self:
        """From a path, a `Sample` or an array."""
        if isinstance(image, cls):
            return image
        if isinstance(image, Sample):
            return cls(image)
        return cls(Sample(image), lasting=isinstance(image, str | os.PathLike))

    def read(self) -> np.ndarray:
        if self._pixels is None:
            self._pixels = self.sample.read()
        return self._pixels

    @property
    def size(self) -> tuple[int, int]:
        """Width and height."""
        if self._pixels is None:
            return self.sample.size
        return self._pixels.shape[1], self._pixels.shape[0]

    # Not `cached_property`, which before Python 3.12 lets one thread at a time compute its value.
    @property
    def planar(self) -> PlanarImage:
        self._planar = self._planar or PlanarImage(self.read())
        return self._planar

    @property
    def content(self) -> str:
        """A name for the pixels, whatever the file is called."""
        self._content = self._content or self._digest()
        return self._content

    def _digest(self) -> str:
        is_file = self.sample.path is not None and original(self.sample) is self.sample
        if is_file and (content := file_digest(self.sample)):
            return digest(*content)
        return digest(self.read())
