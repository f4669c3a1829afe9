"""A result table, and its JSON, CSV, Markdown, LaTeX and HTML forms.

Users' text stays text in each, which `tabulate` does not see to for `|` or `Δ`.
"""

import csv
import html
import io
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from numbers import Real
from pathlib import Path
from typing import Any, Literal

from dpmbias._files import PathLike, check_writable_folder, json_values, write_texts
from dpmbias._latex import TableEntry, latex_table
from dpmbias._notation import Phrase, column_phrase, title_phrase, typeset
from dpmbias.metrics import Interval

Cell = str | int | float | Interval | None

MEAN = "(mean)"
_HTML_ROWS = 20  # the most that a notebook shows
_NO_MATHS = "tex2jax_ignore mathjax_ignore"  # A notebook would read a name's $ as mathematics.


@dataclass(frozen=True)
class Table:
    """A table of results.

    Parameters
    ----------
    title : str
        The caption.
    columns : sequence of str
        The name of each column.
    rows : sequence of sequences
        Cells of text, numbers and `Interval`s. None is an empty cell.
    best : {"row", "column"}, optional
        Set the highest score in bold: in each row, or in each column among the rows that differ
        only in their last text cell. Counts are not scores.
    """

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    best: Literal["row", "column"] | None = field(default=None, kw_only=True)

    def records(self, *, flat: bool = False) -> list[dict[str, Any]]:
        """The rows as a list of dicts. An interval has "value", "low" and "high"; NaN is None.

        Parameters
        ----------
        flat : bool, default False
            Give an interval the three columns of `to_csv`, as `pandas.DataFrame` needs.
        """
        header, *rows = self._flat() if flat else (self.columns, *self.rows)
        return [json_values(dict(zip(header, row, strict=True))) for row in rows]

    def text_rows(self) -> list[list[str]]:
        """The rows as a reader sees them: three decimals, and intervals in brackets."""
        return [[_text(cell) for cell in row] for row in self.rows]

    def to_csv(self) -> str:
        """Full precision. A column of intervals becomes three: the value, "low" and "high"."""
        text = io.StringIO()
        csv.writer(text).writerows(map(_csv_field, row) for row in self._flat())
        return text.getvalue()

    def to_markdown(self) -> str:
        """The title and the table as Markdown, to three decimals."""
        rows = [
            [escape_markdown(cell) if isinstance(cell, str) else _text(cell) for cell in row]
            for row in (self.columns, *self.rows)
        ]
        rows.insert(1, ["---"] * len(self.columns))
        lines = (f"| {' | '.join(row)} |\n" for row in rows)
        return f"{escape_markdown(self.title)}\n\n{''.join(lines)}"

    def to_latex(self, *, label: str | None = None) -> str:
        """A `table` environment in the paper's notation, which needs no package.

        With `graphicx`, one that is too wide shrinks to fit. One that is too long for a page
        is continued in further environments.

        Parameters
        ----------
        label : str, optional
            For `\\ref`. The default is "tab:" and the words of the title.
        """
        entries = self._entries()
        blocks = [list(rows) for _, rows in groupby(entries, lambda row: TableEntry(MEAN) in row)]
        caption, header = self._phrases()
        label = label or f"tab:{self.title.lower()}"
        return latex_table(caption, label, header, self._holds(Real, Interval), blocks)

    def _repr_html_(self) -> str:
        """What a notebook shows: the first rows."""
        caption, header = self._phrases()
        numeric = self._holds(Real, Interval)
        sides = [f' style="text-align: {"right" if n else "left"}"' for n in numeric]
        lines = [("th", [_html(phrase) for phrase in header])]
        lines += [("td", list(map(_html_entry, row))) for row in self._entries()[:_HTML_ROWS]]
        rows = [
            "".join(f"<{tag}{side}>{cell}</{tag}>" for side, cell in zip(sides, row, strict=True))
            for tag, row in lines
        ]
        body = "".join(f"<tr>{row}</tr>" for row in rows)
        more = len(self.rows) - _HTML_ROWS
        table = f'<table class="{_NO_MATHS}"><caption>{_html(caption)}</caption>{body}</table>'
        if more > 0:
            table += f"<p>and {more} more, which <code>records()</code> gives</p>"
        return table

    def _phrases(self) -> tuple[Phrase, list[Phrase]]:
        return title_phrase(self.title, self.columns), list(map(column_phrase, self.columns))

    def _holds(self, *kinds: type) -> list[bool]:
        """For each column, whether it has such a cell."""
        columns = range(len(self.columns))
        return [any(isinstance(row[c], kinds) for row in self.rows) for c in columns]

    def _flat(self) -> list[Sequence[Any]]:
        """The header and the rows, with three cells wherever a column has intervals."""
        header: list[Any] = []
        rows: list[list[Any]] = [[] for _ in self.rows]
        for c, (name, wide) in enumerate(zip(self.columns, self._holds(Interval), strict=True)):
            header += [name, f"{name} low", f"{name} high"] if wide else [name]
            padding = [None, None] if wide else []
            for flat, row in zip(rows, self.rows, strict=True):
                flat += cell if isinstance(cell := row[c], Interval) else [cell, *padding]
        return [header, *rows]

    def _entries(self) -> list[list[TableEntry]]:
        best = self._best_cells() if self.best else set()
        symbols = [name == "gain" for name in self.columns]
        return [
            [
                TableEntry(*_value_and_interval(cell), (r, c) in best, symbols[c])
                for c, cell in enumerate(row)
            ]
            for r, row in enumerate(self.rows)
        ]

    def _best_cells(self) -> set[tuple[int, int]]:
        """The (row, column) of each best score. If all read the same, none is the best."""
        contests: dict[object, dict[tuple[int, int], float]] = {}
        for r, row in enumerate(self.rows):
            group = tuple(cell for cell in row if isinstance(cell, str))[:-1]
            for c, cell in enumerate(row):
                score = cell.value if isinstance(cell, Interval) else cell
                if isinstance(score, float) and math.isfinite(score):
                    contest = r if self.best == "row" else (group, c)
                    contests.setdefault(contest, {})[r, c] = float(_text(score))
        return {
            cell
            for scores in contests.values()
            for cell, score in scores.items()
            if min(scores.values()) < score == max(scores.values())
        }


