"""`dpmbias merge`."""

import os
import shlex
from collections import Counter
from typing import Any

import click

from dpmbias._files import check_new_folder
from dpmbias.cli import _options
from dpmbias.cli._datasets import DatasetReader, dataset_options
from dpmbias.cli._findings import named_paths, predictions_option
from dpmbias.cli._output import print_table
from dpmbias.data import WRITERS

_FATES = ("train", "val", "test", "dropped")


@click.command("merge")
@click.argument("datasets", nargs=-1, required=True, metavar="DATASET...")
@click.option(
    "--to",
    type=click.Choice(list(WRITERS), case_sensitive=False),
    required=True,
    help="The format to write.",
)
@_options.output_option("DIR", "A new or empty folder.", required=True)
@_options.class_option(
    "A class, such as car,car_side. Repeat it in the order of the ids.  "
    "[default: every class, in the order that the sources declare]"
)
@click.option(
    "--prefer",
    metavar="NAME",
    multiple=True,
    help="Keep this dataset's copy of a picture, and its labels. Repeatable.",
)
@click.option(
    "--unlabelled",
    metavar="[NAME=]complete|leave-out|background",
    multiple=True,
    help="What to do with images that were not searched for some class. Repeatable.  "
    "[default: complete]",
)
@click.option(
    "--complete", is_flag=True, help="Also complete the classes that a dataset labels in part."
)
@click.option("--boxes-like", metavar="NAME", help="Redraw all boxes as this dataset draws them.")
@predictions_option
@click.option(
    "--features", help="The teacher's: hog, or a network.  [default: hog or dinov2, the better]"
)
@click.option(
    "--group",
    metavar="REGEX",
    help="Keep images in one split if this finds the same in their names, such as 'patient\\d+'.",
)
@click.option(
    "--split",
    metavar="TRAIN:VAL[:TEST]",
    help="The shares for images that have no split.  [default: 80:20, or 70:20:10 beside a test]",
)
@click.option("--fixes", metavar="FILE", help="Apply these changes, but for the rejected ones.")
@click.option("--link", is_flag=True, help="Make symbolic links to the images, not copies.")
@_options.seed_option
@_options.jobs_option
@_options.scheduler_option
@dataset_options
def command(
    datasets: tuple[str, ...],
    classes: tuple[str, ...],
    output: str,
    predictions: tuple[str, ...],
    reader: DatasetReader,
    **options: Any,
) -> None:
    """Write one dataset, with no picture on two sides of a split.

    manifest.csv says what became of every image.
    """
    from dpmbias.completion import merge

    check_new_folder(output)
    loaded = reader.load(datasets)
    options["predictions"] = named_paths(predictions, loaded)
    names, manifest, ids = merge(loaded, reader.classes(classes), out=output, **options)
    counts = Counter((row["dataset"], row["split"] or "dropped") for row in manifest.records())
    rows = [[d.name, *(counts[d.name, fate] for fate in _FATES)] for d in loaded]
    if len(rows) > 1:
        rows.append(["(all)", *(sum(counts[d.name, fate] for d in loaded) for fate in _FATES)])
    print_table(["images", *_FATES], rows)
    click.echo()
    print_table(["id", "class"], list(zip(ids, names, strict=True)))
    click.echo(
        f"\nwrote {output}; its README.md sums it up, and manifest.csv accounts for every image"
    )
    if any(row["model_boxes"] != row["confirmed_boxes"] for row in manifest.records()):
        review = shlex.join(["dpmbias", "review", os.path.join(output, "fixes.csv"), output])
        click.echo(f"To judge the boxes that a model made: {review}")
