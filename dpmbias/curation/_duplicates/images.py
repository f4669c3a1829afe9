"""The images of a search. Nothing is measured of an image, or verified of a pair, twice.

Each result is a record in the cache, under the content of its images. The summaries stay there
while the search runs, so that memory holds little more than a digest of each image.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import cv2
import numpy as np

from dpmbias._parallel import parallel_map
from dpmbias._progress import progress
from dpmbias._version import __version__
from dpmbias.curation._duplicates.links import Link
from dpmbias.curation._duplicates.matcher import KnownImage, Matcher
from dpmbias.curation._duplicates.summary import ImageSummary, digest_in, summarise
from dpmbias.data import Sample, content_digest
from dpmbias.features import RecordCache

Pair = tuple[int, int]

_REVISION = 3  # Raise it with any change to what is measured, proposed or verified.
_SECOND_LOOK = 192  # pixels; the side at which files of one name are compared again
_SUMMARIES_AT_ONCE = 256
_NO_LINK = b""


class Images:
    """Samples by position, with their summaries. Making it reads every file.

    `readable` (n,) marks those that could be decoded. `files` (n,) holds, for each, the first image
    whose file is the same.
    """

    def __init__(self, samples: Sequence[Sample], n_jobs: int | None) -> None:
        self.samples = samples
        self.n_jobs = n_jobs
        self.readable = np.zeros(len(samples), bool)
        self.files = np.arange(len(samples))
        self._cache = RecordCache(f"copies-{__version__}-{_REVISION}-opencv-{cv2.__version__}")
        self._keys = [b""] * len(samples)
        self._matcher = Matcher()
        self._closer = Matcher(_SECOND_LOOK)
        self._read()

    def _read(self) -> None:
        digests = [b""] * len(self.samples)
        first_with_key: dict[bytes, int] = {}

        def distinct_keys() -> Iterator[tuple[int, bytes]]:
            keys = parallel_map(
                content_digest,
                self.samples,
                n_jobs=self.n_jobs,
                description="reading images",
                spread=True,
            )
            for position, key in enumerate(keys):
                if key is not None:
                    self._keys[position] = key
                    if first_with_key.setdefault(key, position) == position:
                        yield position, key

        def receive(position: int, record: bytes | None) -> None:
            digests[position] = digest_in(record or b"")

        self._cache.fill(distinct_keys(), self._image, _summary_record, receive, self.n_jobs)
        first_with_digest: dict[bytes, int] = {}
        for position, key in enumerate(self._keys):
            if key and (digest := digests[first_with_key[key]]):
                self.readable[position] = True
                self.files[position] = first_with_digest.setdefault(digest, position)
            else:
                self.samples[position].read_or_skip()  # It warns, and names the cause.

    def summaries(self, positions: np.ndarray) -> Iterator[ImageSummary]:
        """Those of readable images."""
        for start in range(0, len(positions), _SUMMARIES_AT_ONCE):
            batch = positions[start : start + _SUMMARIES_AT_ONCE].tolist()
            for image in self._summarised(batch):
                yield self._matcher.summary_of_readable(image)

    def proposed(
        self, propose: Callable[[np.ndarray], np.ndarray], name: str, positions: np.ndarray
    ) -> np.ndarray:
        """The rows (k, 3) that `propose(positions)` gives, which depend only on those images."""
        digest = hashlib.sha256(name.encode())
        for position in positions.tolist():
            digest.update(self._keys[position])
        key = digest.digest()
        record = self._cache.get([key]).get(key)
        if record is None:
            record = propose(positions).astype("<i4").tobytes()
            self._cache.put(key, record)
            self._cache.save()
        return np.frombuffer(record, "<i4").reshape(-1, 3)

    def links(
        self, pairs: Sequence[Pair], guesses: Sequence[np.ndarray | None], description: str | None
    ) -> list[Link | None]:
        """What each pair has in common. A guess is a map to try if their own evidence fails."""
        return self._verified(self._matcher.link, "link", pairs, guesses, description)

    def strictly(self, pairs: Sequence[Pair], links: Sequence[Link]) -> list[Link | None]:
        """The links as `Matcher.strictly` revises them."""
        return self._verified(self._matcher.strictly, "strictly", pairs, links, "comparing frames")

    def in_any_hue(self, pairs: Sequence[Pair], links: Sequence[Link]) -> list[Link | None]:
        """The links as `Matcher.in_any_hue` revises them."""
        return self._verified(self._matcher.in_any_hue, "hue", pairs, links, "comparing colours")

    def may_share_a_source(self, pairs: Sequence[Pair]) -> list[bool]:
        """Whether a closer look finds some likeness, or either image is too plain to tell."""
        compute = partial(_source_record, self._matcher, self._closer)
        found = [False] * len(pairs)

        def receive(number: int, record: bytes | None) -> None:
            found[number] = bool(record)

        keys = enumerate(self._pair_key("source", pair, None) for pair in pairs)
        self._cache.fill(
            keys, lambda number: [*map(self._image, pairs[number])], compute, receive, self.n_jobs
        )
        return found

    def _verified(
        self,
        verify: Callable[..., Link | None],
        name: str,
        pairs: Sequence[Pair],
        hints: Sequence[Link | np.ndarray | None],
        description: str | None,
    ) -> list[Link | None]:
        """`verify(one, other, hint)` for each pair."""
        links: list[Link | None] = [None] * len(pairs)

        def task(number: int) -> tuple[Any, ...]:
            return *self._summarised(pairs[number]), hints[number]

        def receive(number: int, record: bytes | None) -> None:
            if record:
                links[number] = Link.from_bytes(record)

        if pairs:
            keys = map(partial(self._pair_key, name), pairs, hints)
            numbered = enumerate(progress(keys, description, len(pairs)))
            compute = partial(_link_record, verify)
            is_many = len(pairs) > 1  # A merge's plan asks about one pair after another.
            n_jobs = self.n_jobs if is_many else 1
            with serial_opencv():
                self._cache.fill(numbered, task, compute, receive, n_jobs, spread=is_many)
        return links

    def _pair_key(self, name: str, pair: Pair, hint: Link | np.ndarray | None) -> bytes:
        digest = hashlib.sha256(name.encode() + self._keys[pair[0]] + self._keys[pair[1]])
        if hint is not None:
            digest.update(hint.to_bytes() if isinstance(hint, Link) else hint.tobytes())
        return digest.digest()[:16]

    def _image(self, position: int) -> KnownImage:
        return KnownImage(self._keys[position], self.samples[position])

    def _summarised(self, positions: Sequence[int]) -> list[KnownImage]:
        """The images, each with its summary unless the cache has lost that."""
        keys = [self._keys[position] for position in positions]
        records = self._cache.get(keys)
        return [
            KnownImage(key, self.samples[position], records.get(key))
            for key, position in zip(keys, positions, strict=True)
        ]


def _summary_record(image: KnownImage) -> bytes | None:
    summary = image.unchanged(summarise(image.sample))
    return None if summary is None else summary.to_bytes()


def _link_record(verify: Callable[..., Link | None], arguments: tuple[Any, ...]) -> bytes:
    link = verify(*arguments)
    return _NO_LINK if link is None else link.to_bytes()


def _source_record(matcher: Matcher, closer: Matcher, images: list[KnownImage]) -> bytes:
    one, other = images
    if matcher.is_plain(one) or matcher.is_plain(other) or closer.link(one, other, None):
        return b"yes"
    return _NO_LINK


@contextmanager
def serial_opencv() -> Iterator[None]:
    """On images this small its own threads only spin, and they would ignore `n_jobs`."""
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(threads)
