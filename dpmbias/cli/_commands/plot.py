"""`dpmbias plot`."""

import click

from dpmbias import plots
from dpmbias._files import check_writable
from dpmbias._load_model import load_model
from dpmbias.cli._options import output_option


@click.command("plot")
@click.argument("model_path", metavar="MODEL")
@output_option("FILE", "A .png, .pdf or .svg file.", required=True)
@click.option("--class", "classes", metavar="NAME", multiple=True, help="Draw only these classes.")
def command(model_path: str, output: str, classes: tuple[str, ...]) -> None:
    """Draw w_vw and, for each dataset, its w_i and its bias."""
    from dpmbias.plots import check_figure_path, save_figure

    check_writable(output, inputs=[model_path])
    check_figure_path(output)
    model = load_model(model_path)
    if model.task == "classify":
        save_figure(plots.plot_pyramid_weights(model, classes=list(classes) or None), output)
    else:
        save_figure(plots.plot_templates(model.select(classes) if classes else model), output)
