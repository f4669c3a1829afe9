"""Which images are the same picture, and which belong together.

Thumbnails, keypoints and names each propose a few pairs for an image, so the work is linear however
alike the images are. Every pair is then aligned, and judged by its pixels.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations, compress, pairwise

import numpy as np

from dpmbias.curation._duplicates.duplicates import Duplicates, frame_counts
from dpmbias.curation._duplicates.forest import sharing_keypoints
from dpmbias.curation._duplicates.graph import Graph, connected, repeated
from dpmbias.curation._duplicates.images import Images, Pair, serial_opencv
from dpmbias.curation._duplicates.links import Likeness
from dpmbias.curation._duplicates.names import sharing_a_source
from dpmbias.curation._duplicates.thumbnails import lookalikes
from dpmbias.data import Sample, original

_ALWAYS_COMPARED = 2  # of the pairs proposed for an image; the rest only if they are still apart
_ROUNDS = (0, _ALWAYS_COMPARED, 4, 8)  # the ranks at which each round of comparing starts
_MOST_FAILURES = 2  # of both images, after which a later pair is not compared
_MOST_FULLY_COMPARED = 8  # images of a scene, for all their pairs to be compared
_NAMESAKES_TRIED = 3  # for each file
_LEAST_CONFIRMED = 0.3  # share of a dataset's namesakes, for the rest to be in doubt
_FRAMES_OF_A_CAMERA = 4  # from one viewpoint, for them to be compared closely
_MOST_VERSIONS = 30  # pictures of a scene that still count as near duplicates


@serial_opencv()
def find_duplicates(samples: Sequence[Sample], *, n_jobs: int | None = None) -> Duplicates:
    """Search the samples' images. One that can't be read is a duplicate of nothing."""
    images = Images([original(sample) for sample in samples], n_jobs)
    graph, readable = Graph(images), images.readable
    distinct = np.unique(images.files[readable])
    if len(distinct) > 1:
        _compare_lookalikes(graph, distinct)
    graph.join_identical()
    neighbours, clips = graph.frames(np.flatnonzero(readable).tolist())
    sources, in_doubt = _sources(graph, readable)
    graph.compare(_pairs_of_small_scenes(graph), "confirming copies")
    viewpoints = graph.joined(graph.pairs(Likeness.SIMILAR, lambda link: link.turn == 0))
    graph.set_cameras(frame_counts(viewpoints, sources[graph.identical]) >= _FRAMES_OF_A_CAMERA)

    same_source = list(enumerate(sources.tolist()))
    in_clips = [pair for clip in clips for pair in pairwise(clip)]
    by_name = same_source + in_doubt + neighbours + in_clips
    return Duplicates(
        graph=graph,
        readable=readable,
        copies=graph.joined(graph.pairs(Likeness.SAME, lambda link: link.is_copy)),
        sources=sources,
        versions=_versions(graph, same_source),
        groups=graph.joined(graph.pairs(Likeness.SIMILAR) + by_name),
        viewpoints=viewpoints,
    )


def _compare_lookalikes(graph: Graph, positions: np.ndarray) -> None:
    """Compare the pairs that thumbnails propose, and then those that keypoints do."""
    images = graph.images

    def by_thumbnails(chosen: np.ndarray) -> np.ndarray:
        def read(rows: np.ndarray) -> np.ndarray:
            return np.array([summary.thumbnail for summary in images.summaries(chosen[rows])])

        return lookalikes(len(chosen), read)

    def by_keypoints(chosen: np.ndarray) -> np.ndarray:
        keypoints = (summary.keypoints for summary in images.summaries(chosen))
        return sharing_keypoints(keypoints, images.n_jobs)

    alike = images.proposed(by_thumbnails, "thumbnails", positions)
    _compare_by_rank(graph, positions[alike[:, :2]], _ranks(alike[:, :2]))
    # Whole copies would take all of each other's votes, so only the first of them is indexed.
    firsts = graph.joined(graph.pairs(Likeness.SAME, lambda link: link.turn is not None))
    positions = positions[firsts[positions] == positions]
    sharing = images.proposed(by_keypoints, "keypoints", positions)
    _compare_by_rank(graph, positions[sharing[:, :2]], sharing[:, 2])


def _ranks(pairs: np.ndarray) -> np.ndarray:
    """For each of the (k, 2) pairs, how many earlier ones hold its less often seen image."""
    images = pairs.ravel()
    order = np.argsort(images, kind="stable")
    earlier = np.empty(len(images), int)
    earlier[order] = np.arange(len(images)) - np.searchsorted(images[order], images[order])
    return earlier.reshape(-1, 2).min(axis=1)


def _compare_by_rank(graph: Graph, pairs: np.ndarray, ranks: np.ndarray) -> None:
    for start, stop in pairwise(_ROUNDS):
        chosen = pairs[(start <= ranks) & (ranks < stop)]
        if start >= _ALWAYS_COMPARED:
            scenes = graph.joined(graph.pairs(Likeness.CHANGED))
            failed = [pair for pair in graph.links if scenes[pair[0]] != scenes[pair[1]]]
            failures = np.bincount(np.array(failed, int).ravel(), minlength=len(scenes))
            is_apart = scenes[chosen[:, 0]] != scenes[chosen[:, 1]]
            chosen = chosen[is_apart & (failures[chosen].min(axis=1) < _MOST_FAILURES)]
        graph.compare(chosen.tolist(), "confirming copies")


def _pairs_of_small_scenes(graph: Graph) -> list[Pair]:
    """Being the same picture is not transitive, so each pair needs its own verdict."""
    scenes = repeated(graph.joined(graph.pairs(Likeness.CHANGED)))
    distinct = (np.unique(graph.identical[scene]).tolist() for scene in scenes)
    small = (its for its in distinct if len(its) <= _MOST_FULLY_COMPARED)
    return [pair for its in small for pair in combinations(its, 2)]


def _sources(graph: Graph, readable: np.ndarray) -> tuple[np.ndarray, list[Pair]]:
    """(n,) sets of files whose names give one source, as their pixels allow; and pairs in doubt.

    Where the pixels confirm many of a dataset's names, the rest may only be changed too much.
    """
    samples = graph.images.samples
    proposed = []
    for namesakes in sharing_a_source(samples):
        files = [position for position in namesakes if readable[position]]
        for index, position in enumerate(files):
            proposed += [(earlier, position) for earlier in files[:index][-_NAMESAKES_TRIED:]]
    scenes = graph.joined(graph.pairs(Likeness.CHANGED))
    graph.compare(pair for pair in proposed if scenes[pair[0]] != scenes[pair[1]])
    confirmed = [(a, b) for a, b in proposed if scenes[a] == scenes[b] or graph.likeness(a, b)]
    sources = connected(len(samples), confirmed)
    # Two datasets often have the same names for other photos. Inside one, it is worth more work.
    by_dataset, unconfirmed = defaultdict(list), []
    for one, other in proposed:
        if samples[one].dataset == samples[other].dataset:
            by_dataset[samples[one].dataset].append((one, other))
            if sources[one] != sources[other]:
                unconfirmed.append((one, other))
    confirmed += compress(unconfirmed, graph.images.may_share_a_source(unconfirmed))
    sources, in_doubt = connected(len(samples), confirmed), []
    for pairs in by_dataset.values():
        if np.mean([sources[one] == sources[other] for one, other in pairs]) >= _LEAST_CONFIRMED:
            in_doubt += pairs
    return sources, in_doubt


def _versions(graph: Graph, same_source: list[Pair]) -> np.ndarray:
    """(n,) sets of near duplicates. A scene of many pictures falls into those pictures."""
    whole = graph.pairs(Likeness.SAME, lambda link: link.turn is not None)
    pictures = graph.joined(whole + same_source)
    scenes = graph.joined(graph.pairs(Likeness.CHANGED) + same_source)
    counts = np.bincount(scenes[np.unique(pictures)], minlength=len(scenes))
    return np.where(counts[scenes] > _MOST_VERSIONS, pictures, scenes)
