"""Positives: a warped window to start from, and then the best window that overlaps each box.

The windows that a box allows never change, so the cells around them are cut out once. Relabelling
then needs neither the image nor its pyramid.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dpmbias.detection import _boxes
from dpmbias.detection._image_pass import DecodedImage
from dpmbias.detection._mixture import Mixture
from dpmbias.features._hog.hog import FEATURES, hog_of_planes, mirror_hog
from dpmbias.features._hog.pyramid import Pyramid
from dpmbias.features._scoring.byte_windows import (
    BYTE_SCALE,
    MIRRORED,
    START,
    cut_from_pyramid,
    cut_windows,
    score_windows,
)

LATENT_OVERLAP = 0.7
LATENT_INTERVAL = 10


@dataclass(frozen=True, eq=False)
class PositiveBox:
    """A box that the mixture can reach."""

    box: np.ndarray
    dataset: int
    image: int
    group: int  # its component at the start
    places: np.ndarray  # the windows that it allows: level, row, column, component; unpadded


@dataclass(frozen=True, eq=False)
class CandidateWindows:
    """The cells that one target's windows cover."""

    target: PositiveBox
    warped: np.ndarray  # uint8, the box stretched to its group's shape
    cells: np.ndarray  # uint8, flat
    windows: np.ndarray  # a table of windows into `cells`, one per place


def cut_out(
    target: PositiveBox, mixture: Mixture, scene: DecodedImage, pyramid: Pyramid
) -> CandidateWindows:
    patches, sizes, windows = _boxes.cover(
        target.places, mixture.shapes, *pyramid.padding, FEATURES
    )
    cells = cut_from_pyramid(pyramid, patches, sizes)
    return CandidateWindows(target, _warp(target, mixture, scene), cells, windows)


def _warp(target: PositiveBox, mixture: Mixture, scene: DecodedImage) -> np.ndarray:
    rows, columns = mixture.shapes[target.group].tolist()
    left, top, right, bottom = target.box.tolist()
    across, down, cell = (right - left) / columns, (bottom - top) / rows, mixture.cell_size
    grown = left - across, top - down, right + across, bottom + down
    planes = scene.warper.warp(grown, (rows + 2) * cell, (columns + 2) * cell)
    return np.rint(hog_of_planes(planes, cell) / BYTE_SCALE).astype(np.uint8)


class Positives:
    """Every target's cutout, in the order of their datasets, and the window now chosen for each."""

    def __init__(self, cutouts: Sequence[CandidateWindows], mixture: Mixture) -> None:
        self._mixture = mixture
        targets = [cutout.target for cutout in cutouts]
        self.datasets = np.array([target.dataset for target in targets])
        self.images = np.array([target.image for target in targets])
        self.components = np.array([target.group for target in targets])
        self._warped = [cutout.warped for cutout in cutouts]

        counts = [len(target.places) for target in targets]
        self._owners = np.repeat(np.arange(len(targets)), counts)
        self._firsts = np.cumsum(counts) - counts
        self._kinds = np.concatenate([target.places[:, 3] for target in targets])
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
            facing = _facing(np.stack([windows[index] for index in members]), random)
            for index in members[facing < 0]:
                windows[index] = mirror_hog(windows[index])
        return np.concatenate([window.ravel() for window in windows])

    def relabel(self, vectors: Sequence[np.ndarray]) -> np.ndarray:
        """Choose each target's best window under its dataset's vector, and return them, flat."""
        scores = self._scores(vectors)
        best = scores.max(axis=1)
        winners = np.flatnonzero(best == np.maximum.reduceat(best, self._firsts)[self._owners])
        chosen = winners[np.searchsorted(winners, self._firsts)]
        self.components = self._kinds[chosen]
        windows = self._windows[chosen]
        windows[:, MIRRORED] = scores[chosen].argmax(axis=1)
        return cut_windows(self._cells, windows)

    def _scores(self, vectors: Sequence[np.ndarray]) -> np.ndarray:
        scores = np.empty((len(self._windows), 2), np.float32)
        datasets = self.datasets[self._owners]
        for dataset, vector in enumerate(vectors):
            intercepts = self._mixture.intercepts(vector)
            for component, template in enumerate(self._mixture.templates(vector)):
                which = (datasets == dataset) & (self._kinds == component)
                responses = score_windows(self._cells, self._windows[which], template)
                scores[which] = responses + intercepts[component]
        return scores


def _facing(windows: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Each window's place along the direction in which windows differ most from their mirrors."""
    differences = (windows.astype(np.float32) - mirror_hog(windows)).reshape(len(windows), -1)
    sample = differences[:: 1 + len(differences) // 1000]
    direction = random.standard_normal(sample.shape[1], np.float32)
    for _ in range(20):
        direction = np.einsum("i,ij->j", np.einsum("ij,j->i", sample, direction), sample)
        direction /= max(abs(direction).max(), 1e-9)
    return np.einsum("ij,j->i", differences, direction)
