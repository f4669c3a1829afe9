"""`dpmbias convert`."""

from collections.abc import Sequence

import click
import numpy as np

from dpmbias._errors import InputError
from dpmbias._files import check_new_folder
from dpmbias.cli._datasets import DatasetReader, dataset_options
from dpmbias.cli._options import output_option
from dpmbias.data import WRITERS, Sample, write_dataset


@click.command("convert")
@click.argument("dataset")
@click.option(
    "--to",
    "target",
    type=click.Choice(list(WRITERS), case_sensitive=False),
    required=True,
    help="The format to write.",
)
@output_option("DIR", "A new or empty folder.", required=True)
@dataset_options
def command(dataset: str, target: str, output: str, reader: DatasetReader) -> None:
    """Write DATASET, with copies of its images, as COCO, VOC or YOLO."""
    check_new_folder(output)
    first, *others = reader.load([dataset])
    if others:
        raise InputError(f"{dataset}: names several datasets; convert one at a time")
    write_dataset(first, output, format=target, find_groups=_groups)
    boxes = sum(len(s.boxes) - (s.ignore.sum() if target == "yolo" else 0) for s in first)
    click.echo(f"wrote {len(first)} images and {boxes} boxes to {output}")


def _groups(samples: Sequence[Sample]) -> np.ndarray:
    from dpmbias.curation import find_duplicates

    return find_duplicates(samples).groups
