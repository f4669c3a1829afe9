"""Copies of one picture: within a split, across splits, and across datasets."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import permutations
from typing import NamedTuple

import numpy as np

from dpmbias._table import Cell, Table
from dpmbias.curation import Measurements, repeated
from dpmbias.data import split_role
from dpmbias.report._findings import Content, Evidence, Finding, Gallery, counted, listed, photo

_GROUPS_SHOWN, _COPIES_SHOWN = 6, 3
_LARGELY = 0.5


class Copy(NamedTuple):
    """An image, by its position among all, in a dataset and, if that has its own, a split."""

    position: int
    dataset: str
    split: str | None

    @property
    def is_held_out(self) -> bool:
        return self.split is not None and split_role(self.split) != "train"


Group = list[Copy]


def duplicates(record: Measurements) -> Content:
    every = [_copies_at(record, [position]) for position in range(len(record.samples))]
    copied = record.duplicates.members()
    alone = set(range(len(every))).difference(*(group.tolist() for group in copied))
    groups = [_copies_at(record, group.tolist()) for group in copied]
    groups += [every[position] for position in sorted(alone) if len(every[position]) > 1]
    across = [group for group in groups if len(_holders(group)) > 1]
    leaks, within = (
        _by_dataset(groups, across_splits=True),
        _by_dataset(groups, across_splits=False),
    )
    yield _evidence(record, groups, [across, leaks, within])
    if not groups:
        text = f"There are no duplicates among the {counted(len(record.samples), 'image')}."
        yield Finding("duplicates", "fine", text, 0, "0", "duplicates", summary=True)
    if across:
        yield _across_datasets(record, across)
    if leaks:
        yield _across_splits(leaks, Counter(copy[1:] for copies in every for copy in copies))
    if within:
        yield from _within_splits(within)
    yield from _similar(record)


def _copies_at(record: Measurements, positions: Iterable[int]) -> Group:
    return [
        Copy(position, record.samples[position].dataset, split)
        for position in positions
        for split in record.samples[position].splits or [None]
    ]


def _holders(copies: Iterable[Copy]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(copy.dataset for copy in copies))


def _by_dataset(groups: list[Group], *, across_splits: bool) -> list[Group]:
    """Each dataset's part of a group, if it is in two splits; or each split's, if it repeats."""
    parts: dict[tuple, Group] = defaultdict(list)
    for number, group in enumerate(groups):
        for copy in group:
            parts[number, copy.dataset, None if across_splits else copy.split].append(copy)
    if across_splits:
        return [part for part in parts.values() if len({c.split for c in part} - {None}) > 1]
    return [part for part in parts.values() if len(part) > 1]


def _pictures_appear(groups: list[Group]) -> str:
    return counted(len(groups), "picture appears", "pictures appear")


def _finding(kind: str, groups: list[Group], text: str, headline: str, extent: float) -> Finding:
    return Finding(
        kind=kind,
        level="warning" if headline else "note",
        text=text,
        value=len(groups),
        figure=f"{len(groups):,}",
        evidence="duplicates",
        datasets=_holders(copy for group in groups for copy in group),
        summary=True,
        headline=headline,
        extent=extent,
    )


def _across_datasets(record: Measurements, groups: list[Group]) -> Finding:
    sizes = {dataset.name: len(dataset) for dataset in record.datasets}
    shared: Counter[tuple[str, str]] = Counter()
    for group in groups:
        images = Counter(dataset for _, dataset in dict.fromkeys(copy[:2] for copy in group))
        shared.update({(one, other): images[one] for one, other in permutations(images, 2)})
    one, other = max(shared, key=lambda pair: shared[pair] / sizes[pair[0]])
    share = shared[one, other] / sizes[one]
    headline = f"{one} and {other} share pictures."
    text = f"{_pictures_appear(groups)} in more than one dataset"
    if share >= _LARGELY:
        headline = f"{one} is largely a copy of {other}."
        text = f"{headline} {text}"
    text += f": {other} holds {shared[one, other]:,} of the {sizes[one]:,} images of {one}. "
    if tested := sum(map(_is_tested_elsewhere, groups)):
        text += f"A plain merge would count them twice, and both train and test on {tested:,}."
    else:
        text += "A plain merge would count them twice, or test on what it trained on."
    return _finding("duplicates across datasets", groups, text, headline, share)


def _is_tested_elsewhere(group: Group) -> bool:
    return len({copy.is_held_out for copy in group}) > 1


def _across_splits(groups: list[Group], sizes: Counter) -> Finding:
    """The images of each split that an earlier one holds, in the order train, val, test."""
    leaked: Counter[tuple[str, str | None, str | None]] = Counter()
    for group in groups:
        splits = {copy.split for copy in group if copy.split is not None}
        first = min(
            splits, key=lambda name: (["train", "val", "test"].index(split_role(name)), name)
        )
        leaked.update((c.dataset, c.split, first) for c in group if c.split in splits - {first})
    worst = sorted(
        leaked, key=lambda k: (split_role(str(k[2])) != "train", -leaked[k] / sizes[k[:2]])
    )
    parts = [
        f"{key[0]}'s {key[2]} holds {leaked[key]:,} of its {sizes[key[:2]]:,} {key[1]} images"
        for key in worst[:3]
    ]
    (dataset, split, source), share = worst[0], leaked[worst[0]] / sizes[worst[0][:2]]
    headline = f"{dataset} has the same pictures in {source} and {split}."
    text = f"{_pictures_appear(groups)} in two splits of one dataset: {'; '.join(parts)}"
    text += f"{'; and more' if worst[3:] else ''}. Scores on such a split flatter the model."
    if share >= _LARGELY:
        extent = "wholly" if share == 1 else "largely"
        headline = f"The {split} split of {dataset} is {extent} copied from {source}."
        text = f"{headline} {text}"
    return _finding("duplicates across splits", groups, text, headline, share)


def _within_splits(groups: list[Group]) -> Content:
    counts = Counter(group[0].dataset for group in groups)
    where = listed(f"{count:,} in {dataset}" for dataset, count in counts.items())
    text = f"{_pictures_appear(groups)} more than once inside one split or dataset: {where}."
    yield _finding("duplicates", groups, text, "", 0)


def _similar(record: Measurements) -> Content:
    """Images that are no copies, but too alike to be on two sides of a split."""
    found = record.duplicates
    scenes = [
        _copies_at(record, scene.tolist())
        for scene in repeated(found.scenes)
        if len(np.unique(found.copies[scene])) > 1
    ]
    if not scenes:
        return
    rows: list[list[Cell]] = [
        [number, dataset, split, record.samples[position].name]
        for number, scene in enumerate(scenes, 1)
        for position, dataset, split in scene
    ]
    distinct = [list({found.copies[c.position]: c for c in scene}.values()) for scene in scenes]
    yield Evidence(
        "similar",
        5,
        "Similar images",
        "Not copies, but views of one scene: frames of a video, overlapping fields, or a picture "
        "with something drawn on it. A merge keeps them all.",
        Table("Images of one scene", ["group", "dataset", "split", "image"], rows),
        "hidden",
        galleries=lambda: [_gallery(record, "One scene", scene) for scene in distinct[:2]],
    )
    count, split = sum(map(len, distinct)), sum(map(_is_tested_elsewhere, scenes))
    holders = _holders(copy for scene in scenes for copy in scene)
    text = (
        f"{count:,} pictures of {listed(holders)} are no copies, but show only "
        f"{counted(len(scenes), 'scene')}, as frames of a video do."
    )
    if split:
        text += f" For {split:,} of those, some are for training and some held out."
    yield Finding("similar images", "note", text, count, f"{count:,}", "similar", holders)


def _evidence(record: Measurements, groups: list[Group], kinds: list[list[Group]]) -> Evidence:
    found = record.duplicates
    rows: list[list[Cell]] = []
    for number, group in enumerate(groups, 1):
        pixels = Counter(found.identical[copy.position] for copy in group)
        for position, dataset, split in group:
            match = "exact" if pixels[found.identical[position]] > 1 else "near"
            change = found.relation(position, group[0].position)
            name = record.samples[position].name
            rows.append([number, dataset, split, name, match, change])
    titles = "In two datasets", "In two splits", "In one split"
    each = _GROUPS_SHOWN // max(1, sum(map(bool, kinds)))
    return Evidence(
        "duplicates",
        5,
        "Duplicates",
        "An exact copy has the same pixels. Others are the same picture resized, recompressed, "
        "recoloured, flipped, turned, cropped or rotated."
        + (" The JSON file lists them all." if len(groups) > each else ""),
        Table("Duplicate images", ["group", "dataset", "split", "image", "match", "change"], rows),
        "hidden",
        galleries=lambda: [
            _gallery(record, title, group)
            for title, of_kind in zip(titles, kinds, strict=True)
            for group in of_kind[:each]
        ],
    )


def _gallery(record: Measurements, title: str, group: Group) -> Gallery:
    by_dataset, by_split = ({c[1:end]: c for c in reversed(group)} for end in (2, 3))
    shown = list(dict.fromkeys([*by_dataset.values(), *by_split.values(), *group]))[:_COPIES_SHOWN]
    pictures = []
    for position, dataset, split in sorted(shown, key=lambda copy: copy.position):
        sample = record.samples[position]
        pictures.append(photo(sample, f"{dataset}{f' ({split})' if split else ''}: {sample.name}"))
    return Gallery(f"{title}: {len(group)} images", pictures)
