"""What a merge promises of its images, checked on the finished plan before anything is written."""

from collections.abc import Iterator, Sequence

import numpy as np

from dpmbias.curation._duplicates.duplicates import Duplicates
from dpmbias.curation._merge_plan.entry import NO_SIDE, SPLITS, TRAIN, Entry
from dpmbias.curation._merge_plan.keeping import Verdict


def check_promises(
    entries: Sequence[Entry], found: Duplicates, given: np.ndarray, verdicts: dict[int, Verdict]
) -> None:
    """Raise if the plan breaks one. `given` (n,) are the sides that the images came with."""
    if broken := next(_broken(entries, found, given, verdicts), None):
        raise RuntimeError(f"nothing was written, since the merge's plan is faulty: {broken}")


def _broken(
    entries: Sequence[Entry], found: Duplicates, given: np.ndarray, verdicts: dict[int, Verdict]
) -> Iterator[str]:
    yield from (f"{e} has no split" for e in entries if e.is_kept and e.split not in SPLITS)
    sides = np.array([SPLITS.index(str(e.split)) if e.is_kept else NO_SIDE for e in entries], int)
    for image, other, _ in found.leaks(sides):
        yield f"{entries[image]} and {entries[other]} are on two sides"
    for position, (other, way) in verdicts.items():
        if way == "repeat" and not (entries[other].is_kept and found.copy(position, other)):
            yield f"{entries[position]} is dropped, but is no copy of a kept {entries[other]}"
        is_held_out = given[position] > TRAIN
        if is_held_out and way == "repeat" and sides[other] < given[position]:
            yield f"the held-out {entries[position]} gives way to {entries[other]}"
    for position in np.flatnonzero((sides >= 0) & (sides < given)).tolist():
        yield f"{entries[position]} is no longer in {SPLITS[given[position]]}"
