"""Cutting one long clip into a run of frames for each split."""

import numpy as np

from dpmbias.curation._duplicates.duplicates import Duplicates, way_to_leak
from dpmbias.curation._duplicates.graph import from_end_to_end
from dpmbias.curation._duplicates.links import Likeness
from dpmbias.curation._duplicates.names import Frame, frame_of
from dpmbias.curation._merge_plan.entry import TEST, TRAIN, VAL
from dpmbias.curation._merge_plan.keeping import LEAST_OVERLAP

GAP = -2
"""The side of a frame between two runs."""

_GAP_SHARE = 0.03  # of the clip's frames
_LONGEST_GAP = 60  # frames
_LEEWAY = 0.5  # share of its length by which a run may grow or shrink, to end where a shot does


def cut_into_runs(
    found: Duplicates, clip: np.ndarray, whole: np.ndarray, lengths: np.ndarray, *, with_gap: bool
) -> np.ndarray | None:
    """A side for each image of the `clip`, or None if it can't be cut.

    The val and test runs come last, with about these `lengths` (3,). Images that share a number
    in `whole` (n,) stay in one run.
    """
    order = _in_order(found, clip, whole)
    may_cut = np.flatnonzero(whole[order[1:]] != whole[order[:-1]]) + 1
    crossings = _crossings(found, order)
    gap = int(np.clip(round(_GAP_SHARE * len(clip)), 1, _LONGEST_GAP)) if with_gap else 0
    sides, end = np.full(len(order), TRAIN), len(order)
    for side in (TEST, VAL):
        cuts = may_cut[may_cut < end]
        if lengths[side] <= 0 or len(cuts) == 0:
            continue
        misses = np.abs(end - cuts - lengths[side])
        is_clean = (crossings[cuts] == 0) & (misses <= _LEEWAY * lengths[side])
        start = cuts[np.lexsort((misses, ~is_clean))[0]]
        sides[start:end] = side
        end = max(1, start - gap) if crossings[start] else start
        sides[end:start] = GAP
    held_out = order[sides > TRAIN]
    if len(held_out) == 0 or _touch(found, clip, order[0], held_out[0]):
        return None  # Nothing would be left to train on: these are versions of one picture.
    return sides[np.argsort(order)]


def _touch(found: Duplicates, clip: np.ndarray, one: int, other: int) -> bool:
    found.graph.compare([(one, other)])
    is_camera = found.of_fixed_cameras(np.isin(np.arange(len(found.groups)), clip))
    link = found.graph.known(one, other)
    return way_to_leak(link, is_camera[one] or is_camera[other], LEAST_OVERLAP) is not None


def _in_order(found: Duplicates, clip: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """The frames by their numbers, if those follow the film; or else by what they share."""
    graph, samples = found.graph, found.graph.images.samples
    scene = np.flatnonzero(np.isin(found.groups, found.groups[clip])).tolist()
    neighbours, _ = graph.frames(scene)
    if 2 * len({position for pair in neighbours for position in pair}) >= len(scene):
        order = sorted(clip.tolist(), key=lambda p: frame_of(samples[p]) or Frame((), p))
    else:
        pairs = graph.pairs(Likeness.SIMILAR) + [(p, int(found.identical[p])) for p in scene]
        ranks = {p: rank for rank, p in enumerate(from_end_to_end(len(whole), pairs, clip[0]))}
        order = sorted(clip.tolist(), key=lambda p: ranks.get(p, len(ranks)))
    starts: dict[int, int] = {}
    return np.array(sorted(order, key=lambda p: starts.setdefault(whole[p], len(starts))))


def _crossings(found: Duplicates, order: np.ndarray) -> np.ndarray:
    """For each frame, how many links lead from an earlier one to it or to a later one.

    A frame that is not in `order`, since it is a copy, has the place of its picture.
    """
    places = np.full(len(found.groups), -1)
    places[found.copies[order]] = np.arange(len(order))
    places = places[found.copies]
    places[found.identical[order]] = np.arange(len(order))
    pairs = np.array(found.graph.pairs(Likeness.FAINT), int).reshape(-1, 2)
    ends = np.sort(places[pairs], axis=1)
    first, last = ends[ends[:, 0] >= 0].T + 1
    count = len(order) + 1
    return np.cumsum(np.bincount(first, minlength=count) - np.bincount(last, minlength=count))
