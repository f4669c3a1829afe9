"""The rows of a fixes file as arrays, to filter, sort and count 100,000 of them at every click."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np

from dpmbias.curation import (
    ACCEPTED,
    NEW_COLUMNS,
    REJECTED,
    FixParser,
    cell_text,
    number_or_none,
    parse_decision,
)
from dpmbias.data import Sample, normalize_label, split_role
from dpmbias.review._precision import BINS, Precision, estimate_precision, score_bins
from dpmbias.review._store import UNSEEN, FixesStore

UNDECIDED = "undecided"
STATES = (UNDECIDED, ACCEPTED, REJECTED)
NONE = "(none)"
NO_IMAGE = -1

_ROLES = ("test", "val", "train")  # in the order in which they are shown
_MOST_KINDS = 30  # With more reasons than this they are free text, and the action is the kind.


def _codes(values: Iterable[Any]) -> tuple[np.ndarray, list[Any]]:
    """Each value's position among the distinct ones, and those."""
    numbers: dict[Hashable, int] = defaultdict(count().__next__)
    return np.fromiter(map(numbers.__getitem__, values), int), list(numbers)


class Facet:
    """A name for each row, such as its class."""

    def __init__(self, cells: Iterable[Any], name_of: Callable[[Any], str]) -> None:
        codes, distinct = _codes(cells)
        named, self.names = _codes(map(name_of, distinct))
        self.codes = named[codes]

    def where(self, name: str) -> np.ndarray:
        return self.codes == (self.names.index(name) if name in self.names else -1)

    def assign(self, index: int, name: str) -> None:
        if name not in self.names:
            self.names.append(name)
        self.codes[index] = self.names.index(name)

    def counts(self, rows: np.ndarray) -> list[tuple[str, int]]:
        counts = np.bincount(self.codes[rows], minlength=len(self.names)).tolist()
        return sorted(pair for pair in zip(self.names, counts, strict=True) if pair[1])


