"""Copies of one picture, within a split and across datasets; leaks across splits; and scenes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from dpmbias._table import Cell, Table
from dpmbias.curation import Measurements, repeated
from dpmbias.data import split_role
from dpmbias.report._findings import Content, Evidence, Finding, Gallery, counted, listed, photo

_GALLERIES_SHOWN = 6
_COPIES_SHOWN = 3  # in a gallery
_LARGELY = 0.5  # share of a dataset or a split
_ROLES = ("train", "val", "test")


class Listing(NamedTuple):
    """An image, by its position among all, in a dataset and, if that has its own, a split."""

    position: int
    dataset: str
    split: str | None

    @property
    def is_held_out(self) -> bool:
        return self.split is not None and split_role(self.split) != "train"


class SplitLeak(NamedTuple):
    """An image, one in an earlier split of its dataset that it touches, and in what way."""

    image: Listing
    other: Listing
    way: str


Group = list[Listing]


def duplicates(record: Measurements) -> Content:
    found = record.duplicates
    is_copied = np.bincount(found.copies)[found.copies] > 1
    listed_twice = [[p] for p, s in enumerate(record.samples) if s.splits[1:] and not is_copied[p]]
    groups = [_listings(record, its) for its in [*map(list, found.members()), *listed_twice]]
    across = [group for group in groups if len(_holders(group)) > 1]
    within, leaks = _repeats_in_a_split(groups), _leaks(record)
    copied = [[leak.other, leak.image] for leak in leaks if leak.way == "copy"]
    yield _evidence(record, groups, [across, copied, within])
    if not groups and not leaks:
        text = f"There are no duplicates among the {counted(len(record.samples), 'image')}."
        yield Finding("duplicates", "fine", text, 0, "0", "duplicates", summary=True)
    if across:
        yield _across_datasets(record, across)
    if leaks:
        yield _leak_evidence(record, leaks)
        yield _across_splits(record, leaks)
    if within:
        counts = Counter(group[0].dataset for group in within)
        where = listed(f"{count:,} in {dataset}" for dataset, count in counts.items())
        text = f"{_pictures_appear(len(within))} more than once inside one split or dataset"
        figure, holders = f"{len(within):,}", tuple(counts)
        text = f"{text}: {where}."
        yield Finding("duplicates", "note", text, len(within), figure, "duplicates", holders, True)
    yield from _similar(record)


def _listings(record: Measurements, positions: Iterable[int]) -> Group:
    return [
        Listing(int(position), record.samples[position].dataset, split)
        for position in positions
        for split in record.samples[position].splits or [None]
    ]


def _holders(images: Iterable[Listing]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(image.dataset for image in images))


def _repeats_in_a_split(groups: list[Group]) -> list[Group]:
    parts: dict[tuple[int, str, str | None], Group] = defaultdict(list)
    for number, group in enumerate(groups):
        for image in group:
            parts[number, image.dataset, image.split].append(image)
    return [part for part in parts.values() if len(part) > 1]


def _leaks(record: Measurements) -> list[SplitLeak]:
    """Each image that touches an earlier split, and the earliest: train, then val, then test."""
    by_dataset = defaultdict(list)
    for position, sample in enumerate(record.samples):
        if sample.splits:
            by_dataset[sample.dataset].append(position)
    leaks: dict[int, SplitLeak] = {}
    for dataset, positions in by_dataset.items():
        used = {name for position in positions for name in record.samples[position].splits}
        names = sorted(used, key=lambda name: (_ROLES.index(split_role(name)), name))
        sides = np.full(len(record.samples), -1)
        sides[positions] = [names.index(record.samples[p].splits[-1]) for p in positions]
        found = record.duplicates.leaks(sides) if len(names) > 1 else []
        for image, other, way in sorted(found, key=lambda leak: -sides[leak.other]):
            if sides[other] < sides[image]:
                ours, theirs = (Listing(p, dataset, names[sides[p]]) for p in (image, other))
                leaks[image] = SplitLeak(ours, theirs, way)
        for position in positions:
            first, *others = _listings(record, [position])
            if others:
                leaks[position] = SplitLeak(others[-1], first, "copy")
    return [leaks[position] for position in sorted(leaks)]


def _pictures_appear(count: int) -> str:
    return counted(count, "picture appears", "pictures appear")


def _across_datasets(record: Measurements, groups: list[Group]) -> Finding:
    names, sizes = [d.name for d in record.datasets], [len(d) for d in record.datasets]
    sides = np.repeat(np.arange(len(names)), sizes)
    copies = (leak for leak in record.duplicates.leaks(sides) if leak.way == "copy")
    shared = Counter((sides[image], sides[other]) for image, other, _ in copies)
    one, other = max(sorted(shared), key=lambda pair: shared[pair] / sizes[pair[0]])
    share = shared[one, other] / sizes[one]
    headline = f"{names[one]} and {names[other]} share pictures."
    text = f"{_pictures_appear(len(groups))} in more than one dataset: {names[other]} holds "
    text += f"{shared[one, other]:,} of the {sizes[one]:,} images of {names[one]}. "
    if share >= _LARGELY:
        headline = f"{names[one]} largely overlaps {names[other]}."
        text = f"{headline} {text}"
    if tested := sum(map(_is_trained_and_tested, groups)):
        text += f"A plain merge would count them twice, and both train and test on {tested:,}."
    else:
        text += "A plain merge would count them twice, or test on what it trained on."
    return Finding(
        kind="duplicates across datasets",
        level="warning",
        text=text,
        value=len(groups),
        figure=f"{len(groups):,}",
        evidence="duplicates",
        datasets=_holders(image for group in groups for image in group),
        summary=True,
        headline=headline,
        extent=share,
    )


def _is_trained_and_tested(group: Group) -> bool:
    return len({image.is_held_out for image in group}) > 1


def _across_splits(record: Measurements, leaks: list[SplitLeak]) -> Finding:
    sizes = Counter((s.dataset, split) for s in record.samples for split in s.splits)
    leaked = Counter((i.dataset, str(i.split), str(other.split)) for i, other, _ in leaks)
    worst = sorted(leaked, key=lambda k: (split_role(k[2]) != "train", -leaked[k] / sizes[k[:2]]))
    ways = Counter(leak.way for leak in leaks)
    are_copies = ways["copy"] == len(leaks)
    parts = [
        f"{key[0]}'s {key[2]} {'holds' if are_copies else 'shows'} {leaked[key]:,} of its "
        f"{sizes[key[:2]]:,} {key[1]} images"
        for key in worst[:3]
    ]
    if worst[3:]:
        parts.append("and more")
    (dataset, split, source), share = worst[0], leaked[worst[0]] / sizes[worst[0][:2]]
    copies = record.duplicates.copies
    count = len({copies[leak.image.position] for leak in leaks})
    text = f"{_pictures_appear(count)} in two splits of one dataset: {'; '.join(parts)}. "
    if not are_copies:
        text += f"Among them are {_other_ways(ways)}. "
    text += "Scores on such a split flatter the model."
    headline = f"{dataset} has the same pictures in {source} and {split}."
    if 2 * ways["copy"] < len(leaks):
        headline = f"{dataset} has the same scenes in {source} and {split}."
    elif share >= _LARGELY:
        extent = "wholly" if share == 1 else "largely"
        headline = f"The {split} split of {dataset} is {extent} copied from {source}."
        text = f"{headline} {text}"
    return Finding(
        kind="duplicates across splits",
        level="warning",
        text=text,
        value=count,
        figure=f"{count:,}",
        evidence="duplicates" if are_copies else "leaks",
        datasets=_holders(leak.image for leak in leaks),
        summary=True,
        headline=headline,
        extent=share,
    )


def _other_ways(ways: Counter[str]) -> str:
    nouns = {
        "source": ("version of one source file", "versions of one source file"),
        "overlap": ("overlapping view",),
        "frame": ("neighbouring frame of a video", "neighbouring frames of a video"),
    }
    return listed(counted(ways[way], *noun) for way, noun in nouns.items() if ways[way])


def _leak_evidence(record: Measurements, leaks: list[SplitLeak]) -> Evidence:
    names = {p: record.samples[p].name for a, b, _ in leaks for p in (a.position, b.position)}
    rows: list[list[Cell]] = [
        [image.dataset, image.split, names[image.position], other.split, names[other.position], way]
        for image, other, way in leaks
    ]
    shown = [leak for leak in leaks if leak.way != "copy"][:_GALLERIES_SHOWN]
    columns = ["dataset", "split", "image", "other split", "other image", "way"]
    return Evidence(
        "leaks",
        5,
        "Leaks",
        "Besides copies, a split leaks through versions of one source file, views that overlap, "
        "and neighbouring frames of a video. A merge leaves out the less held-out image.",
        Table("Images that touch an earlier split", columns, rows),
        "hidden",
        galleries=lambda: [_gallery(record, "In two splits", [b, a]) for a, b, _ in shown],
    )


def _similar(record: Measurements) -> Content:
    """Images that are no copies, but too alike to be on two sides of a split."""
    found = record.duplicates
    scenes = [
        _listings(record, scene)
        for scene in repeated(found.groups)
        if len(np.unique(found.copies[scene])) > 1
    ]
    if not scenes:
        return
    rows: list[list[Cell]] = [
        [number, dataset, split, record.samples[position].name]
        for number, scene in enumerate(scenes, 1)
        for position, dataset, split in scene
    ]
    distinct = [list({found.copies[i.position]: i for i in scene}.values()) for scene in scenes]
    yield Evidence(
        "similar",
        5,
        "Similar images",
        "Not copies, but views of one scene: frames of a video, overlapping fields, or a picture "
        "with something drawn on it. A merge keeps them on one side where it can.",
        Table("Images of one scene", ["group", "dataset", "split", "image"], rows),
        "hidden",
        galleries=lambda: [_gallery(record, "One scene", scene) for scene in distinct[:2]],
    )
    count, split = sum(map(len, distinct)), sum(map(_is_trained_and_tested, scenes))
    holders = _holders(image for scene in scenes for image in scene)
    text = (
        f"{count:,} pictures of {listed(holders)} are no copies, but show only "
        f"{counted(len(scenes), 'scene')}, as frames of a video do."
    )
    if split:
        text += f" For {split:,} of those, some are for training and some held out."
    yield Finding("similar images", "note", text, count, f"{count:,}", "similar", holders)


def _evidence(record: Measurements, groups: list[Group], kinds: Sequence[list[Group]]) -> Evidence:
    found = record.duplicates
    rows: list[list[Cell]] = []
    for number, group in enumerate(groups, 1):
        pixels = Counter(found.identical[image.position] for image in group)
        for position, dataset, split in group:
            match = "exact" if pixels[found.identical[position]] > 1 else "near"
            # In a chain of copies, an image may have nothing in common with the first.
            others = [group[0].position, *found.copies_of(position)]
            change = next(filter(None, (found.relation(position, o) for o in others)), "exact")
            rows.append([number, dataset, split, record.samples[position].name, match, change])
    titles = "In two datasets", "In two splits", "In one split"
    each = _GALLERIES_SHOWN // max(1, sum(map(bool, kinds)))
    explanation = (
        "An exact copy has the same pixels. Others are the same picture resized, recompressed, "
        "recoloured, flipped, turned, cropped or rotated."
    )
    if len(groups) > each:
        explanation += " The JSON file lists them all."
    return Evidence(
        "duplicates",
        5,
        "Duplicates",
        explanation,
        Table("Duplicate images", ["group", "dataset", "split", "image", "match", "change"], rows),
        "hidden",
        galleries=lambda: [
            _gallery(record, title, group)
            for title, of_kind in zip(titles, kinds, strict=True)
            for group in of_kind[:each]
        ],
    )


def _gallery(record: Measurements, title: str, group: Group) -> Gallery:
    """A few of a group's images: one from each dataset and split, as far as there is room."""
    by_dataset = {image.dataset: image for image in reversed(group)}
    by_split = {(image.dataset, image.split): image for image in reversed(group)}
    shown = list(dict.fromkeys([*by_dataset.values(), *by_split.values(), *group]))[:_COPIES_SHOWN]
    pictures = []
    for position, dataset, split in sorted(shown, key=lambda image: image.position):
        sample = record.samples[position]
        pictures.append(photo(sample, f"{dataset}{f' ({split})' if split else ''}: {sample.name}"))
    return Gallery(f"{title}: {len(group)} images", pictures)
