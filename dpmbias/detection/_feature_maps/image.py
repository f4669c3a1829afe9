"""Images that are decoded only if their pixels are read, and the one loop over many images."""

import logging
import os
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sized
from functools import lru_cache
from itertools import count
from typing import Any, Self, TypeVar

import numpy as np

from dpmbias._errors import ImageError
from dpmbias._parallel import parallel_map
from dpmbias._progress import progress
from dpmbias.data import Sample, file_digest, original
from dpmbias.features import PlanarImage, digest

T = TypeVar("T")
OnError = Callable[[Any, ImageError], None]
_log = logging.getLogger(__name__)


class LazyImage:
    """A sample's image. A `lasting` one may be met again, so its features are kept on disk."""

    _planar: PlanarImage | None = None
    _content = ""

    def __init__(
        self, sample: Sample, pixels: np.ndarray | None = None, *, lasting: bool = True
    ) -> None:
        self.sample, self._pixels, self.lasting = sample, pixels, lasting
        self.derived: dict[Hashable, Any] = {}  # what several classes compute from it alike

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


def warn_skipped(image: Any, error: ImageError) -> None:
    """Warn of an image that can't be used. A sample is named once, however many passes meet it."""
    if not isinstance(image, Sample) or next(_failures(image)) == 0:
        _log.warning("skipped %s", error)


@lru_cache(maxsize=10_000)
def _failures(_: Sample) -> Iterator[int]:
    return count()


def map_images(
    function: Callable[[Any], T],
    images: Iterable[Any],
    n_jobs: int | None,
    title: str | None = None,
    on_error: OnError = warn_skipped,
    *,
    spread: bool = False,
) -> Iterator[T | None]:
    """Stream `function(image)` in order. An image that can't be used gives None."""
    waiting: deque[Any] = deque()  # A cluster would only give back copies of them.

    def attempt(image: Any) -> T | ImageError:
        try:
            return function(image)
        except ImageError as error:
            return error

    def noted() -> Iterator[Any]:
        for image in images:
            waiting.append(image)
            yield image

    total = len(images) if isinstance(images, Sized) else None
    results = parallel_map(attempt, noted(), n_jobs=1 if total == 1 else n_jobs, spread=spread)
    for result in progress(results, title, total):
        image = waiting.popleft()
        if isinstance(result, ImageError):
            on_error(image, result)
            yield None
        else:
            yield result
