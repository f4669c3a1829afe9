"""Templates and pyramids as the kernels take them.

A HOG template also gets an 8-bit form, whose estimates rule most positions out. Each pair of
channels is summed over the window in 16 bits. Two pairs share a step, since VNNI sums them as one:
the finest at which no HOG can overflow either sum.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dpmbias.features._hog._hog import aligned_floats
from dpmbias.features._hog.hog import FEATURES, mirror_hog
from dpmbias.features._hog.pyramid import Pyramid
from dpmbias.features._scoring import _scan
from dpmbias.features._simd import path_index

# The most that each feature can be: orientations, texture and truncation.
_LARGEST_BYTES = np.repeat([0.4, 0.71, 1], [27, 4, 1]) * _scan.FEATURE_STEPS
_LARGEST_WEIGHT, _SUM_RANGE, _MOST_MULTIPLES = 126, 65534, 2048
_FEATURE_DEVIATION = 0.1
_MARGIN_DEVIATIONS = 6


class Rounded(NamedTuple):
    """An estimate is `offsets + units * Σ multiples * (starts + Σ weights * feature bytes)`."""

    weights: np.ndarray  # int8, templates × cells × 32
    starts: np.ndarray  # int16, templates × 16: centres each sum's range on zero
    multiples: np.ndarray  # int16, templates × 16
    units: np.ndarray
    offsets: np.ndarray
    margins: np.ndarray


def filters_of(templates: np.ndarray, intercepts: ArrayLike, *, signed: bool) -> _scan.Filters:
    """From k × rows × columns × channels. HOG's, which are not `signed`, get mirror images."""
    sides = [templates] if signed else [templates, mirror_hog(templates)]
    taps = aligned_floats(len(sides) * templates.size).reshape(-1, *templates.shape[1:])
    for side, each in enumerate(sides):
        taps[side :: len(sides)] = each
    intercepts = np.broadcast_to(intercepts, len(templates)).repeat(len(sides)).astype(np.float32)
    rounded = None if signed else rounded_weights(taps.reshape(len(taps), -1, FEATURES))
    return _scan.Filters(taps, intercepts, rounded)


def rounded_weights(taps: np.ndarray) -> Rounded:
    """Each cell's rounding error is carried to the next, so errors cancel over even texture."""
    taps = taps.astype(np.float64)

    def by_pair(values: np.ndarray) -> np.ndarray:
        return (values.sum(axis=1) * _LARGEST_BYTES).reshape(len(taps), -1, 2).sum(axis=2)

    largest = np.abs(taps).max(axis=1).reshape(len(taps), -1, 2).max(axis=2)
    steps = np.maximum(by_pair(np.abs(taps)) / _SUM_RANGE, largest / _LARGEST_WEIGHT) + 1e-12
    while True:
        steps = steps.reshape(len(taps), -1, 2).max(axis=2).repeat(2, axis=1)
        units = steps.max(axis=1) / _MOST_MULTIPLES
        multiples = np.ceil(steps / units[:, None])
        channel_steps = (multiples * units[:, None]).repeat(2, axis=1)[:, None]
        whole = np.diff(np.rint((taps / channel_steps).cumsum(axis=1)), axis=1, prepend=0)
        if not (overflows := by_pair(np.abs(whole)) > _SUM_RANGE).any():
            break
        steps[overflows] *= 1.05

    weights = aligned_floats(whole.size // 4).view(np.int8).reshape(whole.shape)
    weights[:] = whole
    starts, units = -np.rint(by_pair(whole) / 2), units / _scan.FEATURE_STEPS
    # Features round alike over a flat region, so their errors add up by channel, too.
    of_features = (np.square(taps).sum(axis=1) + taps.sum(axis=1) ** 2 / 4) / _scan.FEATURE_STEPS**2
    of_weights = taps.shape[1] * (channel_steps[:, 0] * _FEATURE_DEVIATION) ** 2
    margins = _MARGIN_DEVIATIONS * np.sqrt((of_features + of_weights).sum(axis=1) / 12) + 1e-4
    offsets = -units * (multiples * starts).sum(axis=1)
    shorts = starts.astype(np.int16), multiples.astype(np.int16)
    return Rounded(weights, *shorts, units, offsets, margins)


def levels_of(pyramid: Pyramid) -> _scan.Levels:
    """Made once for a pyramid, however many classes read it."""
    if (key := ("levels", path_index())) not in pyramid._for_kernels:
        pyramid._for_kernels[key] = _scan.Levels(
            path_index(), pyramid._block, pyramid._table, pyramid._channels, pyramid.padding
        )
    return pyramid._for_kernels[key]
