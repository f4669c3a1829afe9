"""Copies of one picture: within a split, across splits, and across datasets."""

from collections import Counter
from itertools import combinations
from typing import NamedTuple

from dpmbias._table import Cell, Table
from dpmbias.data import Dataset, Sample, original
from dpmbias.report import _findings
from dpmbias.report._plan import Plan

_GROUPS_SHOWN, _COPIES_SHOWN = 6, 3


class Copy(NamedTuple):
    """An image, and the place where it is: a dataset and, if it has its own, a split."""

    dataset: str
    split: str | None
    sample: Sample


def duplicates(plan: Plan) -> _findings.Content:
    groups = sorted(_groups(plan), key=lambda group: -_scope(plan, group))
    rows: list[list[Cell]] = []
    for number, group in enumerate(groups, 1):
        pixels = Counter(plan.identical[copy.sample] for copy in group)
        for dataset, split, sample in group:
            match = "exact" if pixels[plan.identical[sample]] > 1 else "near"
            rows.append([number, dataset, split, sample.name, match])
    yield _findings.Evidence(
        "duplicates",
        5,
        "Duplicates",
        "An exact copy has the same pixels. A near copy is the same picture resized, recompressed, "
        "recoloured or mirrored; cropped and rotated copies are not found."
        + (" The JSON file lists them all." if len(groups) > _GROUPS_SHOWN else ""),
        Table("Duplicate images", ["group", "dataset", "split", "image", "match"], rows),
        "hidden",
        galleries=[_gallery(plan, group) for group in groups[:_GROUPS_SHOWN]],
    )
    within, across_splits, across = (
        [group for group in groups if _scope(plan, group) == scope] for scope in range(3)
    )
    searched = _findings.counted(len(plan.groups), "image")
    if any(len(a) < len(b) for a, b in zip(plan.datasets, plan.given, strict=True)):
        searched += f" searched, of {sum(map(len, plan.given)):,}"
    if not groups:
        text = f"There are no duplicates among the {searched}."
        yield _findings.Finding("duplicates", "fine", text, 0, "0", "duplicates", summary=True)
    if across:
        pairs = Counter(pair for group in across for pair in combinations(_holders(group), 2))
        pair, most = pairs.most_common(1)[0]
        where = (
            f"both {_findings.listed(pair)}"
            if len(pairs) == 1
            else f"several datasets, {most} in both {_findings.listed(pair)}"
        )
        effect = "A merge would count them twice, or test on what it trained on."
        yield _copies("duplicates across datasets", across, f"in {where}. {effect}")
    if across_splits:
        where = _findings.listed(_holders([copy for group in across_splits for copy in group]))
        where = "the dataset" if plan.one_source else where
        effect = "Scores on such a split flatter the model."
        yield _copies(
            "duplicates across splits", across_splits, f"in two splits of {where}. {effect}"
        )
    if within:
        where = _findings.listed(_holders([copy for group in within for copy in group]))
        yield _copies("duplicates", within, f"more than once inside one dataset ({where}).")


def _groups(plan: Plan) -> list[list[Copy]]:
    groups: dict[int, list[Copy]] = {}
    places = {sample: own for d in plan.sources for sample, own in _splits_of(d).items()}
    for dataset in plan.datasets:
        for sample in dataset:
            copies = [
                Copy(dataset.name, split, sample) for split in places.get(original(sample), [None])
            ]
            groups.setdefault(plan.groups[sample], []).extend(copies)
    return [group for group in groups.values() if len(group) > 1]


def _splits_of(dataset: Dataset) -> dict[Sample, list[str | None]]:
    """Each sample's split, or two if it is listed both for training and for something else.

    A split that is made of others, such as "trainval", gives way to them.
    """
    members = {name: set(dataset.select(name)) for name in dataset.splits}
    sides: dict[Sample, dict[bool, str]] = {}
    for name, own in members.items():
        for sample in own.difference(*(other for other in members.values() if other < own)):
            sides.setdefault(sample, {}).setdefault(name.startswith("train"), name)
    return {sample: list(names.values()) for sample, names in sides.items()}


def _holders(copies: list[Copy]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(copy.dataset for copy in copies))


def _scope(plan: Plan, group: list[Copy]) -> int:
    """2 if the copies are in several datasets, 1 if in several splits, else 0."""
    if len(_holders(group)) > 1:
        return 1 if plan.one_source else 2
    return int(len({copy.split for copy in group} - {None}) > 1)


def _copies(kind: str, groups: list[list[Copy]], where: str) -> _findings.Finding:
    count, leaks = len(groups), kind != "duplicates"
    text = f"{_findings.counted(count, 'picture appears', 'pictures appear')} {where}"
    holders = _holders([copy for group in groups for copy in group])
    level: _findings.Level = "warning" if leaks else "note"
    return _findings.Finding(
        kind, level, text, count, f"{count:,}", "duplicates", holders, summary=True
    )


def _gallery(plan: Plan, group: list[Copy]) -> _findings.Gallery:
    exact = len({plan.identical[copy.sample] for copy in group}) == 1
    one_per_place = {copy[:2]: copy for copy in group}
    shown = list(dict.fromkeys([*one_per_place.values(), *group]))[:_COPIES_SHOWN]
    pictures = [
        _findings.photo(sample, f"{dataset}{f' ({split})' if split else ''}: {sample.name}")
        for dataset, split, sample in shown
    ]
    return _findings.Gallery(f"{len(group)} {'exact' if exact else 'near'} copies", pictures)
