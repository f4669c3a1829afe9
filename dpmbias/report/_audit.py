"""The audit from start to finish."""

import io
import logging
from collections.abc import Sequence
from typing import Any

from dpmbias._errors import InputError
from dpmbias._files import PathLike
from dpmbias._parallel import worker_count
from dpmbias._params import check_seed
from dpmbias.data import Datasets, as_datasets, choose_task, parse_classes
from dpmbias.plots import plot_templates, render_figure
from dpmbias.report._checks.boxes import box_statistics, tightness
from dpmbias.report._checks.classes import class_coverage
from dpmbias.report._checks.duplicates import duplicates
from dpmbias.report._checks.merging import merging
from dpmbias.report._checks.missing_labels import missing_labels
from dpmbias.report._checks.reach import unreachable
from dpmbias.report._checks.repairs import repairs
from dpmbias.report._checks.separability import separability
from dpmbias.report._checks.transfer import left_out, transfer
from dpmbias.report._findings import Content, Evidence, Finding, Picture
from dpmbias.report._models import Comparison, run_comparisons
from dpmbias.report._plan import Plan, describe_plan, make_plan
from dpmbias.report._result import Audit, check_report_path
from dpmbias.studies import versions

_QUICK_SIFT = "sift:step=8,sizes=16+24,words=128,max_side=300"
_log = logging.getLogger(__name__)


def audit(
    datasets: Datasets,
    classes: str | Sequence[str] | None = None,
    *,
    out: PathLike | None = None,
    task: str | None = None,
    features: str | None = None,
    full: bool = False,
    seed: int = 0,
    n_jobs: int | None = -1,
) -> Audit:
    """Find out what happens if these datasets are merged.

    Parameters
    ----------
    datasets : two to eight datasets or their paths, or one with a training and a test split.
    classes : "car,car_side", or a list of such. By default, the best-represented shared ones.
    out : an HTML file to write, with the JSON beside it. It is checked before any work starts.
    task : "detect" or "classify". By default "detect", if every dataset has boxes.
    features : what a classifier sees, as for `Classifier`. By default a coarse dense SIFT.
    full : use every image. Otherwise large datasets are sampled, as the report states.
    seed, n_jobs : the same seed gives the same report on any number of threads.

    Returns
    -------
    Audit

    Examples
    --------
    >>> db.audit(["dpmbias-demo/datasets/tilted", "dpmbias-demo/datasets/fenced"]).summary[0].kind
    'naming'
    """
    check_seed(seed)
    worker_count(n_jobs)
    if out is not None:
        check_report_path(out)
    wanted = [classes] if isinstance(classes, str) else dict.fromkeys(classes or ())
    words = parse_classes(wanted) if wanted else []
    loaded = as_datasets(datasets)
    task = choose_task(task, loaded, "audit")
    if features is not None and task == "detect":
        raise InputError("features can be chosen only for the task classify; a detector uses HOG")
    shrink = not full and features is None
    plan = make_plan(loaded, words, task=task, full=full, shrink=shrink, seed=seed, n_jobs=n_jobs)
    settings = {"features": features or _QUICK_SIFT} if task == "classify" else {}
    content = list(_examine(plan, settings))
    record = _record(plan) | {"full": full, "seed": seed, "settings": settings}
    result = Audit(
        [item for item in content if isinstance(item, Finding)],
        record | {"versions": versions()},
        [item for item in content if isinstance(item, Evidence)],
    )
    if out is not None:
        result.save(out)
    return result


def _examine(plan: Plan, settings: dict[str, Any]) -> Content:
    comparisons, failures = run_comparisons(plan, settings)
    compared = [comparison for comparison in comparisons if len(comparison.names) > 1]
    detecting = plan.task == "detect"
    _log.info("telling the datasets apart")
    yield from separability(plan)
    yield from box_statistics(plan)
    for comparison in compared:
        if detecting:
            yield _templates(comparison)
        yield from transfer(comparison)
    for comparison in compared:
        yield from merging(comparison, summary=not plan.one_source)
    yield from left_out(plan, comparisons, failures)
    _log.info("checking the labels")
    yield from duplicates(plan)
    for comparison in comparisons if detecting else ():
        yield from missing_labels(plan, comparison)
        yield from tightness(comparison, plan.seed)
        yield from unreachable(comparison)
    yield from class_coverage(plan.given, plan.classes)
    yield from repairs(plan)
    yield from describe_plan(plan)


def _templates(comparison: Comparison) -> Evidence:
    file = io.BytesIO()
    render_figure(plot_templates(comparison.unbias_model), file, "png")
    return Evidence(
        f"templates{comparison.suffix}",
        2,
        f"What {comparison.subject} looks like to each dataset",
        "A detector is a grid of edges that it expects to see. The top row is what the datasets "
        "agree on. Below it are each dataset's own version (white), the edges that it favours "
        "more than the rest do (amber), and those that it counts against (blue).",
        figure=Picture(file.getvalue(), f"Edge templates of {comparison.subject}", "png"),
    )


def _record(plan: Plan) -> dict[str, Any]:
    return {
        "task": plan.task,
        "datasets": plan.names,
        "images": sum(map(len, plan.given)),
        "train_against_test": plan.one_source,
        "classes": [str(words) for words in plan.classes],
        "classes_chosen": plan.classes_chosen,
        "sampled": plan.sampled,
        "metric": "all-point",
    }
