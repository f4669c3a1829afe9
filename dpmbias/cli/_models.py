"""Opening the MODEL and DATASET arguments of either task."""

from typing import TYPE_CHECKING

import click

from dpmbias._errors import InputError
from dpmbias._load_model import load_model

if TYPE_CHECKING:
    from dpmbias.classification import Classifier
    from dpmbias.detection import Detector

features_option = click.option(
    "--features", help="Where a classifier's feature file or timm folder lies now."
)
no_cache_option = click.option(
    "--no-cache", is_flag=True, help="Keep no image features on disk (classifiers)."
)


def open_model(
    path: str, *, n_jobs: int, features: str | None, no_cache: bool
) -> "Detector | Classifier":
    model = load_model(path).set_params(n_jobs=n_jobs)
    if model.task == "classify":
        model.set_params(cache=not no_cache)
        return model.relocate_features(features) if features else model
    if features:
        raise InputError(f"{path}: is a detector, and --features is for classifiers")
    return model
