"""Datasets with known faults in their labels, and the truth that they lack."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

import dpmbias as db
from dpmbias.curation import find_duplicates

LARGER = 1.25
_UNRELATED_PICTURES = 120
_BCCD_SIZES = ((640, 480), (416, 416))  # txl's files of these sizes are made from bccd's


def as_dataset(name: str, samples: Iterable[db.Sample]) -> db.Dataset:
    """Every fifth image is in val, so that a dataset and its damaged form are split alike."""
    samples = list(samples)
    is_val = np.arange(len(samples)) % 5 == 0
    return db.Dataset(samples, name=name, splits={"train": ~is_val, "val": is_val})


def without_labels(
    dataset: db.Dataset, classes: Collection[str], share: float, seed: int = 0
) -> db.Dataset:
    """Each label of these classes goes with this chance."""
    random = np.random.default_rng(seed)

    def damaged(sample: db.Sample) -> db.Sample:
        objects = sample.annotations
        is_gone = np.isin(objects.labels, list(classes)) & (random.random(len(objects)) < share)
        return sample.replace(objects[~is_gone])

    return as_dataset(dataset.name, map(damaged, dataset))


def with_larger_boxes(dataset: db.Dataset) -> db.Dataset:
    def damaged(sample: db.Sample) -> db.Sample:
        growth = (sample.boxes[:, 2:] - sample.boxes[:, :2]) * (LARGER - 1) / 2
        boxes = (sample.boxes + np.hstack([-growth, growth])).clip(0, sample.size * 2)
        return sample.replace(sample.annotations.replace(boxes=boxes))

    return as_dataset(dataset.name, map(damaged, dataset))


def halves(dataset: db.Dataset, seed: int) -> tuple[db.Dataset, db.Dataset]:
    order = np.random.default_rng(seed).permutation(len(dataset))
    first, second = (dataset[np.sort(part)] for part in np.array_split(order, 2))
    return as_dataset("whole", first), as_dataset("damaged", second)


class Blood(NamedTuple):
    """The pictures that bccd and txl share, as each labels them, and two datasets without them."""

    bccd: db.Dataset
    truth: db.Dataset
    others: list[db.Dataset]

    def fold(self, number: int) -> tuple[db.Dataset, db.Dataset, db.Dataset]:
        """Half of bccd; that half with txl's labels; and the other half with them, to test on."""
        pictures = np.unique(find_duplicates(list(self.bccd)).groups, return_inverse=True)[1]
        is_test = pictures % 2 == number
        parts = self.bccd[~is_test], self.truth[~is_test], self.truth[is_test]
        return as_dataset("bccd", parts[0]), as_dataset("bccd", parts[1]), parts[2]


def blood(data: Path) -> Blood:
    bccd, draaslan, txl = (db.load_dataset(data / "blood" / n) for n in ("bccd", "draaslan", "txl"))
    by_content = {sample.path.read_bytes(): sample for sample in txl}
    shared = [sample for sample in bccd if sample.path.read_bytes() in by_content]
    truth = [sample.replace(by_content[sample.path.read_bytes()].annotations) for sample in shared]
    unrelated = txl.select(lambda sample: sample.size not in _BCCD_SIZES)
    some = unrelated[np.random.default_rng(0).permutation(len(unrelated))[:_UNRELATED_PICTURES]]
    others = [as_dataset("draaslan", draaslan), as_dataset("txl", some)]
    return Blood(as_dataset("bccd", shared), as_dataset("truth", truth), others)
