"""`dpmbias demo`."""

from pathlib import Path

import click

from dpmbias.cli._findings import print_summary
from dpmbias.cli._options import jobs_option, output_option, seed_option
from dpmbias.cli._output import print_table

_PREFACE = """\
Three synthetic datasets of cars, each with a planted bias:
  tilted  the viewpoint: cars are seen at an angle
  marked  an added mark: cars carry a white cross
  fenced  the background: cars stand before a fence
Carts and wheelless wrecks don't count as cars, and wear the other datasets' biases.
A fourth, street, labels only its road signs, and leaves its cars without a box.

All-point AP of each weight vector on each test split. "world" is what the datasets share,
and each other row adds one dataset's bias to it.
"""


@click.command("demo")
@output_option("DIR", "The folder to write.", default="dpmbias-demo")
@seed_option
@jobs_option
def command(output: str, seed: int, n_jobs: int) -> None:
    """Train on, audit and merge synthetic datasets with planted faults. Nothing is downloaded."""
    from dpmbias.report import OUTPUTS, run_demo

    demo = run_demo(Path(output), seed=seed, n_jobs=n_jobs)
    click.echo(_PREFACE)
    header = ["weights", *(f"on {name}" for name in demo.ap["world"])]
    print_table(header, [[weights, *row.values()] for weights, row in demo.ap.items()])
    click.echo("\nThe audit says: ", nl=False)
    print_summary(demo.audit)
    click.echo()
    rows = [[Path(output, name), purpose] for name, purpose in OUTPUTS.items()]
    rows.append([demo.merged, f"all four as one YOLO dataset, with {demo.added} boxes added"])
    print_table(["written", ""], rows)
