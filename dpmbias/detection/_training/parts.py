"""Training with parts: where they start, their latent placements, and the bound on their costs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dpmbias.detection._feature_maps import FeatureMap, HogMap
from dpmbias.detection._feature_maps.image import LazyImage
from dpmbias.detection._mixture import Mixture
from dpmbias.detection._parts import LEAST_QUADRATIC_COST, Parts, layout_features
from dpmbias.detection._training.positives import LATENT_INTERVAL, PositiveBox
from dpmbias.features import Pyramid, StarBank
from dpmbias.svm import Weights

_SIDE = 6
_FIRST_NORM, _FIRST_COST = 0.1, 0.1
_PREDICTION_RIDGE = 0.1


def with_part_octave(features: FeatureMap) -> HogMap:
    assert isinstance(features, HogMap)
    return replace(features, part_octave=True)


def with_parts(roots: Mixture, weights: Weights, count: int) -> tuple[Mixture, Weights]:
    """Parts cover the roots' strongest regions under w_vw, and start as faint copies of them."""
    from scipy.ndimage import zoom

    rows, columns = np.minimum(_SIDE, 2 * roots.shapes.min(axis=0)).tolist()
    enlarged = [
        zoom(root, (2, 2, 1), order=1, mode="nearest", grid_mode=True)
        for root in roots.templates(weights.world)
    ]
    anchors = np.array([_anchors(root, (rows, columns), count) for root in enlarged])
    parts = Parts.anchored((rows, columns), anchors, roots.shapes, np.zeros(len(anchors)))
    mixture = replace(roots, features=with_part_octave(roots.features), parts=parts)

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
    """Each in turn covers the most positive energy that the others leave; three times over."""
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


def keep_convex(mixture: Mixture, weights: Weights) -> Weights:
    """Raise any quadratic cost that is under the bound, in w_vw and in every w_i."""
    if (parts := mixture.parts) is None:
        return weights

    def bounded(vector: np.ndarray) -> np.ndarray:
        vector = vector.copy()
        for block in mixture.part_blocks(vector):
            costs = parts.costs(block)
            costs[:, [0, 2]] = costs[:, [0, 2]].clip(LEAST_QUADRATIC_COST)
            parts.set_costs(block, costs)
        return vector

    world = bounded(weights.world)
    biases = {n: bounded(weights[n]) - world if b.any() else b for n, b in weights.biases.items()}
    return Weights(world, biases)


class Placement(NamedTuple):
    """A box's best window and parts: their bytes, and what box prediction learns from them."""

    cells: np.ndarray
    component: int
    mirrored: int
    layout: np.ndarray
    shifts: np.ndarray


def latent_places(box: PositiveBox) -> np.ndarray:
    """The box's windows, in a pyramid that starts with the parts' octave."""
    return box.places[box.latent(keep_group=True)] + [LATENT_INTERVAL, 0, 0, 0]


def best_placements(
    boxes: Sequence[PositiveBox],
    mixture: Mixture,
    bank: StarBank,
    image: LazyImage,
    pyramid: Pyramid,
) -> list[Placement]:
    found = []
    for box in boxes:
        best = bank.score(pyramid, latent_places(box) + np.array([0, *pyramid.padding, 0])).best(1)
        window = mixture.clipped_windows(best.places, pyramid, image.size)
        layout = layout_features(window, mixture.part_boxes(best, pyramid).clip(0, image.size * 2))
        shifts = (box.box - window[0]) / np.tile(window[0, 2:] - window[0, :2], 2)
        component, mirrored = best.places[0, 3:].tolist()
        found.append(Placement(mixture.cut(best, pyramid), component, mirrored, layout[0], shifts))
    return found


def box_prediction(mixture: Mixture, placements: Sequence[Placement]) -> np.ndarray:
    """Ridge regression for `predicted_boxes`. Each side also learns from the other, mirrored."""
    assert mixture.parts is not None
    flip = np.r_[np.tile([-1, 1], mixture.parts.count + 1), 1]

    def mirrored(shifts: np.ndarray) -> np.ndarray:
        return shifts[..., [2, 1, 0, 3]] * [-1, 1, -1, 1]

    prediction = np.zeros((len(mixture.shapes), 2, len(flip), 4))
    for component, sides in enumerate(prediction):
        if its := [each for each in placements if each.component == component]:
            X = np.array([each.layout * flip if each.mirrored else each.layout for each in its])
            Y = np.array([mirrored(each.shifts) if each.mirrored else each.shifts for each in its])
            sides[0] = np.linalg.solve(X.T @ X + _PREDICTION_RIDGE * np.eye(len(flip)), X.T @ Y)
            sides[1] = mirrored(sides[0]) * flip[:, None]
    return prediction
