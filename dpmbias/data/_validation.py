"""What is refused before any work starts."""

import difflib
import logging
import os
from collections.abc import Iterable, Sequence

from dpmbias._errors import InputError, worded
from dpmbias._files import PathLike
from dpmbias._params import check_choice
from dpmbias.data._classes import ClassSpec, normalize_label
from dpmbias.data._dataset import Dataset
from dpmbias.data._feature_files import feature_datasets, is_feature_file
from dpmbias.data._repairs import printable

Datasets = Dataset | PathLike | Iterable[Dataset | PathLike]

TASKS = ("detect", "classify")
_LISTED_LABELS = 20
_log = logging.getLogger(__name__)


def as_datasets(
    datasets: Datasets, *, distinct: bool = True, features: bool = False
) -> list[Dataset]:
    """One or many datasets or paths as a list of datasets that have images and distinct names.

    With `features`, a path may also be a file of precomputed features.
    """
    if isinstance(datasets, Dataset | str | os.PathLike) or not isinstance(datasets, Iterable):
        datasets = [datasets]
    loaded = [dataset for given in datasets for dataset in _open(given, features)]
    if not loaded:
        raise InputError("no dataset was given")
    names: set[str] = set()
    rename = worded("load_dataset(path, name=...)", "NAME=PATH")
    for dataset in loaded:
        if not dataset:
            raise InputError(f"{dataset.name}: the dataset has no images")
        if not dataset.load_report.has_images:
            path = dataset.load_report.path
            raise InputError(
                f"{dataset.name}: none of the images that {path} names was found near it"
            )
        if distinct and dataset.name == "world":
            raise InputError(f"'world' names the shared weights; rename the dataset with {rename}")
        if distinct and dataset.name in names:
            raise InputError(f"two datasets are named {dataset.name!r}; rename one with {rename}")
        names.add(dataset.name)
    return loaded


def _open(dataset: object, features: bool) -> list[Dataset]:
    if isinstance(dataset, Dataset):
        return [dataset]
    if not isinstance(dataset, str | os.PathLike):
        hint = "; UnbiasSVM takes a matrix" if hasattr(dataset, "ndim") else ""
        raise InputError(f"expected a Dataset or its path, not {type(dataset).__name__}{hint}")
    if features and is_feature_file(dataset):
        return feature_datasets(dataset)
    from dpmbias.data._reading.load import load_dataset  # Slow, and not needed to predict.

    return [load_dataset(dataset)]


def check_classes(datasets: Sequence[Dataset], classes: Sequence[ClassSpec]) -> None:
    """Refuse a class that is unknown or has no positives; say which datasets can't serve it."""
    for dataset in datasets:
        if len(classes) > 1 and _has_nameless_boxes(dataset):
            raise InputError(
                f"{dataset.name}: its boxes have no labels, so it can serve only one class "
                f"at a time, not {len(classes)}; give them one with "
                + worded("load_dataset(path, label=...)", f"--label {dataset.name}=WORD")
            )
    for spec in classes:
        check_known(datasets, spec)
        if not any(sample.has(spec) for dataset in datasets for sample in dataset):
            raise InputError(
                f"no positives of {spec.name!r} in the chosen images of {_names(datasets)}: "
                "its objects are in other splits, or are all marked to be ignored"
            )
        for dataset in datasets:
            note_coverage(dataset, spec)


def check_known(datasets: Sequence[Dataset], spec: ClassSpec) -> None:
    """Refuse a class that none of the datasets labels, and list the near matches."""
    if not any(dataset.knows(spec) for dataset in datasets):
        hint = _near_matches(datasets, spec) or _known_labels(datasets)
        hint += _unread(datasets)
        raise InputError(f"unknown class {str(spec)!r}: no such label in {_names(datasets)}.{hint}")


def note_coverage(dataset: Dataset, spec: ClassSpec) -> None:
    """Say so if the dataset's boxes take the class for want of labels, or it never labels it."""
    if _has_nameless_boxes(dataset):
        _log.info("%s: boxes with no label are taken as %s", dataset.name, spec.name)
    elif not dataset.labels_class(spec):
        advice = f" If the class is absent from them, say so with {as_background(dataset)}"
        _log.warning(
            "%s never labels %r, so its images are not used for that class.%s%s",
            dataset.name,
            spec.name,
            _near_matches([dataset], spec),
            _unread([dataset]) or advice,
        )


def as_background(dataset: Dataset) -> str:
    """How a user says that the classes which a dataset never labels are absent from it."""
    return worded("load_dataset(path, background=True)", f"--background {dataset.name}")


def _unread(datasets: Sequence[Dataset]) -> str:
    path = next(filter(None, (dataset.load_report.unread_file for dataset in datasets)), None)
    return f" {printable(path)} was not read, and may hold annotations." if path else ""


def _has_nameless_boxes(dataset: Dataset) -> bool:
    return any(label is None for label, _ in dataset._labels)


def _names(datasets: Sequence[Dataset]) -> str:
    return ", ".join(dataset.name for dataset in datasets)


def _labels(datasets: Sequence[Dataset]) -> list[str]:
    return sorted({label for dataset in datasets for label, _ in dataset._labels if label})


def _near_matches(datasets: Sequence[Dataset], spec: ClassSpec) -> str:
    labels = {normalize_label(label): label for label in _labels(datasets)}
    near: list[str] = []
    for word in map(normalize_label, spec.words):
        near += difflib.get_close_matches(word, labels, n=3)
        near += [label for label in labels if word in label or sorted(word) == sorted(label)][:3]
    shown = ", ".join(printable(labels[label]) for label in dict.fromkeys(near))
    return f" Near matches: {shown}." if near else ""


def _known_labels(datasets: Sequence[Dataset]) -> str:
    labels = _labels(datasets)
    if not labels:
        return "" if _unread(datasets) else " No annotations were found."
    more = ", ..." if len(labels) > _LISTED_LABELS else "."
    return f" The labels are: {', '.join(map(printable, labels[:_LISTED_LABELS]))}{more}"


def choose_task(task: str | None, datasets: Sequence[Dataset], command: str) -> str:
    """`task`, if the datasets allow it, or else the default of "train", "study" or "audit".

    The default is detection, unless a dataset without boxes rules it out. An audit needs boxes in
    every dataset, a study in every one that has labels, and training in one.
    """
    boxless = [dataset for dataset in datasets if not dataset.has_boxes]
    obstacles = {
        "audit": boxless,
        "study": [dataset for dataset in boxless if dataset.classes],
        "train": boxless if len(boxless) == len(datasets) else [],
    }[command]
    if task is None:
        task = "classify" if obstacles else "detect"
        other = worded("task='classify'", "--task classify")
        reason = f"no boxes in {_names(obstacles)}" if obstacles else f"{other} overrules it"
        _log.info("the task is %s (%s)", task, reason)
    check_choice("task", task, TASKS)
    if task == "detect" and obstacles:
        raise InputError(f"{_names(obstacles)}: has no boxes, so the task must be classify")
    return task
