"""The command-line arguments that read the datasets, for commands that we print."""

from collections.abc import Sequence
from itertools import chain

from dpmbias.data import Dataset

OWN_FLAGS = {"train": "--train-list", "test": "--test-list", "label": "--label"}
"""The arguments of `load_dataset` whose flag names one dataset, as in `--label NAME=WORD`."""


def dataset_arguments(datasets: Sequence[Dataset]) -> list[str]:
    """The arguments with which a command reads these datasets. One in memory has only a name."""
    paths, shared_flags, own_flags = [], [], []
    for dataset in datasets:
        report = dataset.load_report
        path = report.path or dataset.name
        if report.path and dataset.name != report.default_name:
            path = f"{dataset.name}={path}"
        paths.append(path if dataset.split in (None, "subset") else f"{path}@{dataset.split}")
        given = report.arguments.items()
        shared_flags.append([(f"--{key}", value) for key, value in given if key not in OWN_FLAGS])
        own_flags += [(OWN_FLAGS[k], f"{dataset.name}={v}") for k, v in given if k in OWN_FLAGS]
    shared = shared_flags[0] if all(each == shared_flags[0] for each in shared_flags) else []
    backgrounds = [("--background", dataset.name) for dataset in datasets if dataset.background]
    partial = [("--main-object-only", d.name) for d in datasets if not d.exhaustive]
    return [*paths, *chain(*shared, *own_flags, *backgrounds, *partial)]
