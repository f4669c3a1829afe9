"""`dpmbias study`: the experiments of the papers, one subcommand each."""

from typing import Any

import click

from dpmbias.cli import _options
from dpmbias.cli._commands.adapt import save_figures, seeds_option, study_command
from dpmbias.cli._datasets import DatasetReader, dataset_options
from dpmbias.cli._output import print_study
from dpmbias.metrics import METRICS

_TUNE = click.Option(
    ["--tune/--no-tune"],
    default=True,
    help="Let each method choose its C1, C2 and λ on the training data.  [default: tune]",
)
_TUNING = click.Option(
    ["--tuning"],
    type=click.Choice(["auto", "sources"]),
    default="auto",
    show_default=True,
    help="Search around the settings given, or use Tommasi et al.'s protocol and grid.",
)
_COMPARE = click.Option(
    ["--compare"],
    multiple=True,
    metavar="FEATURES",
    help="Features for the dataset classifier: hog, colour, or any that --features takes. "
    "Give one or two.",
)
_KINDS = {
    "seen": ("Train on all datasets and test every model on each.", [_TUNE, _TUNING]),
    "unseen": ("Leave one dataset out: w_vw against the baselines.", [_TUNE, _TUNING]),
    "cross": ("Train on one dataset and test on each.", []),
    "name": ("Name that dataset, by its bias and by a classifier.", [_TUNE, _TUNING, _COMPARE]),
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
@click.option(
    "--max-images",
    type=click.IntRange(2),
    metavar="N",
    help="Use a seeded sample of at most N images of each training and test split.",
)
@seeds_option("splits, tuning and training")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
@_options.figure_options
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
    width: float | None,
    titles: bool,
    **options: Any,
) -> None:
    from dpmbias.data import choose_task
    from dpmbias.studies import study

    kind, datasets = str(click.get_current_context().info_name), reader.load(specs, features=True)
    options["task"] = choose_task(options["task"], datasets, "study")
    _options.check_task(settings, options["task"])
    result = study(kind, datasets, reader.classes(classes), out=output, **options, **settings)
    print_study(result, as_json)
    save_figures(result, output, width, titles)


@click.group()
def command() -> None:
    """Run one of the papers' experiments on your datasets."""


for _kind, (_help, _own) in _KINDS.items():
    command.add_command(
        click.Command(_kind, callback=_run.callback, params=[*_run.params, *_own], help=_help)
    )


command.add_command(study_command)
