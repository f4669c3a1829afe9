"""The splits that the datasets bring with them."""

import logging
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from dpmbias.curation._merge_plan.entry import NO_SIDE, SPLITS, TEST, TRAIN, VAL, Entry
from dpmbias.data import Dataset, split_role

_log = logging.getLogger(__name__)


def own_sides(
    entries: Sequence[Entry], datasets: Sequence[Dataset], identical: np.ndarray
) -> np.ndarray:
    """(n,) each image's side, if its dataset holds images out or the user chose its split."""
    by_dataset = defaultdict(list)
    for position, entry in enumerate(entries):
        by_dataset[entry.sample.dataset].append(position)
    sides = np.full(len(entries), NO_SIDE)
    for dataset in datasets:
        positions = np.array(by_dataset[dataset.name], int)
        listed = [_listed_sides(entries[position]) for position in positions]
        highest = np.array([max(its) for its in listed], int)
        if dataset.split not in dataset.splits and not highest.any():
            continue
        trained = identical[positions[[TRAIN in its for its in listed]]]
        if len(trained) and np.isin(trained, identical[positions[highest == VAL]]).all():
            _log.warning("%s: val holds all its training images, so it is split anew", dataset.name)
            highest[highest != TEST] = TRAIN if TEST in highest else NO_SIDE
        sides[positions] = highest
        for position, its in zip(positions, listed, strict=True):
            if len(its) > 1 and sides[position] > TRAIN:
                entry = entries[position]
                if entry.is_kept:
                    entry.reasons.append(f"no longer listed in {entry.sample.splits[0]} too")
    return sides


def _listed_sides(entry: Entry) -> set[int]:
    return {SPLITS.index(split_role(name)) for name in entry.sample.splits} or {TRAIN}
