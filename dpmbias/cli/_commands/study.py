"""`dpmbias study`: the experiments of the papers, one subcommand each."""

import logging
from dataclasses import replace
from typing import Any

import click

from dpmbias._files import check_writable_folder
from dpmbias.cli import _options
from dpmbias.cli._commands.adapt import METHOD, METHOD_LIST, adapt_options
from dpmbias.cli._datasets import DatasetReader, dataset_options
from dpmbias.cli._output import print_study
from dpmbias.metrics import METRICS

_log = logging.getLogger(__name__)
_TUNE = click.Option(
    ["--tune/--no-tune"],
    default=True,
    help="Let each method choose its C1, C2 and λ on the training data.  [default: tune]",
)
_COMPARE = click.Option(
    ["--compare"],
    multiple=True,
    metavar="FEATURES",
    help="Features for the dataset classifier: hog, colour, or any that --features takes. "
    "Give one or two.",
)
_KINDS = {
    "seen": ("Train on all datasets and test every model on each.", [_TUNE]),
    "unseen": ("Leave one dataset out: w_vw against the baselines.", [_TUNE]),
    "cross": ("Train on one dataset and test on each.", []),
    "name": ("Name that dataset, by its bias and by a classifier.", [_COMPARE]),
}


@click.command()
@click.argument("specs", nargs=-1, required=True, metavar="DATASET...")
@_options.class_option(
    "A class; commas join its words. Repeat for several.  "
    "[default for classification: all that two datasets share]"
)
@_options.output_option(
    "DIR", "Write tables and figures here, and resume from the work that it holds."
)
@_options.task_option("every dataset that has labels has boxes")
@click.option("--metric", type=click.Choice(METRICS), default=METRICS[0], show_default=True)
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
@_options.model_options
@dataset_options
@_options.seed_option
@_options.jobs_option
@_options.json_option
def _run(
    specs: tuple[str, ...],
    classes: tuple[str, ...],
    output: str | None,
    reader: DatasetReader,
    settings: dict[str, Any],
    as_json: bool,
    **options: Any,
) -> None:
    from dpmbias.data import choose_task
    from dpmbias.studies import study

    kind, datasets = str(click.get_current_context().info_name), reader.load(specs, features=True)
    options["task"] = choose_task(options["task"], datasets, "study")
    _options.check_task(settings, options["task"])
    result = study(kind, datasets, reader.classes(classes), out=output, **options, **settings)
    print_study(result, as_json)
    if output is not None:
        from dpmbias.plots import save_study_figures

        figures = save_study_figures(result, output)
        _log.info("wrote results.json, the tables and %d figures to %s", len(figures), output)


@click.group()
def command() -> None:
    """Run one of the papers' experiments on your datasets."""


for _kind, (_help, _own) in _KINDS.items():
    command.add_command(
        click.Command(_kind, callback=_run.callback, params=[*_run.params, *_own], help=_help)
    )


@click.command("adapt", epilog=METHOD_LIST)
@click.argument("specs", nargs=-1, required=True, metavar="DATASET...")
@_options.output_option("DIR", "Write the tables, and every run's accuracy.")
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
def _adapt(
    specs: tuple[str, ...],
    output: str | None,
    methods: tuple[str, ...],
    classes: tuple[str, ...],
    reader: DatasetReader,
    as_json: bool,
    **settings: Any,
) -> None:
    """Compare domain adaptation with a linear SVM and Unbias.

    Every ordered pair of DATASETs (images, or files of features) is a source and a target. With
    three or more, each is also the target of all the others together.
    """
    from dpmbias.studies import EVERY_RUN, compare_adaptation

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


command.add_command(_adapt)
