"""What a split is for, and which split each image is in."""

from collections.abc import Mapping

import numpy as np

from dpmbias.data._filenames import split_kind

TRAINING_SPLITS = ("trainval", "train", "training")
TESTING_SPLITS = ("test", "testing", "val", "valid", "validation")

_HELD_OUT = {"test": "test", "holdout": "test"} | dict.fromkeys(
    ("val", "dev", "eval", "evaluation", "validate"), "val"
)


def split_role(split: str) -> str:
    """What a split is for: "train", "val" or "test"."""
    return _HELD_OUT.get(split_kind(split.lower()), "train")


def splits_by_image(splits: Mapping[str, np.ndarray], count: int) -> list[tuple[str, ...]]:
    """Each image's smallest training split, and its held-out one, as far as it has them.

    A split that is made of others, such as "trainval", gives way to them; "train" never does.
    """
    names = sorted(splits, key=lambda name: (split_role(name) != "test", len(splits[name])))
    members = np.zeros((len(names), count), bool)
    for row, name in zip(members, names, strict=True):
        row[splits[name]] = True
    roles = list(map(split_role, names))
    chosen = np.full((2, count), -1)  # By side: for training, and held out.
    for number in reversed(range(len(names))):
        own = members[number].copy()
        if roles[number] == "train" and split_kind(names[number].lower()) != "train":
            is_part = ~(members & ~own).any(axis=1) & (members.sum(axis=1) < own.sum())
            own &= ~members[is_part | (np.array(roles) == "val")].any(axis=0)
        chosen[int(roles[number] != "train"), own] = number
    pairs = list(zip(*chosen.tolist(), strict=True))
    named = {pair: tuple(names[number] for number in pair if number >= 0) for pair in set(pairs)}
    return [named[pair] for pair in pairs]
