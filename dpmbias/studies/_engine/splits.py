"""Which images of each dataset a study trains on, and which it tests on."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dpmbias._errors import InputError
from dpmbias.curation import find_duplicates
from dpmbias.data import TESTING_SPLITS, ClassSpec, Dataset, FeatureRow, Sample, first_classes
from dpmbias.svm import stratified_folds

_TEST_ONE_IN = 3  # images, in a seeded split
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Split:
    """A dataset's two parts. `rule` is "own", "seeded" or "whole".

    `copies` counts the test images left out because another dataset trains on them. `sampled`
    says that a part was cut to a study's `max_images`.
    """

    train: Dataset
    test: Dataset
    rule: str
    copies: int = 0
    sampled: bool = False


def split_datasets(
    datasets: Sequence[Dataset],
    classes: Sequence[ClassSpec],
    *,
    seed: int = 0,
    n_jobs: int | None = -1,
    whole: bool = False,
    max_images: int | None = None,
) -> dict[str, Split]:
    """Each dataset's own splits, or else a seeded one that keeps near duplicates together.

    With `whole`, a dataset without splits is both parts, for studies that never test a model on
    one of its sources. Each part is then sampled down to `max_images`. A training part depends on
    its own dataset alone.
    """
    splits = {}
    for dataset in datasets:
        most = max_images or len(dataset)
        split = own_split(dataset)
        if split is None and whole:
            everything = _renamed(dataset[:], dataset.split or "all")
            split = Split(everything, everything, "whole")
        elif split is None:
            enough = _sample(dataset, _TEST_ONE_IN * most, classes, seed)
            split = _seeded_split(enough, classes, duplicate_groups(enough, n_jobs), seed)
        train, test = (_sample(part, most, classes, seed) for part in (split.train, split.test))
        sampled = max(len(split.train), len(split.test)) > most
        splits[dataset.name] = Split(train, test, split.rule, sampled=sampled)
    splits = _without_copies(splits, n_jobs)
    for name, split in splits.items():
        if split.rule == "seeded":
            text = "%s: split by seed into %d training and %d test images"
            _log.info(text, name, len(split.train), len(split.test))
    return splits


def split_dataset(
    dataset: Dataset, classes: Sequence[ClassSpec], groups: np.ndarray, *, seed: int = 0
) -> Split:
    """Its own split, or a seeded one. Near duplicates share a number in `groups` (n,)."""
    return own_split(dataset) or _seeded_split(dataset, classes, groups, seed)


def duplicate_groups(samples: Sequence[Sample], n_jobs: int | None) -> np.ndarray:
    """(n,) numbers that near duplicates share. Without pixels, only equal features show."""
    if any(isinstance(sample, FeatureRow) for sample in samples):
        return np.unique([sample.key for sample in samples], return_inverse=True)[1]
    return find_duplicates(samples, n_jobs=n_jobs).versions


def _sample(part: Dataset, most: int, classes: Sequence[ClassSpec], seed: int) -> Dataset:
    """At most so many images, in order. Each class keeps its share, and one image at least."""
    if len(part) <= most:
        return part
    strata, random = first_classes(part, classes), np.random.default_rng(seed)
    quantiles = np.empty(len(part))
    for stratum in np.unique(strata):
        ranks = random.permutation(np.count_nonzero(strata == stratum))
        quantiles[strata == stratum] = np.where(ranks, ranks + 0.5, 0) / len(ranks)
    return _renamed(part.select(np.sort(np.argsort(quantiles, kind="stable")[:most])), part.split)


def own_split(dataset: Dataset) -> Split | None:
    """The splits that training and evaluation would take, if they differ; without any overlap."""
    if not set(dataset.splits) & set(TESTING_SPLITS):
        return None
    train, test = dataset.for_training(), dataset.for_testing()
    tested = set(test)
    rest = [sample not in tested for sample in train]
    if not any(rest):
        return None
    name = train.split if all(rest) else f"{train.split} less {test.split}"
    return Split(_renamed(train.select(rest), name), test, "own")


def _seeded_split(
    dataset: Dataset, classes: Sequence[ClassSpec], groups: np.ndarray, seed: int
) -> Split:
    strata = first_classes(dataset, classes)
    tested = stratified_folds(strata, _TEST_ONE_IN, groups=groups, seed=seed) == 0
    if not tested.any():
        raise InputError(
            f"{dataset.name}: can't be split for training and testing: its {len(dataset)} images "
            f"make only {len(set(groups))} distinct picture(s), near duplicates counted once"
        )
    train, test = dataset.select(~tested), dataset.select(tested)
    return Split(_renamed(train, "seeded train"), _renamed(test, "seeded test"), "seeded")


def _renamed(subset: Dataset, split: str | None) -> Dataset:
    subset.split = split
    return subset


def _without_copies(splits: dict[str, Split], n_jobs: int | None) -> dict[str, Split]:
    """Drop from each test part the images that another dataset's training part holds."""
    parts = [part for split in splits.values() for part in (split.train, split.test)]
    samples = list(dict.fromkeys(sample for part in parts for sample in part))
    group = dict(zip(samples, duplicate_groups(samples, n_jobs), strict=True))
    trained = {name: {group[sample] for sample in split.train} for name, split in splits.items()}
    cleaned = {}
    for name, split in splits.items():
        elsewhere = set().union(*(groups for other, groups in trained.items() if other != name))
        fresh = [group[sample] not in elsewhere for sample in split.test]
        if not any(fresh):
            raise InputError(f"{name}: every test image is a near duplicate of another dataset's")
        test = _renamed(split.test.select(fresh), split.test.split)
        cleaned[name] = replace(split, test=test, copies=fresh.count(False))
    return cleaned
