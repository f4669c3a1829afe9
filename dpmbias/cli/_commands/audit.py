"""`dpmbias audit`."""

import logging
from functools import partial
from typing import Any

import click

from dpmbias.cli import _options
from dpmbias.cli._datasets import dataset_options
from dpmbias.cli._findings import fixes_option, predictions_option, print_summary, run_checks

_log = logging.getLogger(__name__)


@click.command("audit")
@click.argument("datasets", nargs=-1, required=True, metavar="DATASET...")
@_options.class_option(
    "A class, such as car,car_side. Repeatable.  [default: the shared ones, up to 6]"
)
@_options.output_option(
    "FILE", "The page to write. Its JSON goes beside it.", default="report.html"
)
@_options.task_option("every dataset has boxes")
@click.option(
    "--features",
    help="As for train.  [default: hog or dinov2, the better; a coarse SIFT to classify]",
)
@_options.device_option
@predictions_option
@fixes_option
@click.option("--full", is_flag=True, help="Use every image; large datasets are otherwise sampled.")
@click.option("--csv", metavar="DIR", help="Also write each table.")
@_options.json_option
@_options.seed_option
@_options.jobs_option
@_options.scheduler_option
@dataset_options
def command(output: str, csv: str | None, **options: Any) -> None:
    """Report what happens if you merge these datasets.

    Are there leaks, and how fully does each label each class? Can they be told apart, and what
    does that cost? Which way to merge trains the best model? One dataset with splits is audited
    train against test.
    """
    from dpmbias.report import audit, check_report_path, check_tables_folder, json_path

    check_report_path(output)
    if csv:
        check_tables_folder(csv)
    with_fixes = partial(audit, fixes=options["fixes"] or None)  # Its command names the file.
    result = run_checks(with_fixes, print_summary, out=output, **options)
    if csv:
        result.save_csv(csv)
    _log.info("wrote %s and %s", output, json_path(output))
