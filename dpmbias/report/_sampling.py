"""How many images an audit can afford, which ones it takes, and smaller copies of large photos."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dpmbias._errors import InputError
from dpmbias._parallel import parallel_map
from dpmbias.curation import labelled_boxes
from dpmbias.data import ClassSpec, Dataset, ResizedSample, Sample, first_classes

ORDINARY_PIXELS = 400_000  # a larger photo counts for more than one image, and is shrunk to this
NAMING_IMAGES = 150  # of each dataset, to tell the datasets apart

_WORTH_SHRINKING = 0.6  # the largest scale that saves more time than it takes
_SMALL_OBJECT_SIDE = 70  # pixels, which four boxes in five keep after shrinking
_LOOKED_AT = 50  # images, for a dataset's mean area
_SURVEYED_IMAGES = 12_000  # of all datasets together
_TRAINING_BUDGET = 6000  # training images, summed over all models
_FEWEST_FOR_MODELS = 80  # images of one dataset
_MOST_FOR_MODELS = 500
_MOST_FOR_A_NETWORK = 150
_FEWEST_LARGE_IMAGES = 40  # of one dataset, however large they are
_NEGATIVE_SHARE = {"detect": 1 / 3, "classify": 1.0}  # images with no class, for one of each class


def typical_pixels(dataset: Sequence[Sample]) -> float:
    """The mean area of a few images, evenly spaced."""
    few = range(0, len(dataset), max(1, len(dataset) // _LOOKED_AT))
    return max(1.0, float(np.sum([_pixels(dataset[index]) for index in few])) / max(1, len(few)))


def _pixels(sample: Sample) -> int:
    try:
        return sample.size[0] * sample.size[1]
    except InputError:
        return 0


def shrunk(dataset: Dataset, classes: Sequence[ClassSpec], n_jobs: int | None) -> Dataset:
    """The dataset with its large images reduced, but no further than its small objects allow."""
    boxes = labelled_boxes(dataset, classes)
    sides = np.sqrt(np.prod(boxes[:, 2:] - boxes[:, :2], axis=1))
    least = _SMALL_OBJECT_SIDE / np.quantile(sides, 0.2) if len(sides) else 0.0

    def shrink(sample: Sample) -> Sample:
        scale = float(max(least, np.sqrt(ORDINARY_PIXELS / max(1, _pixels(sample)))))
        if scale > _WORTH_SHRINKING or (pixels := sample.read_or_skip()) is None:
            return sample
        return ResizedSample(sample, pixels, scale)

    samples = parallel_map(shrink, dataset, n_jobs=n_jobs, description="shrinking")
    return dataset.with_samples(samples)


@dataclass
class Sampler:
    """Seeded samples for an audit of so many `datasets`. Larger photos count for more images."""

    datasets: int
    classes: Sequence[ClassSpec]
    task: str
    seed: int
    full: bool
    may_use_network: bool = False
    has_cut: bool = False

    def for_survey(self, dataset: Dataset) -> Dataset:
        return self.sample(dataset, _SURVEYED_IMAGES // self.datasets, NAMING_IMAGES)

    def for_models(self, part: Dataset) -> Dataset:
        """Fewer of each dataset, the more datasets and detectors there are."""
        models = max(1, len(self.classes)) if self.task == "detect" else 1
        limit = _TRAINING_BUDGET // (self.datasets * (self.datasets + 2) * models)
        most = _MOST_FOR_A_NETWORK if self.may_use_network else _MOST_FOR_MODELS
        return self.sample(part, min(max(limit, _FEWEST_FOR_MODELS), most), _FEWEST_LARGE_IMAGES)

    def sample(self, dataset: Dataset, limit: int, fewest: int) -> Dataset:
        """At most `limit` images; down to `fewest` if they are large."""
        limit = max(fewest, int(limit * min(1, ORDINARY_PIXELS / typical_pixels(dataset))))
        if self.full or len(dataset) <= limit:
            return dataset
        self.has_cut = True
        return subset(dataset, self._order(dataset)[:limit])

    def _order(self, dataset: Dataset) -> np.ndarray:
        """A random order of positions in which the classes, and images with none, take turns."""
        kinds = first_classes(dataset, self.classes)
        rng, rank = np.random.default_rng(self.seed), np.empty(len(dataset))
        for kind in np.unique(kinds):
            members = np.flatnonzero(kinds == kind)
            share = _NEGATIVE_SHARE[self.task] if kind < 0 else 1
            rank[members] = rng.permutation(len(members)) / share
        return np.argsort(rank, kind="stable")


def subset(dataset: Dataset, positions: np.ndarray) -> Dataset:
    """Those samples in their old order, under the name of the same split."""
    part = dataset.select(np.sort(positions))
    part.split = dataset.split
    return part
