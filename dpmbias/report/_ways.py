"""The ways to merge datasets whose labels have gaps, each as the plan of one command."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from enum import StrEnum
from typing import NamedTuple

from dpmbias.completion import Key
from dpmbias.curation import Labelling, MergeOptions, MergePlan
from dpmbias.data import ClassSpec, Dataset
from dpmbias.report._labels import LabelAudit

LEAVE_OUT = "leave-out"
BACKGROUND = "background"


class Way(StrEnum):
    """In order of preference: the first loses no image and teaches no object as background."""

    UNDONE = "undone"
    LEFT_OUT = "leaving out"
    PLAIN = "plain merge"


class Merge(NamedTuple):
    """The `datasets` and `options` of a command, and its `plan` for the audited classes.

    `unlabelled` is that option, by dataset. `lost` are the classes that it leaves no label of.
    """

    datasets: list[Dataset]
    options: MergeOptions
    plan: MergePlan
    unlabelled: dict[str, str]
    lost: Sequence[ClassSpec] = ()

    @property
    def keep(self) -> list[str]:
        """The datasets of which some image or label is written."""
        return [it.name for it in self.datasets if self.plan.labelled_samples(it.name)]


def faults(labels: LabelAudit) -> list[Key]:
    """Where a plain merge would teach objects as background, or may."""
    partial = [key for key, it in labels.verdicts.items() if it.labelling is Labelling.PARTIAL]
    gaps = [key for key in labels.plan.to_complete() if not _is_absent(labels, key)]
    return list(dict.fromkeys([*partial, *gaps]))


def incompletable(labels: LabelAudit) -> list[Key]:
    """The gaps that no teacher can be trusted to fill."""
    gaps = labels.plan.to_complete().items()
    return [key for key, samples in gaps if labels.cannot_complete(key, samples)]


def ways_to_merge(labels: LabelAudit) -> dict[Way, Merge]:
    """Those that differ, in order of preference. With no fault, there is only the plain merge."""
    datasets = [it for it in labels.plan.datasets if it.name not in labels.unrelated]
    ways = {Way.UNDONE: _undone(labels, datasets), Way.LEFT_OUT: _left_out(labels, datasets)}
    background = {name: BACKGROUND for name, _ in labels.plan.to_complete()}
    ways[Way.PLAIN] = Merge(datasets, _untaught(labels, background), labels.plan, background)
    return {way: merge for way, merge in ways.items() if merge is not None}


def _is_absent(labels: LabelAudit, key: Key) -> bool:
    return key in labels.verdicts and labels.verdicts[key].labelling is Labelling.ABSENT


def _untaught(labels: LabelAudit, unlabelled: dict[str, str]) -> MergeOptions:
    return replace(
        labels.options, unlabelled=unlabelled, complete=False, features=None, predictions={}
    )


def _undone(labels: LabelAudit, datasets: list[Dataset]) -> Merge | None:
    """Images that can't be completed are left out, unless a class would go with them."""
    stuck = dict.fromkeys(name for name, _ in incompletable(labels))
    lost = _lost(labels, [it for it in datasets if it.name not in stuck])
    unlabelled = {
        it.name: BACKGROUND if any(map(it.knows, lost)) else LEAVE_OUT
        for it in datasets
        if it.name in stuck
    }
    if not any(
        name not in unlabelled
        or (unlabelled[name] == BACKGROUND and _is_partial(labels, (name, number)))
        for name, number in faults(labels)
    ):
        return None
    plan = labels.plan
    to = "voc" if plan.written_shapes() else plan.options.to  # A teacher draws only boxes.
    if unlabelled or to != plan.options.to:
        plan = labels.planned(plan.datasets, replace(plan.options, unlabelled=unlabelled, to=to))
    given = labels.options.predictions
    predictions = {name: its for name, its in given.items() if name not in labels.unrelated}
    options = replace(labels.options, unlabelled=unlabelled, to=to, predictions=predictions)
    return Merge(datasets, options, plan, unlabelled)


def _is_partial(labels: LabelAudit, key: Key) -> bool:
    return key in labels.verdicts and labels.verdicts[key].labelling is Labelling.PARTIAL


def _left_out(labels: LabelAudit, datasets: list[Dataset]) -> Merge | None:
    """A dataset goes whole if it labels a class in part or never; else, its unsearched images."""
    found, images = faults(labels), labels.plan.label_map.images
    gone = {key[0] for key in found if _is_partial(labels, key) or not images[key[0]][key[1]]}
    kept = [dataset for dataset in datasets if dataset.name not in gone]
    lost = _lost(labels, kept)
    audited = [spec for spec in _audited(labels) if spec not in lost]
    if not found or not audited:
        return None
    options = replace(labels.plan.options, classes=audited)
    plan = labels.planned(kept, options)
    unlabelled = _choices(plan, {name for name, _ in found}, labels)
    if LEAVE_OUT in unlabelled.values():
        plan = labels.planned(kept, replace(options, unlabelled=unlabelled))
        lost = _lost(labels, [it for it in kept if plan.labelled_samples(it.name)])
        if not plan.kept:
            return None
    lost = [*lost, *(it for it in labels.unaudited if not any(d.knows(it) for d in kept))]
    return Merge(kept, _untaught(labels, unlabelled), plan, unlabelled, lost)


def _choices(plan: MergePlan, faulty: Collection[str], labels: LabelAudit) -> dict[str, str]:
    """Background, where the classes that a dataset lacks are known to be absent from it."""
    choices: dict[str, str] = {}
    for name, number in plan.to_complete():
        known = labels.number(plan.label_map.classes[number])
        if name not in faulty and known is not None and _is_absent(labels, (name, known)):
            choices.setdefault(name, BACKGROUND)
        else:
            choices[name] = LEAVE_OUT
    return choices


def _audited(labels: LabelAudit) -> list[ClassSpec]:
    label_map = labels.plan.label_map
    return [label_map.classes[number] for number in label_map.wanted if label_map.holders(number)]


def _lost(labels: LabelAudit, kept: Sequence[Dataset]) -> list[ClassSpec]:
    return [spec for spec in _audited(labels) if not any(it.knows(spec) for it in kept)]
