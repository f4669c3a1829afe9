"""Datasets in memory with their labels completed, for comparing what they train."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from dpmbias.completion._survey import Survey
from dpmbias.curation import Fix, Labelling
from dpmbias.data import Annotations, ClassSpec, Dataset, Sample


def completed(
    survey: Survey, datasets: Sequence[Dataset], numbers: Collection[int]
) -> tuple[list[Dataset], list[Fix]]:
    """The datasets as `merge --complete` would label these classes, and the fixes that do it.

    They are those of the survey, or parts of them. What no teacher can be trusted with stays.
    """
    verdicts = survey.verdicts([(it.name, number) for it in datasets for number in numbers])
    images = {}
    for dataset in datasets:
        for number in numbers:
            verdict, spec = verdicts[dataset.name, number], survey.label_map.classes[number]
            if verdict.labelling in (Labelling.PARTIAL, Labelling.NEVER):
                images[dataset.name, number] = list(dataset)
            elif verdict.is_trusted and (unsearched := _unsearched(dataset, spec)):
                images[dataset.name, number] = unsearched
    fixes = [
        fix
        for coverage in survey.coverages(verdicts, images).values()
        for fix in coverage.fixes(doubtful=True)
    ]
    results = []
    for dataset in datasets:
        is_searched = all(verdicts[dataset.name, number].is_trusted for number in numbers)
        own = [fix for fix in fixes if fix.dataset == dataset.name]
        results.append(_with_additions(dataset, own, is_searched=is_searched))
    return results, fixes


def _unsearched(dataset: Dataset, spec: ClassSpec) -> list[Sample]:
    return [
        sample
        for sample in dataset
        if sample.may_hide(spec) or (not dataset.exhaustive and sample.has(spec))
    ]


def _with_additions(dataset: Dataset, fixes: Iterable[Fix], *, is_searched: bool) -> Dataset:
    """If it `is_searched` for every class, whatever then has no box is background."""
    added = defaultdict(list)
    for fix in fixes:
        assert fix.new is not None
        added[fix.sample].append(
            Annotations([fix.new.box], fix.new.name, ignore=fix.action == "ignore")
        )
    known: dict[str, Any] = {"unboxed": frozenset(), "checked": None} if is_searched else {}
    samples = [
        sample.replace(Annotations.concatenate([sample.annotations, *added[sample]]), **known)
        for sample in dataset
    ]
    result = Dataset(
        samples,
        name=dataset.name,
        splits={
            it: np.flatnonzero([it in each.splits for each in samples]) for it in dataset.splits
        },
        background=dataset.background or is_searched,
        exhaustive=dataset.exhaustive or is_searched,
    )
    result.split = dataset.split
    return result
