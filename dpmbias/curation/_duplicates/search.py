"""Which images are the same picture, and which belong together.

Thumbnails, keypoints and names each propose a few pairs for an image, so the work is linear however
alike the images are. Every pair is then aligned, and judged by its pixels.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations, pairwise

import numpy as np

from dpmbias._parallel import parallel_map
from dpmbias.curation._duplicates.duplicates import Duplicates, frame_counts
from dpmbias.curation._duplicates.forest import sharing_keypoints
from dpmbias.curation._duplicates.graph import Graph, Pair, connected, repeated, serial_opencv
from dpmbias.curation._duplicates.links import Likeness
from dpmbias.curation._duplicates.matcher import Matcher
from dpmbias.curation._duplicates.names import sharing_a_source
from dpmbias.curation._duplicates.summary import ImageSummary, summarise
from dpmbias.curation._duplicates.thumbnails import lookalikes
from dpmbias.data import Sample, original

_ALWAYS_COMPARED = 2  # of the pairs proposed for an image; the rest only if they are still apart
_ROUNDS = (0, _ALWAYS_COMPARED, 4, 8)  # the ranks at which each round of comparing starts
_MOST_FAILURES = 2  # of both images, after which a later pair is not compared
_MOST_FULLY_COMPARED = 8  # images of a scene, for all their pairs to be compared
_NAMESAKES_TRIED = 3  # for each file
_SECOND_LOOK = 192  # pixels; the side at which files of one name are compared again
_LEAST_CONTRAST = 4.0  # standard deviation in grey levels, for pixels to refute a name
_LEAST_CONFIRMED = 0.3  # share of a dataset's namesakes, for the rest to be in doubt
_FRAMES_OF_A_CAMERA = 4  # from one viewpoint, for them to be compared closely
_MOST_VERSIONS = 30  # pictures of a scene that still count as near duplicates


@serial_opencv()
def find_duplicates(samples: Sequence[Sample], *, n_jobs: int | None = None) -> Duplicates:
    """Search the samples' images. One that can't be read is a duplicate of nothing."""
    samples = [original(sample) for sample in samples]
    summaries = list(parallel_map(summarise, samples, n_jobs=n_jobs, description="reading images"))
    readable = np.array([summary is not None for summary in summaries], bool)
    files = np.arange(len(samples))
    first_with: dict[bytes, int] = {}
    for position, summary in enumerate(summaries):
        if summary is not None:
            files[position] = first_with.setdefault(summary.digest, position)
    graph = Graph(Matcher(samples, summaries), files, n_jobs)
    distinct = {p: summary for p in first_with.values() if (summary := summaries[p]) is not None}
    if len(distinct) > 1:
        _compare_lookalikes(graph, distinct, n_jobs)
    graph.join_identical()
    neighbours, clips = graph.frames(np.flatnonzero(readable).tolist())
    sources, in_doubt = _sources(graph, readable)
    graph.compare(_pairs_of_small_scenes(graph), "confirming copies")
    viewpoints = graph.joined(graph.pairs(Likeness.SIMILAR, lambda link: link.turn == 0))
    graph.set_cameras(frame_counts(viewpoints, sources[graph.identical]) >= _FRAMES_OF_A_CAMERA)
    graph.matcher = Matcher(samples)  # The summaries are let go.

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


def _compare_lookalikes(
    graph: Graph, summaries: dict[int, ImageSummary], n_jobs: int | None
) -> None:
    """Compare the pairs that thumbnails propose, and then those that keypoints do."""
    positions = np.array(list(summaries))
    alike = lookalikes(np.array([summary.thumbnail for summary in summaries.values()]))
    _compare_by_rank(graph, positions[alike[:, :2]], _ranks(alike[:, :2]))
    # Whole copies would take all of each other's votes, so only the first of them is indexed.
    firsts = graph.joined(graph.pairs(Likeness.SAME, lambda link: link.turn is not None))
    positions = positions[firsts[positions] == positions]
    sharing = sharing_keypoints([summaries[p].keypoints for p in positions.tolist()], n_jobs)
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
    samples = graph.matcher.samples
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
    by_dataset, closer = defaultdict(list), Matcher(samples, side=_SECOND_LOOK)
    for one, other in proposed:
        if samples[one].dataset != samples[other].dataset:
            continue
        by_dataset[samples[one].dataset].append((one, other))
        if sources[one] != sources[other]:
            is_plain = _is_plain(graph.matcher, one) or _is_plain(graph.matcher, other)
            if is_plain or closer.link(one, other) is not None:
                confirmed.append((one, other))
    sources, in_doubt = connected(len(samples), confirmed), []
    for pairs in by_dataset.values():
        if np.mean([sources[one] == sources[other] for one, other in pairs]) >= _LEAST_CONFIRMED:
            in_doubt += pairs
    return sources, in_doubt


def _is_plain(matcher: Matcher, position: int) -> bool:
    view = matcher.view(position)
    return view is not None and view.grey[view.content > 0].std() < _LEAST_CONTRAST


def _versions(graph: Graph, same_source: list[Pair]) -> np.ndarray:
    """(n,) sets of near duplicates. A scene of many pictures falls into those pictures."""
    whole = graph.pairs(Likeness.SAME, lambda link: link.turn is not None)
    pictures = graph.joined(whole + same_source)
    scenes = graph.joined(graph.pairs(Likeness.CHANGED) + same_source)
    counts = np.bincount(scenes[np.unique(pictures)], minlength=len(scenes))
    return np.where(counts[scenes] > _MOST_VERSIONS, pictures, scenes)
