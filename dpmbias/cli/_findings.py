"""What `check` and `audit` share: their options for predictions and fixes, and their output."""

import logging
import os
import shlex
import textwrap
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar

import click

from dpmbias._command_line import dataset_arguments
from dpmbias._errors import InputError
from dpmbias.cli._datasets import DatasetReader
from dpmbias.cli._output import one_line, print_json, print_table
from dpmbias.data import Dataset

if TYPE_CHECKING:
    from dpmbias.report import Audit, Check, Finding

_WIDTH = 100  # columns
_INDENT = 9  # columns, for a finding's level
_Result = TypeVar("_Result", bound="Check")
_log = logging.getLogger(__name__)

predictions_option = click.option(
    "--predictions",
    metavar="NAME=PATH",
    multiple=True,
    help="Your model's detections on the dataset NAME, or on the merged set in the folder NAME: "
    "COCO JSON, YOLO or VOC text, a CSV, or the JSON of predict. Repeatable.",
)
fixes_option = click.option(
    "--fixes",
    metavar="FILE",
    help="Write the proposed changes as CSV, to review and give to merge.",
)


def named_paths(values: Iterable[str], datasets: Sequence[Dataset]) -> dict[str, str]:
    """Each NAME=PATH. A single dataset needs no name."""
    paths = {}
    for value in values:
        name, _, path = value.partition("=")
        if not path or (os.path.exists(value) and name not in [d.name for d in datasets]):
            if len(datasets) > 1:
                example = f"--predictions {datasets[0].name}={value}"
                raise InputError(f"{value}: say which dataset these are for, as in {example}")
            name, path = datasets[0].name, value
        if name in paths:
            raise InputError(f"--predictions is given twice for {name!r}")
        paths[name] = path
    return paths


def run_checks(
    function: Callable[..., _Result],
    print_text: Callable[[_Result], None],
    reader: DatasetReader,
    datasets: Sequence[str],
    classes: Sequence[str],
    predictions: Sequence[str],
    fixes: str | None,
    as_json: bool,
    **options: Any,
) -> _Result:
    """Call `check` or `audit` on the command's arguments, print the result, and write its fixes."""
    from dpmbias.curation import check_fixes_path

    if fixes:
        check_fixes_path(fixes)
    loaded = reader.load(datasets)
    given = named_paths(predictions, loaded)
    result = function(loaded, reader.classes(classes), predictions=given, **options)
    if as_json:
        print_json(result.to_dict())
    else:
        print_text(result)
    closing = "To judge the proposed fixes by eye, add --fixes FILE, and give it to dpmbias review."
    if fixes:
        count = result.save_fixes(fixes)
        _log.info("wrote %d proposed fixes to %s", count, fixes)
        arguments = [*dataset_arguments(loaded), *merge_options(classes, options.get("prefer", ()))]
        closing = _review_advice(count, [fixes, *arguments])
    click.get_current_context().call_on_close(lambda: _log.info("%s", closing))
    return result


def merge_options(classes: Iterable[str], prefer: Iterable[str]) -> list[str]:
    pairs = [("--class", words) for words in classes] + [("--prefer", name) for name in prefer]
    return list(chain(*pairs))


def _review_advice(count: int, arguments: Sequence[str]) -> str:
    if not count:
        return "There is nothing for dpmbias review to show."
    review = one_line(shlex.join(["dpmbias", "review", *arguments]))
    return f"\nTo accept or reject them by eye:\n\n    {review}"


def print_findings(findings: Iterable["Finding"]) -> None:
    wrapper = textwrap.TextWrapper(_WIDTH, subsequent_indent=" " * _INDENT, break_on_hyphens=False)
    for finding in findings:
        # Options stay on one line, so that they can be copied.
        text, start, options = one_line(finding.text).partition(" Join them with ")
        wrapper.initial_indent = f"{finding.level}:".ljust(_INDENT)
        click.echo(wrapper.fill(text + start))
        if options:
            click.echo(" " * _INDENT + options)


def print_summary(result: "Audit") -> None:
    from dpmbias.report import coverage_grid, leaks_and_rest

    click.echo(one_line(result.record["headline"]) + "\n")
    leaks, rest = leaks_and_rest(result.summary)
    print_findings(leaks)
    if (table := result.tables.get("label-coverage")) and table.rows:
        grid = coverage_grid(table.records())
        rows = [[dataset, *cells.values()] for dataset, cells in grid.items()]
        if leaks:
            click.echo()
        print_table(["label coverage", *next(iter(grid.values()))], rows)
        click.echo()
    print_findings(rest)
    if advice := result.record["recommendation"]:
        click.echo("\n" + textwrap.fill(one_line(result.findings[-1].text), _WIDTH))
        click.echo("\n    " + one_line(advice["command"]))
