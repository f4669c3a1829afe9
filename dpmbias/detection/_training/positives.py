"""Positives: a warped window to start from, and then the best window that overlaps each box.

The windows that a box allows never change, so the cells around them are cut out once. Relabelling
then needs neither the image nor its pyramid.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dpmbias.detection import _boxes
from dpmbias.detection._feature_maps import FeatureMap
from dpmbias.detection._feature_maps.image import LazyImage
from dpmbias.detection._mixture import Mixture
from dpmbias.detection._regression import RegressionExamples, RootRegression
from dpmbias.features import (
    COMPONENT,
    LEVEL,
    MIRRORED,
    START,
    Pyramid,
    cut_from_pyramid,
    cut_windows,
    mirror_hog,
    score_windows,
)

LATENT_INTERVAL = 10  # levels an octave
LATENT_OVERLAP = 0.7  # of a box, by a window that may stand for it
_NEARLY_BEST = 0.05  # A box that coarse cells can't overlap so well chooses among its best windows.
_REGRESSION_WINDOWS = 12_000
_REGRESSION_WINDOWS_PER_BOX = 12
_REGRESSION_NOISE = 0.2  # in the scores that choose them, so that they vary


@dataclass(frozen=True, eq=False)
class PositiveBox:
    """A box that some window overlaps enough."""

    box: np.ndarray
    dataset: int
    image: int
    group: int  # its component at the start
    locations: np.ndarray  # the windows that it allows: level, row, column, component; unpadded
    scales: np.ndarray  # of those levels
    overlaps: np.ndarray

    def latent(self, keep_group: bool) -> np.ndarray:
        """Which windows may stand for it. With `keep_group`, its group's, if there are any."""
        allowed = self.overlaps >= min(self.overlaps.max() - _NEARLY_BEST, LATENT_OVERLAP - 1e-9)
        own = allowed & (self.locations[:, COMPONENT] == self.group)
        return own if keep_group and own.any() else allowed


@dataclass(frozen=True, eq=False)
class Cutout:
    """The cells that one positive's windows cover."""

    positive: PositiveBox
    warped: np.ndarray  # bytes: the box stretched to its group's shape
    cells: np.ndarray  # bytes, flat
    windows: np.ndarray  # a table of windows into `cells`, one per location


def cut_out(
    boxes: Sequence[PositiveBox],
    mixture: Mixture,
    features: FeatureMap,
    image: LazyImage,
    pyramid: Pyramid,
) -> list[Cutout]:
    cutouts = []
    for positive in boxes:
        patches, sizes, windows = _boxes.cover(
            positive.locations, mixture.shapes, *pyramid.padding, features.channels
        )
        warped = features.warp(image, positive.box, mixture.shapes[positive.group])
        cells = cut_from_pyramid(pyramid, patches, sizes)
        cutouts.append(Cutout(positive, warped, cells, windows))
    return cutouts


