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
from dpmbias.features._pyramid import Pyramid
from dpmbias.features._scoring import _scan
from dpmbias.features._simd import path_index

# The most that each feature can be: orientations, texture and truncation.
_LARGEST_BYTES = np.repeat([0.4, 0.71, 1], [27, 4, 1]) * _scan.FEATURE_STEPS
_LARGEST_WEIGHT = 126  # as a signed byte
_SUM_RANGE = 65534  # of 16 bits
_MOST_MULTIPLES = 2048  # the coarsest step, in units of the whole estimate
_FEATURE_DEVIATION = 0.1  # the usual size of a HOG feature
_MARGIN_DEVIATIONS = 6  # of the rounding error, within which a position gets an exact score


class Rounded(NamedTuple):
    """8-bit templates: `offsets + units * Σ multiples * (starts + Σ weights * bytes)` scores."""

    weights: np.ndarray  # int8, templates × cells × 32
    starts: np.ndarray  # int16, templates × 16: centres each sum's range on zero
    multiples: np.ndarray  # int16, templates × 16
    units: np.ndarray
    offsets: np.ndarray
    margins: np.ndarray


def filters_of(templates: np.ndarray, intercepts: ArrayLike, mirror: bool = True) -> _scan.Filters:
    """Templates (k × rows × columns × channels) for the kernels. Only HOG's have a `mirror`."""
    sides = [templates, mirror_hog(templates)] if mirror else [templates]
    taps = aligned_floats(len(sides) * templates.size).reshape(-1, *templates.shape[1:])
    for side, each in enumerate(sides):
        taps[side :: len(sides)] = each
    intercepts = np.broadcast_to(intercepts, len(templates)).repeat(len(sides)).astype(np.float32)
    rounded = rounded_weights(taps.reshape(len(taps), -1, FEATURES)) if mirror else None
    return _scan.Filters(taps, intercepts, rounded)


def rounded_weights(taps: np.ndarray) -> Rounded:
    """Round templates to 8 bits, carrying each cell's error to the next so that they cancel."""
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
    """A pyramid for the kernels, made once however many classes read it."""
    if (key := ("levels", path_index())) not in pyramid._for_kernels:
        pyramid._for_kernels[key] = _scan.Levels(
            path_index(), pyramid._block, pyramid._table, pyramid._channels, pyramid.padding
        )
    return pyramid._for_kernels[key]
