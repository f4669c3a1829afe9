"""Pairs of images that share keypoints, with bounded work and memory for each keypoint.

Each tree of a forest halves all the descriptors along random directions until a few hundred are
left, and those are compared with each other. A keypoint's nearest neighbours vote for their images.

The keypoints stay in temporary files, in blocks of images. A tree's first levels sort each block
into branches. A branch, gathered from all the blocks, is small enough to search in memory.
"""

from collections.abc import Iterable
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from dpmbias._parallel import parallel_map, worker_count
from dpmbias._progress import progress
from dpmbias.curation._duplicates.align import MOST_DISTANCE, turns
from dpmbias.curation._duplicates.keypoints import DIMENSIONS, MIRROR, STEPS, Keypoints
from dpmbias.curation._duplicates.scratch import ScratchArray, scratch_array
from dpmbias.features import nearest_in_tree

_TREES = 8
_NEIGHBOURS = 4  # that are kept for each keypoint
_TURN_BINS = 8
_LEAST_VOTES = 3  # for one image and one turn
_PAIRS_PER_IMAGE = 8
_IMAGES_PER_BLOCK = 512
_BRANCH_SIZE = 2**16  # keypoints, about which a branch holds at most
_MOST_BRANCH_LEVELS = 8  # Then branches grow instead, since each reads from every block.
_MOST_THREADS = 8  # Each holds a branch.
_SAMPLE_BITS = 8  # One keypoint in 2**8 helps to place the cuts between branches.
_VOTERS_AT_ONCE = 128  # images

# A keypoint's label holds, from its lowest bit: its angle, whether it was mirrored, its number in
# its image, and that image. A match is a neighbour's label, under the squared distance to it.
_MIRROR_BIT = 8
_NUMBER_BIT = 9
_IMAGE_BIT = 16
_DISTANCE_BIT = 47
_NO_MATCH = np.iinfo(np.int64).max
_POINT = np.dtype([("descriptor", np.int8, DIMENSIONS), ("label", np.int64)])


class _Points(NamedTuple):
    """All keypoints, the rows at which each block starts and stops, and a sample of descriptors."""

    file: ScratchArray
    blocks: list[tuple[int, int]]
    sample: np.ndarray

    @property
    def rows(self) -> int:
        return self.blocks[-1][1]


def sharing_keypoints(images: Iterable[Keypoints], n_jobs: int | None) -> np.ndarray:
    """Rows (k, 3) of an image, another that may show the same, and that one's rank, from 0."""
    n_jobs = min(worker_count(n_jobs), _MOST_THREADS)
    with scratch_array(_POINT) as file, scratch_array(np.int64) as matches:
        points = _stored(images, file)
        with scratch_array(_POINT) as branches:
            for tree in progress(range(_TREES), "matching keypoints", _TREES):
                _search_tree(tree, points, branches, matches, n_jobs)

        def vote(block: tuple[int, int]) -> np.ndarray:
            start, stop = block
            firsts = (tree * points.rows for tree in range(_TREES))
            found = np.column_stack([matches.read(row + start, row + stop) for row in firsts])
            return _voted(file.read(start, stop)["label"], found)

        return np.concatenate(list(parallel_map(vote, points.blocks, n_jobs=n_jobs)))


def _stored(images: Iterable[Keypoints], file: ScratchArray) -> _Points:
    edges, samples, remaining = [0], [np.empty((0, DIMENSIONS), np.int8)], iter(images)
    while block := list(islice(remaining, _IMAGES_PER_BLOCK)):
        counts = [len(image.angles) for image in block]
        descriptors = np.concatenate([image.descriptors for image in block])
        # Of a descriptor and its mirror image, only the one with a positive sign here is indexed.
        is_mirrored = descriptors[:, MIRROR.argmin()] < 0
        descriptors[is_mirrored] *= MIRROR
        owners = np.repeat(np.arange(len(block)), counts)
        numbers = np.arange(len(owners)) - np.searchsorted(owners, owners)
        owners += (len(edges) - 1) * _IMAGES_PER_BLOCK
        points = np.empty(len(owners), _POINT)
        points["descriptor"] = descriptors
        points["label"] = owners << _IMAGE_BIT | numbers << _NUMBER_BIT | is_mirrored << _MIRROR_BIT
        points["label"] |= np.concatenate([image.angles for image in block])
        file.write(edges[-1], points)
        edges.append(edges[-1] + len(points))
        # Chosen by a hash, so that a few more images hardly move the cuts or change the pairs.
        hashes = descriptors.view(np.uint64)[:, 0] * np.uint64(0x9E3779B97F4A7C15)
        samples.append(descriptors[hashes >> (64 - _SAMPLE_BITS) == 0])
    return _Points(file, list(pairwise(edges)) or [(0, 0)], np.concatenate(samples))


