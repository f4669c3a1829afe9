"""`check`: the part of the audit that trains nothing."""

from collections.abc import Iterable, Sequence
from typing import Any

from dpmbias._errors import InputError
from dpmbias._parallel import on_scheduler, worker_count
from dpmbias._params import check_seed
from dpmbias._version import __version__
from dpmbias.curation import Measurements, measure, model_fixes, proposed_fixes
from dpmbias.data import (
    ClassSpec,
    Datasets,
    Predictions,
    as_datasets,
    parse_classes,
    predictions_by_dataset,
)
from dpmbias.report._checks.classes import class_coverage, class_names, class_options
from dpmbias.report._checks.duplicates import duplicates
from dpmbias.report._checks.predictions import own_model
from dpmbias.report._checks.repairs import repairs
from dpmbias.report._checks.shared_labels import shared_labels
from dpmbias.report._findings import Content, Evidence, Finding
from dpmbias.report._result import Check
from dpmbias.report._summary import worst_first


@on_scheduler
def check(
    datasets: Datasets,
    classes: str | Sequence[str] | None = None,
    *,
    predictions: Predictions | None = None,
    prefer: str | Sequence[str] = (),
    seed: int = 0,
    n_jobs: int | None = -1,
    scheduler: str | None = None,
) -> Check:
    """Find copies, leaks, and labels that disagree, in every image and without training.

    Parameters
    ----------
    datasets : Dataset, path, or a list of them
        What to check.
    classes : str or list of str, optional
        Such as "car,car_side". By default, every class.
    predictions : dict, optional
        Your model's detections, by the name of a dataset: a file or folder of results, or for
        each of its images `Detections`, or a tuple of boxes (n, 4), scores (n,) and labels (n,).
    prefer : str or list of str, optional
        The `prefer` of the merge to come. Fixes are proposed for the images that it keeps.
    seed, n_jobs : int
        The seed of the intervals, and the number of threads, which never changes a result.
    scheduler : str, optional
        The address of a Dask scheduler whose workers see the images at the same paths.

    Returns
    -------
    Check
        The findings and their tables.

    Examples
    --------
    >>> db.check(["dpmbias-demo/datasets/tilted", "dpmbias-demo/datasets/fenced"]).fails("warning")
    False
    """
    check_seed(seed)
    worker_count(n_jobs)
    specs = wanted_classes(classes)
    loaded = as_datasets(datasets)
    names = [dataset.name for dataset in loaded]
    prefer = [prefer] if isinstance(prefer, str) else list(prefer)
    if unknown := [name for name in prefer if name not in names]:
        raise InputError(f"can't prefer {unknown[0]!r}; the datasets are named {', '.join(names)}")
    predicted = predictions_by_dataset(predictions or {}, loaded, specs)
    record = measure(loaded, specs, predicted, seed=seed, n_jobs=n_jobs)
    findings, evidence = sorted_content(examine(record))
    fixes = proposed_fixes(record, model_fixes(record.reviews), prefer=prefer, seed=seed)
    details = describe(record) | {"seed": seed, "versions": {"dpmbias": __version__}}
    return Check(findings, details, evidence, fixes)


def wanted_classes(classes: str | Sequence[str] | None) -> list[ClassSpec]:
    if classes is None:
        return []
    single = isinstance(classes, str) or not isinstance(classes, Iterable)
    wanted = [classes] if single else dict.fromkeys(classes)
    return parse_classes(wanted) if wanted else []


def examine(record: Measurements) -> Content:
    for question in (duplicates, shared_labels, own_model, class_names, class_coverage, repairs):
        yield from question(record)


def describe(record: Measurements) -> dict[str, Any]:
    return {
        "datasets": [dataset.name for dataset in record.datasets],
        "images": len(record.samples),
        "classes": [str(spec) for spec in record.classes],
        "class_options": class_options(record.classes) if record.same_classes else [],
    }


def sorted_content(content: Content) -> tuple[list[Finding], list[Evidence]]:
    items = list(content)
    findings = worst_first(item for item in items if isinstance(item, Finding))
    return findings, [item for item in items if isinstance(item, Evidence)]
