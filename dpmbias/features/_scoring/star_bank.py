"""Scoring star models: a root, and parts an octave finer that move at a quadratic cost.

A root alone says little, so the cascade first ranks every position by the root with its parts
folded in, at rest and at the root's resolution. Then it scores one part after another, at a
shrinking share of the best positions so far. Its thresholds are thus quantiles, which need no
training images.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dpmbias.features._hog._hog import aligned_floats
from dpmbias.features._hog.hog import FEATURES, mirror_hog
from dpmbias.features._hog.pyramid import Pyramid
from dpmbias.features._scoring import _scan
from dpmbias.features._scoring.byte_windows import score_windows
from dpmbias.features._scoring.filter_bank import FilterBank, Hits
from dpmbias.features._simd import path_index

# The shares of a component's positions at which the first part is scored, the second, and so on.
# Chosen from the ranks of true detections on VOC2007's val split.
_SHARES = np.array([0.03, 0.012, 0.006, 0.004, 0.003, 0.002])
_FOLDED_WEIGHT = 0.3
_FEWEST = 64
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
    first octave is for parts alone.
    """

    def __init__(
        self,
        stars: Sequence[Sequence[Star]],
        overhangs: np.ndarray,
        padding: tuple[int, int],
        *,
        cascade: bool = True,
    ) -> None:
        self._stars, self._padding, self._cascade = stars, padding, cascade
        self._folded = [
            FilterBank([_folded(star)[None] for star in its], [[0.0]] * len(its), overhangs)
            for its in stars
        ]
        self._taps = {id(star): _both_sides(star.parts) for its in stars for star in its}

    def scan(self, pyramid: Pyramid, threshold: float, *, peaks: bool = False) -> Hits:
        """As `FilterBank.scan`, with the parts' moves."""
        table = pyramid._table.copy()
        table[: levels_per_octave(pyramid)] = -1, 0, 0
        found = []
        for stars, bank in zip(self._stars, self._folded, strict=True):
            ranked = bank.scan(replace(pyramid, _table=table), -np.inf)
            for component, star in enumerate(stars):
                its = np.flatnonzero(ranked.places[:, 3] == component)
                total = 2 * len(its) if self._cascade else None
                if total:
                    its = its[_best(ranked.scores[its], _beam(0, total) // 2)]
                hits = self._score(star, ranked.places[its], pyramid, total)
                found.append(hits.take((hits.scores >= threshold) & (hits.scores > -np.inf)))
        return _best_of_each(_joined(found), peaks)

    def score(self, pyramid: Pyramid, places: np.ndarray) -> Hits:
        """Both sides of `places` (n × 4, padded and in order of level), under the first vector."""
        places = np.pad(places, ((0, 0), (0, 1))).astype(np.int32)
        stars = enumerate(self._stars[0])
        return _joined([self._score(s, places[places[:, 3] == c], pyramid, None) for c, s in stars])

    def _score(self, star: Star, places: np.ndarray, pyramid: Pyramid, total: int | None) -> Hits:
        """Both sides of `places`, pruned to shares of `total` if that is given."""
        interval, count = levels_per_octave(pyramid), len(star.parts)
        skip = np.subtract(pyramid.padding, self._padding)
        if skip.min() < 0:
            raise ValueError(f"the pyramid needs a padding of {self._padding}")
        shapes = np.broadcast_to(star.root.shape[:2], (len(places), 2)).copy()
        windows = _scan.locate(pyramid._table, places, shapes, FEATURES)
        scores = score_windows(pyramid._block, windows, star.root).T.ravel()
        # Each side's positions are adjacent and in order of level, and stay so.
        places = np.tile(places, (2, 1))
        places[:, 4] = np.repeat([0, 1], len(windows))
        scores += star.intercept + star.finest_offset * (places[:, 0] < 2 * interval)
        moves = np.zeros((count, len(scores), 2), np.int8)
        strongest_first = np.argsort(-np.square(star.parts).sum(axis=(1, 2, 3)), kind="stable")
        for stage, part in enumerate(strongest_first):
            if total and _beam(stage, total) < len(scores):
                alive = _best(scores, _beam(stage, total))
                places, scores, moves = places[alive], scores[alive], moves.take(alive, axis=1)
            unpadded = places - [0, *pyramid.padding, 0, 0]
            corners = part_corners(unpadded, star.anchors[places[:, 4], part, None])[:, 0]
            corners, levels = (corners + self._padding).astype(np.int32), places[:, 0] - interval
            plain = np.searchsorted(places[:, 4], 1)
            for side, its in enumerate((slice(plain), slice(plain, None))):
                costs = (star.costs[part] * [1, 1, 1, 1 - 2 * side]).astype(np.float32)
                _scan.place_part(
                    path_index(),
                    pyramid._block,
                    pyramid._table,
                    skip[0],
                    skip[1],
                    self._taps[id(star)][side, part],
                    costs,
                    levels[its],
                    corners[its],
                    scores[its],
                    moves[part, its],
                )
        return Hits(places, scores, moves.swapaxes(0, 1))


def _both_sides(parts: np.ndarray) -> np.ndarray:
    taps = aligned_floats(2 * parts.size).reshape(2, *parts.shape)
    taps[0], taps[1] = parts, mirror_hog(parts)
    return taps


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


def _folded(star: Star) -> np.ndarray:
    """A root's cell stands in for the four fine cells in it."""
    rows, columns, channels = star.root.shape
    fine = np.zeros((2 * rows, 2 * columns, channels))
    for part, (top, left) in zip(star.parts, star.anchors[0], strict=True):
        fine[top : top + part.shape[0], left : left + part.shape[1]] += part
    return star.root + _FOLDED_WEIGHT * fine.reshape(rows, 2, columns, 2, channels).sum(axis=(1, 3))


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
