"""The cascade's first stage: the whole model, scored everywhere on eight features of the 32.

As in Felzenszwalb et al.'s star cascade (CVPR 2010), simplified filters act on a few principal
components of HOG. Here they propose a fixed number of positions for an exact score, so no
thresholds need to be learnt from training images.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dpmbias.features._pyramid import Pyramid, levels_per_octave
from dpmbias.features._scoring import _cascade
from dpmbias.features._scoring.principal_axes import AXES, MEAN_CELL
from dpmbias.features._simd import path_index

# A projected cell holds seven coordinates that are zero outside the image and, after the two that a
# mirror negates, the truncation feature.
_NEGATED = 2
_STEPS = 40  # A coordinate x becomes the byte _STEPS x + _ZERO.
_ZERO = 64
_PROJECTION = np.vstack([AXES, MEAN_CELL @ AXES, -MEAN_CELL @ AXES])
_PROJECTION = _STEPS * np.insert(_PROJECTION, _NEGATED, np.arange(33) == 31, axis=1)
_PROJECTION[32] += _ZERO
_PROJECTION = _PROJECTION.astype(np.float32, "C")
_OUTSIDE = (_ZERO + _STEPS * (np.arange(8) == _NEGATED)).astype(np.uint8).view(np.uint16)
_ROOT_AXES = 7
_PART_AXES = 5
_FARTHEST_CELL = 1.6  # from the mean
_LARGEST_WEIGHT = 126  # as a signed byte
_ROOT_RANGE = 32000  # of 16-bit responses
_PART_RANGE = 16000  # It leaves room for two costs.
_LARGEST_COST = 8000

# A simplified score misses the exact one by about this much per unit norm of the weights left out.
_DEVIATION = 0.13
_CREDIT = 1.0  # deviations that are added to every simplified score
_MARGIN = 4.0  # deviations that a candidate may then lie below the threshold
_PEAK_TOLERANCE = 1.0  # deviations that it may lie below its best neighbour


class Star(NamedTuple):
    """One component under one weight vector."""

    root: np.ndarray
    intercept: float
    parts: np.ndarray = np.empty((0, 1, 1, 32))  # parts × rows × columns × 32
    anchors: np.ndarray = np.empty((2, 0, 2))  # sides × parts × (row, column), in fine cells
    costs: np.ndarray = np.empty((0, 4))  # parts × 4, which multiply dy², dy, dx² and dx
    finest_offset: float = 0  # added to the score in the finest octave of roots


class Shortlist(NamedTuple):
    """Which positions get an exact score: all that reach `sure`, and the `best` so many others."""

    best: int
    sure: float = np.inf


class ProjectedFilter(NamedTuple):
    """A filter on the axes. It scores about `mean + unit * (start + Σ taps * bytes)`."""

    taps: np.ndarray  # int32, as in cascade.h
    columns: int
    starts: list[int]
    unit: float
    mean: float
    left_out: float  # the squared norm of the weights that the axes miss


class Cascade:
    """Simplified `stars`, whose roots may reach `overhangs` cells into the padding."""

    def __init__(self, stars: Sequence[Star], overhangs: Sequence[Sequence[int]]) -> None:
        self._part_shape = stars[0].parts.shape[1:3] if len(stars[0].parts) else None
        self._stars = [_simplified(*pair) for pair in zip(stars, overhangs, strict=True)]

    def candidates(self, pyramid: Pyramid, threshold: float, shortlist: Shortlist) -> np.ndarray:
        """The locations of the best peaks, and near misses of one, that may reach `threshold`.

        A location's component is its star's index. They are ordered by that, level, row and column.
        """
        interval, (rows, columns) = 0, pyramid.padding
        if self._part_shape:  # Its padding is for parts: twice what roots need.
            interval = levels_per_octave(pyramid)
            rows, columns = np.maximum([rows // 2, columns // 2], self._part_shape).tolist()
        levels = _projected(pyramid, (rows, columns))
        return _cascade.candidates(levels, self._stars, interval, threshold, *shortlist)


def _projected(pyramid: Pyramid, gap: tuple[int, int]) -> _cascade.ProjectedLevels:
    """A pyramid on the axes, made once however many classes read it."""
    if (key := ("projected", path_index(), gap)) not in pyramid._for_kernels:
        cells = pyramid._block, pyramid._table, pyramid.padding
        pyramid._for_kernels[key] = _cascade.ProjectedLevels(
            path_index(), *cells, gap, _PROJECTION, _OUTSIDE
        )
    return pyramid._for_kernels[key]


def _simplified(star: Star, overhang: Sequence[int]) -> _cascade.Simplified:
    filters = [_projected_filter(star.root, _ROOT_AXES, _ROOT_RANGE)]
    filters += [_projected_filter(part, _PART_AXES, _PART_RANGE) for part in star.parts]
    deviation = _DEVIATION * sum(each.left_out for each in filters) ** 0.5
    steps = np.arange(-_cascade.LONGEST_MOVE, _cascade.LONGEST_MOVE + 1)
    down, across = star.costs[:, :2] @ [steps**2, steps], star.costs[:, 2:] @ [steps**2, steps]
    costs = np.array([np.hstack([down, across]), np.hstack([down, across[:, ::-1]])])
    costs /= np.array([each.unit for each in filters[1:]])[:, None]
    whole_costs = np.rint(costs.clip(-_LARGEST_COST, _LARGEST_COST)).astype(np.int16)
    offset = star.intercept + sum(each.mean for each in filters) + _CREDIT * deviation
    anchors, offsets = star.anchors.astype(np.int64, "C"), (offset, star.finest_offset)
    allowances = _MARGIN * deviation, _PEAK_TOLERANCE * deviation
    return _cascade.Simplified(filters, anchors, whole_costs, offsets, overhang, *allowances)


def _projected_filter(template: np.ndarray, axes: int, limit: int) -> ProjectedFilter:
    """Round a filter in the finest unit at which no HOG takes a response past `limit`."""
    oriented = template[..., :31].astype(np.float64)
    usual = oriented @ MEAN_CELL
    outside, inside = template[..., 31] - usual, oriented @ AXES[:, :axes]
    weights, norms = np.insert(inside, _NEGATED, outside, axis=2), np.linalg.norm(inside, axis=2)
    most = np.maximum(_FARTHEST_CELL * norms, abs(outside)).sum()
    unit = max(most / limit, abs(weights).max() / _STEPS / _LARGEST_WEIGHT, 1e-20)
    # Each cell's rounding error is carried to the next, so errors cancel over even texture.
    running = np.rint((weights / (unit * _STEPS)).reshape(-1, 1 + axes).cumsum(axis=0))
    rows, columns = template.shape[:2]
    whole = np.zeros((rows, columns + columns % 2, 1 + axes), np.int8)
    whole[:, :columns] = np.diff(running, axis=0, prepend=0).reshape(weights.shape)
    pairs = whole.reshape(rows, -1, 2, (1 + axes) // 2, 2).transpose(1, 3, 0, 2, 4)
    taps = np.tile(pairs, 2).copy().view(np.int32)[..., 0]
    negated, kept = running[-1, :_NEGATED].sum(), running[-1, _NEGATED:].sum()
    starts = (-_ZERO * np.array([kept + negated, kept - negated], int)).astype(np.int16).tolist()
    left_out = np.square(oriented).sum() - np.square(norms).sum()
    return ProjectedFilter(taps, columns, starts, unit, usual.sum(), max(left_out, 0))
