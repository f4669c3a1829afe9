"""Whole-image labels, from boxes or from class folders."""

from collections.abc import Sequence

import numpy as np

from dpmbias._errors import InputError
from dpmbias.data import NO_LABEL, ClassSpec, Dataset, holds_features, normalize_label


def single_labels(labels: np.ndarray) -> np.ndarray:
    """(images,) the index of each image's one class, or -1 if it has none or several."""
    positive = labels > 0
    return np.where(positive.sum(axis=1) == 1, positive.argmax(axis=1), -1)


def all_classes(datasets: Sequence[Dataset]) -> list[ClassSpec]:
    """Every label that some image surely has, sorted. Spellings that differ in case are one."""
    spellings: dict[str, str] = {}
    for dataset in datasets:
        if NO_LABEL in dataset.classes:
            raise InputError(f"{dataset.name}: its boxes have no labels; name the class")
        for sample in dataset:
            for label, ignored in zip(sample.labels, sample.ignore, strict=True):
                if label and not ignored:
                    spellings.setdefault(normalize_label(label), label)
    if not spellings:
        raise InputError(f"no labels in {', '.join(dataset.name for dataset in datasets)}")
    # By length first among numbers, so that 2 comes before 10.
    order = sorted(spellings, key=lambda name: (len(name) if name.isdigit() else 0, name))
    return [ClassSpec((spellings[name],)) for name in order]


def check_labels(labels: np.ndarray, classes: Sequence[ClassSpec]) -> None:
    """Refuse a class that the training images can't teach."""
    for column, spec in zip(labels.T, classes, strict=True):
        if not (column > 0).any():
            raise InputError(f"no positives of {spec.name!r} among the readable training images")
        if not (column < 0).any():
            raise InputError(
                f"no negatives of {spec.name!r}: it is in every training image that can be used; "
                "add images without it"
            )


def require_labels(datasets: Sequence[Dataset]) -> None:
    for dataset in datasets:
        if holds_features(dataset) and not (dataset.classes or dataset.background):
            raise InputError(
                f"{dataset.name}: has no array 'labels'; add one, or give the images as the "
                "dataset and this file as their features"
            )
