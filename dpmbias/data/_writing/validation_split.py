"""The `val` that Ultralytics needs. It picks its best epoch there, so that must be its own set."""

import logging
from collections.abc import Callable, Sequence

import numpy as np

from dpmbias.data._filenames import split_kind
from dpmbias.data._sample import Sample
from dpmbias.data._splits import split_role
from dpmbias.data._writing.items import Item

FindGroups = Callable[[Sequence[Sample]], np.ndarray]

_HELD_OUT_SHARE = 0.2
_RUNS = 20  # into which images are cut, where nothing else tells which belong together
_log = logging.getLogger(__name__)


def with_train_and_val(items: Sequence[Item], find_groups: FindGroups | None) -> list[Item]:
    """No image is in two of train, val and test. With no val, a fifth of train becomes it."""
    roles = [set(map(split_role, item.splits)) or {"train"} for item in items]
    if {"train"} not in roles:  # The source names its training images as val too.
        roles = [{"train"} if its == {"train", "val"} else its for its in roles]
    chosen = [next(role for role in ("test", "val", "train") if role in its) for its in roles]
    training = [position for position, role in enumerate(chosen) if role == "train"]
    has_train = any(_is_named(items[position], "train") for position in training)
    if has_train:  # Images in no split, or in some other, are not the author's training set.
        training = [position for position in training if _is_named(items[position], "train")]
    if "val" not in chosen and len(training) > 1:
        held_out = _held_out([items[position].sample for position in training], find_groups)
        for position in np.array(training)[held_out].tolist():
            chosen[position] = "val"
        message = "there is no val split of its own, so %d of the %d training images become it"
        _log.warning(message, held_out.sum(), len(training))
    in_train = set(training) if len(items) > 1 else set()
    result = []
    for position, (item, role) in enumerate(zip(items, chosen, strict=True)):
        splits = [name for name in item.splits if _kind(name) in (role, None)]
        is_unnamed = role != "train" or position in in_train
        if is_unnamed and not any(_kind(name) == role for name in splits):
            splits.insert(0, role)
        result.append(item._replace(splits=splits))
    return result


def _kind(split: str) -> str | None:
    """The key of data.yaml that a split fills; None for one such as "trainval" or "hard"."""
    role = split_role(split)
    return role if role != "train" or split_kind(split.lower()) == "train" else None


def _is_named(item: Item, kind: str) -> bool:
    return kind in map(_kind, item.splits)


def _held_out(samples: Sequence[Sample], find_groups: FindGroups | None) -> np.ndarray:
    """Whole groups, in a seeded order. Where one group holds nearly all, runs take their place."""
    wanted = max(1, round(_HELD_OUT_SHARE * len(samples)))
    for grouping in filter(None, (find_groups, _runs)):
        groups = np.unique(grouping(samples), return_inverse=True)[1]
        sizes, taken, total = np.bincount(groups), [], 0
        for group in np.random.default_rng(0).permutation(len(sizes)).tolist():
            if total < wanted and total + sizes[group] <= min(2 * wanted, len(samples) - 1):
                taken.append(group)
                total += sizes[group]
        if 2 * total >= wanted:
            return np.isin(groups, taken)
    return np.arange(len(samples)) >= len(samples) - wanted


def _runs(samples: Sequence[Sample]) -> np.ndarray:
    """Runs of neighbours, which keep most frames of a clip together, and Roboflow's versions."""
    runs: dict[str, int] = {}
    return np.array(
        [
            runs.setdefault(sample.name.partition(".rf.")[0], position * _RUNS // len(samples))
            for position, sample in enumerate(samples)
        ]
    )
