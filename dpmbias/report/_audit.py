"""The audit from start to finish."""

import io
import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain

from dpmbias._files import PathLike
from dpmbias._parallel import on_scheduler, worker_count
from dpmbias._params import check_seed
from dpmbias.completion import check_features
from dpmbias.curation import (
    Fix,
    Measurements,
    MergeOptions,
    check_fixes_path,
    measure,
    model_fixes,
    proposed_fixes,
)
from dpmbias.data import (
    ClassSpec,
    Datasets,
    Predictions,
    as_datasets,
    choose_task,
    predictions_by_dataset,
)
from dpmbias.detection import HOG
from dpmbias.plots import plot_templates, render_figure
from dpmbias.report._check import describe, examine, sorted_content, wanted_classes
from dpmbias.report._checks.boxes import box_statistics, unreachable
from dpmbias.report._checks.labels import label_findings, settled_classes
from dpmbias.report._checks.merging import merging
from dpmbias.report._checks.recommendation import merge_command, recommendation, ways_evidence
from dpmbias.report._checks.separability import separability
from dpmbias.report._checks.transfer import left_out, transfer, weak_models
from dpmbias.report._findings import Content, Evidence, Finding, Picture
from dpmbias.report._labels import LabelAudit, UnmergeableError, quiet_merge
from dpmbias.report._models import Comparison, run_comparisons
from dpmbias.report._plan import Plan, compared_datasets, describe_plan
from dpmbias.report._recommendation import Recommendation, recommend
from dpmbias.report._result import Audit, check_report_path
from dpmbias.report._summary import actions_first, headline
from dpmbias.report._ways import Way
from dpmbias.studies import versions
from dpmbias.svm import WORLD

_LEAK_TABLES = ("duplicates", "leaks")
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


