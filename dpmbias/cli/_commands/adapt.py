"""`dpmbias adapt` and `dpmbias study adapt`."""

import functools
import logging
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dpmbias._errors import InputError
from dpmbias._files import check_writable, write_text
from dpmbias.adaptation import METHODS, NORMALIZATIONS, make_method
from dpmbias.cli._datasets import DatasetReader, dataset_options
from dpmbias.cli._options import (
    class_option,
    figure_options,
    jobs_option,
    json_option,
    output_option,
    seed_option,
)
from dpmbias.cli._output import print_json, print_study, print_table
from dpmbias.data import feature_datasets, is_feature_file, parse_spec

if TYPE_CHECKING:
    from dpmbias.data import Dataset
    from dpmbias.studies import Adapted, StudyResult

METHOD = click.Choice(list(METHODS), case_sensitive=False)
METHOD_LIST = "\b\nMethods:\n" + "\n".join(
    f"  {name:<16}{method.summary}" for name, method in METHODS.items()
)

_SHARED_OPTIONS = (
    class_option("A class to use; one alone stands against the rest.  [default: every label]"),
    click.option(
        "--features",
        default="sift",
        show_default=True,
        help="For images: sift, sift:SETTINGS, a network such as dinov2, or a file of features.",
    ),
    click.option(
        "--normalize",
        type=click.Choice(NORMALIZATIONS),
        default="auto",
        help="Applied to each dataset by itself.  [default: histogram for counts, else none]",
    ),
    click.option("--cache/--no-cache", default=True, help="Keep image features on disk."),
    dataset_options,
    seed_option,
    jobs_option,
    json_option,
)
_log = logging.getLogger(__name__)
_COLUMNS = ("image", "class", "score")


def seeds_option(repeated: str) -> Callable[[Any], Any]:
    text = f"Repeat {repeated} under N seeds; the intervals cover their spread."
    kind = click.IntRange(1)
    return click.option("--seeds", type=kind, default=1, show_default=True, metavar="N", help=text)


def save_figures(
    result: "StudyResult", output: str | None, width: float | None, titles: bool
) -> None:
    if output is not None:
        from dpmbias.plots import save_study_figures

        figures = save_study_figures(result, output, width=width, titles=titles)
        _log.info("wrote results.json, the tables and %d figures to %s", len(figures), output)


def adapt_options(command: Callable[..., None]) -> Callable[..., None]:
    return functools.reduce(lambda wrapped, add: add(wrapped), reversed(_SHARED_OPTIONS), command)


@click.command("adapt", epilog=METHOD_LIST)
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@click.argument("target")
@click.option("--method", "name", type=METHOD, required=True, metavar="NAME", help="See below.")
@output_option("FILE.csv", "Write the predictions, not print them.")
@click.option("--unlabelled", is_flag=True, help="Ignore any labels that the target has.")
@click.option(
    "--labelled",
    metavar="DATASET",
    help="A few labelled images of the target's kind, for dam. The baseline trains on them too.",
)
@click.option("--C", "C", type=float, help="The SVM's cost.  [default: validated on the source]")
@click.option(
    "--components",
    "n_components",
    type=int,
    help="The subspaces' dimension.  [default: by the disagreement measure]",
)
@click.option("--domains", "n_domains", type=int, help="Domains to discover.  [default: 2]")
@adapt_options
def command(
    sources: tuple[str, ...],
    target: str,
    name: str,
    output: str | None,
    unlabelled: bool,
    labelled: str | None,
    classes: tuple[str, ...],
    reader: DatasetReader,
    as_json: bool,
    **settings: Any,
) -> None:
    """Label the images of TARGET with a classifier adapted from the labelled SOURCEs.

    Each is an image dataset or a file of features (.npy, .npz, .mat). If TARGET has labels, they
    only score the result, beside a linear SVM with no adaptation.
    """
    from dpmbias.studies import adapt

    if output is not None:
        _check_output(output, [*sources, target, *filter(None, [labelled])])
    own = {key: settings.pop(key) for key in ("C", "n_components", "n_domains", "seed")}
    method = make_method(name, **own)
    result = adapt(
        method,
        reader.load(sources, features=True),
        _open_target(reader, target),
        labelled=None if labelled is None else _open_target(reader, labelled),
        classes=reader.classes(classes),
        score=not unlabelled,
        **settings,
    )
    if output is not None:
        write_text(output, _csv(result), kind="predictions")
    if as_json:
        predictions = [dict(zip(_COLUMNS, row, strict=True)) for row in result.predictions]
        print_json({"method": name, **vars(result), "predictions": predictions})
    else:
        _print(name, result, output)


