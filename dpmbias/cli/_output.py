"""Results on stdout: aligned tables for people, JSON for scripts."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from dpmbias._files import strict_json
from dpmbias.data import printable

if TYPE_CHECKING:
    from dpmbias.studies import StudyResult

_ROWS_SHOWN = {"misnamed": 10}
_NUMBER_WIDTH = 6  # characters, as in -0.123


def print_json(document: Any) -> None:
    click.echo(strict_json(document, indent=2))


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print aligned columns, floats to three places."""
    lines = [list(header), *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join(map(str.ljust, line, widths)).rstrip())


class LiveTable:
    """A table whose rows are printed as they come, in columns at least `width` characters wide."""

    def __init__(self, header: Sequence[str], *, width: int) -> None:
        self._widths = [max(len(name), width, _NUMBER_WIDTH) for name in header]
        self._waiting: list[Sequence[object]] = [header]

    def print(self, rows: Sequence[Sequence[object]]) -> None:
        for row in [*self._waiting, *rows]:
            click.echo("  ".join(map(str.ljust, map(_cell, row), self._widths)).rstrip())
        self._waiting = []


def _cell(value: object) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "undefined"
    if isinstance(value, float):
        return f"{value:.3f}"
    return one_line(str(value))


def one_line(text: str) -> str:
    """A file's name may hold line breaks, terminal codes, or bytes that are no text."""
    return printable(text, limit=len(text))


def print_study(result: "StudyResult", as_json: bool) -> None:
    if as_json:
        print_json(result.to_dict())
        return
    for name, table in result.tables.items():
        rows = table.text_rows()[: _ROWS_SHOWN.get(name)]
        click.echo(table.title)
        print_table(table.columns, rows)
        if len(rows) < len(table.rows):
            click.echo(f"and {len(table.rows) - len(rows)} more, which --json and -o give")
        click.echo()
    for finding in result.findings:
        click.echo(finding)