class FixIndex:
    """`is_given` marks the rows of the datasets that were given; no others are ever selected.

    `images` has each row's position in `samples`, or `NO_IMAGE`. `states` index `STATES`.
    """

    def __init__(self, store: FixesStore, parser: FixParser) -> None:
        self._store = store
        cells = store.column("dataset")
        given = {cell: parser.dataset(cell) for cell in set(cells)}
        datasets = Facet(cells, lambda cell: given[cell] or cell_text(cell) or NONE)
        self.others = {cell_text(cell) for cell, name in given.items() if name is None} - {""}
        self.is_given = np.array([name not in self.others for name in datasets.names], bool)[
            datasets.codes
        ]

        pairs, distinct = _codes(store.cells("dataset", "image"))
        found = [_find(parser, given[dataset], image) for dataset, image in distinct]
        self.samples = [sample for sample in found if sample is not None]
        is_found = np.array([sample is not None for sample in found], bool)
        self.images = np.where(is_found, is_found.cumsum() - 1, NO_IMAGE)[pairs]

        splits = Facet((sample and sample.splits for sample in found), _split_name)
        splits.codes = splits.codes[pairs]
        roles = [_ROLES.index(split_role(name)) for name in splits.names]
        self._roles = np.array(roles, int)[splits.codes]
        self.is_held_out = self._roles != _ROLES.index("train")
        self.facets = {
            "dataset": datasets,
            "split": splits,
            "class": Facet(store.cells("class", "old_class"), _class),
            "kind": _kinds(store),
        }

        self.scores = self._numbers("score")
        sources, _ = _codes(store.column("source"))
        kinds = self.facets["kind"].codes
        keys = (datasets.codes * len(cells) + kinds) * len(cells) + sources
        self._groups = np.unique(keys, return_inverse=True)[1]
        self._bins = score_bins(self.scores, self._groups)

        decisions, distinct = _codes(store.column("decision"))
        self.states = np.array(list(map(_state, distinct)), int)[decisions]
        self._is_unseen = np.array(list(map(bool, store.column(UNSEEN))), bool)
        self._is_edited = np.array(list(map(bool, store.column("proposed_class"))), bool)
        self._orders: dict[str, np.ndarray] = {}

    def update(self, indices: Iterable[int]) -> None:
        """Follow these rows, which have been decided or edited."""
        cell = self._store.cell
        states: dict[str, int] = {}
        for index in indices:
            if (decision := cell(index, "decision")) not in states:
                states[decision] = _state(decision)
            self.states[index] = states[decision]
            self._is_unseen[index] = bool(cell(index, UNSEEN))
            if (is_edited := bool(cell(index, "proposed_class"))) or self._is_edited[index]:
                self._is_edited[index] = is_edited
                self.facets["class"].assign(index, cell_text(cell(index, "class")))

    def select(self, filters: Mapping[str, str]) -> np.ndarray:
        """(n,) the rows that have these names in these facets."""
        selected = self.is_given.copy()
        for facet, name in filters.items():
            selected &= self.facets[facet].where(name)
        return selected

    def in_state(self, state: str) -> np.ndarray:
        return self.states == STATES.index(state)

    def order(self, name: str) -> np.ndarray:
        """All rows in this order. Held-out images come first, unless it is "random"."""
        if name not in self._orders:
            self._orders[name] = self._sorted(name)
        return self._orders[name]

    def _sorted(self, name: str) -> np.ndarray:
        if name == "random":
            return np.random.default_rng(0).permutation(len(self.scores))
        if name == "narrow":
            x0, y0, x1, y1 = map(self._numbers, NEW_COLUMNS[1:])
            return np.lexsort([np.minimum(x1 - x0, y1 - y0), self._roles])
        keys = {
            "confident": [-self.scores],
            "doubtful": [self.scores],
            "image": [-self.scores, self.images],
        }
        return np.lexsort([*keys[name], self._roles])

    def _numbers(self, column: str) -> np.ndarray:
        """NaN where a cell is no number."""
        cells = self._store.column(column)
        try:
            return np.fromiter(map(float, cells), float, len(cells))
        except ValueError:  # Some are empty, or have a decimal comma.
            return np.array(list(map(number_or_none, cells)), float)

    def counts(self, rows: np.ndarray) -> dict[str, int]:
        counts = np.bincount(self.states[rows], minlength=len(STATES)).tolist()
        return dict(zip(STATES, counts, strict=True))

    def precision(self, selected: np.ndarray, rest: np.ndarray) -> Precision | None:
        """Of the rows `rest`, by the `selected` ones that were seen. An edited fix was wrong."""
        is_judged = selected & ~self.in_state(UNDECIDED) & ~self._is_unseen
        is_right = self.in_state(ACCEPTED) & ~self._is_edited
        cells = self._groups * BINS + self._bins
        size = (self._groups.max(initial=0) + 1) * BINS
        counts = (
            np.bincount(cells[rows], minlength=size).reshape(-1, BINS)
            for rows in (is_judged & is_right, is_judged & ~is_right, rest)
        )
        return estimate_precision(*counts)


def _find(parser: FixParser, dataset: str | None, image: str) -> Sample | None:
    try:
        return None if dataset is None else parser.sample(dataset, image)
    except ValueError:
        return None


def _split_name(splits: Sequence[str] | None) -> str:
    """An image's held-out split comes after its training one."""
    return splits[-1] if splits else NONE


def _class(cells: tuple[str, str]) -> str:
    return cell_text(cells[0]) or cell_text(cells[1]) or NONE


def _kinds(store: FixesStore) -> Facet:
    kinds = Facet(store.cells("action", "reason"), _kind)
    if len(kinds.names) > _MOST_KINDS:
        return Facet(store.column("action"), lambda action: _kind((action, "")))
    return kinds


def _kind(cells: tuple[str, str]) -> str:
    action, reason = normalize_label(cells[0]), cell_text(cells[1])
    if action == "drop":
        return "copy" if " copy of " in reason else "image to drop"
    return reason or action


def _state(cell: str) -> int:
    """A decision that can't be read is none. The row's card says what is wrong with it."""
    try:
        return STATES.index(parse_decision(cell) or UNDECIDED)
    except ValueError:
        return STATES.index(UNDECIDED)
