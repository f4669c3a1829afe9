"""Results on stdout: aligned tables for people, JSON for scripts."""

import json
import math
from collections.abc import Sequence
from typing import Any

import click

from dpmbias.data._repairs import printable

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def print_json(document: Any) -> None:
    """Print strict JSON: an undefined number is null."""
    click.echo(json.dumps(_defined(document), indent=2, allow_nan=False))


def _defined(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _defined(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_defined(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print aligned columns, floats to three places."""
    lines = [list(header), *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join(map(str.ljust, line, widths)).rstrip())


def _cell(value: object) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "undefined"
    if isinstance(value, float):
        return f"{value:.3f}"
    # A file's name may hold line breaks, terminal codes, or bytes that are no text.
    text = str(value)
    return printable(text, limit=len(text))
