"""`dpmbias plot`."""

from typing import TYPE_CHECKING, cast

import click

from dpmbias import plots
from dpmbias._files import check_writable
from dpmbias._load_model import load_model
from dpmbias.cli._datasets import DatasetReader, dataset_options
from dpmbias.cli._options import figure_options, output_option

if TYPE_CHECKING:
    from dpmbias.plots import PaperFigure


@click.command("plot")
@click.argument("model_path", metavar="MODEL")
@click.argument("paths", metavar="[DATASET]...", nargs=-1)
@output_option("FILE", "A .png, .pdf or .svg file.", required=True)
@click.option("--class", "classes", metavar="NAME", multiple=True, help="Draw only these classes.")
@figure_options
@dataset_options
def command(
    model_path: str,
    paths: tuple[str, ...],
    output: str,
    classes: tuple[str, ...],
    width: float | None,
    titles: bool,
    reader: DatasetReader,
) -> None:
    """Draw w_vw and, for each dataset, its w_i and its bias.

    For a detector on a network, name its training datasets to see the boxes that it rewards most.
    """
    from dpmbias.plots import check_figure_path, save_figure

    check_writable(output, kind=None, inputs=[model_path, *paths])
    check_figure_path(output)
    model = load_model(model_path)
    datasets = reader.load(paths)
    check_writable(output, kind="figure", inputs=(s.path for d in datasets for s in d if s.path))
    if model.task == "classify":
        names = list(classes) or None
        figure = plots.plot_pyramid_weights(model, classes=names, width=width, titles=titles)
    else:
        chosen = model.select(classes) if classes else model
        figure = plots.plot_templates(chosen, datasets, width=width, titles=titles)
    save_figure(figure, output)
    if not titles:
        click.echo(cast("PaperFigure", figure).caption)
