"""`dpmbias audit`."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dpmbias._files import check_writable_folder
from dpmbias.cli._datasets import Reader, dataset_options
from dpmbias.cli._options import jobs_option, seed_option
from dpmbias.cli._output import json_option, print_json
from dpmbias.data._repairs import printable

if TYPE_CHECKING:
    from dpmbias.report import Audit

_log = logging.getLogger(__name__)


@click.command("audit")
@click.argument("datasets", nargs=-1, required=True, metavar="DATASET...")
@click.option(
    "--class",
    "classes",
    multiple=True,
    metavar="WORDS",
    help="A class, such as car,car_side. Repeatable.  [default: the best-represented shared ones]",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    default="report.html",
    show_default=True,
    help="The page to write. Its JSON goes beside it.",
)
@click.option(
    "--task",
    type=click.Choice(["detect", "classify"]),
    help="[default: detect, if every dataset has boxes]",
)
@click.option("--features", help="What a classifier sees, as for train.  [default: a coarse SIFT]")
@click.option("--full", is_flag=True, help="Use every image; large datasets are otherwise sampled.")
@click.option(
    "--csv", type=click.Path(path_type=Path), metavar="DIR", help="Also write each table."
)
@json_option
@seed_option
@jobs_option
@dataset_options
def command(
    datasets: tuple[str, ...],
    classes: tuple[str, ...],
    output: Path,
    csv: Path | None,
    as_json: bool,
    reader: Reader,
    **options: Any,
) -> None:
    """Report what happens if you merge these datasets.

    Can they be told apart, and by what? What does it cost? Does merging help? Can the data be
    trusted? One dataset with splits is audited train against test.
    """
    from dpmbias.report import audit
    from dpmbias.report._result import check_report_path, json_path

    check_report_path(output)
    if csv:
        check_writable_folder(csv)
    loaded = reader.load(datasets)
    result = audit(loaded, reader.classes(classes), out=output, **options)
    if csv:
        result.save_csv(csv)
    if as_json:
        print_json(result.to_dict())
    else:
        print_summary(result)
    _log.info("wrote %s and %s", output, json_path(output))


def print_summary(result: "Audit") -> None:
    for finding in result.summary:
        text = printable(finding.text, limit=len(finding.text))
        click.echo(click.wrap_text(text, 100, initial_indent="- ", subsequent_indent="  "))
