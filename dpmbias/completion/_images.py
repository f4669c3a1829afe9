"""Which images a teacher learns from, and which it is tested on."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

import numpy as np

from dpmbias.curation import LabelMap, Measurements
from dpmbias.data import Dataset, Sample

FEWEST_BOXES = 10  # in a part of the sources, to train or to test on

_ENOUGH_IMAGES = 250  # of a class, to train on,
_ENOUGH_BOXES = 2000  # or so many boxes
_ANY_IMAGES = 100  # more to train on, whatever they hold
_MOST_FACTOR = 8  # times those three, for a teacher that has many images to label
_TESTED_IMAGES = 60  # of a class, among the sources' own
_TESTED_PART = 5  # Without a val split, one in so many of the sources' pictures stands in for it.
_SPARE_BOXES = 100  # With so many, a teacher can do without the pictures that the target shares.
_FEWEST_SURVEYED = 256  # images
_MOST_SURVEYED = 1024
_SURVEYED_LABELS = 60  # of each class


class TeacherImages(NamedTuple):
    """The training images of each fold's detector, and the sources' images that test them.

    With two folds, a picture of an even number is searched by the first detector, which has
    learnt from the odd ones.
    """

    folds: list[list[Sample]]
    tested: list[Sample]


class ImageChoice:
    """The readable images of some datasets, each in a seeded order, and which repeat each other."""

    def __init__(
        self,
        datasets: Sequence[Dataset],
        record: Measurements,
        label_map: LabelMap,
        held_out: Mapping[Sample, str],
        seed: int,
    ) -> None:
        self._label_map = label_map
        numbers = np.unique(record.duplicates.versions, return_inverse=True)[1]
        self.pictures: dict[Sample, int] = dict(zip(record.samples, numbers.tolist(), strict=True))
        """A number that an image shares with its copies."""
        self._splits = {self.pictures[sample]: split for sample, split in held_out.items()}
        unreadable = record.unreadable
        self._shuffled: dict[str, list[Sample]] = {}
        for dataset in datasets:
            order = np.random.default_rng(seed).permutation(len(dataset)).tolist()
            samples = (dataset[position] for position in order)
            self._shuffled[dataset.name] = [each for each in samples if each not in unreadable]
        self._box_counts = {name: self._boxes(its) for name, its in self._shuffled.items()}

    def all_of(self, dataset: str) -> list[Sample]:
        return self._shuffled[dataset]

    def boxes_in(self, datasets: Iterable[str], number: int) -> int:
        return sum(self._box_counts[name][number] for name in datasets)

    def box_size(self, datasets: Iterable[str], number: int) -> float:
        """The least of the datasets' median box sides, as a share of the image's shorter side."""
        medians = []
        for name in datasets:
            sizes = [
                np.sqrt(np.prod(box[2:] - box[:2])) / min(sample.size)
                for sample in self._shuffled[name][:_MOST_SURVEYED]
                for box in sample.boxes[self._label_map.of(sample)[: len(sample.boxes)] == number]
            ]
            medians.append(float(np.median(sizes)) if sizes else 1.0)
        return min(medians)

    def to_survey(self, dataset: str, numbers: Collection[int]) -> list[Sample]:
        """A random sample of a dataset, large enough to hold some labels of each class."""
        samples, count = self._shuffled[dataset], _FEWEST_SURVEYED
        while count < min(len(samples), _MOST_SURVEYED):
            boxes = self._boxes(samples[:count])
            if all(boxes[number] >= _SURVEYED_LABELS for number in numbers):
                break
            count *= 2
        return samples[:count]

    def for_teacher(
        self, target: str, sources: Sequence[str], numbers: Collection[int], to_write: int = 0
    ) -> TeacherImages:
        """No detector gets a picture that it is to search; nor a held-out one, if others do.

        The more images it is `to_write` labels for, the more it learns from.
        """
        factor = min(max(1, to_write // _ENOUGH_IMAGES), _MOST_FACTOR)
        limits = [factor * each for each in (_ENOUGH_IMAGES, _ENOUGH_BOXES, _ANY_IMAGES)]
        in_turn = chain.from_iterable(zip_longest(*(self._shuffled[name] for name in sources)))
        pool = [sample for sample in in_turn if sample is not None]
        training = [sample for sample in pool if self.pictures[sample] not in self._splits]
        tested = [sample for sample in pool if self._splits.get(self.pictures[sample]) == "val"]
        if not self._has_enough(training, numbers):
            training, tested = pool, []

        searched = {self.pictures[sample] for sample in self._shuffled[target]}
        unshared = [sample for sample in training if self.pictures[sample] not in searched]
        left, every = self._boxes(unshared), self._boxes(training)
        if any(left[n] < min(_SPARE_BOXES, max(FEWEST_BOXES, every[n] / 2)) for n in numbers):
            tested = [sample for sample in (*tested, *training) if sample.dataset != target]
            folds = [[it for it in training if self.pictures[it] % 2 != fold] for fold in (0, 1)]
        else:
            if not self._has_enough(tested, numbers):
                tested += [it for it in unshared if self.pictures[it] % _TESTED_PART == 0]
            spared = {self.pictures[sample] for sample in tested}
            folds = [[sample for sample in unshared if self.pictures[sample] not in spared]]
        return TeacherImages(
            [self._some(fold, numbers, *limits) for fold in folds],
            self._some(tested, numbers, _TESTED_IMAGES, _ENOUGH_BOXES, _TESTED_IMAGES // 2),
        )

    def _has_enough(self, samples: Sequence[Sample], numbers: Collection[int]) -> bool:
        boxes = self._boxes(samples)
        return all(boxes[number] >= FEWEST_BOXES for number in numbers)

    def _some(
        self,
        samples: Sequence[Sample],
        numbers: Collection[int],
        holding: int,
        most_boxes: int,
        any_kind: int,
    ) -> list[Sample]:
        """The first `any_kind` images, and more until so many are `holding` each class."""
        chosen: list[Sample] = []
        images: Counter[int] = Counter()
        boxes: Counter[int] = Counter()
        for sample in samples:
            own = self._boxes([sample])
            lacking = (n for n in numbers if images[n] < holding and boxes[n] < most_boxes)
            if len(chosen) < any_kind or any(own[number] for number in lacking):
                chosen.append(sample)
                images.update(own.keys())
                boxes.update(own)
        return chosen

    def _boxes(self, samples: Iterable[Sample]) -> Counter[int]:
        return Counter(
            number
            for sample in samples
            if len(sample.boxes)
            for number in self._label_map.of(sample)[~sample.ignore].tolist()
        )
