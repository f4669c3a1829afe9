"""Scoring star models: a root, and parts an octave finer that move at a quadratic cost.

A root alone says little, so the cascade first ranks every position by the root with its parts
folded in, at rest and at the root's resolution. Then it scores one part after another in place of
its folded form, at a shrinking share of the best positions so far. Its thresholds are thus
quantiles, which need no training images. Parts are placed by 8-bit estimates, and then scored
exactly where they lie.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dpmbias.features._hog.pyramid import Pyramid
from dpmbias.features._scoring import _scan
from dpmbias.features._scoring.filter_bank import Hits
from dpmbias.features._scoring.filters import filters_of, levels_of

# The shares of a component's positions at which the first part is scored, the second, and so on.
# Chosen from the ranks of true detections on VOC2007's val split.
_SHARES = np.array([0.04, 0.03, 0.018, 0.011, 0.007, 0.005, 0.004, 0.003])
_FOLDED_WEIGHT = 0.4
_FEWEST = 64
# For `_folded`: a photo's mean HOG cell, and what a part gains by moving, in units of its norm.
_MEAN_CELL = np.repeat([0.11, 0.19, 0.24, 0], [18, 9, 4, 1])
_MOVE_GAIN = 0.3
_ESTIMATE_MARGIN = 0.1
_KEY_STRIDES = np.array([1 << 50, 1 << 28, 1 << 6, 1])


class Star(NamedTuple):
    """One component under one weight vector."""

    root: np.ndarray
    intercept: float
    parts: np.ndarray  # parts × rows × columns × 32
    anchors: np.ndarray  # sides × parts × (row, column), in fine cells from the root's corner
    costs: np.ndarray  # parts × 4, which multiply dy², dy, dx² and dx
    finest_offset: float  # added to the score in the finest octave of roots


def levels_per_octave(pyramid: Pyramid) -> int:
    return int(np.count_nonzero(pyramid.scales > pyramid.scales[0] * 0.500001))


def part_corners(places: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """Where parts at rest lie in their unpadded level, given unpadded roots (n × 5).

    Both levels lack a ring of one cell, so a root's cell c starts at the fine cell 2c + 1.
    """
    return 2 * places[:, None, 1:3] + 1 + anchors


class StarBank:
    """`stars[k][c]` is component c under vector k; a position scores the best vector and side.

    Roots may reach `overhangs` cells into the padding, and parts `padding` cells. A pyramid's
    first octave is for parts alone. The cascade spares the coarsest `unpruned` share of positions.
    """

    def __init__(
        self,
        stars: Sequence[Sequence[Star]],
        overhangs: np.ndarray,
        padding: tuple[int, int],
        *,
        cascade: bool = True,
        unpruned: float = 0,
    ) -> None:
        self._cascade, self._unpruned = cascade, unpruned
        self._components = [
            _Component(star, c, overhangs[c].tolist(), padding)
            for its in stars
            for c, star in enumerate(its)
        ]

    def scan(
        self, pyramid: Pyramid, threshold: float, *, peaks: bool = False, rivals: float = 0
    ) -> Hits:
        """As `FilterBank.scan`, with the parts' moves."""
        found, threshold = [], threshold - rivals
        for each in self._components:
            ranks, shapes = each.ranks(pyramid)
            total = int(len(ranks) * (1 - self._unpruned)) if self._cascade else 0
            if total:
                places = each.places(pyramid, shapes, _best(ranks[:total], _beam(0, total)))
                found.append(each.score(pyramid, places, threshold, total, exact=False))
            if total < len(ranks) or not total:
                places = each.places(pyramid, shapes, np.arange(total, len(ranks)))
                found.append(each.score(pyramid, places, threshold, None, exact=not self._cascade))
        return _best_of_each(_joined(found), peaks)

    def score(self, pyramid: Pyramid, places: np.ndarray) -> Hits:
        """Both sides of `places` (n × 4, padded and in order of level)."""
        both = np.column_stack([places.repeat(2, axis=0), np.tile([0, 1], len(places))])
        both = both.astype(np.int32)
        return _joined(
            [
                each.score(pyramid, its, -np.inf, None, exact=not self._cascade)
                for each in self._components
                if len(its := both[both[:, 3] == each.number])
            ]
        )