def table_records(tables: Mapping[str, Table]) -> dict[str, Any]:
    """Tables as a study's and an audit's JSON hold them."""
    return {
        name: {"title": table.title, "columns": table.columns, "rows": table.records()}
        for name, table in tables.items()
    }


def csv_files(tables: Mapping[str, Table], folder: PathLike) -> dict[Path, str]:
    """The text of each table's NAME.csv."""
    return {Path(folder, f"{name}.csv"): table.to_csv() for name, table in tables.items()}


def write_csv_files(tables: Mapping[str, Table], folder: PathLike) -> None:
    check_writable_folder(folder)
    write_texts(csv_files(tables, folder), kind="table")


def escape_markdown(text: str) -> str:
    # An underscore between two letters or digits marks nothing up.
    return re.sub(r"[\\`*\[\]<>|&~$]|^[#+=-]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _line(text))


def _line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def _html(phrase: Phrase) -> str:
    return typeset(phrase, html.escape, lambda s: f"{s.base}<sub>{html.escape(s.subscript)}</sub>")


def _html_entry(entry: TableEntry) -> str:
    text = _html(column_phrase(entry.text) if entry.symbols else [entry.text])
    text = f"<b>{text}</b>" if entry.best else text
    return f"{text} <small>{entry.interval}</small>" if entry.interval else text


def _value_and_interval(cell: Cell) -> tuple[str, str]:
    if not isinstance(cell, Interval):
        return _text(cell), ""
    known = math.isfinite(cell.value + cell.low + cell.high)
    return _text(cell.value), f"[{cell.low:.3f}, {cell.high:.3f}]" if known else ""


def _text(cell: Cell) -> str:
    if isinstance(cell, Interval):
        return " ".join(_value_and_interval(cell)).rstrip()
    if isinstance(cell, float):
        return f"{cell:.3f}" if math.isfinite(cell) else "undefined"
    return "" if cell is None else _line(str(cell))


def _csv_field(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula, so it gets an apostrophe."""
    if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")):
        return "'" + cell
    return json_values(cell)
