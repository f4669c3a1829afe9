"""`dpmbias audit`."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dpmbias._files import check_writable_folder
from dpmbias.cli._datasets import DatasetReader, dataset_options
from dpmbias.cli._options import jobs_option, json_option, seed_option
from dpmbias.cli._output import print_json, print_summary

if TYPE_CHECKING:
    pass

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
    reader: DatasetReader,
    **options: Any,
) -> None:
    """Report what happens if you merge these datasets.

    Can they be told apart, and by what? What does it cost? Does merging help? Can the data be
    trusted? One dataset with splits is audited train against test.
    """
    from dpmbias.report import audit, check_report_path, json_path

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
