"""Adjustments of the weights that the solver gives."""

import numpy as np

from dpmbias.detection._mixture import INTERCEPT_FEATURE, Mixture
from dpmbias.svm import Weights

_LEAST_QUADRATIC_COST = 0.01  # of a part's displacement
_MIRROR_SHARE = 0.2  # of the way to its mirror image, for a template that misses every positive
_MOST_STRETCH = 4.0  # of a weak template, in balancing


def keep_convex(mixture: Mixture, weights: Weights) -> Weights:
    """Raise any quadratic cost that is under the bound, in w_vw and in every w_i."""
    if not (parts := mixture.parts):
        return weights

    def bounded(vector: np.ndarray) -> np.ndarray:
        vector = vector.copy()
        for block in mixture.part_blocks(vector):
            costs = parts.costs(block)
            costs[:, [0, 2]] = costs[:, [0, 2]].clip(_LEAST_QUADRATIC_COST)
            parts.set_costs(block, costs)
        return vector

    world = bounded(weights.world)
    biases = {n: bounded(weights[n]) - world if b.any() else b for n, b in weights.biases.items()}
    return Weights(world, biases)


def shrink_asymmetry(mixture: Mixture, weights: Weights, misses: np.ndarray) -> Weights:
    """Move each template towards its mirror image, by the share of its positives that it `misses`.

    Each positive picks the side that suits it, so where a template fits its positives badly, much
    of its asymmetry is noise that they agreed on. A template that fits well is left alone.
    """
    shares, mirror = _MIRROR_SHARE * misses, mixture.features.mirror
    if mirror is None or mixture.parts:
        return weights

    def shrink(vector: np.ndarray) -> np.ndarray:
        vector = vector.copy()
        for template, share in zip(mixture.templates(vector), shares, strict=True):
            template += share * (mirror(template) - template)
        return vector

    return Weights(shrink(weights.world), {k: shrink(bias) for k, bias in weights.biases.items()})


def balancing(mixture: Mixture, weights: Weights) -> np.ndarray:
    """The factors that give each template of w_vw the mean norm.

    A component that easy positives fill gets a large norm, and its false positives then outrank the
    other components' true detections.
    """
    blocks = np.split(weights.world, mixture.offsets[1:])
    norms = np.array([np.sqrt(np.square(block[:-1]).sum()) for block in blocks])
    if not norms.any():
        return np.ones(len(norms))
    return norms.mean() / np.maximum(norms, norms.mean() / _MOST_STRETCH)


def stretch(mixture: Mixture, weights: Weights, factors: np.ndarray) -> Weights:
    """Stretch each component's scores about the margin, -1, where all components' negatives end."""
    per_weight = np.repeat(factors, mixture.lengths + 1)
    world = weights.world * per_weight
    world[mixture.offsets + mixture.lengths] += (factors - 1) / INTERCEPT_FEATURE
    return Weights(world, {name: bias * per_weight for name, bias in weights.biases.items()})
