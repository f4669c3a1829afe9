"""Scoring templates, and their mirror images, at every position of a pyramid."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dpmbias.features._hog.pyramid import Pyramid
from dpmbias.features._scoring import _scan
from dpmbias.features._scoring.cascade import Cascade, Shortlist, Star
from dpmbias.features._scoring.filters import filters_of, levels_of


@dataclass(frozen=True, eq=False)
class Hits:
    """Positions in a pyramid. Rows and columns count from the corner of the padding."""

    places: np.ndarray  # int32, n × 5: level, row, column, component, mirrored
    scores: np.ndarray
    moves: np.ndarray | None = None  # int8, n × parts × (down, across), from each part's anchor

    def take(self, which: np.ndarray) -> "Hits":
        which = which.nonzero()[0] if which.dtype == bool else which  # Rows are slow to mask.
        moves = None if self.moves is None else self.moves[which]
        return Hits(self.places.take(which, axis=0), self.scores[which], moves)

    def best(self, count: int) -> "Hits":
        """The `count` highest scores, best first; equal ones stay in their order."""
        if len(self.scores) <= 2 * count:
            return self.take((-self.scores).argsort(kind="stable")[:count])
        candidates = np.flatnonzero(self.scores >= np.partition(self.scores, -count)[-count])
        return self.take(candidates[(-self.scores[candidates]).argsort(kind="stable")[:count]])

    def best_at_each_position(self, least: float, peaks: bool) -> "Hits":
        """Of hits in order of component, level, row and column, those that score `least`.

        With `peaks`, local maxima only.
        """
        return self.take(_scan.best_at_each_position(self.places, self.scores, least, peaks))


_NO_HITS = Hits(np.empty((0, 5), np.int32), np.empty(0, np.float32))


class FilterBank:
    """Templates, prepared once for any number of pyramids.

    `templates[c]` holds component c's alternatives (k × rows × columns × 32) and `intercepts[c]`
    their k intercepts. A position scores the best of them and of their mirror images.
    A window may reach `overhangs[c]` (rows, columns) cells into the padding. With `signed`, the
    templates are for a network's pyramid: they have its channels, and no mirror images.
    """

    def __init__(
        self,
        templates: Sequence[np.ndarray],
        intercepts: Sequence[Sequence[float]] | np.ndarray,
        overhangs: np.ndarray,
        *,
        signed: bool = False,
    ) -> None:
        self._overhangs = overhangs.tolist()
        self._templates, self._intercepts = templates, intercepts
        self._filters = [
            filters_of(stack, its, signed=signed)
            for stack, its in zip(templates, intercepts, strict=True)
        ]

    @cached_property
    def _cascade(self) -> Cascade:
        """It takes one template a component."""
        pairs = zip(self._templates, self._intercepts, strict=True)
        return Cascade([Star(root, intercept) for (root,), (intercept,) in pairs], self._overhangs)

    def scan(
        self,
        pyramid: Pyramid,
        threshold: float,
        *,
        peaks: bool = False,
        rivals: float = 0,
        shortlist: Shortlist | None = None,
    ) -> Hits:
        """Every position and component that scores at least `threshold`.

        With `peaks`, only those that score no less than their eight neighbours. If any may pass,
        so do those within `rivals` of the threshold. On HOG, 8-bit estimates pick the positions
        that are worth an exact score; or the cascade picks a `shortlist`.
        """
        least = threshold - rivals
        if shortlist is None:
            levels = levels_of(pyramid)
            found = _scan.scan(levels, self._filters, self._overhangs, threshold, least, peaks)
            return Hits(found[:, :5], found[:, 5].view(np.float32))
        places = self._cascade.candidates(pyramid, least, shortlist)
        hits = Hits(places, self.responses(pyramid, places)[:, 0])
        if rivals and not (hits.scores >= threshold).any():
            return _NO_HITS
        return hits.best_at_each_position(least, peaks)

    def responses(self, pyramid: Pyramid, places: np.ndarray) -> np.ndarray:
        """n × k: the score of each alternative at `places`, on the side that each place names."""
        return _scan.responses(levels_of(pyramid), self._filters, places)
