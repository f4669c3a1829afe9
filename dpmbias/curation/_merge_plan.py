"""Which images a merge keeps, and in which split."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from dpmbias.curation._duplicates.search import Duplicates, find_duplicates
from dpmbias.data import Dataset, Sample, split_role
from dpmbias.svm import stratified_folds

SPLITS = ("train", "val", "test")

# The split of each fold. The last are dealt first, so that even a tiny dataset has both sides.
_WITHOUT_TEST = ("train", "train", "train", "val", "train")
_WITH_TEST = ("train", "train", "train", "val", "train", "test", "train", "train", "val", "train")
_VIEWS_COMPARED = 32


@dataclass(eq=False)
class Entry:
    """An input image and its fate. `classes` are those of its boxes that are to be merged."""

    sample: Sample
    classes: list[int]
    split: str | None = None
    is_kept: bool = True
    reasons: list[str] = field(default_factory=list)

    def drop(self, reason: str) -> None:
        self.is_kept, self.reasons = False, [reason]

    def __str__(self) -> str:
        return f"{self.sample.dataset}/{self.sample.name}"


def keep_own_splits(entries: Sequence[Entry], datasets: Sequence[Dataset]) -> None:
    """Those of a dataset that holds images out, or whose split the user chose."""
    split = {dataset.name for dataset in datasets if dataset.split in dataset.splits}
    split |= {
        e.sample.dataset for e in entries if any(split_role(s) != "train" for s in e.sample.splits)
    }
    for entry in entries:
        if entry.sample.dataset in split:
            entry.split = split_role(entry.sample.splits[-1]) if entry.sample.splits else "train"
            if len(entry.sample.splits) > 1:
                entry.reasons.append(f"no longer listed in {entry.sample.splits[0]} too")
    if all(entry.split in (None, "train") for entry in entries):
        chosen_only = None not in {entry.split for entry in entries}
        for entry in entries if chosen_only else ():
            entry.split = None


def settle(entries: Sequence[Entry], prefer: Sequence[str], seed: int, n_jobs: int | None) -> None:
    """Drop copies, and deal a split to the images that have none.

    A search looks at only so many neighbours of an image, and may find more among fewer images.
    So it is run again on what is kept, until nothing goes.
    """
    searched = None
    while (kept := [entry for entry in entries if entry.is_kept]) != searched:
        searched, found = kept, find_duplicates([e.sample for e in kept], n_jobs=n_jobs)
        for group in found.members():
            _settle_picture(
                {position: kept[position] for position in group.tolist()}, found, prefer
            )
        _deal_splits(kept, found.unless_huge(found.scenes), seed)


def _settle_picture(copies: dict[int, Entry], found: Duplicates, prefer: Sequence[str]) -> None:
    """One dataset's copies stay, in the most held-out split that any copy is in."""

    def rank(position: int) -> tuple[int, int, int]:
        entry = copies[position]
        preference = [*prefer, entry.sample.dataset].index(entry.sample.dataset)
        return preference, -len(entry.classes), -int(np.prod(entry.sample.size))

    ranked = sorted(copies, key=rank)
    dataset = copies[ranked[0]].sample.dataset
    holders = [entry for entry in copies.values() if entry.split is not None]
    holder = max(holders, key=lambda entry: SPLITS.index(str(entry.split)), default=None)
    split = holder.split if holder else None
    own = [position for position in ranked if copies[position].sample.dataset == dataset]
    staying = [position for position in own if copies[position].split == split] or own[:1]
    best, views = copies[staying[0]], list[int]()
    for position in ranked:
        entry = copies[position]
        same = (
            v for v in views[:_VIEWS_COMPARED] if found.relation(position, v) in ("exact", "near")
        )
        if entry.sample.dataset != dataset:
            why = "is preferred" if dataset in prefer else "is labelled as well or better"
            entry.drop(f"copy of {best}, which {why}")
        elif entry.split != split and entry is not best:
            entry.drop(f"copy of {best}, which is in {split}")
        elif (view := next(same, None)) is not None:
            entry.drop(f"copy of {copies[view]}")
        else:
            views.append(position)
    if best.split != split:
        best.split = split
        best.reasons.append(f"put in {split}, where its copy {holder} was")


def _deal_splits(entries: Sequence[Entry], scenes: np.ndarray, seed: int) -> None:
    """Dataset by dataset, by the rarest class of each image. A scene stays on one side."""
    settled = {scenes[i]: e.split for i, e in enumerate(entries) if e.is_kept and e.split}
    splits = _WITH_TEST if "test" in settled.values() else _WITHOUT_TEST
    waiting = defaultdict(list)
    for position, entry in enumerate(entries):
        if entry.is_kept and entry.split is None:
            waiting[entry.sample.dataset].append(position)
    for positions in waiting.values():
        if free := [position for position in positions if scenes[position] not in settled]:
            counts = np.bincount([n for i in free for n in entries[i].classes], minlength=1)
            strata = [min(entries[i].classes, key=counts.__getitem__, default=-1) for i in free]
            folds = stratified_folds(np.array(strata), len(splits), groups=scenes[free], seed=seed)
            settled |= {scenes[i]: splits[fold] for i, fold in zip(free, folds, strict=True)}
        for position in positions:
            entries[position].split = settled[scenes[position]]
            entries[position].reasons.append("split by seed")
