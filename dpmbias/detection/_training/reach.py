"""Templates for merged datasets, which reach every box that a dataset's own detector would."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dpmbias.detection._feature_maps import FeatureMap
from dpmbias.detection._feature_maps.network import NetworkMap
from dpmbias.detection._mixture import Mixture, overhangs_for
from dpmbias.detection._parts import MAX_COMPONENTS
from dpmbias.detection._settings import Settings
from dpmbias.detection._training.images import TrainingImage
from dpmbias.detection._training.positives import LATENT_INTERVAL
from dpmbias.detection._training.shapes import choose_mixture
from dpmbias.detection._training.working_size import network_side, object_sizes
from dpmbias.features import COMPONENT

_FOUND_OVERLAP = 0.5  # of a box, by a detection that counts as finding it
_ROUNDING = 1e-9  # of an overlap


class Templates(NamedTuple):
    """A mixture, each box's component at the start, and the overlap that brings it within reach."""

    mixture: Mixture
    groups: np.ndarray
    reach_overlaps: np.ndarray


def choose_templates(
    images: Sequence[TrainingImage],
    features: FeatureMap,
    maps: Sequence[FeatureMap],
    settings: Settings,
) -> Templates:
    """Shape templates for the boxes of all datasets, each of which is seen through its own map.

    A box that its dataset's own templates would reach stays within reach if some window overlaps
    it enough to find it. Failing that, with the default number of components, one of those
    templates joins the mixture.
    """
    boxed = [image for image in images if len(image.boxes)]
    datasets = np.array([image.dataset for image in boxed for _ in image.boxes])
    mixture, groups = choose_mixture(_sizes(boxed, maps), features, settings, datasets)
    usual = features.rules.reach_overlap
    if len(np.unique(datasets)) == 1:
        return Templates(mixture, groups, np.full(len(groups), usual))

    least = min(features.rules.candidate_overlap, _FOUND_OVERLAP)
    best = _overlaps(boxed, mixture, maps, least).max(axis=1)
    reached_alone = np.zeros(len(groups), bool)
    for dataset in np.unique(datasets).tolist():
        its_images = [image for image in boxed if image.dataset == dataset]
        rows = np.flatnonzero(datasets == dataset)
        alone = _maps_alone(its_images, maps, settings)
        own, _ = choose_mixture(_sizes(its_images, alone), alone[dataset], settings)
        own_overlaps = _overlaps(its_images, own, alone, least)
        reached_alone[rows] = own_overlaps.max(axis=1) >= usual - _ROUNDING
        if settings.components != Settings.components:
            continue
        for component, shape in enumerate(own.shapes):
            lost = (own_overlaps[:, component] >= usual - _ROUNDING) & (best[rows] == 0)
            if lost.any() and len(mixture.shapes) < MAX_COMPONENTS:
                shapes = np.vstack([mixture.shapes, shape])
                mixture = Mixture(shapes, overhangs_for(shapes), features)
                added = _overlaps(boxed, mixture, maps, least)[:, -1]
                groups[(added > best) & (datasets == dataset)] = len(shapes) - 1
                best = np.maximum(best, added)
    return Templates(mixture, groups, np.where(reached_alone, best.clip(least, usual), usual))


def _sizes(images: Sequence[TrainingImage], maps: Sequence[FeatureMap]) -> np.ndarray:
    """The width and height of each box at the working size."""
    sizes = [
        (image.boxes[:, 2:] - image.boxes[:, :2]) * maps[image.dataset].scale(image.sample.size)
        for image in images
    ]
    return np.concatenate(sizes)


def _maps_alone(
    images: Sequence[TrainingImage], maps: Sequence[FeatureMap], settings: Settings
) -> Sequence[FeatureMap]:
    """The maps as they would be for one dataset's `images` alone. With HOG, they already are."""
    merged = maps[images[0].dataset]
    if not isinstance(merged, NetworkMap):
        return maps
    side = network_side(object_sizes(images, len(maps)), settings)
    return [replace(merged, source=replace(merged.source, short_side=side))] * len(maps)


def _overlaps(
    images: Sequence[TrainingImage], mixture: Mixture, maps: Sequence[FeatureMap], least: float
) -> np.ndarray:
    """Boxes × components: the overlap of the best window, or 0 if that is under `least`."""
    rows = []
    for image in images:
        size = image.sample.size
        layout = maps[image.dataset].layout(size, LATENT_INTERVAL)
        for box in image.boxes:
            locations, overlaps = mixture.placements(box, size, layout, least)
            rows.append(np.zeros(len(mixture.shapes)))
            np.maximum.at(rows[-1], locations[:, COMPONENT], overlaps)
    return np.array(rows)
