"""Pairs of images that share keypoints, with bounded work for each keypoint.

Each tree of a forest halves all the descriptors along random directions until a few hundred are
left, and those are compared with each other. A keypoint's nearest neighbours vote for their images.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from dpmbias._parallel import parallel_map
from dpmbias.curation._duplicates.align import MOST_DISTANCE, turns
from dpmbias.curation._duplicates.keypoints import DIMENSIONS, MIRROR, STEPS, Keypoints

_TREES = 8
_LEAF = 256  # descriptors, at most
_NEIGHBOURS = 4  # that are kept for each keypoint
_TURN_BINS = 8
_LEAST_VOTES = 3  # for one image and one turn
_PAIRS_PER_IMAGE = 8
_LEAVES_AT_ONCE = 4
_IMAGES_AT_ONCE = 1024
_ROWS_AT_ONCE = 65536


def sharing_keypoints(images: Sequence[Keypoints], n_jobs: int | None) -> np.ndarray:
    """Rows (k, 3) of an image, another that may show the same, and that one's rank, from 0."""
    counts = [len(image.angles) for image in images]
    if np.count_nonzero(counts) < 2:
        return np.empty((0, 3), int)
    owners = np.repeat(np.arange(len(images), dtype=np.int32), counts)
    descriptors = np.concatenate([image.descriptors for image in images])
    angles = np.concatenate([image.angles for image in images])
    # Of a descriptor and its mirror image, only the one with a positive sign here is indexed.
    is_mirrored = descriptors[:, MIRROR.argmin()] < 0
    descriptors[is_mirrored] *= MIRROR
    neighbours = _nearest(descriptors, owners, n_jobs)
    starts = np.cumsum([0, *counts])[::_IMAGES_AT_ONCE].tolist()
    found = []
    for start, stop in zip(starts, [*starts[1:], len(owners)], strict=True):
        rows, columns = np.nonzero(neighbours[start:stop] >= 0)
        here, there = start + rows, neighbours[start + rows, columns]
        mirrored = is_mirrored[here] != is_mirrored[there]
        turn = turns(angles[here], angles[there], mirrored)
        found.append(_most_voted(owners[here], owners[there], mirrored, turn, len(images)))
    return np.concatenate(found)


def _most_voted(
    first: np.ndarray, second: np.ndarray, is_mirrored: np.ndarray, turn: np.ndarray, count: int
) -> np.ndarray:
    """For each of the `first` images, the `second` ones with most matches that agree on a turn."""
    bins = turn.astype(int) * _TURN_BINS // STEPS
    ballots = ((first.astype(np.int64) * count + second) * 2 + is_mirrored) * _TURN_BINS
    # A match votes in two bins, so that a turn on the border between them loses nothing.
    ballots = np.concatenate([ballots + bins, ballots + (bins + 1) % _TURN_BINS])
    ballots, votes = np.unique(ballots, return_counts=True)
    ballots = ballots[np.argsort(-votes, kind="stable")[: np.count_nonzero(votes >= _LEAST_VOTES)]]
    pairs, ranks = np.unique(ballots // (2 * _TURN_BINS), return_index=True)
    first, second = np.divmod(pairs[np.lexsort((ranks, pairs // count))], count)
    ranks = np.arange(len(first)) - np.searchsorted(first, first)
    return np.column_stack([first, second, ranks])[ranks < _PAIRS_PER_IMAGE]


def _nearest(descriptors: np.ndarray, owners: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """For each descriptor, the nearest few that were met in other images; or -1."""
    neighbours = np.full((len(owners), _NEIGHBOURS), -1, np.int32)
    distances = np.full(neighbours.shape, MOST_DISTANCE, np.uint16)
    for tree in range(_TREES):
        leaves = _leaves(descriptors, np.random.default_rng(tree))
        batches = np.split(leaves, range(64, len(leaves), 64))
        search = partial(_nearest_in_leaves, descriptors, owners)
        for rows, found, distance in parallel_map(search, batches, n_jobs=n_jobs):
            worst = distances[rows].argmax(axis=1)
            is_new = (neighbours[rows] != found[:, None]).all(axis=1)
            better = is_new & (distance < distances[rows, worst])
            neighbours[rows[better], worst[better]] = found[better]
            distances[rows[better], worst[better]] = distance[better]
    return neighbours


def _leaves(descriptors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The descriptors in each leaf of one tree, (leaves, size). A few come twice, as padding."""
    count = len(descriptors)
    depth = ((count - 1) // _LEAF).bit_length()
    order = (np.arange(-(-count // 2**depth) * 2**depth, dtype=np.int32) % count)[None]
    for direction in _directions(rng, depth):
        # Whole numbers, so that the result is the same on every processor.
        parts = np.split(descriptors, range(_ROWS_AT_ONCE, count, _ROWS_AT_ONCE))
        along = np.concatenate([part.astype(np.float32) @ direction for part in parts])
        half = order.shape[1] // 2
        halves = np.argpartition(along[order], half, axis=1)
        order = np.take_along_axis(order, halves, axis=1).reshape(-1, half)
    return order


def _directions(rng: np.random.Generator, count: int) -> Iterator[np.ndarray]:
    """Random directions that are nearly at right angles to each other."""
    basis = np.linalg.qr(rng.normal(size=(DIMENSIONS, DIMENSIONS)))[0]
    return iter(np.rint(1000 * basis[:count]).astype(np.float32))


def _nearest_in_leaves(
    descriptors: np.ndarray, owners: np.ndarray, leaves: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The descriptors of these leaves, the nearest to each in another image, and how far it is."""
    nearest, distance = [], []
    for rows in np.split(leaves, range(_LEAVES_AT_ONCE, len(leaves), _LEAVES_AT_ONCE)):
        points = descriptors[rows].astype(np.float32)
        lengths = np.einsum("lij,lij->li", points, points)
        distances = points @ (-2 * points).mT
        distances += lengths[:, None, :]
        distances[owners[rows][:, :, None] == owners[rows][:, None, :]] = np.inf
        best = distances.argmin(axis=2)
        nearest.append(np.take_along_axis(rows, best, axis=1))
        distance.append(np.take_along_axis(distances, best[..., None], axis=2)[..., 0] + lengths)
    return leaves.ravel(), np.concatenate(nearest).ravel(), np.concatenate(distance).ravel()
