"""A result table, and its JSON, CSV, Markdown and LaTeX forms.

Users' text stays text in each, which `tabulate` does not see to for `|` or `Δ`.
"""

import csv
import io
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dpmbias._files import PathLike, check_writable_folder, json_values, write_text
from dpmbias.metrics import Interval

Cell = str | int | float | Interval | None

_LATEX = {
    **{sign: "\\" + sign for sign in "&%$#_{}"},
    **{sign: "{" + sign + "}" for sign in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "Δ": r"$\Delta$",
    "λ": r"$\lambda$",
    "−": "$-$",
}


@dataclass(frozen=True)
class Table:
    """A table of results.

    Parameters
    ----------
    title, columns : its caption, and the name of each column.
    rows : cells of text, numbers and `Interval`s. None is an empty cell.
    """

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    def records(self) -> list[dict[str, Any]]:
        """One dict per row. An interval has "value", "low" and "high"; NaN becomes None."""
        return [json_values(dict(zip(self.columns, row, strict=True))) for row in self.rows]

    def text_rows(self) -> list[list[str]]:
        """The rows as a reader sees them: three decimals, and intervals in brackets."""
        return [[_text(cell) for cell in row] for row in self.rows]

    def to_csv(self) -> str:
        """Full precision. A column of intervals becomes three: the value, "low" and "high"."""
        wide = [
            any(isinstance(row[index], Interval) for row in self.rows)
            for index in range(len(self.columns))
        ]
        header = [
            (name, f"{name} low", f"{name} high") if spread else name
            for name, spread in zip(self.columns, wide, strict=True)
        ]
        text = io.StringIO()
        for row in (header, *self.rows):
            csv.writer(text).writerow(
                _csv_field(part)
                for cell, spread in zip(row, wide, strict=True)
                for part in (cell if isinstance(cell, tuple) else (cell, *[None] * 2 * spread))
            )
        return text.getvalue()

    def to_markdown(self) -> str:
        rows = [
            [escape_markdown(cell) if isinstance(cell, str) else _text(cell) for cell in row]
            for row in (self.columns, *self.rows)
        ]
        rows.insert(1, ["---"] * len(self.columns))
        lines = (f"| {' | '.join(row)} |\n" for row in rows)
        return f"{escape_markdown(self.title)}\n\n{''.join(lines)}"

    def to_latex(self) -> str:
        """A `table` environment that needs no package."""
        header, *rows = (
            " & ".join(map(_latex, row)) + r" \\" for row in (self.columns, *self.text_rows())
        )
        start = [r"\begin{table}", r"\centering\small", rf"\caption{{{_latex(self.title)}}}"]
        start.append(rf"\begin{{tabular}}{{{'l' * len(self.columns)}}}")
        body = [r"\hline", header, r"\hline", *rows, r"\hline"]
        return "\n".join([*start, *body, r"\end{tabular}", r"\end{table}", ""])


def table_records(tables: Mapping[str, Table]) -> dict[str, Any]:
    """Tables as a study's and an audit's JSON hold them."""
    return {
        name: {"title": table.title, "columns": table.columns, "rows": table.records()}
        for name, table in tables.items()
    }


def write_csv_files(tables: Mapping[str, Table], folder: PathLike) -> None:
    check_writable_folder(folder)
    for name, table in tables.items():
        write_text(Path(folder, f"{name}.csv"), table.to_csv())


def escape_markdown(text: str) -> str:
    # An underscore between two letters or digits marks nothing up.
    return re.sub(r"[\\`*\[\]<>|&~$]|^[#+=-]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _line(text))


def _line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def _latex(text: str) -> str:
    return _line(text).translate(str.maketrans(_LATEX))


def _text(cell: Cell) -> str:
    if isinstance(cell, Interval):
        known = math.isfinite(cell.value + cell.low + cell.high)
        return _text(cell.value) + (f" [{cell.low:.3f}, {cell.high:.3f}]" if known else "")
    if isinstance(cell, float):
        return f"{cell:.3f}" if math.isfinite(cell) else "undefined"
    return "" if cell is None else _line(str(cell))


def _csv_field(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula, so it gets an apostrophe."""
    if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")):
        return "'" + cell
    return json_values(cell)
