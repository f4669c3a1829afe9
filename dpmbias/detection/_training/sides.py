"""Learning to refine boxes, from every box of the datasets whatever its class.

So a rare class gains from the common ones, and no class depends on the others in its model.
One perceptron learns to restore true boxes that were moved at random. The other learns how well
parts, groups and loose boxes overlap an object once they are refined. The detector's own boxes fit
its training images too well to learn from.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from dpmbias.data import A_MODEL, ATTRIBUTES, LABELLED_BY, ClassSpec, Dataset, Sample
from dpmbias.detection import _refinement as refinement
from dpmbias.detection._feature_maps import NetworkMap
from dpmbias.detection._feature_maps.image import LazyImage, map_images
from dpmbias.detection._refinement import OUTWARDS, Layers, Refinement, SideModel, covered, sizes
from dpmbias.detection._rescoring import overlap_layer_sizes
from dpmbias.detection._training import perceptron
from dpmbias.metrics import iou

FEWEST_BOXES = 100  # With fewer, refinement does more harm than good.
_RIDGE = 1000.0  # the penalty of the linear maps, on partly whitened cells
_FAR_WEIGHT = 0.02  # of a cell that is near no object
_NEAR = 0.3  # of a box's size
_MOST_BOXES = 10_000  # that a perceptron learns from
_MOVED_BOXES = 40_000  # in all
_MOST_MOVES = 100  # of one box
_USUAL_MOVE = 0.15  # of a box's size
_LEAST_OVERLAP = 0.25  # of a moved box with its true one
_SIDE_DECAY = 0.1  # of the perceptron's weights
# How far the boxes that are made from each true one stray. One more joins it to its neighbour.
_STRAYS = (0.15, 0.3, 0.6, 0.6, 1.0, 1.0, 1.0)
_FEWEST_STRAYS = 4000  # boxes in all
_TARGET_OVERLAPS = (0.3, 0.8)  # the IoUs between which a refined box's target rises from 0 to 1
_OVERLAP_DECAY = 1.0

Examples = Iterator[tuple[np.ndarray, np.ndarray]]  # batches of inputs, and their targets


class _LabelView(NamedTuple):
    """One label in one image. Boxes are in cells."""

    maps: refinement.ImageMaps
    coverage: np.ndarray
    chosen: np.ndarray  # the boxes to learn from
    boxes: np.ndarray  # all of them, the ignored ones too
    random: np.random.Generator


def box_count(datasets: Sequence[Dataset]) -> int:
    return sum(len(_objects(sample)[0]) for dataset in datasets for sample in dataset)


class SideTraining:
    """The `SideModel` of some datasets, and the sums from which any class's coverage follows."""

    def __init__(
        self, features: NetworkMap, datasets: Sequence[Dataset], n_jobs: int | None
    ) -> None:
        self._features, self._datasets = features, datasets
        # The normal equations of weighted least squares: each dataset's matrix, and the right-hand
        # sides of the four nearness maps and of the coverage of each label in each image.
        self._grams: dict[int, np.ndarray] = {}
        self._sums: dict[Sample, dict[str | None, np.ndarray]] = {}
        nearness, self._labelled_in = 0.0, defaultdict(set)
        for index, dataset in enumerate(datasets):
            boxed = [sample for sample in dataset if len(_objects(sample)[0])]
            results = map_images(self._normal_equations, boxed, n_jobs, "learning box coverage")
            for sample, result in zip(boxed, results, strict=True):
                if result:
                    gram, of_sides, self._sums[sample] = result
                    self._grams[index] = self._grams.get(index, 0) + gram.astype(np.float64)
                    nearness += of_sides
                    for label in self._sums[sample]:
                        self._labelled_in[label].add(index)
        self._nearness = self._solve(range(len(datasets)), nearness)
        self._coverages = self._label_coverages()
        self.model = self._fit_perceptrons(n_jobs)

    def refinement(self, spec: ClassSpec, images: Collection[Sample], weight: float) -> Refinement:
        """A class's refinement, whose coverage is from its boxes in `images`, times `weight`."""
        sums = np.zeros(len(self._nearness))
        for sample in images:
            for label, its in self._sums.get(sample, {}).items():
                if label is None or spec.matches(label, dialect=sample.dialect):
                    sums += weight * its
        labelling = [k for k, dataset in enumerate(self._datasets) if dataset.labels_class(spec)]
        return Refinement(self.model, self._solve(labelling, sums))

    def _normal_equations(self, sample: Sample) -> tuple[np.ndarray, np.ndarray, dict]:
        """One image's terms. Cells near an object weigh most, and each object about alike."""
        image = LazyImage(sample)
        cells, (boxes, labels) = self._features.source.cells(image), _objects(sample)
        shape = cells.shape[:2]
        boxes = refinement.inside(boxes * np.tile(np.divide(shape[::-1], image.size), 2), shape)
        weights, nearness = np.full(shape, _FAR_WEIGHT), np.zeros((4, *shape))
        coverages: dict[str | None, np.ndarray] = defaultdict(lambda: np.zeros(shape))
        centres = np.indices(shape)[[1, 0, 1, 0]] + 0.5
        for box, size, label in zip(boxes, sizes(boxes), labels, strict=True):
            own, near = covered(
                np.array([box, box + OUTWARDS * np.maximum(_NEAR * size, 1.5)]), shape
            )
            weights += near / np.sqrt(near.sum())
            coverages[label] = np.maximum(coverages[label], own)
            distances = np.abs(centres.T - box) / np.maximum(_NEAR / 2 * size, 1)
            nearness = np.maximum(nearness, own * np.exp(-distances.T))
        roots = np.sqrt(weights).astype(np.float32).reshape(-1, 1)
        X = np.hstack([cells.reshape(len(roots), -1) * roots, roots])
        Y = np.array([*nearness, *coverages.values()], np.float32).reshape(-1, len(roots)).T * roots
        sums = X.T @ Y
        return X.T @ X, sums[:, :4], dict(zip(coverages, sums[:, 4:].T, strict=True))

    def _solve(self, datasets: Collection[int], sums: np.ndarray | float) -> np.ndarray:
        """Ridge regression whose penalty on an axis grows with the cells' deviation along it."""
        gram = np.sum([self._grams[k] for k in datasets if k in self._grams], axis=0)
        mean = gram[-1, :-1] / gram[-1, -1]
        variances, axes = np.linalg.eigh(gram[:-1, :-1] / gram[-1, -1] - np.outer(mean, mean))
        deviations = np.sqrt(variances.clip(1e-6 * variances[-1] + 1e-12))
        gram[:-1, :-1] += _RIDGE * deviations[-128:].mean() * (axes * deviations) @ axes.T
        return np.linalg.solve(gram, sums).astype(np.float32)

    def _label_coverages(self) -> dict[str | None, np.ndarray]:
        """Each label's coverage, from the datasets that use the label."""
        totals: dict[frozenset[int], dict] = defaultdict(lambda: defaultdict(float))
        for sums in self._sums.values():
            for label, its in sums.items():
                totals[frozenset(self._labelled_in[label])][label] += its
        coverages: dict[str | None, np.ndarray] = {}
        for datasets, sums in totals.items():
            solved = self._solve(sorted(datasets), np.column_stack([*sums.values()]))
            coverages |= zip(sums, solved.T, strict=True)
        return coverages

    def _fit_perceptrons(self, n_jobs: int | None) -> SideModel:
        """A model's boxes would teach them its mistakes, so people's serve if there are enough."""
        teaching = {sample: _by_people(sample) for sample in self._sums}
        if sum(map(np.count_nonzero, teaching.values())) < FEWEST_BOXES:
            teaching = {sample: ~sample.ignore for sample in self._sums}
        count = int(sum(map(np.count_nonzero, teaching.values())))
        share = _MOST_BOXES / count
        moves = min(_MOVED_BOXES // min(count, _MOST_BOXES), _MOST_MOVES)
        examples = partial(self._examples, teaching, share, n_jobs)
        inputs, shifts = examples(partial(_shifts, moves), "moving boxes")
        layers = perceptron.fit_perceptron(
            refinement.LAYER_SIZES, inputs, shifts, perceptron.laplace_loss, _SIDE_DECAY
        )
        make = partial(_overlaps, layers, 1 + _FEWEST_STRAYS // (count * len(_STRAYS)))
        inputs, targets = examples(make, "refining stray boxes")
        layer_sizes = overlap_layer_sizes(self._features.channels)
        overlap_layers = perceptron.fit_perceptron(
            layer_sizes, inputs, targets, perceptron.logistic_loss, _OVERLAP_DECAY
        )
        return SideModel(self._nearness, layers, overlap_layers)

    def _examples(
        self,
        teaching: dict[Sample, np.ndarray],
        share: float,
        n_jobs: int | None,
        make: Callable[[_LabelView], Examples],
        title: str,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The inputs, as bytes, and the targets that `make` gives for a `share` of some boxes."""
        samples = list(teaching)

        def examples(index: int) -> list[tuple[np.ndarray, np.ndarray]]:
            random, annotations = np.random.default_rng(index), samples[index].annotations
            chosen = teaching[samples[index]] & (random.random(len(annotations.boxes)) < share)
            if not chosen.any():
                return []
            maps = refinement.image_maps(self._features, LazyImage(samples[index]), self._nearness)
            boxes, found = annotations.boxes * maps.per_pixel, []
            for label in dict.fromkeys(annotations.labels[chosen]):
                coverage = refinement.linear(maps.cells, self._coverages[label])
                own = annotations.labels == label
                view = _LabelView(maps, coverage, boxes[own & chosen], boxes[own], random)
                found += [(perceptron.as_bytes(inputs), targets) for inputs, targets in make(view)]
            return found

        results = map_images(examples, range(len(samples)), n_jobs, title)
        inputs, targets = zip(*(pair for pairs in results for pair in pairs or ()), strict=True)
        return np.concatenate(inputs), np.concatenate(targets, dtype=np.float32)


def _objects(sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    """The boxes that are not ignored, and their labels."""
    annotations = sample.annotations
    return annotations.boxes[~annotations.ignore], annotations.labels[~annotations.ignore]


def _by_people(sample: Sample) -> np.ndarray:
    """Which boxes are not ignored, and were drawn or confirmed by a person."""
    by = [its and its.get(LABELLED_BY) for its in sample.annotations.column(ATTRIBUTES)]
    return ~sample.ignore & [each != A_MODEL for each in by]


def _shifts(moves: int, view: _LabelView) -> Examples:
    """The sides of boxes that were moved a little or far, and the shifts that restore them."""
    for true in refinement.batches(view.chosen.repeat(moves, axis=0), view.coverage.size):
        spreads = _USUAL_MOVE * np.exp(view.random.uniform(-1.2, 0.5, (len(true), 1)))
        shifts = (spreads * view.random.laplace(size=true.shape)).clip(-0.6, 0.6)
        moved = refinement.inside(true + sizes(true, 2) * shifts, view.coverage.shape)
        if (near := iou(moved, true).diagonal() > _LEAST_OVERLAP).any():
            units = refinement.SHIFT_UNIT * sizes(moved, refinement.LEAST_SIZE)
            restoring = (OUTWARDS * (true - moved) / units)[near]
            yield refinement.side_inputs(view.maps, view.coverage, moved[near]), restoring.ravel()


def _overlaps(layers: Layers, repeats: int, view: _LabelView) -> Examples:
    """Stray boxes once they are refined, and how well each then overlaps some object."""
    strays = np.vstack([_strays(view) for _ in range(repeats)])
    for batch in refinement.batches(strays, view.coverage.size):
        boxes, inputs = refinement.move_sides(layers, view.maps, view.coverage, batch)
        yield inputs, np.interp(iou(boxes, view.boxes).max(axis=1), _TARGET_OVERLAPS, (0, 1))


def _strays(view: _LabelView) -> np.ndarray:
    """Boxes like a template's mistakes: parts of each object, loose boxes, and pairs of objects."""
    true, random = view.chosen.repeat(len(_STRAYS), axis=0), view.random
    strays, true_sizes = np.tile(_STRAYS, len(view.chosen))[:, None], sizes(true, 2)[:, :2]
    growths = random.uniform(-1.2, 0.8, strays.shape) + random.normal(0, 0.35, true_sizes.shape)
    halves = true_sizes * np.exp(strays * growths) / 2
    shifts = strays * true_sizes * random.uniform(-0.5, 0.5, true_sizes.shape)
    centres = (true[:, :2] + true[:, 2:]) / 2 + shifts
    boxes = np.hstack([centres - halves, centres + halves])
    if len(view.boxes) == 1:
        return boxes
    distances = np.abs(view.chosen[:, None] - view.boxes).sum(axis=2)
    neighbours = view.boxes[distances.argsort(axis=1, kind="stable")[:, 1]]
    pairs = OUTWARDS * np.maximum(OUTWARDS * view.chosen, OUTWARDS * neighbours)
    return np.vstack([boxes, pairs])
