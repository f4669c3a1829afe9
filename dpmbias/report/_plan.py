"""What an audit will look at: its task, its classes, and a seeded sample of each dataset."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dpmbias._errors import InputError
from dpmbias._table import Cell, Table
from dpmbias.curation import Measurements, labelled_boxes, shared_classes
from dpmbias.data import ClassSpec, Dataset, ResizedSample, Sample, check_classes, original
from dpmbias.report._findings import Content, Evidence, listed, some
from dpmbias.report._sampling import NAMING_IMAGES, Sampler, shrunk, subset
from dpmbias.studies import Split, own_split, split_dataset

MOST_DATASETS = 8

MOST_CLASSES = {"detect": 6, "classify": 20}
_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Plan:
    """The datasets of an audit, and the parts of them that are used.

    `sources` are as the user gave them. `given` are those compared: the same, or the two splits
    of a single source. `datasets` are the readable part of each that is surveyed.
    `classes` are audited; `wanted` are those and the shared ones beyond the limit. `groups` numbers
    the surveyed samples so that copies share a number.
    `leaks` counts the training images left out because a test part holds a copy.
    """

    sources: list[Dataset]
    given: list[Dataset]
    datasets: list[Dataset]
    task: str
    classes: list[ClassSpec]
    wanted: list[ClassSpec]
    classes_chosen: bool
    groups: dict[Sample, int]
    splits: dict[str, Split]
    leaks: dict[str, int]
    sampled: bool
    naming_limit: float
    seed: int
    n_jobs: int | None
    stronger: str
    """What to try where the models are too weak."""

    @property
    def one_source(self) -> bool:
        return len(self.sources) == 1

    @property
    def names(self) -> list[str]:
        return [dataset.name for dataset in self.datasets]

    def holds_class(self, sample: Sample) -> bool:
        return any(sample.has(spec) for spec in self.classes)

    def boxes(self, sample: Sample) -> np.ndarray:
        """The (n, 4) boxes of the audited classes that are not to be ignored."""
        return labelled_boxes([sample], self.classes)


def compared_datasets(datasets: list[Dataset]) -> list[Dataset]:
    """The datasets themselves, or the training and test split of a single one."""
    if len(datasets) > MOST_DATASETS:
        raise InputError(f"an audit takes at most {MOST_DATASETS} datasets, not {len(datasets)}")
    return _train_and_test(datasets[0]) if len(datasets) == 1 else datasets


def make_plan(
    record: Measurements,
    given: list[Dataset],
    classes: list[ClassSpec],
    *,
    task: str,
    full: bool,
    features: str | None,
    seed: int,
    n_jobs: int | None,
) -> Plan:
    chosen, wanted = not classes, classes or shared_classes(given, record.classes)
    classes = classes or wanted[: MOST_CLASSES[task]]
    check_classes(given, classes)
    if chosen and classes:
        _log.info(
            "%d of %d shared classes: %s", len(classes), len(wanted), some(map(str, classes), 9)
        )
    sampler = Sampler(len(given), classes, task, seed, full)
    unreadable = record.unreadable
    surveyed = [sampler.for_survey(_readable(dataset, unreadable)) for dataset in given]
    if not full and features is None:
        surveyed = [shrunk(dataset, classes, n_jobs) for dataset in surveyed]
    numbers = dict(zip(record.samples, record.duplicates.groups.tolist(), strict=True))
    groups = {sample: numbers[original(sample)] for dataset in surveyed for sample in dataset}
    splits, leaks = _without_leaks(_split_each(surveyed, classes, groups, seed), groups, sampler)
    options = ["--features dinov2"] if features is None else []
    options += ["your own model's --predictions"] if task == "detect" else []
    return Plan(
        sources=list(record.datasets),
        given=given,
        datasets=surveyed,
        task=task,
        classes=classes,
        wanted=wanted,
        classes_chosen=chosen,
        groups=groups,
        splits=splits,
        leaks=leaks,
        sampled=sampler.has_cut,
        naming_limit=math.inf if full else NAMING_IMAGES,
        seed=seed,
        n_jobs=n_jobs,
        stronger=f"Try {', or '.join(options) or 'more images'}.",
    )


def _without_leaks(
    splits: dict[str, Split], groups: dict[Sample, int], sampler: Sampler
) -> tuple[dict[str, Split], dict[str, int]]:
    """Sample the splits, leaving out and counting training images that any test part holds."""
    tests = {name: sampler.for_models(split.test) for name, split in splits.items()}
    tested = {groups[sample] for test in tests.values() for sample in test}
    sampled, leaks = {}, {}
    for name, split in splits.items():
        clean = subset(split.train, np.flatnonzero([groups[s] not in tested for s in split.train]))
        leaks[name] = len(split.train) - len(clean)
        sampled[name] = Split(sampler.for_models(clean), tests[name], split.rule)
    return sampled, leaks


def _train_and_test(dataset: Dataset) -> list[Dataset]:
    split = own_split(dataset)
    if split is None:
        raise InputError(
            f"{dataset.name}: there is nothing to compare it with; "
            "give two or more datasets, or one that has a training and a test split"
        )
    parts = (split.train, split.test)
    return [part.select(range(len(part)), name=f"{dataset.name}@{part.split}") for part in parts]


def _readable(dataset: Dataset, broken: set[Sample]) -> Dataset:
    readable = subset(dataset, np.flatnonzero([sample not in broken for sample in dataset]))
    if not readable:
        raise InputError(f"{dataset.name}: none of its images can be read")
    return readable


def _split_each(
    datasets: Sequence[Dataset], classes: Sequence[ClassSpec], groups: dict[Sample, int], seed: int
) -> dict[str, Split]:
    """The splits by name. A dataset too small to split has none, and is not compared."""
    splits = {}
    for dataset in datasets:
        try:
            copies = np.array([groups[sample] for sample in dataset])
            splits[dataset.name] = split_dataset(dataset, classes, copies, seed=seed)
        except InputError as error:
            _log.warning("%s", error)
    return splits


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
