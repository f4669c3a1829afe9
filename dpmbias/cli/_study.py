"""`dpmbias study`: the experiments of the papers, one subcommand each."""

from pathlib import Path
from typing import Any

import click

from dpmbias.cli._datasets import Reader, dataset_options
from dpmbias.cli._model_options import check_task, model_options
from dpmbias.cli._options import jobs_option, seed_option
from dpmbias.cli._output import json_option
from dpmbias.cli._study_adapt import command as adapt
from dpmbias.cli._study_output import print_study
from dpmbias.metrics import METRICS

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
@click.option(
    "--class",
    "classes",
    multiple=True,
    metavar="WORDS",
    help="A class; commas join its words. Repeat for several.  "
    "[default for classification: all that two datasets share]",
)
@click.option(
    "-o",
    "--output",
    "out",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Write tables and figures here, and resume from the work that it holds.",
)
@click.option(
    "--task",
    type=click.Choice(["detect", "classify"]),
    help="[default: detect, if every dataset that has labels has boxes]",
)
@click.option("--metric", type=click.Choice(METRICS), default=METRICS[0], show_default=True)
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
@model_options
@dataset_options
@seed_option
@jobs_option
@json_option
def _run(
    specs: tuple[str, ...],
    classes: tuple[str, ...],
    out: Path | None,
    reader: Reader,
    settings: dict[str, Any],
    as_json: bool,
    **options: Any,
) -> None:
    from dpmbias.data._validation import choose_task
    from dpmbias.studies._study import study

    kind, datasets = str(click.get_current_context().info_name), reader.load(specs, features=True)
    options["task"] = choose_task(options["task"], datasets, "study")
    check_task(settings, options["task"])
    result = study(kind, datasets, reader.classes(classes), out=out, **options, **settings)
    print_study(result, as_json)
    if out is not None:
        from dpmbias.plots import save_study_figures

        figures = save_study_figures(result, out)
        click.echo(f"wrote results.json, the tables and {len(figures)} figures to {out}", err=True)


@click.group()
def command() -> None:
    """Run one of the papers' experiments on your datasets."""


for _kind, (_help, _own) in _KINDS.items():
    command.add_command(
        click.Command(_kind, callback=_run.callback, params=[*_run.params, *_own], help=_help)
    )
command.add_command(adapt, "adapt")
