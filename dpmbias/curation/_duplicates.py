"""Exact and near duplicates among images, in time close to linear.

Two images are near duplicates when the edges of their 32 × 32 grey thumbnails agree, as they
are or with one mirrored. That survives resizing, stretching, recompression and changes of
brightness or colour, but not rotation or a real crop.

Only likely pairs are compared. Each thumbnail has a 64-bit perceptual hash; the hashes are
sorted under several orders of their bits, and each is set against its next few neighbours
(Charikar, 2002). The work per image is therefore bounded, however alike the images are.
The hash is our own, since `imagehash.phash` finds no mirrored copy.
"""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
from PIL import Image

from dpmbias._parallel import parallel_map
from dpmbias.data import Sample

_SIDE = 32
_FREQUENCIES = 8
_BIT_ORDERS = 24
_NEIGHBOURS = 6
_MOST_DIFFERENT_BITS = 12
_LEAST_CORRELATION = 0.9
_LEAST_EDGE_STRENGTH = 0.75
# Symmetric and plain pictures have many frequencies near zero, whose signs mean nothing.
_NOISE = 0.01
_CHUNK = 4096

_summaries: WeakKeyDictionary[Sample, tuple[bytes, np.ndarray]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Duplicates:
    """Which images repeat each other. Each array is (n,); images are named by position."""

    groups: np.ndarray
    """The first image of each one's group of near duplicates; itself, if it has none."""
    identical: np.ndarray
    """The first image with exactly the same pixels."""
    readable: np.ndarray

    def members(self) -> list[np.ndarray]:
        """The positions in each group of two or more, ordered by the group's first image."""
        repeated = np.flatnonzero(np.bincount(self.groups)[self.groups] > 1)
        repeated = repeated[np.argsort(self.groups[repeated], kind="stable")]
        starts = np.flatnonzero(np.diff(self.groups[repeated])) + 1
        return np.split(repeated, starts) if len(repeated) else []


def find_duplicates(samples: Sequence[Sample], *, n_jobs: int | None = None) -> Duplicates:
    """Group the samples' images. One that can't be read is a duplicate of nothing.

    A sample is decoded once, however many searches it takes part in.
    """
    thumbnails = np.zeros((len(samples), _SIDE, _SIDE), np.uint8)
    identical = np.arange(len(samples))
    first_with: dict[bytes, int] = {}
    summaries = parallel_map(_summary, samples, n_jobs=n_jobs, description="finding duplicates")
    for index, summary in enumerate(summaries):
        if summary is not None:
            digest, thumbnails[index] = summary
            identical[index] = first_with.setdefault(digest, index)
    readable = np.array([sample in _summaries for sample in samples], bool)
    return Duplicates(group_thumbnails(thumbnails, identical), identical, readable)


def _summary(sample: Sample) -> tuple[bytes, np.ndarray] | None:
    if sample not in _summaries and (image := sample.read_or_skip()) is not None:
        remember(sample, image)
    return _summaries.get(sample)


def remember(sample: Sample, image: np.ndarray) -> None:
    """Keep a digest and a thumbnail of `image`, by which searches will know the sample."""
    digest = hashlib.sha1(repr(image.shape).encode(), usedforsecurity=False)
    digest.update(np.ascontiguousarray(image).data)
    _summaries[sample] = digest.digest(), thumbnail(image)


def thumbnail(image: np.ndarray) -> np.ndarray:
    """An RGB image of any shape as (32, 32) grey."""
    grey = Image.fromarray(image).convert("L")
    return np.asarray(grey.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR))


def group_thumbnails(thumbnails: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Merge `groups` (n,) wherever two of the (n, 32, 32) thumbnails are near duplicates."""
    count = len(thumbnails)
    if count < 2:
        return groups
    for entries in _likely_pairs(_spectra(thumbnails)):
        mirrored, pairs = np.divmod(entries, count)
        apart = groups[pairs[:, 0]] != groups[pairs[:, 1]]
        pairs, opposed = pairs[apart], (mirrored[:, 0] != mirrored[:, 1])[apart]
        alike = _correlations(thumbnails, pairs, opposed) >= _LEAST_CORRELATION
        if alike.any():
            groups = _merged(groups, pairs[alike])
    return groups


def _spectra(thumbnails: np.ndarray) -> np.ndarray:
    """Unit rows (2n, 64): the low cosine frequencies of each image's edges, then each mirror's."""
    frequencies = np.arange(1, _FREQUENCIES + 1, dtype=np.float32)
    positions = np.arange(_SIDE, dtype=np.float32) + 0.5
    basis = np.cos(np.pi * np.outer(frequencies, positions) / _SIDE)
    chunks = np.split(thumbnails, range(_CHUNK, len(thumbnails), _CHUNK))
    spectra = np.concatenate([basis @ chunk.astype(np.float32) @ basis.T for chunk in chunks])
    spectra *= np.hypot(frequencies, frequencies[:, None])
    spectra /= np.maximum(np.linalg.norm(spectra, axis=(1, 2), keepdims=True), 1)
    return np.concatenate([spectra, spectra * (-1) ** frequencies]).reshape(2 * len(spectra), -1)


def _likely_pairs(spectra: np.ndarray) -> Iterator[np.ndarray]:
    """Batches (k, 2) of rows of `spectra` that are alike. A pair may come again."""
    rng, bits = np.random.default_rng(0), spectra > _NOISE
    for _ in range(_BIT_ORDERS):
        shuffled = bits.take(rng.permutation(bits.shape[1]), axis=1)
        hashes = np.packbits(shuffled).view(">u8").astype(np.uint64)
        order = np.argsort(hashes, kind="stable")
        hashes = hashes[order]
        for step in range(1, _NEIGHBOURS + 1):
            distances = np.bitwise_count(hashes[:-step] ^ hashes[step:])
            close = np.flatnonzero(distances <= _MOST_DIFFERENT_BITS)
            pairs = np.column_stack([order[close], order[close + step]])
            yield pairs[np.einsum("ij,ij->i", *spectra[pairs.T]) >= _LEAST_CORRELATION]


def _correlations(thumbnails: np.ndarray, pairs: np.ndarray, opposed: np.ndarray) -> np.ndarray:
    """How well the edges of each pair agree, the second mirrored where `opposed`."""
    result = np.empty(len(pairs), np.float32)
    for start in range(0, len(pairs), _CHUNK):
        chunk = slice(start, start + _CHUNK)
        first, second = thumbnails[pairs[chunk].T]
        second[opposed[chunk]] = second[opposed[chunk], :, ::-1]
        result[chunk] = np.einsum("ij,ij->i", _edges(first), _edges(second))
    return result


def _edges(thumbnails: np.ndarray) -> np.ndarray:
    """Unit rows of centred differences across and down; zeros for a nearly blank picture."""
    grey = thumbnails.astype(np.float32)
    steps = [np.diff(grey, axis=axis).reshape(len(grey), -1) for axis in (1, 2)]
    edges = np.hstack([step - step.mean(axis=1, keepdims=True) for step in steps])
    length = np.linalg.norm(edges, axis=1, keepdims=True)
    blank = length < _LEAST_EDGE_STRENGTH * np.sqrt(edges.shape[1])
    return edges / np.where(blank, np.inf, length)


def _merged(groups: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(pairs), bool), tuple(groups[pairs].T)), (len(groups),) * 2)
    components = connected_components(links, directed=False)[1]
    first_of = np.unique(components, return_index=True)[1]
    return first_of[components[groups]]
