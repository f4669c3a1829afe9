"""What an audit will look at: its task, its classes, and a seeded sample of each dataset."""

import copy
import logging
import math

import numpy as np

from dpmbias._errors import InputError
from dpmbias._table import Cell, Table
from dpmbias.curation import Measurements, labelled_boxes, shared_classes
from dpmbias.data import ClassSpec, Dataset, ResizedSample, Sample, check_classes, original
from dpmbias.detection import HOG
from dpmbias.report._findings import Content, Evidence, listed, some
from dpmbias.report._labels import MOST_DETECTED
from dpmbias.report._sampling import NAMING_IMAGES, Sampler, shrunk, subset
from dpmbias.studies import Split, own_split, split_dataset

MOST_DATASETS = 8
MOST_CLASSES = {"detect": MOST_DETECTED, "classify": 20}
_log = logging.getLogger(__name__)


class Plan:
    """The datasets of an audit, and the parts of them that are used.

    `sources` are as the user gave them. `given` are those compared: the same, or the two splits
    of a single source. `datasets` are the readable part of each that is surveyed.
    `classes` are audited; `wanted` are those and the shared ones beyond the limit. `groups` numbers
    the surveyed samples so that copies share a number.
    `leaks` counts the training images left out because a test part holds a copy.
    """

    def __init__(
        self,
        record: Measurements,
        given: list[Dataset],
        chosen: list[ClassSpec],
        *,
        task: str,
        full: bool,
        features: str | None,
        seed: int,
        n_jobs: int | None,
    ) -> None:
        self.sources, self.given = record.datasets, given
        self.task, self.seed, self.n_jobs = task, seed, n_jobs
        self.one_source = len(self.sources) == 1
        self.names = [dataset.name for dataset in given]
        self.wanted = chosen or shared_classes(given, record.classes)
        self.classes = classes = chosen or self.wanted[: MOST_CLASSES[task]]
        # A dataset that lacks a class is not merely passed over: a teacher searches it.
        holders = [d for d in given if task != "detect" or all(map(d.labels_class, classes))]
        check_classes(holders or given, classes)
        if classes and not chosen:
            names = some(map(str, classes), 9)
            _log.info("%d of %d shared classes: %s", len(classes), len(self.wanted), names)

        may_use_network = task == "detect" and features != HOG
        sampler = Sampler(len(given), classes, task, seed, full, may_use_network)
        unreadable = record.unreadable
        self.datasets = [sampler.for_survey(_readable(dataset, unreadable)) for dataset in given]
        if not full and features in (None, HOG):
            self.datasets = [shrunk(dataset, classes, n_jobs) for dataset in self.datasets]
        numbers = dict(zip(record.samples, record.duplicates.versions.tolist(), strict=True))
        self.groups = {s: numbers[original(s)] for dataset in self.datasets for s in dataset}
        self.splits, self.leaks = self._without_leaks(self._split_each(), sampler)
        self.sampled = sampler.has_cut
        self.naming_limit = math.inf if full else NAMING_IMAGES

    def among(self, datasets: list[Dataset]) -> "Plan":
        """The same plan for some of its `datasets`."""
        part = copy.copy(self)
        part.datasets, part.names = datasets, [dataset.name for dataset in datasets]
        return part

    def holds_class(self, sample: Sample) -> bool:
        return any(sample.has(spec) for spec in self.classes)

    def boxes(self, sample: Sample) -> np.ndarray:
        """The (n, 4) boxes of the audited classes that are not to be ignored."""
        return labelled_boxes([sample], self.classes)

    def _split_each(self) -> dict[str, Split]:
        """The splits by name. A dataset too small to split has none, and is not compared."""
        splits = {}
        for dataset in self.datasets:
            try:
                copies = np.array([self.groups[sample] for sample in dataset])
                splits[dataset.name] = split_dataset(dataset, self.classes, copies, seed=self.seed)
            except InputError as error:
                _log.warning("%s", error)
        return splits

    def _without_leaks(self, splits: dict[str, Split], sampler: Sampler) -> tuple[dict, dict]:
        """Sample the splits, leaving out and counting training images that any test part holds."""
        tests = {name: sampler.for_models(split.test) for name, split in splits.items()}
        tested = {self.groups[sample] for test in tests.values() for sample in test}
        sampled, leaks = {}, {}
        for name, split in splits.items():
            is_clean = [self.groups[sample] not in tested for sample in split.train]
            clean = subset(split.train, np.flatnonzero(is_clean))
            leaks[name] = is_clean.count(False)
            sampled[name] = Split(sampler.for_models(clean), tests[name], split.rule)
        return sampled, leaks


def compared_datasets(datasets: list[Dataset]) -> list[Dataset]:
    """The datasets themselves, or the training and test split of a single one."""
    if len(datasets) > MOST_DATASETS:
        raise InputError(f"an audit takes at most {MOST_DATASETS} datasets, not {len(datasets)}")
    if len(datasets) > 1:
        return datasets
    name = datasets[0].name
    if (split := own_split(datasets[0])) is None:
        raise InputError(
            f"{name}: there is nothing to compare it with; "
            "give two or more datasets, or one that has a training and a test split"
        )
    parts = (split.train, split.test)
    return [part.select(range(len(part)), name=f"{name}@{part.split}") for part in parts]


def _readable(dataset: Dataset, broken: set[Sample]) -> Dataset:
    readable = subset(dataset, np.flatnonzero([sample not in broken for sample in dataset]))
    if not readable:
        raise InputError(f"{dataset.name}: none of its images can be read")
    return readable


def describe_plan(plan: Plan) -> Content:
    """The table of what was used of each dataset."""
    rows: list[list[Cell]] = []
    for given, dataset in zip(plan.given, plan.datasets, strict=True):
        counts = len(given), len(dataset), sum(map(plan.holds_class, dataset))
        used: list[Cell] = [None] * 4
        if split := plan.splits.get(dataset.name):
            rule = f"{split.train.split} / {split.test.split}" if split.rule == "own" else "seeded"
            used = [rule, len(split.train), len(split.test), plan.leaks[dataset.name]]
        rows.append([dataset.name, given.format, *counts, *used])
    columns = ["dataset", "format", "images", "surveyed", "with the class", "split"]
    columns += ["trained on", "tested on", "copies left out"]
    explanation = (
        "Every image was searched for copies. Models were trained and tested on separate parts "
        "of the surveyed ones: the dataset's own splits, or else a seeded split. "
        "A training image with a copy in any test part was left out."
    )
    if plan.sampled:
        explanation += (
            " Large datasets were sampled at random, images with the class first, so scores may "
            "be higher than on all of a dataset. --full uses every image."
        )
    if reduced := [d.name for d in plan.datasets if any(isinstance(s, ResizedSample) for s in d)]:
        explanation += f" The large photos of {listed(reduced)} were shrunk in memory to save time."
    yield Evidence("datasets", 0, "The images used", explanation, Table("Images", columns, rows))
