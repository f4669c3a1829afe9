"""The plan of a merge, step by step: own splits, identical images, dealing, and what goes."""

import logging
from collections import Counter
from collections.abc import Sequence

import numpy as np

from dpmbias._errors import worded
from dpmbias.curation._duplicates.duplicates import Duplicates
from dpmbias.curation._duplicates.graph import repeated
from dpmbias.curation._duplicates.links import RELATIONS
from dpmbias.curation._merge_plan.dealing import Dealer
from dpmbias.curation._merge_plan.entry import NO_SIDE, SPLITS, TRAIN, VAL, Entry
from dpmbias.curation._merge_plan.keeping import Keeper, Verdict
from dpmbias.curation._merge_plan.own_splits import own_sides
from dpmbias.curation._merge_plan.promises import check_promises
from dpmbias.curation._merge_plan.runs import GAP
from dpmbias.data import Dataset

_LEAKS = {
    "copy": "copy of",
    "source": "made from the same file as",
    "overlap": "shows part of the same scene as",
    "frame": "frame next to",
}
_log = logging.getLogger(__name__)


def settle(
    entries: Sequence[Entry],
    datasets: Sequence[Dataset],
    found: Duplicates,
    *,
    prefer: Sequence[str],
    group: np.ndarray,
    split: np.ndarray | None,
    seed: int,
) -> None:
    """Drop the entries that repeat or leak, and give each of the rest its split and its copies.

    `found` and `group` name the entries by position. `group` and `split` are as `parse_group` and
    `parse_split` give them. Entries that are dropped already still tie their groups together.
    """
    is_wanted = np.array([entry.is_kept for entry in entries], bool)
    given = np.where(is_wanted, own_sides(entries, datasets, found.identical), NO_SIDE)
    own, is_held_out = given.copy(), given > TRAIN
    keeper = Keeper(entries, found, prefer, is_held_out)
    twins = _choose_among_identical(entries, found, keeper, own)
    is_held_out[:] = own > TRAIN
    is_distinct = is_wanted.copy()
    is_distinct[list(twins)] = False

    # The shares are of the images that stay, so the repeats are found before the dealing too.
    repeats = keeper.repeats(own, np.flatnonzero(is_distinct))
    is_counted = is_distinct.copy()
    is_counted[list(repeats)] = False
    dealer = Dealer(entries, found, own, is_counted, group, seed)
    dealer.deal(split)
    sides = dealer.sides
    for position, (better, _) in repeats.items():
        if own[position] == NO_SIDE or own[position] == own[better]:
            sides[position] = sides[better]
    sides[~is_distinct] = NO_SIDE

    verdicts = keeper.verdicts(sides)
    for position, twin in twins.items():
        verdicts[position] = verdicts.get(twin, Verdict(twin, "repeat"))
        sides[position] = sides[twin]
    _record(entries, keeper, own, sides, verdicts)
    _attach_copies(entries, found, keeper, verdicts)
    check_promises(entries, found, given, verdicts)
    _warn(entries, given, sides, verdicts, group, split is not None)


def _choose_among_identical(
    entries: Sequence[Entry], found: Duplicates, keeper: Keeper, sides: np.ndarray
) -> dict[int, int]:
    """For each spare image, the best with its pixels. That one's side becomes the most held out.

    Only such a copy can take a held-out image's place, since it changes nothing.
    """
    twins: dict[int, int] = {}
    for same in repeated(found.identical):
        wanted = [position for position in same.tolist() if entries[position].is_kept]
        if len(wanted) < 2:
            continue
        dataset = entries[min(wanted, key=keeper.quality)].sample.dataset
        its = [position for position in wanted if entries[position].sample.dataset == dataset]
        best = min(its, key=lambda position: (-sides[position], keeper.quality(position)))
        holder = max(wanted, key=sides.__getitem__)
        if sides[holder] > sides[best]:
            sides[best] = sides[holder]
            reason = f"put in {SPLITS[sides[best]]}, where its copy {entries[holder]} was"
            entries[best].reasons.append(reason)
        twins |= {position: best for position in wanted if position != best}
    return twins


def _record(
    entries: Sequence[Entry],
    keeper: Keeper,
    own: np.ndarray,
    sides: np.ndarray,
    verdicts: dict[int, Verdict],
) -> None:
    """Give each entry its split, or its reason to go."""
    for position, entry in enumerate(entries):
        side = sides[position]
        if side == GAP:
            entry.drop("in the gap between two runs of one clip")
            verdicts.pop(position, None)
        elif position in verdicts:
            other, way = verdicts[position]
            where = f"is in {SPLITS[sides[other]]}"
            how, which = "copy of", ""
            if way != "repeat":
                how, which = _LEAKS[way], where
            elif keeper.preference(other) < keeper.preference(position):
                which = "is preferred"
            elif own[position] < own[other]:
                which = where
            reason = f"{how} {entries[other]}" + (f", which {which}" if which else "")
            entry.drop(reason, f"{how} an image that {which or 'is kept'}")
        elif entry.is_kept:
            entry.split = SPLITS[side]
            if own[position] == NO_SIDE:
                entry.reasons.append("split by seed")
            elif own[position] != side:
                entry.reasons.append(f"moved from train by seed, since there was no {entry.split}")


def _attach_copies(
    entries: Sequence[Entry], found: Duplicates, keeper: Keeper, verdicts: dict[int, Verdict]
) -> None:
    ranked = []
    for position, (other, _) in verdicts.items():
        relation = found.relation(position, other)
        if relation is not None and entries[other].is_kept:
            rank = keeper.preference(position), RELATIONS.index(relation), keeper.quality(position)
            ranked.append((rank, position, other))
    for _, position, other in sorted(ranked):
        entries[other].copies.append((entries[position], keeper.in_pixels(position, other)))


def _warn(
    entries: Sequence[Entry],
    given: np.ndarray,
    sides: np.ndarray,
    verdicts: dict[int, Verdict],
    group: np.ndarray,
    has_shares: bool,
) -> None:
    """Of what the datasets' own splits cost, or keep from being done."""
    is_kept = np.array([entry.is_kept for entry in entries], bool)
    training = Counter(entries[p].sample.dataset for p in np.flatnonzero(given == TRAIN).tolist())
    leaking = (p for p, (_, way) in verdicts.items() if way != "repeat" and given[p] == TRAIN)
    for name, count in Counter(entries[position].sample.dataset for position in leaking).items():
        if 2 * count > training[name]:
            text = "%s: %d of its %d training images show held-out ones, and are left out"
            _log.warning(text, name, count, training[name])
    pairs = np.unique(np.column_stack([group, sides])[is_kept], axis=0)
    if cut := len(repeated(pairs[:, 0])):
        text = "%s: the datasets' own splits stand, though they cut %d of its groups"
        _log.warning(text, worded("group", "--group"), cut)
    if has_shares and (given == sides)[is_kept].all():
        text = "%s changes nothing: the datasets' own splits stand"
        _log.warning(text, worded("split", "--split"))
    if TRAIN in sides[is_kept] and VAL not in sides[is_kept]:
        _log.warning("there is no val split: the training images are too few, or all one group")