class Positives:
    """Every box's candidate windows, and the one now chosen for each.

    Left free, the boxes that fit no template gather in one component, which then finds nothing.
    Roots gain as much as they lose by that; parts need `keep_groups`.
    """

    def __init__(self, cutouts: Sequence[Cutout], mixture: Mixture, *, keep_groups: bool) -> None:
        self._mixture = mixture
        boxes = [cutout.positive for cutout in cutouts]
        self.datasets = np.array([positive.dataset for positive in boxes])
        self.images = np.array([positive.image for positive in boxes])
        self.components = np.array([positive.group for positive in boxes])
        self._warped = [cutout.warped for cutout in cutouts]

        counts = [len(positive.locations) for positive in boxes]
        self._owners = np.repeat(np.arange(len(boxes)), counts)
        self._firsts = np.cumsum(counts) - counts
        self._window_components = np.concatenate([box.locations[:, COMPONENT] for box in boxes])
        self.boxes = boxes
        latent = np.concatenate([positive.latent(keep_groups) for positive in boxes])
        self._latent = np.flatnonzero(latent)
        self._cells = np.concatenate([cutout.cells for cutout in cutouts])
        self._windows = np.concatenate([cutout.windows for cutout in cutouts])
        sizes = [len(cutout.cells) for cutout in cutouts]
        self._windows[:, START] += (np.cumsum(sizes) - sizes)[self._owners]

    def __len__(self) -> int:
        return len(self.datasets)

    def forget_windows(self) -> None:
        """Free their memory, once parts make them useless."""
        del self._cells, self._windows

    def warped(self, random: np.random.Generator) -> np.ndarray:
        """The warped windows, flat, each turned to face the same way as the rest of its group."""
        windows, self._warped = self._warped, []
        if self._mixture.features.mirror:
            for component in np.unique(self.components):
                members = np.flatnonzero(self.components == component)
                side = _left_right_scores(np.stack([windows[index] for index in members]), random)
                for index in members[side < 0]:
                    windows[index] = mirror_hog(windows[index])
        return np.concatenate([window.ravel() for window in windows])

    def relabel(self, vectors: Sequence[np.ndarray]) -> np.ndarray:
        """Choose each positive's best window under its dataset's vector, and return them, flat."""
        scores, owners = self._scores(vectors, self._latent), self._owners[self._latent]
        best = np.maximum(scores[:, 0], scores[:, -1])
        firsts = owners.searchsorted(np.arange(len(self)))
        winners = np.flatnonzero(best == np.maximum.reduceat(best, firsts)[owners])
        winners = winners[winners.searchsorted(firsts)]
        chosen = self._latent[winners]
        self.components = self._window_components[chosen]
        return self._cut(chosen, scores[winners].argmax(axis=1))

    def regression_examples(self, vectors: list[np.ndarray], seed: int) -> list[RegressionExamples]:
        """Each component's examples for box regression.

        Each box gives the windows that detection would most likely find it with.
        """
        random = np.random.default_rng(seed)
        scores = self._scores(vectors, np.arange(len(self._windows)))
        best = np.maximum(scores[:, 0], scores[:, -1])
        noisy = best + _REGRESSION_NOISE * random.gumbel(size=len(scores))
        order = np.lexsort((-noisy, self._owners))
        ranks = np.arange(len(order)) - self._firsts[self._owners]
        chosen = order[np.lexsort((random.random(len(order)), ranks))[:_REGRESSION_WINDOWS]]
        chosen = chosen[: _REGRESSION_WINDOWS_PER_BOX * len(self)]
        counts = [len(positive.scales) for positive in self.boxes]
        locations = np.concatenate([positive.locations for positive in self.boxes])
        locations[:, LEVEL] += (np.cumsum(counts) - counts)[self._owners]  # to index `scales`
        scales = np.concatenate([positive.scales for positive in self.boxes])
        boxes = np.array([positive.box for positive in self.boxes])
        examples = []
        for component, length in enumerate(self._mixture.lengths):
            its = chosen[self._window_components[chosen] == component]
            mirrored, owners = scores[its].argmax(axis=1), self._owners[its]
            windows = self._mixture.windows(locations[its], scales)
            changes = RootRegression.targets(windows, boxes[owners])
            changes[mirrored > 0, 0] *= -1
            cells = self._cut(its, mirrored).reshape(-1, length)
            examples.append(RegressionExamples(cells, changes, self.images[owners]))
        return examples

    def _cut(self, chosen: np.ndarray, mirrored: np.ndarray) -> np.ndarray:
        windows = self._windows[chosen]
        windows[:, MIRRORED] = mirrored
        return cut_windows(self._cells, windows, self._mixture.features.channels)

    def _scores(self, vectors: Sequence[np.ndarray], chosen: np.ndarray) -> np.ndarray:
        """Those windows × sides."""
        sides = 2 if self._mixture.features.mirror else 1
        scores = np.empty((len(chosen), sides), np.float32)
        datasets, components = self.datasets[self._owners[chosen]], self._window_components[chosen]
        for dataset, vector in enumerate(vectors):
            intercepts = self._mixture.intercepts(vector)
            for component, template in enumerate(self._mixture.templates(vector)):
                which = np.flatnonzero((datasets == dataset) & (components == component))
                windows = self._windows.take(chosen[which], axis=0)
                responses = score_windows(self._cells, windows, template)
                scores[which] = responses + intercepts[component]
        return scores


def _left_right_scores(windows: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Each window's position along the axis on which windows differ most from their mirrors."""
    differences = (windows.astype(np.float32) - mirror_hog(windows)).reshape(len(windows), -1)
    sample = differences[:: 1 + len(differences) // 1000]
    direction = random.standard_normal(sample.shape[1], np.float32)
    for _ in range(20):
        direction = np.einsum("i,ij->j", np.einsum("ij,j->i", sample, direction), sample)
        direction /= max(abs(direction).max(), 1e-9)
    return np.einsum("ij,j->i", differences, direction)
