"""Positives: a warped window to start from, and then the best window that overlaps each box.

The windows that a box allows never change, so the cells around them are cut out once. Relabelling
then needs neither the image nor its pyramid.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dpmbias.detection import _boxes
from dpmbias.detection._mixture import Mixture
from dpmbias.features import (
    MIRRORED,
    START,
    PlanarImage,
    Pyramid,
    cut_from_pyramid,
    cut_windows,
    mirror_hog,
    score_windows,
)

LATENT_OVERLAP = 0.7
LATENT_INTERVAL = 10


@dataclass(frozen=True, eq=False)
class PositiveBox:
    """A box that some window overlaps enough."""

    box: np.ndarray
    dataset: int
    image: int
    group: int  # its component at the start
    places: np.ndarray  # the windows that it allows: level, row, column, component; unpadded


@dataclass(frozen=True, eq=False)
class CandidateWindows:
    """The cells that one positive's windows cover."""

    positive: PositiveBox
    warped: np.ndarray  # uint8, the box stretched to its group's shape
    cells: np.ndarray  # uint8, flat
    windows: np.ndarray  # a table of windows into `cells`, one per place


def cut_out(
    boxes: Sequence[PositiveBox], mixture: Mixture, image: PlanarImage, pyramid: Pyramid
) -> list[CandidateWindows]:
    features, cutouts = mixture.features, []
    for positive in boxes:
        patches, sizes, windows = _boxes.cover(
            positive.places, mixture.shapes, *pyramid.padding, features.channels
        )
        warped = features.warp(image, positive.box, mixture.shapes[positive.group])
        cells = cut_from_pyramid(pyramid, patches, sizes)
        cutouts.append(CandidateWindows(positive, warped, cells, windows))
    return cutouts


class Positives:
    """Every box's candidate windows, and the one now chosen for each."""

    def __init__(self, cutouts: Sequence[CandidateWindows], mixture: Mixture) -> None:
        self._mixture = mixture
        boxes = [cutout.positive for cutout in cutouts]
        self.datasets = np.array([positive.dataset for positive in boxes])
        self.images = np.array([positive.image for positive in boxes])
        self.components = np.array([positive.group for positive in boxes])
        self._warped = [cutout.warped for cutout in cutouts]

        counts = [len(positive.places) for positive in boxes]
        self._owners = np.repeat(np.arange(len(boxes)), counts)
        self._firsts = np.cumsum(counts) - counts
        self._window_components = np.concatenate([positive.places[:, 3] for positive in boxes])
        self._cells = np.concatenate([cutout.cells for cutout in cutouts])
        self._windows = np.concatenate([cutout.windows for cutout in cutouts])
        sizes = [len(cutout.cells) for cutout in cutouts]
        self._windows[:, START] += (np.cumsum(sizes) - sizes)[self._owners]

    def __len__(self) -> int:
        return len(self.datasets)

    def warped(self, random: np.random.Generator) -> np.ndarray:
        """The warped windows, flat, each turned to face the same way as the rest of its group."""
        windows, self._warped = self._warped, []
        for component in np.unique(self.components):
            members = np.flatnonzero(self.components == component)
            side = _left_right_scores(np.stack([windows[index] for index in members]), random)
            for index in members[side < 0]:
                windows[index] = mirror_hog(windows[index])
        return np.concatenate([window.ravel() for window in windows])

    def relabel(self, vectors: Sequence[np.ndarray]) -> np.ndarray:
        """Choose each positive's best window under its dataset's vector, and return them, flat."""
        scores = self._scores(vectors)
        best = scores.max(axis=1)
        winners = np.flatnonzero(best == np.maximum.reduceat(best, self._firsts)[self._owners])
        chosen = winners[np.searchsorted(winners, self._firsts)]
        self.components = self._window_components[chosen]
        windows = self._windows[chosen]
        windows[:, MIRRORED] = scores[chosen].argmax(axis=1)
        return cut_windows(self._cells, windows)

    def _scores(self, vectors: Sequence[np.ndarray]) -> np.ndarray:
        scores = np.empty((len(self._windows), 2), np.float32)
        datasets = self.datasets[self._owners]
        for dataset, vector in enumerate(vectors):
            intercepts = self._mixture.intercepts(vector)
            for component, template in enumerate(self._mixture.templates(vector)):
                which = (datasets == dataset) & (self._window_components == component)
                responses = score_windows(self._cells, self._windows[which], template)
                scores[which] = responses + intercepts[component]
        return scores


def _left_right_scores(windows: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Each window's place along the direction in which windows differ most from their mirrors."""
    differences = (windows.astype(np.float32) - mirror_hog(windows)).reshape(len(windows), -1)
    sample = differences[:: 1 + len(differences) // 1000]
    direction = random.standard_normal(sample.shape[1], np.float32)
    for _ in range(20):
        direction = np.einsum("i,ij->j", np.einsum("ij,j->i", sample, direction), sample)
        direction /= max(abs(direction).max(), 1e-9)
    return np.einsum("ij,j->i", differences, direction)