@click.command("adapt", epilog=METHOD_LIST)
@click.argument("specs", nargs=-1, required=True, metavar="DATASET...")
@output_option("DIR", "Write the tables, every run's accuracy, and the figures.")
@click.option(
    "--method",
    "methods",
    type=METHOD,
    multiple=True,
    metavar="NAME",
    help="Compare only this with the SVM; repeat for more.  [default: all]",
)
@click.option(
    "--pair",
    "pairs",
    nargs=2,
    multiple=True,
    metavar="SOURCE TARGET",
    help="Run only this pair of names; repeat for more. A+B is two sources.  [default: all]",
)
@click.option(
    "--source-size",
    "source_sizes",
    type=click.IntRange(2),
    multiple=True,
    metavar="N",
    help="Also train on N images of each class in each source; repeat for a curve.",
)
@seeds_option("samples, noise and validation")
@figure_options
@click.option(
    "--label-noise",
    type=float,
    default=0.0,
    metavar="SHARE",
    help="Replace this share of the source labels, from 0 to 1, with wrong ones.",
)
@adapt_options
def study_command(
    specs: tuple[str, ...],
    output: str | None,
    methods: tuple[str, ...],
    pairs: tuple[tuple[str, str], ...],
    classes: tuple[str, ...],
    reader: DatasetReader,
    as_json: bool,
    width: float | None,
    titles: bool,
    **settings: Any,
) -> None:
    """Compare domain adaptation with a linear SVM and Unbias.

    By default every ordered pair of DATASETs (images, or files of features) is a source and a
    target. With three or more, each is also the target of all the others together.
    """
    from dpmbias.studies import EVERY_RUN, check_results_folder, compare_adaptation

    if output is not None:
        check_results_folder(output, "adapt")
    datasets = reader.load(specs, features=True)
    names = [dataset.name for dataset in datasets]
    chosen = [(source if source in names else source.split("+"), to) for source, to in pairs]
    result = compare_adaptation(
        datasets,
        reader.classes(classes) or None,
        methods=methods or None,
        pairs=chosen or None,
        **settings,
    )
    if output is not None:
        result.save(output)
    means = {name: table for name, table in result.tables.items() if name != EVERY_RUN}
    print_study(result if as_json else replace(result, tables=means), as_json)
    save_figures(result, output, width, titles)


def _check_output(output: str, specs: list[str]) -> None:
    if Path(output).suffix.lower() != ".csv":
        raise InputError(f"{output}: predictions are written as CSV, so the name must end in .csv")
    check_writable(output, kind="predictions", inputs=[parse_spec(spec)[1] for spec in specs])


def _open_target(reader: DatasetReader, target: str) -> "Dataset":
    if is_feature_file(target):
        return feature_datasets(target, divide=False)[0]
    # --background and --main-object-only name sources, so the target has a reader of its own.
    unseen = DatasetReader(reader.settings).load([target])
    if len(unseen) > 1:
        raise InputError(f"{target}: names {len(unseen)} datasets, but the target must be one")
    return unseen[0]


def _csv(result: "Adapted") -> str:
    from dpmbias._table import Table

    # As text, the label -1 would be escaped like a formula.
    rows = [
        (image, int(label) if re.fullmatch(r"-[1-9][0-9]{0,17}", label) else label, score)
        for image, label, score in result.predictions
    ]
    return Table("Predictions", _COLUMNS, rows).to_csv()


def _print(name: str, result: "Adapted", output: str | None) -> None:
    if output is None:
        print_table(_COLUMNS, result.predictions)
    else:
        click.echo(f"wrote {len(result.predictions)} predictions to {output}")
    chosen = "".join(f", {key}={value:g}" for key, value in result.chosen.items())
    if result.accuracy is None:
        click.echo(f"{name}{chosen}: the target has no labels to score against")
    else:
        click.echo(f"{name}{chosen}: accuracy {result.accuracy:.3f}")
        click.echo(f"linear SVM with no adaptation: accuracy {result.baseline_accuracy:.3f}")
