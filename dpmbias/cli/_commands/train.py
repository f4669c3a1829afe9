"""`dpmbias train`."""

import logging
import time
from typing import Any

import click

import dpmbias
from dpmbias._errors import InputError
from dpmbias._files import check_writable
from dpmbias.cli import _options
from dpmbias.cli._datasets import DatasetReader, dataset_options
from dpmbias.data import choose_task
from dpmbias.svm import METHODS

_log = logging.getLogger(__name__)


@click.command("train")
@click.argument("specs", metavar="DATASET...", nargs=-1, required=True)
@_options.class_option("A class; commas join its words, as in car,car_side. Repeat for several.")
@_options.output_option("MODEL", "The .npz file to write.", required=True)
@_options.task_option("any dataset has boxes")
@click.option(
    "--method",
    type=click.Choice(METHODS),
    default="unbias",
    show_default=True,
    help="Baselines with C = C1 + C2: pooled is one SVM on all the data; multitask has no loss "
    "under w_vw.",
)
@_options.model_options
@dataset_options
@_options.seed_option
@_options.jobs_option
@_options.scheduler_option
def command(
    specs: tuple[str, ...],
    classes: tuple[str, ...],
    output: str,
    task: str | None,
    settings: dict[str, Any],
    reader: DatasetReader,
    **shared: Any,
) -> None:
    """Learn visual-world weights and one bias per dataset.

    DATASET is [NAME=]PATH[@SPLIT], or a .toml file that names several.
    """
    start = time.monotonic()
    check_writable(output, kind=None, inputs=[*specs, settings.get("features", "")])
    datasets = reader.load(specs, features=True)
    check_writable(output, kind="model", inputs=(s.path for d in datasets for s in d if s.path))
    names = reader.classes(classes)
    task = choose_task(task, datasets, "train")
    _options.check_task(settings, task)
    if task == "detect" and not names:
        labels = list(dict.fromkeys(label for dataset in datasets for label in dataset.classes))
        raise InputError(f"name a class with --class; the labels include {', '.join(labels[:20])}")
    model = (
        dpmbias.Detector(names, **settings, **shared)
        if task == "detect"
        else dpmbias.Classifier(names or None, **settings, **shared)
    )
    model.fit(datasets).save(output)
    weights = ", ".join(model.weights_.names)
    _log.info("wrote %s in %.0f s; its weights are %s", output, time.monotonic() - start, weights)
