"""`dpmbias check`."""

import logging

import click

from dpmbias.cli import _options
from dpmbias.cli._datasets import DatasetReader, dataset_options
from dpmbias.cli._findings import (
    fixes_option,
    named_paths,
    predictions_option,
    print_findings,
    save_fixes,
)
from dpmbias.cli._output import print_json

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
@_options.json_option
@_options.seed_option
@_options.jobs_option
@dataset_options
def command(
    datasets: tuple[str, ...],
    classes: tuple[str, ...],
    predictions: tuple[str, ...],
    fail_on: tuple[str, ...],
    fixes: str | None,
    as_json: bool,
    reader: DatasetReader,
    seed: int,
    n_jobs: int,
) -> None:
    """Find copies, leaks between splits, and labels that disagree. Nothing is trained."""
    from dpmbias.curation import check_fixes_path
    from dpmbias.report import check, parse_conditions

    parse_conditions(fail_on)
    if fixes:
        check_fixes_path(fixes)
    loaded = reader.load(datasets)
    given = named_paths(predictions, loaded)
    result = check(loaded, reader.classes(classes), predictions=given, seed=seed, n_jobs=n_jobs)
    if as_json:
        print_json(result.to_dict())
    else:
        print_findings(result.findings)
    save_fixes(result, fixes)
    if failed := [condition for condition in fail_on if result.fails(condition)]:
        _log.info("failed on: %s", ", ".join(failed))
        raise click.exceptions.Exit(1)