@on_scheduler
def audit(
    datasets: Datasets,
    classes: str | Sequence[str] | None = None,
    *,
    out: PathLike | None = None,
    task: str | None = None,
    features: str | None = None,
    device: str = "cpu",
    predictions: Predictions | None = None,
    fixes: PathLike | None = None,
    full: bool = False,
    seed: int = 0,
    n_jobs: int | None = -1,
    scheduler: str | None = None,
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
        As for `Detector` or `Classifier`, such as "dinov2" on "cuda". To detect, the default is
        "hog" or "dinov2" for each class, whichever teaches better. To classify, a coarse SIFT.
    predictions : dict, optional
        Your own model's detections, as for `check`. They take the place of a teacher's.
    fixes : path, optional
        A CSV file to write the proposed changes to. The recommended command then names it.
    full : bool, default False
        Use every image. Otherwise large datasets are sampled, as the report states.
    seed, n_jobs : int
        The same seed gives the same report on any number of threads.
    scheduler : str, optional
        The address of a Dask scheduler whose workers see the images at the same paths.

    Returns
    -------
    Audit
        The findings, their tables, and the page.

    Examples
    --------
    >>> folders = ["dpmbias-demo/datasets/tilted", "dpmbias-demo/datasets/fenced"]
    >>> db.audit(folders, features="hog").record["task"]
    'detect'
    """
    check_seed(seed)
    worker_count(n_jobs)
    if out is not None:
        check_report_path(out)
    if fixes is not None:
        check_fixes_path(fixes)
    specs = wanted_classes(classes)
    loaded = as_datasets(datasets)
    given, task = compared_datasets(loaded), choose_task(task, loaded, "audit")
    if task == "detect":
        check_features(features or HOG, device)
    predicted = predictions_by_dataset(predictions or {}, loaded, specs)
    measured = measure(loaded, specs, predicted, seed=seed, n_jobs=n_jobs)
    plan = Plan(
        measured, given, specs, task=task, full=full, features=features, seed=seed, n_jobs=n_jobs
    )
    of_models = list(model_fixes(measured.reviews))
    labels, unmergeable = None, []
    if task == "detect":
        options = _merge_options(specs, predictions or {}, features, fixes, seed, n_jobs)
        listed = [] if fixes is None else _fixes_of_every_way(measured, of_models, seed)
        try:
            labels = LabelAudit(measured, plan.wanted, options, predicted, listed, device)
        except UnmergeableError as error:
            unmergeable = [_unmergeable(error)]

    settings = {"features": features} if features and (features, task) != (HOG, "detect") else {}
    if task == "classify":
        settings = {"features": features or _QUICK_SIFT}
    comparisons, failures = run_comparisons(
        plan, settings | {"device": device}, labels.features if labels else lambda _: features
    )
    advice = recommend(labels, full=full, device=device) if labels else None
    content = _examine(measured, plan, comparisons, failures, labels, advice)
    findings, evidence = sorted_content(chain(unmergeable, content))
    findings = actions_first(findings)
    record: dict = {"headline": headline(findings, plan.one_source), "recommendation": None}
    if labels and advice:
        findings.append(recommendation(labels, advice))
        keep, command = list(findings[-1].datasets), merge_command(advice)
        record["recommendation"] = {"keep": keep, "way": str(advice.way), "command": command}
        if advice.way is not Way.PLAIN:
            of_models = [*of_models, *_not_among(advice.fixes, of_models)]
    record |= describe(measured) | {
        "task": task,
        "datasets": plan.names,
        "images": sum(map(len, given)),
        "train_against_test": plan.one_source,
        "classes": [str(spec) for spec in plan.classes],
        "classes_left_out": [str(spec) for spec in plan.wanted[len(plan.classes) :]],
        "classes_chosen": not specs,
        "features": {spec.name: labels.features(spec) for spec in plan.classes} if labels else {},
        "sampled": plan.sampled,
        "metric": "all-point",
    }
    record |= {"full": full, "seed": seed, "settings": settings, "versions": versions()}
    result = Audit(findings, record, evidence, proposed_fixes(measured, of_models, seed=seed))
    if fixes is not None:
        result.save_fixes(fixes)
    if out is not None:
        result.save(out)
    return result


def _merge_options(
    specs: list[ClassSpec],
    predictions: Predictions,
    features: str | None,
    fixes: PathLike | None,
    seed: int,
    n_jobs: int | None,
) -> MergeOptions:
    return MergeOptions(
        classes=specs,
        out="merged",
        to="yolo",
        prefer=[],
        unlabelled={},
        complete=True,
        boxes_like=None,
        predictions=predictions,
        features=features,
        group=None,
        split=None,
        fixes=fixes,
        link=False,
        seed=seed,
        n_jobs=n_jobs,
    )


def _fixes_of_every_way(measured: Measurements, of_models: Sequence[Fix], seed: int) -> list[Fix]:
    """The rows of the fixes file but for a model's new boxes, whose worth is to be measured."""
    with quiet_merge():
        return proposed_fixes(measured, [fix for fix in of_models if fix.old], seed=seed)


def _not_among(fixes: Sequence[Fix], others: Sequence[Fix]) -> list[Fix]:
    by_image = defaultdict(list)
    for fix in others:
        by_image[fix.sample].append(fix)
    return [fix for fix in fixes if not any(other.answers(fix) for other in by_image[fix.sample])]


def _unmergeable(error: UnmergeableError) -> Finding:
    text = f"The labels were not audited, since a merge would refuse these datasets: {error}."
    return Finding("not compared", "unclear", text, None, "?", "classes", summary=True, extent=1)


def _examine(
    measured: Measurements,
    plan: Plan,
    comparisons: Sequence[Comparison],
    failures: Mapping[ClassSpec, str],
    labels: LabelAudit | None,
    advice: Recommendation | None,
) -> Content:
    """Evidence comes in the order of the page."""
    checked = list(examine(measured))
    yield from (it for it in checked if isinstance(it, Evidence) and it.name in _LEAK_TABLES)
    if labels and advice:
        yield from label_findings(labels)
        yield from ways_evidence(labels, advice)
    for item in checked:
        if isinstance(item, Finding):
            yield settled_classes(item, labels) if labels else item
        elif item.name not in _LEAK_TABLES:
            yield item
    _log.info("telling the datasets apart")
    yield from separability(plan)
    yield from box_statistics(plan)
    for comparison in comparisons:
        if plan.task == "detect":
            yield _templates(comparison)
            yield from unreachable(comparison)
        yield from transfer(comparison)
        yield from merging(comparison, summary=not plan.one_source)
    yield from weak_models(comparisons)
    yield from left_out(plan, comparisons, failures)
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
