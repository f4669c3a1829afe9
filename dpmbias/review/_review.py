"""A review of a fixes file: the pages that it shows, and the changes that a person makes."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from dpmbias._errors import InputError
from dpmbias.curation import (
    ACCEPTED,
    FIXES_FORMAT,
    NEW_COLUMNS,
    PROPOSED_COLUMNS,
    REJECTED,
    FixParser,
    Label,
    label_cells,
    other_datasets_error,
    spelled,
)
from dpmbias.data import NO_LABEL, Dataset, declared_classes, normalize_label
from dpmbias.review._cards import Cards, row_key
from dpmbias.review._index import NO_IMAGE, NONE, STATES, UNDECIDED, FixIndex
from dpmbias.review._store import UNSEEN, FixesStore, Row

Message = Mapping[str, Any]

_MOST_CARDS = 500  # in one answer
_SHOWN_PROBLEMS = 5
_CHECKED_AT_ONCE = 5000  # rows, so that other requests get their turn


class _Undo(NamedTuple):
    before: dict[int, Row]
    after: dict[int, Row]


class Review:
    """The state behind the page. Its methods take and give JSON values, from any thread.

    A `view` is what the person has chosen to see: `filters` by facet, a `state` or none, and an
    `order`.
    """

    def __init__(self, store: FixesStore, datasets: Sequence[Dataset]) -> None:
        self.path = store.path
        self.cards = Cards()
        self._store = store
        self._datasets = datasets
        self._lock = threading.Lock()
        self._undos: dict[str, _Undo] = {}
        self._revision = 0
        self._build_index()
        if self._index.others and not self._index.is_given.any():
            raise other_datasets_error(store.path, self._index.others, datasets)

    def _build_index(self) -> None:
        self._parser = FixParser(self._store.file, self._datasets)
        self._index = FixIndex(self._store, self._parser)
        self._checked: dict[int, str] = {}

    @contextmanager
    def _current(self) -> Iterator[None]:
        """Hold the review, as the file now has it."""
        with self._lock, self._store.locked():
            if self._store.refresh():
                self._build_index()
                self._revision += 1
            yield

    def overview(self) -> dict[str, Any]:
        """What there is to choose from."""
        with self._current():
            index = self._index
            facets = {
                name: [(spelled(value), count) for value, count in facet.counts(index.is_given)]
                for name, facet in index.facets.items()
            }
            return {
                "file": spelled(self.path),
                "facets": facets,
                "classes": self._classes(),
                "others": sorted(index.others),
                "skipped": np.count_nonzero(~index.is_given),
                "without_image": np.count_nonzero(index.is_given & (index.images == NO_IMAGE)),
            }

    def _classes(self) -> list[str]:
        """Those that a box may be given: the datasets', and those that the file proposes."""
        names = [name for dataset in self._datasets for name in declared_classes(dataset)]
        names += [name for dataset in self._datasets for name in dataset.classes]
        names += self._index.facets["class"].names
        distinct = {normalize_label(name): name for name in reversed(names)}
        return sorted(set(distinct.values()) - {NONE, NO_LABEL}, key=normalize_label)

    def page(self, view: Message, after: int, count: int) -> dict[str, Any]:
        """The first cards of a view whose `ranks` in its order come after this one."""
        with self._current():
            shown = self._select(view)
            if view["state"]:
                shown &= self._index.in_state(view["state"])
            order = self._index.order(view["order"])
            ranks = np.flatnonzero(shown[order])
            ranks = ranks[ranks > after][: min(count, _MOST_CARDS)]
            return self._state(view, order[ranks].tolist()) | {"ranks": ranks}

    def state(self, view: Message, rows: Sequence[int]) -> dict[str, Any]:
        """The cards of these rows as they now are, and the view's counts."""
        with self._current():
            return self._state(view, rows)

    def revision(self) -> int:
        """A number that grows with every change, whoever makes it."""
        with self._current():
            return self._revision

    def neighbours(self, row: int) -> dict[str, Any]:
        """The cards of all the fixes of this one's image."""
        with self._current():
            rows = np.flatnonzero(self._index.images == self._index.images[row])
            return self._describe(rows.tolist())

    def _select(self, view: Message) -> np.ndarray:
        filters = {}
        for facet, shown in view["filters"].items():
            names = self._index.facets[facet].names
            filters[facet] = next((name for name in names if spelled(name) == shown), shown)
        return self._index.select(filters)

    def _describe(self, rows: Sequence[int], known: Sequence[int] = ()) -> dict[str, Any]:
        present = [row for row in rows[:_MOST_CARDS] if 0 <= row < len(self._store.file.rows)]
        return self.cards.describe(self._store, self._index, self._parser, present, known)

    def _state(
        self, view: Message, rows: Sequence[int], known: Sequence[int] = ()
    ) -> dict[str, Any]:
        index, selected = self._index, self._select(view)
        return self._describe(rows, known) | {
            "revision": self._revision,
            "counts": index.counts(selected),
            "total": index.counts(index.is_given),
            "precision": index.precision(selected, selected & index.in_state(UNDECIDED)),
        }

    def preview(self, view: Message, least: float | None, below: float | None) -> dict[str, Any]:
        """How many undecided fixes of a view have such a score, and how precise they may be."""
        with self._current():
            rest = self._in_range(view, least, below)
            precision = self._index.precision(self._select(view), rest)
            return {"count": np.count_nonzero(rest), "precision": precision}

    def _in_range(self, view: Message, least: float | None, below: float | None) -> np.ndarray:
        rows = self._select(view) & self._index.in_state(UNDECIDED)
        if least is not None:
            rows &= self._index.scores >= least
        if below is not None:
            rows &= self._index.scores < below
        return rows

    def counts(self) -> dict[str, int]:
        """How many fixes are in each state, as last seen."""
        with self._lock:
            return self._index.counts(self._index.is_given)

    def summary(self) -> dict[str, Any]:
        """The counts of the whole review."""
        with self._current():
            index = self._index
            rest = index.is_given & index.in_state(UNDECIDED)
            precision = index.precision(index.is_given, rest)
            return {"total": index.counts(index.is_given), "precision": precision}

    def problems(self) -> dict[str, Any]:
        """The rows at which a merge would stop. Each call checks more, until it `is_complete`."""
        with self._current():
            unchecked = [row for row in self._applied_rows() if row not in self._checked]
            for row in unchecked[:_CHECKED_AT_ONCE]:
                self._problem(row)
            unfit = [row for row in self._applied_rows() if self._checked.get(row)]
            first = [
                f"line {self._store.file.lines[row]}: {self._checked[row]}"
                for row in unfit[:_SHOWN_PROBLEMS]
            ]
            is_complete = len(unchecked) <= _CHECKED_AT_ONCE
            return {"count": len(unfit), "first": first, "is_complete": is_complete}

    def _applied_rows(self) -> list[int]:
        return np.flatnonzero(self._index.is_given & ~self._index.in_state(REJECTED)).tolist()

    def _problem(self, row: int) -> str:
        """Why a row is no fix of its dataset. It is empty if it is one."""
        if row not in self._checked:
            try:
                self._parser.fix(self._store.file.record(row))
                self._checked[row] = ""
            except ValueError as error:
                self._checked[row] = spelled(str(error))
        return self._checked[row]

    def change(
        self,
        changes: Sequence[Message],
        view: Message,
        rows: Sequence[int],
        known: Sequence[int] = (),
    ) -> dict[str, Any]:
        """Make the changes and save them, all or none. Then give the `state`.

        Each has an `id`, by which it can be undone, and a `type`, which names a method below.
        The page has the `known` images already.
        """
        makers = {
            "decide": self._decide,
            "edit": self._edit,
            "range": self._decide_range,
            "reject unfit": self._reject_unfit,
            "undo": self._undo,
        }
        with self._current():
            made: dict[str, _Undo] = {}
            try:
                for change in changes:
                    after = makers[change["type"]](change)
                    before = {row: self._store.file.rows[row] for row in after}
                    made[change["id"]] = self._undos[change["id"]] = _Undo(before, after)
                    self._replace(after)
                self._store.save()
            except Exception:
                for name, undo in reversed(made.items()):
                    self._replace(undo.before)
                    del self._undos[name]
                raise
            self._revision += 1
            changed = {name: len(undo.after) for name, undo in made.items()}
            return self._state(view, rows, known) | {"changed": changed}

    def _replace(self, rows: Mapping[int, Row]) -> None:
        self._store.replace(rows)
        self._index.update(rows)
        for row in rows:
            self._checked.pop(row, None)

    def _checked_row(self, card: Message) -> int:
        row = card["id"]
        if not (0 <= row < len(self._store.file.rows) and row_key(self._store, row) == card["key"]):
            raise InputError(f"{self.path}: another program has changed its rows")
        return row

    def _decided(self, row: int, state: str, *, is_unseen: bool = False) -> Row:
        if state not in STATES:
            raise ValueError(f"{state!r} is no decision")
        cells = {
            "decision": "" if state == UNDECIDED else state,
            UNSEEN: "yes" if is_unseen else "",
        }
        # A release that knows no decisions must refuse the row, not apply it.
        if self._store.cell(row, "format_version").strip() in ("", "1"):
            cells["format_version"] = str(FIXES_FORMAT)
        return self._store.with_cells(row, cells)

    def _decide(self, change: Message) -> dict[int, Row]:
        """A page's decision leaves alone what has been decided, perhaps in another tab."""
        rows = list(map(self._checked_row, change["cards"]))
        if change.get("only_undecided"):
            rows = [row for row in rows if STATES[self._index.states[row]] == UNDECIDED]
        if change["state"] == ACCEPTED:
            rows = [row for row in rows if not self._problem(row)]
        return {row: self._decided(row, change["state"]) for row in rows}

    def _decide_range(self, change: Message) -> dict[int, Row]:
        chosen = self._in_range(change["view"], change["least"], change["below"])
        if change["state"] == ACCEPTED:
            chosen &= self._index.images != NO_IMAGE
        rows = np.flatnonzero(chosen).tolist()
        return {row: self._decided(row, change["state"], is_unseen=True) for row in rows}

    def _reject_unfit(self, _: Message) -> dict[int, Row]:
        rows = filter(self._problem, self._applied_rows())
        return {row: self._decided(row, REJECTED, is_unseen=True) for row in rows}

    def _edit(self, change: Message) -> dict[int, Row]:
        """Give a fix another `name`, `box` or `action`, and accept it."""
        row = self._checked_row(change["card"])
        fix = self._parser.fix(self._store.file.record(row))
        action = change.get("action", fix.action)
        if fix.new is None or (action != fix.action and {action, fix.action} != {"add", "ignore"}):
            raise ValueError("this fix can't be edited so")
        if "name" in change and change["name"] not in self._classes():
            raise InputError(f"no dataset has the class {change['name']!r}")
        box = np.array(change.get("box", fix.new.box), float).reshape(4)
        new = Label(change.get("name", fix.new.name), box.clip(0, np.tile(fix.sample.size, 2)))
        edited = self._store.with_cells(
            row,
            {
                **dict(zip(NEW_COLUMNS, label_cells(new), strict=True)),
                **dict(zip(PROPOSED_COLUMNS, label_cells(fix.proposed or fix.new), strict=True)),
                "action": action,
                "decision": ACCEPTED,
                UNSEEN: "",
                "format_version": str(FIXES_FORMAT),
            },
        )
        self._parser.fix(dict(zip(self._store.file.columns, edited, strict=False)))
        return {row: edited}

    def _undo(self, change: Message) -> dict[int, Row]:
        """Rows that have been changed again since, perhaps in another tab, stay as they are."""
        before, after = self._undos.get(change["change"], _Undo({}, {}))
        rows = self._store.file.rows
        return {row: before[row] for row in after if row < len(rows) and rows[row] == after[row]}
