"""Learning to refine boxes, from every box of the datasets whatever its class.

So a rare class gains from the common ones, and no class depends on the others in its model.
The perceptron learns to restore true boxes that were moved at random. The detector's own boxes fit
its training images too well to learn from.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import pairwise

import numpy as np

from dpmbias._parallel import stop_if_cancelled
from dpmbias.data import ClassSpec, Dataset, Sample
from dpmbias.detection import _refinement as refinement
from dpmbias.detection._feature_maps import NetworkMap
from dpmbias.detection._feature_maps.image import LazyImage, map_images
from dpmbias.detection._refinement import OUTWARDS, Refinement, SideModel, covered, sizes
from dpmbias.metrics import iou

FEWEST_BOXES = 100  # With fewer, refinement does more harm than good.
_RIDGE = 1000.0  # the penalty of the linear maps, on partly whitened cells
_FAR_WEIGHT = 0.02  # of a cell that is near no object
_NEAR = 0.3  # of a box's size
_MOST_BOXES = 10_000  # that the perceptron learns from
_MOVED_BOXES = 40_000  # in all
_MOST_MOVES = 100  # of one box
_USUAL_MOVE = 0.15  # of a box's size
_LEAST_OVERLAP = 0.25  # of a moved box with its true one
_INPUT_STEPS = 32  # Inputs are held as bytes, with so many steps to a unit.
_BATCH = 256  # sides
_EPOCHS = 10
_MOST_STEPS = 4000
_LEARNING_RATE = 3e-3  # at its peak
_WEIGHT_DECAY = 0.1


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
        self.model = SideModel(self._nearness, _fit_perceptron(*self._examples(n_jobs)))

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

    def _examples(self, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
        """The inputs of each side of the moved boxes, as bytes, and the shift that restores it."""
        samples = list(self._sums)
        count = sum(len(_objects(sample)[0]) for sample in samples)
        moves = min(_MOVED_BOXES // min(count, _MOST_BOXES), _MOST_MOVES)

        def examples(index: int) -> list[tuple[np.ndarray, np.ndarray]]:
            random, found = np.random.default_rng(index), []
            boxes, labels = _objects(samples[index])
            chosen = random.random(len(boxes)) < _MOST_BOXES / count
            if not chosen.any():
                return []
            maps = refinement.image_maps(self._features, LazyImage(samples[index]), self._nearness)
            for box, label in zip(boxes[chosen] * maps.per_pixel, labels[chosen], strict=True):
                coverage = refinement.linear(maps.cells, self._coverages[label])
                if len(moved := _moved(box, moves, coverage.shape, random)):
                    inputs = _INPUT_STEPS * refinement.side_inputs(maps, coverage, moved)
                    units = refinement.SHIFT_UNIT * sizes(moved, refinement.LEAST_SIZE)
                    shifts = OUTWARDS * (box - moved) / units
                    found.append((np.rint(inputs).clip(-127, 127).astype(np.int8), shifts.ravel()))
            return found

        results = map_images(examples, range(len(samples)), n_jobs, "moving boxes")
        inputs, shifts = zip(*(pair for pairs in results for pair in pairs or ()), strict=True)
        return np.concatenate(inputs), np.concatenate(shifts, dtype=np.float32)


def _objects(sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    """The boxes that are not ignored, and their labels."""
    annotations = sample.annotations
    return annotations.boxes[~annotations.ignore], annotations.labels[~annotations.ignore]


def _moved(
    box: np.ndarray, count: int, shape: tuple[int, ...], random: np.random.Generator
) -> np.ndarray:
    """Up to `count` copies of a box, some a little off and some far."""
    spreads = _USUAL_MOVE * np.exp(random.uniform(-1.2, 0.5, (count, 1)))
    shifts = (spreads * random.laplace(size=(count, 4))).clip(-0.6, 0.6)
    moved = refinement.inside(box + sizes(box[None], 2) * shifts, shape)
    return moved[iou(moved, [box])[:, 0] > _LEAST_OVERLAP]


def _fit_perceptron(inputs: np.ndarray, shifts: np.ndarray) -> tuple[np.ndarray, ...]:
    """AdamW, whose learning rate rises for a twentieth of the steps and then falls to zero."""
    random = np.random.default_rng(0)
    layers = tuple(
        np.r_[random.normal(0, rows**-0.5, (rows, columns)), np.zeros((1, columns))].astype("f4")
        for rows, columns in pairwise(refinement.LAYER_SIZES)
    )
    layers[-1][:] *= 0.1
    moments = [np.zeros((2, *layer.shape), np.float32) for layer in layers]
    steps = int(np.clip(_EPOCHS * len(inputs) // _BATCH, 300, _MOST_STEPS))
    for step in range(1, steps + 1):
        stop_if_cancelled()
        batch = random.integers(len(inputs), size=_BATCH)
        gradients = loss_gradients(layers, inputs[batch] / np.float32(_INPUT_STEPS), shifts[batch])
        rate = _LEARNING_RATE * min(20 * step / steps, 1 - step / (steps + 1))
        corrected = rate * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        for layer, gradient, (mean, square) in zip(layers, gradients, moments, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient * gradient + 1e-16 - square)
            layer[:-1] *= 1 - rate * _WEIGHT_DECAY
            layer -= corrected * mean / np.sqrt(square)
    return layers


def loss_gradients(
    layers: tuple[np.ndarray, ...], inputs: np.ndarray, shifts: np.ndarray
) -> list[np.ndarray]:
    """Each layer's gradient of the shifts' negative log-likelihood under a Laplace distribution.

    A shift's gradient is divided only by the root of its expected
    error, so that hard sides are not given up.
    """
    *seen, outputs = refinement.activations(layers, inputs)
    misses, errors = outputs[:, 0] - shifts, refinement.expected_errors(outputs[:, 1])
    of_shifts = np.sign(misses) / np.sqrt(errors * np.e)
    of_spreads = 0.3 * (1 - np.abs(misses) / errors).clip(-5)
    upstream, gradients = np.column_stack([of_shifts, of_spreads]) / len(inputs), []
    for layer, values in zip(layers[::-1], seen[::-1], strict=True):
        gradients.append(np.vstack([values.T @ upstream, upstream.sum(axis=0)]))
        if values is not inputs:
            upstream = (upstream @ layer[:-1].T) * (values > 0)
    return gradients[::-1]