def _search_tree(
    tree: int, points: _Points, branches: ScratchArray, matches: ScratchArray, n_jobs: int | None
) -> None:
    """Write each keypoint's match in this tree. `branches` is room for a copy of the keypoints."""
    basis = np.linalg.qr(np.random.default_rng(tree).normal(size=(DIMENSIONS, DIMENSIONS)))[0]
    directions = np.rint(1000 * basis).astype(np.int16)  # whole, to be alike on every processor
    depth = min((max(points.rows - 1, 0) // _BRANCH_SIZE).bit_length(), _MOST_BRANCH_LEVELS)
    cuts = _cuts(_projected(points.sample, directions[:depth]))
    first_match = tree * points.rows

    def sort(block: tuple[int, int]) -> np.ndarray:
        """Sort a block by branch, and give the row at which each branch starts."""
        rows = points.file.read(*block)
        branch = np.zeros(len(rows), np.intp)
        for along, cut in zip(
            _projected(rows["descriptor"], directions[:depth]), cuts, strict=True
        ):
            branch = 2 * branch + (along > cut[branch])
        order = np.argsort(branch.astype(np.uint8), kind="stable")
        branches.write(block[0], rows.take(order))
        return block[0] + np.cumsum([0, *np.bincount(branch, minlength=2**depth)])

    edges = np.array(list(parallel_map(sort, points.blocks, n_jobs=n_jobs)))

    def search(branch: int) -> None:
        """Put each keypoint's match in the place of its descriptor."""
        runs = edges[:, branch : branch + 2].tolist()
        rows = np.concatenate([branches.read(start, stop).view(np.int64) for start, stop in runs])
        rows = rows.view(_POINT)
        labels = rows["label"].copy()
        nearest, distances = nearest_in_tree(
            rows["descriptor"], labels >> _IMAGE_BIT, directions[depth:]
        )
        found = distances.astype(np.int64) << _DISTANCE_BIT | labels[nearest]
        _first_words(rows)[:] = np.where(distances < MOST_DISTANCE, found, _NO_MATCH)
        for start, stop in runs:
            branches.write(start, rows[: stop - start])
            rows = rows[stop - start :]

    def unsort(block: tuple[int, int]) -> None:
        rows = branches.read(*block)
        order = np.argsort(rows["label"], kind="stable")
        matches.write(first_match + block[0], _first_words(rows)[order])

    list(parallel_map(search, range(2**depth), n_jobs=n_jobs))
    list(parallel_map(unsort, points.blocks, n_jobs=n_jobs))


def _first_words(points: np.ndarray) -> np.ndarray:
    return points.view(np.int64)[:: _POINT.itemsize // 8]


def _projected(descriptors: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """(directions, descriptors). The sums are whole numbers that a float holds exactly."""
    along = np.empty((len(directions), len(descriptors)), np.float32)
    step = 4096  # rows, whose floats stay in the processor's cache
    for start in range(0, len(descriptors), step):
        part = descriptors[start : start + step].astype(np.float32)
        along[:, start : start + step] = directions.astype(np.float32) @ part.T
    return along


def _cuts(projections: np.ndarray) -> list[np.ndarray]:
    """For each level, the median along its direction in each of its nodes."""
    nodes, cuts = [np.arange(projections.shape[1])], []
    for along in projections:
        cuts.append(np.array([np.median(along[node]) if len(node) else 0 for node in nodes], "f4"))
        nodes = [
            node[(along[node] > cut) == is_above]
            for node, cut in zip(nodes, cuts[-1], strict=True)
            for is_above in (False, True)
        ]
    return cuts


def _voted(labels: np.ndarray, matches: np.ndarray) -> np.ndarray:
    """The pairs that some images' keypoints propose, from their matches (keypoints, trees)."""
    owners = labels >> _IMAGE_BIT
    starts = np.flatnonzero(np.diff(owners // _VOTERS_AT_ONCE)) + 1
    pairs = []
    for own, found in zip(np.split(labels, starts), np.split(matches, starts), strict=True):
        found.sort(axis=1)
        is_kept = found != _NO_MATCH
        is_kept[:, 1:] &= found[:, 1:] != found[:, :-1]
        is_kept &= is_kept.cumsum(axis=1, dtype=np.int8) <= _NEIGHBOURS
        here = own.repeat(is_kept.sum(axis=1))
        there = found[is_kept] & (1 << _DISTANCE_BIT) - 1
        is_mirrored = (here ^ there) >> _MIRROR_BIT & 1
        turn = turns(here.astype(np.uint8), there.astype(np.uint8), is_mirrored)
        pairs.append(_most_voted(here >> _IMAGE_BIT, there >> _IMAGE_BIT, is_mirrored, turn))
    return np.concatenate(pairs).astype(np.int32)


def _most_voted(
    first: np.ndarray, second: np.ndarray, is_mirrored: np.ndarray, turn: np.ndarray
) -> np.ndarray:
    """For each of the `first` images, the `second` ones with most matches that agree on a turn."""
    count = second.max(initial=0) + 1
    bins = turn.astype(int) * _TURN_BINS // STEPS
    ballots = ((first * count + second) * 2 + is_mirrored) * _TURN_BINS
    # A match votes in two bins, so that a turn on the border between them loses nothing.
    ballots = np.concatenate([ballots + bins, ballots + (bins + 1) % _TURN_BINS])
    ballots, votes = np.unique(ballots, return_counts=True)
    ballots, votes = ballots[votes >= _LEAST_VOTES], votes[votes >= _LEAST_VOTES]
    ballots = ballots[np.argsort(-votes, kind="stable")]
    pairs, ranks = np.unique(ballots // (2 * _TURN_BINS), return_index=True)
    first, second = np.divmod(pairs[np.lexsort((ranks, pairs // count))], count)
    ranks = np.arange(len(first)) - np.searchsorted(first, first)
    return np.column_stack([first, second, ranks])[ranks < _PAIRS_PER_IMAGE]
