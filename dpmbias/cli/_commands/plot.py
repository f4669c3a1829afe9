"""`dpmbias plot`."""

import click

from dpmbias import plots
from dpmbias._files import check_writable
from dpmbias._load_model import load_model
from dpmbias.cli._datasets import DatasetReader, dataset_options
from dpmbias.cli._options import output_option


@click.command("plot")
@click.argument("model_path", metavar="MODEL")
@click.argument("paths", metavar="[DATASET]...", nargs=-1)
@output_option("FILE", "A .png, .pdf or .svg file.", required=True)
@click.option("--class", "classes", metavar="NAME", multiple=True, help="Draw only these classes.")
@dataset_options
def command(
    model_path: str,
    paths: tuple[str, ...],
    output: str,
    classes: tuple[str, ...],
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
        save_figure(plots.plot_pyramid_weights(model, classes=list(classes) or None), output)
    else:
        chosen = model.select(classes) if classes else model
        save_figure(plots.plot_templates(chosen, datasets), output)