class _Component:
    """A `Star` as the kernels take it."""

    def __init__(
        self, star: Star, number: int, overhang: list[int], padding: tuple[int, int]
    ) -> None:
        self.number, self._overhang, self._padding = number, overhang, padding
        self._parts = filters_of(star.parts, 0, signed=False)
        self._anchors, self._offset = star.anchors.astype(np.int64, "C"), star.finest_offset
        self._costs = np.array([star.costs, star.costs * [1, 1, 1, -1]], np.float32)
        strengths = np.square(star.parts).sum(axis=(1, 2, 3))
        self._strongest_first = np.argsort(-strengths, kind="stable").tolist()
        # At each stage, the root with the parts that are yet to be scored; in the end, with none.
        self._folded = [
            filters_of(
                _folded(star, self._strongest_first[stage:])[None], star.intercept, signed=False
            )
            for stage in range(len(strengths) + 1)
        ]

    def ranks(self, pyramid: Pyramid) -> tuple[np.ndarray, np.ndarray]:
        """The folded root's estimates, by level, row, column and side; and each level's shape."""
        first = levels_per_octave(pyramid)
        return _scan.estimates(levels_of(pyramid), self._folded[0], first, *self._overhang)

    def places(self, pyramid: Pyramid, shapes: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """Those of the `chosen` indices into `ranks`."""
        rows, columns = self._overhang
        sizes = shapes.prod(axis=1)
        ends, places = sizes.cumsum(), np.empty((len(chosen), 5), np.int32)
        places[:, 0] = levels = ends.searchsorted(chosen >> 1, side="right")
        places[:, 1], places[:, 2] = divmod(
            (chosen >> 1) - (ends - sizes)[levels], shapes[levels, 1]
        )
        places[:, 1:3] += [pyramid.padding[0] - rows, pyramid.padding[1] - columns]
        places[:, 3], places[:, 4] = self.number, chosen & 1
        return places

    def score(
        self, pyramid: Pyramid, places: np.ndarray, threshold: float, total: int | None, exact: bool
    ) -> Hits:
        """Those of `places` that pass, pruned to shares of `total` if that is given."""
        levels, interval = levels_of(pyramid), levels_per_octave(pyramid)
        scores = (self._offset * (places[:, 0] < 2 * interval)).astype(np.float32)
        offsets, alive = scores.copy(), np.arange(len(places))
        moves = np.zeros((len(places), len(self._strongest_first), 2), np.int8)
        star = self._parts, self._anchors, self._costs, interval, self._padding
        placer = _scan.Placer(levels, *star, places, scores, moves)
        for stage, part in enumerate(self._strongest_first):
            if total and _beam(stage, total) < len(alive):
                rest = _scan.responses(levels, self._folded[stage], places[alive])[:, 0]
                alive = alive[_best(scores[alive] + rest, _beam(stage, total))]
            placer.place(part, alive, exact)
        roots = _scan.responses(levels, self._folded[-1], places[alive])[:, 0]
        near = scores[alive] + roots > threshold - _ESTIMATE_MARGIN
        alive, roots = alive[near], roots[near]
        scores = roots + (scores[alive] if exact else offsets[alive] + placer.exact_scores(alive))
        return Hits(places[alive], scores, moves[alive]).take(scores >= threshold)


def _best(scores: np.ndarray, count: int) -> np.ndarray:
    """The indices of the `count` highest scores, in rising order."""
    if count >= len(scores):
        return np.arange(len(scores))
    least = np.partition(scores, -count)[-count]
    chosen = scores > least
    chosen[np.flatnonzero(scores == least)[: count - np.count_nonzero(chosen)]] = True
    return np.flatnonzero(chosen)


def _beam(stage: int, total: int) -> int:
    return max(int(_SHARES[min(stage, len(_SHARES) - 1)] * total), _FEWEST)


def _folded(star: Star, parts: Sequence[int]) -> np.ndarray:
    """A template whose response is a guess at that of the root and these parts together.

    A root's cell stands in for the four fine cells in it. Outside the image, a part loses its
    response to ordinary texture and what it gains by moving, and has its truncation weights.
    """
    rows, columns, channels = star.root.shape
    fine = np.zeros((2 * rows, 2 * columns, channels))
    for part, (top, left) in zip(star.parts[parts], star.anchors[0, parts], strict=True):
        guess, gain = _FOLDED_WEIGHT * part, _MOVE_GAIN * np.linalg.norm(part[..., :-1])
        usual = (1 - _FOLDED_WEIGHT) * part @ _MEAN_CELL + gain / part[..., 0].size
        guess[..., -1] = part[..., -1] - usual
        fine[top : top + part.shape[0], left : left + part.shape[1]] += guess
    return star.root + fine.reshape(rows, 2, columns, 2, channels).sum(axis=(1, 3))


def _joined(parts: Sequence[Hits]) -> Hits:
    names = ("places", "scores", "moves")
    return Hits(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))


def _best_of_each(hits: Hits, peaks: bool) -> Hits:
    """One hit for each position and component; with `peaks`, only if no neighbour is better."""
    keys = hits.places[:, :4] @ _KEY_STRIDES
    order = np.lexsort((-hits.scores, keys))
    keys, firsts = np.unique(keys[order], return_index=True)
    hits = hits.take(order[firsts])
    if not peaks:
        return hits
    steps = (np.indices((3, 3)).reshape(2, -1).T - 1) @ _KEY_STRIDES[1:3]
    around = keys[:, None] + steps
    nearest = keys.searchsorted(around).clip(max=len(keys) - 1)
    beaten = (keys[nearest] == around) & (hits.scores[nearest] > hits.scores[:, None])
    return hits.take(~beaten.any(axis=1))
