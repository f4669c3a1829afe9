"""A row of the fixes file as the page shows it."""

import zlib
from collections.abc import Collection, Sequence
from typing import Any

from dpmbias.curation import (
    NEW_COLUMNS,
    OLD_COLUMNS,
    PROPOSED_COLUMNS,
    Fix,
    FixParser,
    Label,
    cell_text,
    saved_number,
    spelled,
)
from dpmbias.data import Sample
from dpmbias.review._index import NO_IMAGE, STATES, FixIndex
from dpmbias.review._store import FixesStore


def row_key(store: FixesStore, index: int) -> int:
    """A checksum of what a row proposed. It tells if the file's rows have moved under a page."""
    first = PROPOSED_COLUMNS if store.cell(index, PROPOSED_COLUMNS[0]) else NEW_COLUMNS
    corners = (store.cell(index, name) for name in (*first[1:], *OLD_COLUMNS[1:]))
    names = (store.cell(index, name) for name in ("dataset", "image", "source"))
    cells = [*names, *(saved_number(cell) or "" for cell in corners if cell)]
    return zlib.crc32("\n".join(cells).encode())


class Cards:
    """Makes the cards of a page, and numbers the images that they show.

    The page asks for a picture by that number, so no other file can be asked for.
    """

    def __init__(self) -> None:
        self.samples: list[Sample] = []
        self._numbers: dict[tuple[str, str], int] = {}

    def describe(
        self,
        store: FixesStore,
        index: FixIndex,
        parser: FixParser,
        rows: Sequence[int],
        known: Collection[int] = (),
    ) -> dict[str, Any]:
        """The `cards` of these rows, and by number their `images`, but for the `known` ones."""
        cards = [self._card(store, index, parser, row) for row in rows]
        numbers = {card[key] for card in cards for key in ("image", "original")} - {None, *known}
        return {"cards": cards, "images": {n: _image(self.samples[n]) for n in numbers}}

    def _card(
        self, store: FixesStore, index: FixIndex, parser: FixParser, row: int
    ) -> dict[str, Any]:
        record = store.file.record(row)
        card: dict[str, Any] = {
            "id": row,
            "key": row_key(store, row),
            "line": store.file.lines[row],
            "name": cell_text(record["image"]),
            "reason": cell_text(record["reason"]),
            "source": cell_text(record["source"]),
            "score": index.scores[row],
            "state": STATES[index.states[row]],
            "is_held_out": index.is_held_out[row],
            "image": None,
            "original": None,
        }
        for name, facet in index.facets.items():
            card[name] = spelled(facet.names[facet.codes[row]])
        if index.images[row] != NO_IMAGE:
            card["image"] = self._number(index.samples[index.images[row]])
        try:
            fix = parser.fix(record)
        except ValueError as error:
            return card | {"problem": spelled(str(error))}
        labels = {name: _label(getattr(fix, name)) for name in ("new", "old", "proposed")}
        card |= labels | {"action": fix.action, "position": fix.position}
        return card | self._copy(fix, parser)

    def _copy(self, fix: Fix, parser: FixParser) -> dict[str, Any]:
        """The image that a dropped one is a copy of, which its reason names."""
        _, is_copy, name = fix.reason.partition(" copy of ")
        if fix.action != "drop" or not is_copy:
            return {}
        try:
            return {"original": self._number(parser.sample(fix.dataset, name))}
        except ValueError as error:
            return {"warning": f"The image that was to stay is gone: {spelled(str(error))}."}

    def _number(self, sample: Sample) -> int:
        number = self._numbers.setdefault((sample.dataset, sample.name), len(self.samples))
        if number == len(self.samples):
            self.samples.append(sample)
        return number


def _label(label: Label | None) -> dict[str, Any] | None:
    return None if label is None else {"name": spelled(label.name), "box": label.box}


def _image(sample: Sample) -> dict[str, Any]:
    labels = sample.labels[: len(sample.boxes)]
    return {
        "name": spelled(sample.name),
        "size": sample.size,
        "boxes": sample.boxes.round(1),
        "labels": [spelled(label or "") for label in labels],
    }
