"""Images whose 32 × 32 thumbnails have the same edges, under any flip or quarter turn.

That survives resizing, stretching, recompression and changes of brightness or colour. The hash is
our own, since `imagehash.phash` finds no mirrored copy.
"""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np

from dpmbias.curation._duplicates.hashing import near_hashes

SIDE = 32  # pixels

_FREQUENCIES = 8  # along each side, which makes a hash of 64 bits
_BIT_ORDERS = 24  # under which the hashes are sorted
_NEIGHBOURS = 6  # that each hash meets in each order
_MOST_DIFFERENT_BITS = 12
_LEAST_CORRELATION = 0.9  # of the edges of two thumbnails, to propose them
_WORTH_TRYING = 0.7  # that correlation, for a pair that was proposed in some other way
_LEAST_EDGE_STRENGTH = 0.75  # grey levels from one pixel to the next; less is a blank picture
_PAIRS_PER_IMAGE = 8
# Symmetric and plain pictures have many frequencies near zero, whose signs mean nothing.
_NOISE = 0.01
_CHUNK = 512  # thumbnails
_PAIRS_AT_ONCE = 8192

_TURNS = list(product((False, True), (1, -1), (1, -1)))
"""Whether to transpose an image, and then the direction of its rows and of its columns."""
_IS_TRANSPOSED = np.array([transposed for transposed, _, _ in _TURNS])
_ORDERS = np.arange(1, _FREQUENCIES + 1)
_SIGNS = np.array([np.outer(down**_ORDERS, across**_ORDERS) for _, down, across in _TURNS], "f4")
"""A flip changes the sign of the odd frequencies along its direction."""


def _turn_map(turn: int) -> np.ndarray:
    """The map (3, 3) from a turned unit square back to the square as it was."""
    transposed, down, across = _TURNS[turn]
    flip = np.array([[across, 0, across < 0], [0, down, down < 0], [0, 0, 1]], float)
    return flip[[1, 0, 2]] if transposed else flip


TURN_MAPS = np.array([_turn_map(turn) for turn in range(len(_TURNS))])


def best_turn(first: np.ndarray, second: np.ndarray) -> int | None:
    """The turn of the second thumbnail that fits the first, if any does."""
    turned = [(second.T if swap else second)[::down, ::across] for swap, down, across in _TURNS]
    edges = _edges(np.array([first, *turned]))
    correlations = edges[1:] @ edges[0]
    return int(correlations.argmax()) if correlations.max() >= _WORTH_TRYING else None


def lookalikes(count: int, read: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Rows (k, 3), the best first: two of `count` images, and the turn of the second that fits.

    `read` gives the thumbnails (m, 32, 32) of some of the images.
    """
    spectra = np.empty((count, _FREQUENCIES**2), np.float32)
    for chunk in _chunks(np.arange(count), _CHUNK):
        spectra[chunk] = _spectra(read(chunk))
    order, hashes = _hashes(spectra)
    shape = count, count, len(_TURNS)
    codes, scores = [np.empty(0, np.int64)], [np.empty(0, np.float32)]
    for places in near_hashes(hashes, _BIT_ORDERS, _NEIGHBOURS, _MOST_DIFFERENT_BITS):
        rows = np.sort(order[places], axis=1)
        rows = rows[(rows[:, 0] < count) & (rows[:, 0] != rows[:, 1] % count)]
        for chunk in _chunks(rows, _PAIRS_AT_ONCE):
            first, (turn, second) = chunk[:, 0], np.divmod(chunk[:, 1], count)
            alike = np.einsum("ij,ij->i", spectra[first], _turned(spectra[second], turn))
            is_alike = alike >= _LEAST_CORRELATION
            codes.append(np.ravel_multi_index((first, second, turn), shape)[is_alike])
            scores.append(alike[is_alike])
        if sum(map(len, codes)) > 2 * _PAIRS_PER_IMAGE * count:
            codes, scores = ([kept] for kept in _best_of_each(codes, scores, shape))
    pairs = np.column_stack(np.unravel_index(_best_of_each(codes, scores, shape)[0], shape))
    agreement = _correlations(read, pairs)
    return pairs[np.argsort(-agreement, kind="stable")[: (agreement >= _LEAST_CORRELATION).sum()]]


def _chunks(rows: np.ndarray, size: int) -> Iterator[np.ndarray]:
    return (rows[start : start + size] for start in range(0, len(rows), size))


def _hashes(spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each of n images under each turn, numbered `turn * n + image`; and their hashes.

    Equal hashes stay in this order, which puts a frame's copy beside it among a camera's frames.
    """
    direction = np.random.default_rng(0).normal(size=spectra.shape[1:]).astype(np.float32)
    along = np.empty((len(_TURNS), len(spectra)), np.float32)
    hashes = np.empty(along.shape, np.uint64)
    for chunk in _chunks(np.arange(len(spectra)), _CHUNK):
        for turn in range(len(_TURNS)):
            turned = _turned(spectra[chunk], np.full(len(chunk), turn))
            along[turn, chunk] = turned @ direction
            hashes[turn, chunk] = np.packbits(turned > _NOISE).view(np.uint64)
    order = np.argsort(along.ravel(), kind="stable")
    return order, hashes.ravel()[order]


def _best_of_each(
    codes: list[np.ndarray], scores: list[np.ndarray], shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """The best few pairs that each image comes first in, however many images look like it."""
    distinct, places = np.unique(np.concatenate(codes), return_index=True)
    alike, first = np.concatenate(scores)[places], np.unravel_index(distinct, shape)[0]
    order = np.lexsort((-alike, first))
    kept = order[np.arange(len(order)) - np.searchsorted(first, first) < _PAIRS_PER_IMAGE]
    return distinct[kept], alike[kept]


def _spectra(thumbnails: np.ndarray) -> np.ndarray:
    """Unit rows (n, 64): the low cosine frequencies of each image's edges."""
    frequencies = np.arange(1, _FREQUENCIES + 1, dtype=np.float32)
    positions = np.arange(SIDE, dtype=np.float32) + 0.5
    basis = np.cos(np.pi * np.outer(frequencies, positions) / SIDE)
    spectra = basis @ thumbnails.astype(np.float32) @ basis.T
    spectra *= np.hypot(frequencies, frequencies[:, None])
    spectra /= np.maximum(np.linalg.norm(spectra, axis=(1, 2), keepdims=True), 1)
    return spectra.reshape(len(spectra), -1)


def _turned(spectra: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """The spectra (n, 64) that the images would have under their `turns` (n,)."""
    squares = spectra.reshape(-1, _FREQUENCIES, _FREQUENCIES)
    squares = np.where(_IS_TRANSPOSED[turns, None, None], squares.mT, squares)
    return (squares * _SIGNS[turns]).reshape(spectra.shape)


def _correlations(read: Callable[[np.ndarray], np.ndarray], pairs: np.ndarray) -> np.ndarray:
    """How well the edges of each pair agree, the second turned."""
    result = np.empty(len(pairs), np.float32)
    for turn, (transposed, down, across) in enumerate(_TURNS):
        for chunk in _chunks(np.flatnonzero(pairs[:, 2] == turn), _CHUNK):
            images, ends = np.unique(pairs[chunk, :2].ravel(), return_inverse=True)
            first, second = read(images)[ends.reshape(-1, 2).T]
            second = (second.mT if transposed else second)[:, ::down, ::across]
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
