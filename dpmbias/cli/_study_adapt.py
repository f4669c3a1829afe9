"""`dpmbias study adapt`."""

from dataclasses import replace
from typing import Any

import click

from dpmbias._files import check_writable_folder
from dpmbias.cli._adapt_options import METHOD, METHOD_LIST, adapt_options
from dpmbias.cli._datasets import Reader
from dpmbias.cli._study_output import print_study


@click.command("adapt", epilog=METHOD_LIST)
@click.argument("specs", nargs=-1, required=True, metavar="DATASET...")
@click.option("-o", "--output", metavar="DIR", help="Write the tables, and every run's accuracy.")
@click.option(
    "--method",
    "methods",
    type=METHOD,
    multiple=True,
    metavar="NAME",
    help="Compare only this with the SVM; repeat for more.  [default: all]",
)
@click.option(
    "--label-noise",
    type=float,
    default=0.0,
    metavar="SHARE",
    help="Replace this share of the source labels, from 0 to 1, with wrong ones.",
)
@adapt_options
def command(
    specs: tuple[str, ...],
    output: str | None,
    methods: tuple[str, ...],
    classes: tuple[str, ...],
    reader: Reader,
    as_json: bool,
    **settings: Any,
) -> None:
    """Compare domain adaptation with a linear SVM and Unbias.

    Every ordered pair of DATASETs (images, or files of features) is a source and a target. With
    three or more, each is also the target of all the others together.
    """
    from dpmbias.studies._kinds.adaptation import EVERY_RUN, compare_adaptation

    if output is not None:
        check_writable_folder(output)
    datasets = reader.load(specs, features=True)
    result = compare_adaptation(
        datasets, reader.classes(classes) or None, methods=methods or None, **settings
    )
    if output is not None:
        result.save(output)
    means = {name: table for name, table in result.tables.items() if name != EVERY_RUN}
    print_study(result if as_json else replace(result, tables=means), as_json)
