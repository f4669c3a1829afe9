"""After the last solve: two adjustments of the weights, and the default threshold.

The threshold is cross-validated on the cache. Scores of the training positives can't set it: with
few of them, they lie far above those of new objects.
"""

from collections.abc import Sequence

import numpy as np

from dpmbias.detection._mixture import INTERCEPT_FEATURE, Mixture
from dpmbias.detection._training.cache import Examples
from dpmbias.svm import Weights

_MIRROR_SHARE = 0.2
_MOST_STRETCH = 4.0
_FOLDS = 3
_FALSE_POSITIVES_PER_IMAGE = 3
_CLEAN_IMAGES = 0.95  # the least share of the training images to have no false alarm


def shrink_asymmetry(mixture: Mixture, weights: Weights, misses: np.ndarray) -> Weights:
    """Move each template towards its mirror image, by the share of its positives that it `misses`.

    Each positive picks the side that suits it, so where a template fits its positives badly, much
    of its asymmetry is noise that they agreed on. A template that fits well is left alone.
    """
    shares = _MIRROR_SHARE * misses

    def shrink(vector: np.ndarray) -> np.ndarray:
        vector = vector.copy()
        for template, share in zip(mixture.templates(vector), shares, strict=True):
            template += share * (mixture.features.mirror(template) - template)
        return vector

    return Weights(shrink(weights.world), {k: shrink(bias) for k, bias in weights.biases.items()})


def balance_components(mixture: Mixture, weights: Weights) -> Weights:
    """Give each template of w_vw the mean norm.

    A component that easy positives fill gets a large norm, and its false positives then outrank the
    other components' true detections. Every component's negatives end at the margin, -1, so its
    scores are stretched about that point.
    """
    norms = np.array([np.sqrt(np.square(part).sum()) for part in mixture.templates(weights.world)])
    if not norms.any():
        return weights
    factors = norms.mean() / np.maximum(norms, norms.mean() / _MOST_STRETCH)
    per_weight = np.repeat(factors, mixture.lengths + 1)
    world = weights.world * per_weight
    world[mixture.offsets + mixture.lengths] += (factors - 1) / INTERCEPT_FEATURE
    return Weights(world, {name: bias * per_weight for name, bias in weights.biases.items()})


def fold_weights(examples: Examples) -> list[np.ndarray]:
    """The sample weights that leave out each fold; none if too few images hold an object."""
    folds = _folds(examples)
    if folds is None:
        return []
    # The rest weigh more, so that a fold's scores are on the whole model's scale.
    return [examples.sample_weight * (folds != k) * _FOLDS / (_FOLDS - 1) for k in range(_FOLDS)]


def choose_threshold(
    examples: Examples, scores: np.ndarray, fold_scores: Sequence[np.ndarray]
) -> float:
    """The threshold of the best F1 on images left out of the fit, unless false positives abound.

    `scores` are w_vw's, and `fold_scores` are those after solving with each of `fold_weights`.
    """
    positive, images, folds = examples.y > 0, examples.images, _folds(examples)
    worst = _top_scores_per_image(scores[~positive], images[~positive], 1)
    lowest = float(np.quantile(worst, _CLEAN_IMAGES))
    if folds is None:
        return float(scores[positive].min() + lowest) / 2
    unseen = np.choose(folds, fold_scores)
    false_positives = _top_scores_per_image(
        unseen[~positive], images[~positive], _FALSE_POSITIVES_PER_IMAGE
    )
    return max(best_f1(unseen[positive], false_positives), lowest)


def _folds(examples: Examples) -> np.ndarray | None:
    """Each example's fold, by its image. Images with objects are dealt out evenly."""
    images = examples.images
    with_objects = np.unique(images[examples.y > 0])
    if len(with_objects) < _FOLDS:
        return None
    ranks = with_objects.searchsorted(images)
    return np.where(np.isin(images, with_objects), ranks, images) % _FOLDS


def _top_scores_per_image(scores: np.ndarray, images: np.ndarray, count: int) -> np.ndarray:
    """Most of an image's hard windows lie on the same few spots, which suppression would merge."""
    order = np.lexsort((-scores, images))
    ranks = np.arange(len(order)) - images[order].searchsorted(images[order])
    return scores[order][ranks < count]


def best_f1(objects: np.ndarray, false_positives: np.ndarray) -> float:
    """Halfway from the last object worth keeping down to the next false alarm."""
    objects, false_positives = np.sort(objects)[::-1], np.sort(false_positives)
    found, below = np.arange(1, len(objects) + 1), false_positives.searchsorted(objects)
    best = np.argmax(found / (found + len(false_positives) - below + len(objects)))
    next_false = false_positives[below[best] - 1] if below[best] else min(-1, objects[best])
    return float(objects[best] + next_false) / 2
