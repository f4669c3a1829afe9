"""The steps of training that only parts need: where they start, and their latent placements."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from dpmbias._errors import InputError
from dpmbias.detection._feature_maps import FeatureMap, HogMap
from dpmbias.detection._feature_maps.image import LazyImage
from dpmbias.detection._image_pass import PyramidRequest
from dpmbias.detection._mixture import Mixture
from dpmbias.detection._parts import Parts
from dpmbias.detection._regression import PartRegression, RegressionExamples
from dpmbias.detection._training.positives import LATENT_INTERVAL, PositiveBox
from dpmbias.detection._training.trainer import ImageTask, Trainer
from dpmbias.features import COMPONENT, LEVEL, FilterBank, Pyramid
from dpmbias.svm import Weights

_SIDE = 6  # of a part, in fine cells
_FIRST_NORM = 0.1  # of a new part's filter
_FIRST_COST = 0.1  # of a new part's squared displacement
_CACHE_FACTOR = 3  # times `cache_mb`. An example is about five times as long as a root's.


class Placement(NamedTuple):
    """A box's best window and parts: their bytes, and what box regression learns from them."""

    cells: np.ndarray
    component: int
    features: np.ndarray
    targets: np.ndarray


Placements = dict[PositiveBox, Placement]


def add_parts(trainer: Trainer) -> None:
    """Put parts on the trained roots, and start a new cache."""
    count = trainer.settings.parts
    trainer.mixture, trainer.weights = _with_parts(trainer.mixture, trainer.weights, count)
    trainer.maps = list(map(_with_part_octave, trainer.maps))
    trainer.positives.forget_windows()
    del trainer.examples
    trainer.start_cache(_CACHE_FACTOR * trainer.settings.cache_mb)


def place(trainer: Trainer, placed: Placements) -> Iterator[ImageTask]:
    """Fill `placed`. The cells around parts are too many to keep, so the images are read again."""
    mixture = trainer.mixture
    banks = [mixture.bank([vector]) for vector in trainer.placing_vectors()]
    for image in trainer.images:
        if image.positives:
            roots = np.concatenate([_latent_locations(box)[:, LEVEL] for box in image.positives])
            use = partial(_best_placements, image.positives, mixture, banks[image.dataset])
            features, levels = trainer.maps[image.dataset], np.r_[roots, roots - LATENT_INTERVAL]
            request = PyramidRequest(features, mixture.padding, LATENT_INTERVAL, use, levels)
            yield ImageTask(trainer.order_of(image), image.sample, request, placed.update)


def keep_placements(trainer: Trainer, placed: Placements) -> None:
    """Make them the positives, and the examples of box regression."""
    positives = trainer.positives
    if lost := [box.image for box in positives.boxes if box not in placed]:
        raise InputError(f"{trainer.images[lost[0]].sample.name}: could no longer be read")
    cells, components, features, targets = zip(*[placed[b] for b in positives.boxes], strict=True)
    positives.components = np.array(components, np.int64)
    trainer.cache.set_positives(np.concatenate(cells), positives.components)
    trainer.regression_examples = [
        RegressionExamples(np.array(features)[own], np.array(targets)[own], positives.images[own])
        for own in positives.components == np.arange(len(trainer.mixture.shapes))[:, None]
    ]


def _with_part_octave(features: FeatureMap) -> HogMap:
    assert isinstance(features, HogMap)
    return replace(features, part_octave=True)


def _with_parts(roots: Mixture, weights: Weights, count: int) -> tuple[Mixture, Weights]:
    """Parts that cover the roots' strongest regions under w_vw, as faint copies of those."""
    from scipy.ndimage import zoom

    rows, columns = np.minimum(_SIDE, 2 * roots.shapes.min(axis=0)).tolist()
    enlarged = [
        zoom(root, (2, 2, 1), order=1, mode="nearest", grid_mode=True)
        for root in roots.templates(weights.world)
    ]
    anchors = np.array([_anchors(root, (rows, columns), count) for root in enlarged])
    parts = Parts.anchored((rows, columns), anchors, roots.shapes, np.zeros(len(anchors)))
    mixture = replace(roots, features=_with_part_octave(roots.features), parts=parts)

    def widened(vector: np.ndarray) -> np.ndarray:
        return np.insert(vector, (roots.offsets + roots.lengths).repeat(parts.length), 0)

    world = widened(weights.world)
    for block, root, corners in zip(mixture.part_blocks(world), enlarged, anchors, strict=True):
        for part, (top, left) in zip(parts.filters(block), corners, strict=True):
            part[:] = root[top : top + rows, left : left + columns]
            part *= _FIRST_NORM / (np.linalg.norm(part) or 1)
        parts.set_costs(block, np.tile([_FIRST_COST, 0, _FIRST_COST, 0, 0], (count, 1)))
    return mixture, Weights(world, {name: widened(bias) for name, bias in weights.biases.items()})


def _anchors(root: np.ndarray, shape: tuple[int, int], count: int) -> list[tuple[int, int]]:
    """Corners that each in turn cover the most positive energy left, in three sweeps."""
    energy = np.square(root.clip(0)).sum(axis=2)
    corners: list[tuple[int, int]] = []
    for step in range(3 * count):
        left = energy.copy()
        corners = corners[1:] if step >= count else corners
        for y, x in corners:
            left[y : y + shape[0], x : x + shape[1]] *= 0.1  # Not 0, so that spare parts differ.
        covered = np.lib.stride_tricks.sliding_window_view(left, shape).sum(axis=(2, 3))
        corners.append(divmod(int(covered.argmax()), covered.shape[1]))
    return corners


def _latent_locations(box: PositiveBox) -> np.ndarray:
    """The box's windows, in a pyramid that starts with the parts' octave."""
    return box.locations[box.latent(keep_group=True)] + [LATENT_INTERVAL, 0, 0, 0]


def _best_placements(
    boxes: Sequence[PositiveBox],
    mixture: Mixture,
    bank: FilterBank,
    image: LazyImage,
    pyramid: Pyramid,
) -> Placements:
    found = {}
    for box in boxes:
        padded = _latent_locations(box) + np.array([0, *pyramid.padding, 0])
        best = bank.place_parts(pyramid, padded).best(1)
        example = PartRegression.example(mixture, best, pyramid, image.size, box.box)
        found[box] = Placement(mixture.cut(best, pyramid), best.locations[0, COMPONENT], *example)
    return found
