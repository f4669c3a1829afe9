"""Scoring star models at every location of a pyramid. A root-only model is a star with no parts."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from dpmbias.features._pyramid import COLUMN, COMPONENT, LEVEL, ROW, Pyramid, levels_per_octave
from dpmbias.features._scoring import _scan
from dpmbias.features._scoring.cascade import Cascade, Shortlist, Star
from dpmbias.features._scoring.filters import filters_of, levels_of

_ESTIMATE_MARGIN = 0.1  # the most that 8-bit estimates take off the parts' score


class Hits(NamedTuple):
    """Scored locations in a pyramid."""

    locations: np.ndarray
    scores: np.ndarray
    displacements: np.ndarray  # int8, n × parts × (down, across), from each part's anchor

    @classmethod
    def of_roots(cls, locations: np.ndarray, scores: np.ndarray) -> "Hits":
        return cls(locations, scores, np.empty((len(scores), 0, 2), np.int8))

    def take(self, which: np.ndarray) -> "Hits":
        which = which.nonzero()[0] if which.dtype == bool else which  # Rows are slow to mask.
        return Hits(*[column.take(which, axis=0) for column in self])

    def best(self, count: int) -> "Hits":
        """The `count` highest scores, best first; equal ones stay in their order."""
        if len(self.scores) <= 2 * count:
            return self.take((-self.scores).argsort(kind="stable")[:count])
        candidates = np.flatnonzero(self.scores >= np.partition(self.scores, -count)[-count])
        return self.take(candidates[(-self.scores[candidates]).argsort(kind="stable")[:count]])


class FilterBank:
    """Stars, prepared once for any number of pyramids.

    `stars[k][c]` is component c under weight vector k. A position scores the best of the vectors
    and, with `mirror`, of both sides. Component c's root may reach `overhangs[c]` (rows, columns)
    cells into the padding. Parts may reach `padding` cells, and the first octave is theirs alone.
    """

    def __init__(
        self,
        stars: Sequence[Sequence[Star]],
        overhangs: np.ndarray,
        padding: tuple[int, int] = (0, 0),
        *,
        mirror: bool = True,
    ) -> None:
        self._remake = partial(FilterBank, stars, overhangs, padding, mirror=mirror)
        self._overhangs, self._padding = overhangs.tolist(), padding
        self._stars = [(c, star) for components in stars for c, star in enumerate(components)]
        self._parts = [filters_of(star.parts, 0) for _, star in self._stars if len(star.parts)]
        # Parts are placed under one vector at a time. Roots alone take all vectors in one scan.
        groups = [(star,) for _, star in self._stars] if self._parts else zip(*stars, strict=True)
        self._roots = [
            filters_of(np.stack([s.root for s in group]), [s.intercept for s in group], mirror)
            for group in groups
        ]

    def __reduce__(self) -> tuple[partial, tuple[()]]:
        """A worker of a cluster prepares the stars anew, for its own vector path."""
        return self._remake, ()

    @cached_property
    def _cascade(self) -> Cascade:
        """The simplified stars. Without parts, it is for a bank of one vector."""
        return Cascade([s for _, s in self._stars], [self._overhangs[c] for c, _ in self._stars])

    def scan(
        self,
        pyramid: Pyramid,
        threshold: float,
        *,
        peaks: bool = False,
        voters: float = 0,
        shortlist: Shortlist | None = None,
    ) -> Hits:
        """Every position and component that scores at least `threshold`.

        With `peaks`, only those that score no less than their eight neighbours. If any may pass,
        so do those within `voters` of the threshold. On HOG, 8-bit estimates pick the positions
        that are worth an exact score; or the cascade picks a `shortlist`.
        """
        least = threshold - voters
        if self._parts:
            hits = self._scan_with_parts(pyramid, least, shortlist)
        elif shortlist:
            locations = self._cascade.candidates(pyramid, least, shortlist)
            hits = Hits.of_roots(locations, self.responses(pyramid, locations)[:, 0])
            if voters and not (hits.scores >= threshold).any():
                return hits.take(np.empty(0, int))
        else:
            levels = levels_of(pyramid)
            found = _scan.scan(levels, self._roots, self._overhangs, threshold, least, peaks)
            return Hits.of_roots(found[:, :5], found[:, 5].view(np.float32))
        return hits.take(_scan.best_at_each_position(hits.locations, hits.scores, least, peaks))

    def responses(self, pyramid: Pyramid, locations: np.ndarray) -> np.ndarray:
        """n × vectors: the scores of roots without parts, on the side that each location names."""
        return _scan.responses(levels_of(pyramid), self._roots, locations)

    def place_parts(self, pyramid: Pyramid, locations: np.ndarray) -> Hits:
        """Both sides of `locations` (n × 4, in order of level), with their parts at their best."""
        sides = np.tile([0, 1], len(locations))
        both = np.column_stack([locations.repeat(2, axis=0), sides]).astype(np.int32)
        hits = [
            self._score_star(k, pyramid, both[both[:, COMPONENT] == component], -np.inf, False)
            for k, (component, _) in enumerate(self._stars)
        ]
        return Hits(*map(np.concatenate, zip(*hits, strict=True)))

    def _scan_with_parts(self, pyramid: Pyramid, least: float, shortlist: Shortlist | None) -> Hits:
        """The hits of all stars, in order of component, level, row and column."""
        stars = range(len(self._stars))
        if shortlist:
            chosen = self._cascade.candidates(pyramid, least, shortlist)
            locations = (chosen[chosen[:, COMPONENT] == k] for k in stars)
        else:
            locations = (self._every_location(k, pyramid) for k in stars)
        each = [
            self._score_star(k, pyramid, its, least, exact=not shortlist)
            for k, its in enumerate(locations)
        ]
        hits = Hits(*map(np.concatenate, zip(*each, strict=True)))
        return hits.take(np.lexsort(hits.locations.T[[COLUMN, ROW, LEVEL, COMPONENT]]))

    def _every_location(self, k: int, pyramid: Pyramid) -> np.ndarray:
        component, star = self._stars[k]
        margin = np.subtract(pyramid.padding, self._overhangs[component])
        locations = [np.empty((0, 5), np.int32)]
        for level in range(levels_per_octave(pyramid), len(pyramid)):
            cells = np.array(pyramid[level].shape[:2])
            if (cells > 2 * np.array(pyramid.padding)).all():
                rows, columns = (cells - 2 * margin - star.root.shape[:2] + 1).clip(0)
                grid = np.indices((1, rows, columns, 1, 2), np.int32).reshape(5, -1).T
                locations.append(grid + np.array([level, *margin, 0, 0], np.int32))
        return np.concatenate(locations)

    def _score_star(
        self, k: int, pyramid: Pyramid, locations: np.ndarray, least: float, exact: bool
    ) -> Hits:
        """Those of `locations` that score `least`. Unless `exact`, estimates place the parts."""
        component, star = self._stars[k]
        levels, interval = levels_of(pyramid), levels_per_octave(pyramid)
        locations = np.ascontiguousarray(locations)
        locations[:, COMPONENT] = component
        roots = _scan.responses(levels, [self._roots[k]], locations, component)[:, 0]
        roots[locations[:, LEVEL] < 2 * interval] += star.finest_offset
        anchors = star.anchors.astype(np.int64, "C")
        costs = np.array([star.costs, star.costs * [1, 1, 1, -1]], np.float32)
        placer = _scan.Placer(
            levels, self._parts[k], anchors, costs, interval, self._padding, locations
        )
        parts, displacements = placer.place(exact)
        near = np.flatnonzero(roots + parts > least - _ESTIMATE_MARGIN)
        scores = roots[near] + (parts[near] if exact else placer.exact_scores(near))
        return Hits(locations[near], scores, displacements[near]).take(scores >= least)
