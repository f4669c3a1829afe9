"""`dpmbias check`."""

import logging
from typing import Any

import click

from dpmbias.cli import _options
from dpmbias.cli._datasets import dataset_options
from dpmbias.cli._findings import fixes_option, predictions_option, print_findings, run_checks

_log = logging.getLogger(__name__)


@click.command("check")
@click.argument("datasets", nargs=-1, required=True, metavar="DATASET...")
@_options.class_option("A class, such as car,car_side. Repeatable.  [default: every class]")
@predictions_option
@click.option(
    "--fail-on",
    metavar="LEVEL_OR_KIND",
    multiple=True,
    help="Exit with 1 on a finding of this level or worse (warning, unclear, note), or of this "
    "kind, such as duplicates-across-splits. Repeatable.",
)
@fixes_option
@click.option(
    "--prefer",
    metavar="NAME",
    multiple=True,
    help="As merge will be given it. Fixes are proposed for the images that it keeps. Repeatable.",
)
@_options.json_option
@_options.seed_option
@_options.jobs_option
@_options.scheduler_option
@dataset_options
def command(fail_on: tuple[str, ...], **options: Any) -> None:
    """Find copies, leaks between splits, and labels that disagree. Nothing is trained."""
    from dpmbias.report import check, parse_conditions

    parse_conditions(fail_on)
    result = run_checks(check, lambda result: print_findings(result.findings), **options)
    if failed := [condition for condition in fail_on if result.fails(condition)]:
        _log.info("failed on: %s", ", ".join(failed))
        raise click.exceptions.Exit(1)
