"""The audit from start to finish."""

import io
import logging
from collections.abc import Mapping, Sequence

from dpmbias._files import PathLike
from dpmbias._parallel import worker_count
from dpmbias._params import check_seed
from dpmbias.curation import Measurements, measure, model_fixes, proposed_fixes
from dpmbias.data import (
    ClassSpec,
    Datasets,
    Predictions,
    as_datasets,
    choose_task,
    predictions_by_dataset,
)
from dpmbias.detection import Detector, checked_settings
from dpmbias.plots import plot_templates, render_figure
from dpmbias.report._check import describe, examine, sorted_content, wanted_classes
from dpmbias.report._checks.boxes import box_statistics, tightness, unreachable
from dpmbias.report._checks.merging import merging
from dpmbias.report._checks.recommendation import merge_command, recommendation
from dpmbias.report._checks.separability import separability
from dpmbias.report._checks.shared_labels import compared_directly
from dpmbias.report._checks.transfer import left_out, transfer, weak_models
from dpmbias.report._findings import Content, Evidence, Picture
from dpmbias.report._models import Comparison, run_comparisons
from dpmbias.report._plan import Plan, compared_datasets, describe_plan
from dpmbias.report._result import Audit, check_report_path
from dpmbias.report._summary import headline
from dpmbias.studies import label_gaps, recommend, versions
from dpmbias.svm import WORLD

_QUICK_SIFT = "sift:step=8,sizes=16+24,words=128,max_side=300"
_EDGES = (
    "A detector is a grid of edges that it expects to see. The top row is what the datasets "
    "agree on. Below it are each dataset's own version (white), the edges that it favours "
    "more than the rest do (amber), and those that it counts against (blue)."
)
_PATCHES = (
    "Each detector is shown by the training boxes that it rewards most. The top row is what the "
    "datasets agree on. Below it are each dataset's own version, what it favours more than the "
    "rest do, and what it counts against."
)
_log = logging.getLogger(__name__)


def audit(
    datasets: Datasets,
    classes: str | Sequence[str] | None = None,
    *,
    out: PathLike | None = None,
    task: str | None = None,
    features: str | None = None,
    device: str = "cpu",
    predictions: Predictions | None = None,
    full: bool = False,
    seed: int = 0,
    n_jobs: int | None = -1,
) -> Audit:
    """Find out what happens if these datasets are merged.

    Parameters
    ----------
    datasets : list of Dataset or path
        Two to eight, or one with a training and a test split.
    classes : str or list of str, optional
        Such as "car,car_side". By default, those that two datasets share.
    out : path, optional
        An HTML file to write, with the JSON beside it. It is checked before any work starts.
    task : {"detect", "classify"}, optional
        By default "detect", if every dataset has boxes.
    features, device : str
        As for `Detector` or `Classifier`, such as "dinov2" on "cuda". By default HOG to detect,
        and a coarse dense SIFT to classify.
    predictions : dict, optional
        Your own model's detections, as for `check`.
    full : bool, default False
        Use every image. Otherwise large datasets are sampled, as the report states.
    seed, n_jobs : int
        The same seed gives the same report on any number of threads.

    Returns
    -------
    Audit
        The findings, their tables, and the page.

    Examples
    --------
    >>> db.audit(["dpmbias-demo/datasets/tilted", "dpmbias-demo/datasets/fenced"]).record["task"]
    'detect'
    """
    check_seed(seed)
    worker_count(n_jobs)
    if out is not None:
        check_report_path(out)
    specs = wanted_classes(classes)
    loaded = as_datasets(datasets)
    given, task = compared_datasets(loaded), choose_task(task, loaded, "audit")
    features = None if (features, task) == ("hog", "detect") else features
    settings = {"features": features or _QUICK_SIFT} if features or task == "classify" else {}
    if task == "detect":
        checked_settings(Detector("object", features=features or "hog", device=device))
    predicted = predictions_by_dataset(predictions or {}, loaded, specs)
    measured = measure(loaded, specs, predicted, seed=seed, n_jobs=n_jobs)
    plan = Plan(
        measured, given, specs, task=task, full=full, features=features, seed=seed, n_jobs=n_jobs
    )
    comparisons, failures = run_comparisons(plan, settings | {"device": device})
    findings, evidence = sorted_content(_examine(measured, plan, comparisons, failures))
    fixes = [*proposed_fixes(measured), *model_fixes(measured.reviews)]
    record: dict = {"headline": headline(findings, plan.one_source), "recommendation": None}
    if task == "detect":
        choice = recommend(plan.sources, plan.wanted, comparisons, label_gaps(measured))
        findings.append(recommendation(plan, choice))
        record["recommendation"] = {"keep": choice.keep, "command": merge_command(plan, choice)}
    record |= describe(measured) | {
        "task": task,
        "datasets": plan.names,
        "images": sum(map(len, given)),
        "train_against_test": plan.one_source,
        "classes": [str(spec) for spec in plan.classes],
        "classes_left_out": [str(spec) for spec in plan.wanted[len(plan.classes) :]],
        "classes_chosen": not specs,
        "sampled": plan.sampled,
        "metric": "all-point",
    }
    record |= {"full": full, "seed": seed, "settings": settings, "versions": versions()}
    result = Audit(findings, record, evidence, fixes)
    if out is not None:
        result.save(out)
    return result


def _examine(
    measured: Measurements,
    plan: Plan,
    comparisons: Sequence[Comparison],
    failures: Mapping[ClassSpec, str],
) -> Content:
    compared = [comparison for comparison in comparisons if len(comparison.names) > 1]
    _log.info("telling the datasets apart")
    yield from separability(plan)
    yield from box_statistics(plan)
    for comparison in compared:
        if plan.task == "detect":
            yield _templates(comparison)
        yield from transfer(comparison)
    for comparison in compared:
        yield from merging(comparison, summary=not plan.one_source)
    yield from weak_models(plan, comparisons)
    yield from left_out(plan, comparisons, failures)
    yield from examine(measured)
    if plan.task == "detect":
        for comparison in comparisons:
            known = compared_directly(measured, comparison.classes[0])
            yield from tightness(comparison, plan.seed, known)
            yield from unreachable(comparison)
    yield from describe_plan(plan)


def _templates(comparison: Comparison) -> Evidence:
    outcome = comparison.outcome(comparison.names, comparison.names[0], WORLD)
    model = outcome.model
    file = io.BytesIO()
    render_figure(plot_templates(model, outcome.training), file, "png")
    return Evidence(
        f"templates{comparison.suffix}",
        2,
        f"What {comparison.subject} looks like to each dataset",
        _EDGES if model.features == "hog" else _PATCHES,
        figure=Picture(file.getvalue(), f"Templates of {comparison.subject}", "png"),
    )
