"""Giving a split to the images that have none, a whole group at a time."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from dpmbias.curation._duplicates.duplicates import Duplicates
from dpmbias.curation._duplicates.graph import connected
from dpmbias.curation._merge_plan.entry import NO_SIDE, SPLITS, TEST, TRAIN, VAL, Entry
from dpmbias.curation._merge_plan.runs import cut_into_runs

_WITHOUT_TEST = np.array([0.8, 0.2, 0.0])
_WITH_TEST = np.array([0.7, 0.2, 0.1])
_LARGE = 0.05  # share of the images from which a group is placed for its size, not its classes
_MOST_FOLLOWING = 10  # images that follow fewer held-out ones of their group into that split
_log = logging.getLogger(__name__)


class Dealer:
    """Fills in `sides` (n,) for the `counted` images, which are those that are expected to stay.

    `named` (n,) are the user's groups. The frames between two runs of a clip get the side `GAP`.
    """

    def __init__(
        self,
        entries: Sequence[Entry],
        found: Duplicates,
        sides: np.ndarray,
        counted: np.ndarray,
        named: np.ndarray,
        seed: int,
    ) -> None:
        self.sides = sides.copy()
        self._entries = entries
        self._found = found
        self._counted = counted
        self._named = named
        self._rng = np.random.default_rng(seed)
        self.groups = _either(found.groups, named)

    def deal(self, shares: np.ndarray | None) -> None:
        """Dataset by dataset. A split that is wanted and still empty is then made from train."""
        default = _WITH_TEST if TEST in self.sides else _WITHOUT_TEST
        self._follow_own_splits()
        for positions in self._by_dataset(NO_SIDE):
            self._deal(positions, default if shares is None else shares, NO_SIDE)
        wanted = _WITHOUT_TEST if shares is None else shares
        is_missing = ~np.isin(range(len(SPLITS)), self.sides[self._counted])
        is_missing[TRAIN] = True
        if (wanted * is_missing)[VAL:].any():
            for positions in self._by_dataset(TRAIN):
                self._deal(positions, wanted * is_missing / (wanted @ is_missing), TRAIN)

    def _by_dataset(self, side: int) -> list[np.ndarray]:
        found = defaultdict(list)
        for position in np.flatnonzero(self._counted & (self.sides == side)).tolist():
            found[self._entries[position].sample.dataset].append(position)
        return [np.array(positions) for positions in found.values()]

    def _follow_own_splits(self) -> None:
        """An image joins those of its group that have a split; the least held out, if several."""
        count = len(self.sides)
        has_side = self.sides >= 0
        is_free = self._counted & ~has_side
        lowest = np.full(count, len(SPLITS))
        np.minimum.at(lowest, self.groups[has_side], self.sides[has_side])
        placed, free = (np.bincount(self.groups[m], minlength=count) for m in (has_side, is_free))
        # A few held-out frames don't pull a long clip after them.
        lowest[(placed > 0) & (free > np.maximum(placed, _MOST_FOLLOWING))] = TRAIN
        follows = is_free & (placed[self.groups] > 0)
        self.sides[follows] = lowest[self.groups[follows]]

    def _deal(self, positions: np.ndarray, shares: np.ndarray, pool: int) -> None:
        """One dataset's images. Its groups take their members in other datasets along."""
        targets = shares * len(positions)
        is_open = self._counted & (self.sides == pool)
        if pool == TRAIN:
            is_open &= ~np.isin(self.groups, self.groups[self._dealt_before(positions)])
        settled = self.sides[positions[~is_open[positions]]]
        held = np.bincount(settled[settled >= 0], minlength=len(SPLITS))
        positions = positions[is_open[positions]]
        if len(positions) == 0:
            return
        groups, members, sizes = np.unique(
            self.groups[positions], return_inverse=True, return_counts=True
        )
        rarity = np.full(len(groups), np.inf)
        np.minimum.at(rarity, members, self._rarity(positions))
        chosen = _sides_of_groups(sizes, rarity, targets, held, self._rng)
        side_of = np.full(len(self.sides), NO_SIDE)
        side_of[groups] = chosen
        moved = is_open & (side_of[self.groups] != NO_SIDE)
        self.sides[moved] = side_of[self.groups[moved]]

        longest = sizes.argmax()
        if sizes[longest] > targets[TRAIN] + targets[VAL:].sum() / 2:
            clip = np.flatnonzero(is_open & (self.groups == groups[longest]))
            lacking = targets - held - np.bincount(chosen, sizes, len(SPLITS))
            self._cut(clip, lacking * len(clip) / sizes[longest])

    def _dealt_before(self, positions: np.ndarray) -> np.ndarray:
        """The images of earlier datasets, whose groups have had their chance to leave train."""
        return np.flatnonzero(self._counted[: positions[0]] & (self.sides[: positions[0]] == TRAIN))

    def _rarity(self, positions: np.ndarray) -> list[float]:
        """For each image, a number for its rarest class: the lower, the rarer."""
        classes = [set(self._entries[position].classes) for position in positions]
        counts = Counter(number for its in classes for number in its)
        ranks = {n: rank for rank, n in enumerate(sorted(counts, key=lambda n: (counts[n], n)))}
        return [min((ranks[number] for number in its), default=len(ranks)) for its in classes]

    def _cut(self, clip: np.ndarray, lacking: np.ndarray) -> None:
        whole = _either(self._found.sources, self._named)
        is_named = len(np.unique(self._named[clip])) < len(clip)
        sides = cut_into_runs(self._found, clip, whole, lacking, with_gap=not is_named)
        if sides is not None:
            self.sides[clip] = sides
            _log.warning(
                "%s: %d images are one clip or scene, so it is cut into runs. Scores on its "
                "held-out frames say little about other scenes",
                self._entries[clip[0]].sample.dataset,
                len(clip),
            )


def _either(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """(n,) the sets that two kinds of set make together. Each is named by its first member."""
    items = np.arange(len(one))
    return connected(len(one), np.column_stack([np.tile(items, 2), np.concatenate([one, other])]))


def _sides_of_groups(
    sizes: np.ndarray,
    strata: np.ndarray,
    targets: np.ndarray,
    held: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """A side for each group, so that the sides come close to their targets, stratum by stratum."""
    sides = np.empty(len(sizes), int)
    lacking = targets - held
    shuffled = rng.permutation(len(sizes))
    is_large = sizes[shuffled] > max(1, _LARGE * targets.sum())
    large, small = shuffled[is_large], shuffled[~is_large]
    for group in large[np.argsort(-sizes[large], kind="stable")]:
        sides[group] = np.where(targets > 0, lacking, -np.inf).round(6).argmax()
        lacking[sides[group]] -= sizes[group]
    # The rest are dealt in turn, like cards: each to the side that is owed most by then.
    shares = lacking.clip(0) / max(lacking.clip(0).sum(), 1e-9)
    owed = np.where(targets > 0, 0.0, -np.inf)
    previous = None
    for group in small[np.argsort(strata[small], kind="stable")]:
        owed += shares * sizes[group]
        # A class's first group is for training, however rare the class is.
        sides[group] = owed.round(6).argmax() if strata[group] == previous else TRAIN
        owed[sides[group]] -= sizes[group]
        previous = strata[group]
    for side in (VAL, TEST):
        training = shuffled[sides[shuffled] == TRAIN]
        if targets[side] > 0 and not held[side] and side not in sides and len(training) > 1:
            smallest = training[sizes[training].argmin()]
            if held[TRAIN] + sizes[training].sum() - sizes[smallest] >= targets.sum() / 2 - 1e-6:
                sides[smallest] = side
    return sides
