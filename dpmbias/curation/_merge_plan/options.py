"""The options that steer a merge's split."""

import re
from collections.abc import Sequence

import numpy as np

from dpmbias._errors import InputError, worded
from dpmbias.data import Sample


def parse_split(split: str | Sequence[float] | None) -> np.ndarray | None:
    """The shares (3,) of train, val and test, from such as "80:10:10" or (0.8, 0.2)."""
    if split is None:
        return None
    try:
        shares = np.array(split.split(":") if isinstance(split, str) else split, float)
    except (TypeError, ValueError):
        shares = np.empty(0)
    name = worded("split", "--split")
    if shares.shape not in ((2,), (3,)) or not np.isfinite(shares.sum()) or (shares < 0).any():
        raise InputError(f"{name} takes shares such as 80:20 or 80:10:10, not {split!r:.60}")
    if not shares[:2].all():
        raise InputError(f"{name} needs a share for both train and val, not {split!r:.60}")
    return np.append(shares, 0)[:3] / shares.sum()


def parse_group(group: str | None, samples: Sequence[Sample]) -> np.ndarray:
    """(n,) for each image, the first in whose name the pattern finds the same; or itself.

    The pattern is sought in the file's name, and then in its path within the dataset. If it has
    parentheses, only what they capture counts.
    """
    firsts = np.arange(len(samples))
    if group is None:
        return firsts
    name = worded("group", "--group")
    try:
        pattern = re.compile(group)
    except (re.error, TypeError, OverflowError) as error:
        raise InputError(f"{name} is not a regular expression: {error}") from error
    first_with: dict[tuple[str, ...], int] = {}
    for position, sample in enumerate(samples):
        found = pattern.search(sample.name.rpartition("/")[2]) or pattern.search(sample.name)
        if found and any(key := found.groups("") or (found[0],)):
            firsts[position] = first_with.setdefault(key, position)
    if samples and not first_with:
        raise InputError(f"{name} {group!r} matches no image's name, such as {samples[0].name!r}")
    return firsts
