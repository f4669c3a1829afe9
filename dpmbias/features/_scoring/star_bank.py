"""Scoring star models: a root, and parts an octave finer that move at a quadratic cost."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from dpmbias.features._hog.pyramid import Pyramid
from dpmbias.features._scoring import _scan
from dpmbias.features._scoring.cascade import Cascade, Shortlist, Star, levels_per_octave
from dpmbias.features._scoring.filter_bank import Hits
from dpmbias.features._scoring.filters import filters_of, levels_of

_ESTIMATE_MARGIN = 0.1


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
        self, stars: Sequence[Sequence[Star]], overhangs: np.ndarray, padding: tuple[int, int]
    ) -> None:
        self._components = [
            _Component(star, c, overhangs[c].tolist(), padding)
            for its in stars
            for c, star in enumerate(its)
        ]

    @cached_property
    def _cascade(self) -> Cascade:
        components = self._components
        return Cascade([each.star for each in components], [each.overhang for each in components])

    def scan(
        self,
        pyramid: Pyramid,
        threshold: float,
        *,
        peaks: bool = False,
        rivals: float = 0,
        shortlist: Shortlist | None = None,
    ) -> Hits:
        """As `FilterBank.scan`, with the parts' moves."""
        least, exact = threshold - rivals, shortlist is None
        if shortlist is None:
            places = (each.every_place(pyramid) for each in self._components)
        else:
            chosen = self._cascade.candidates(pyramid, least, shortlist)
            places = (chosen[chosen[:, 3] == k] for k in range(len(self._components)))
        pairs = zip(self._components, places, strict=True)
        hits = _joined([each.score(pyramid, its, least, exact) for each, its in pairs])
        by_position = np.lexsort(hits.places.T[[2, 1, 0, 3]])  # component, level, row, column
        return hits.take(by_position).best_at_each_position(least, peaks)

    def score(self, pyramid: Pyramid, places: np.ndarray) -> Hits:
        """Both sides of `places` (n × 4, padded and in order of level)."""
        both = np.column_stack([places.repeat(2, axis=0), np.tile([0, 1], len(places))])
        both = both.astype(np.int32)
        return _joined(
            [
                each.score(pyramid, its, -np.inf, exact=False)
                for each in self._components
                if len(its := both[both[:, 3] == each.number])
            ]
        )


class _Component:
    """A `Star` as the kernels take it."""

    def __init__(
        self, star: Star, number: int, overhang: list[int], padding: tuple[int, int]
    ) -> None:
        self.star, self.number, self.overhang, self._padding = star, number, overhang, padding
        self._root = filters_of(star.root[None], star.intercept, signed=False)
        self._parts = filters_of(star.parts, 0, signed=False)
        self._anchors = star.anchors.astype(np.int64, "C")
        self._costs = np.array([star.costs, star.costs * [1, 1, 1, -1]], np.float32)

    def every_place(self, pyramid: Pyramid) -> np.ndarray:
        margin = np.subtract(pyramid.padding, self.overhang)
        places = [np.empty((0, 5), np.int32)]
        for level in range(levels_per_octave(pyramid), len(pyramid)):
            cells = np.array(pyramid[level].shape[:2])
            if (cells > 2 * np.array(pyramid.padding)).all():
                rows, columns = (cells - 2 * margin - self.star.root.shape[:2] + 1).clip(0)
                grid = np.indices((1, rows, columns, 1, 2), np.int32).reshape(5, -1).T
                places.append(grid + np.array([level, *margin, 0, 0], np.int32))
        return np.concatenate(places)

    def score(self, pyramid: Pyramid, places: np.ndarray, threshold: float, exact: bool) -> Hits:
        """Those of `places` that pass. Unless `exact`, 8-bit estimates choose the parts' moves."""
        levels, interval = levels_of(pyramid), levels_per_octave(pyramid)
        places = np.ascontiguousarray(places)
        places[:, 3] = self.number
        roots = _scan.responses(levels, [self._root], places, self.number)[:, 0]
        roots[places[:, 0] < 2 * interval] += self.star.finest_offset
        star = self._parts, self._anchors, self._costs, interval, self._padding
        placer = _scan.Placer(levels, *star, places)
        parts, moves = placer.place(exact)
        near = np.flatnonzero(roots + parts > threshold - _ESTIMATE_MARGIN)
        scores = roots[near] + (parts[near] if exact else placer.exact_scores(near))
        return Hits(places[near], scores, moves[near]).take(scores >= threshold)


def _joined(parts: Sequence[Hits]) -> Hits:
    names = ("places", "scores", "moves")
    return Hits(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))
