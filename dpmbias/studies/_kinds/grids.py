"""What the kinds of study have in common: means, sentences about differences, and the record."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dpmbias._errors import InputError
from dpmbias._table import Cell, Table
from dpmbias.metrics import CONFIDENCE, DRAWS, Estimate
from dpmbias.studies._engine.experiment import Experiment
from dpmbias.studies._engine.records import Outcome, Trial
from dpmbias.studies._engine.training import Training
from dpmbias.studies._engine.tuning import BUDGET
from dpmbias.studies._results import StudyResult, versions

MEAN = "(mean)"

Grid = dict[tuple[str, str], dict[str, Estimate]]
"""Estimates by row, which is a class and a dataset, and by column."""


def with_means(grid: Grid) -> Grid:
    """Add each class's mean over datasets; for several classes, the means over them too."""
    classes = list(dict.fromkeys(class_name for class_name, _ in grid))
    result: Grid = {}
    for class_name in classes:
        own = {key: row for key, row in grid.items() if key[0] == class_name}
        result |= {**own, (class_name, MEAN): _mean_row(list(own.values()))}
    if len(classes) > 1:
        for name in (*dict.fromkeys(name for _, name in grid), MEAN):
            rows = [result[key] for c in classes if (key := (c, name)) in result]
            result[MEAN, name] = _mean_row(rows)
    return result


def _mean_row(rows: Sequence[Mapping[str, Estimate]]) -> dict[str, Estimate]:
    columns = dict.fromkeys(column for row in rows for column in row)
    return {c: Estimate.mean([row[c] for row in rows if c in row]) for c in columns}


def overall(grid: Grid) -> dict[str, Estimate]:
    """The mean over everything, of a grid that has its means."""
    return next(reversed(grid.values()), {})


def differences(grid: Grid, pairs: Mapping[str, tuple[str, str]]) -> Grid:
    """For each named pair of columns, the first less the second, where a row has both."""
    return {
        key: {name: row[a] - row[b] for name, (a, b) in pairs.items() if a in row and b in row}
        for key, row in grid.items()
    }


def grid_table(
    title: str, second: str, grid: Grid, columns: Sequence[str], *, intervals: bool
) -> Table:
    """A table whose first columns are "class" and `second`."""

    def cell(estimate: Estimate | None) -> Cell:
        if estimate is None:
            return None
        return estimate.interval if intervals else estimate.value

    used = [column for column in columns if any(column in row for row in grid.values())]
    rows = [[*key, *(cell(row.get(column)) for column in used)] for key, row in grid.items()]
    return Table(title, ["class", second, *used], rows)


def compare(subject: str, other: str, difference: Estimate | None, *, unit: str = "AP") -> str:
    """A sentence on `subject` less `other`, which says so if the interval includes zero."""
    if difference is None or np.isnan(difference.value):
        return f"{subject} can't be compared with {other}: {unit} is undefined."
    value, low, high = interval = difference.interval
    side = "above" if value >= 0 else "below"
    doubt = (
        ", which includes zero: the data can't tell them apart" if interval.includes_zero else ""
    )
    return (
        f"{subject} is {100 * abs(value):.1f} points of {unit} {side} {other} "
        f"({CONFIDENCE:.0%} interval {100 * low:+.1f} to {100 * high:+.1f}{doubt})."
    )


def run_trials(experiment: Experiment, trials: Sequence[Trial], needs: str) -> dict[Trial, Outcome]:
    if not trials:
        raise InputError(f"nothing to study: it takes {needs}")
    return experiment.run(trials)


def finish(
    experiment: Experiment,
    kind: str,
    tables: dict[str, Table],
    findings: list[str],
    outcomes: dict[Trial, Outcome],
    **extra: Any,
) -> StudyResult:
    """The result, with what was left out, the settings of each model and the versions."""
    models = [_model_record(experiment, training) for training in experiment.trained]
    if experiment.tune:
        tables = {**tables, "tuning": _tuning_table(models)}
    given = experiment.models.given_settings(next(iter(experiment.trained)))
    record = {
        "classes": [str(words) for words in experiment.classes.values()],
        "seed": experiment.seed,
        "metric": experiment.metric,
        "settings": given,
        "tuning": {"for": experiment.tune, "candidates": BUDGET} if experiment.tune else None,
        "bootstrap": {"draws": DRAWS, "confidence": CONFIDENCE},
        "versions": versions(),
        "datasets": [_dataset_record(name, experiment) for name in experiment.splits],
        "models": models,
        "results": [_result_record(experiment, *item) for item in outcomes.items()],
    }
    findings = [*findings, *_caveats(experiment, outcomes, models)]
    return StudyResult(kind, experiment.task, tables, findings, record, outcomes, **extra)


def _caveats(
    experiment: Experiment, outcomes: Mapping[Trial, Outcome], models: Sequence[dict[str, Any]]
) -> list[str]:
    notes = [
        f"{name}: {split.copies} test image(s) were left out as near duplicates of another "
        "dataset's training images."
        for name, split in experiment.splits.items()
        if split.copies
    ]
    for class_name in experiment.classes:
        if absent := [
            name for name in experiment.splits if name not in experiment.tests(class_name)
        ]:
            notes.append(f"No test image of {', '.join(absent)} holds {class_name}.")
    undefined = {(t.test, t.class_name): None for t, o in outcomes.items() if np.isnan(o.ap.value)}
    notes += [
        f"AP of {class_name} on {name} is undefined and is left out of the means: it needs "
        "readable test images with the class and, for classification, without it."
        for name, class_name in undefined
    ]
    if any(np.isnan(tried["ap"]) for model in models for tried in model["search"]):
        notes.append("Some models had too few examples to tune, and keep the settings given.")
    return notes


def _dataset_record(name: str, experiment: Experiment) -> dict[str, Any]:
    split = experiment.splits[name]
    parts = {
        role: {"split": part.split, "images": len(part), "fingerprint": part.fingerprint()}
        for role, part in (("train", split.train), ("test", split.test))
    }
    return {"name": name, "rule": split.rule, **parts, "copies_left_out": split.copies}


def _model_record(experiment: Experiment, training: Training) -> dict[str, Any]:
    model = experiment.models.job(training).model
    searched = experiment.tune and training.method != "pooled-C1"
    tried = experiment.models.tried(training).tolist() if searched else []
    return {
        "classes": [words.name for words in training.classes],
        "trained_on": training.sources,
        "method": training.method,
        "C1": model.C1,
        "C2": model.C2,
        "lam": model.lam if model.method == "unbias" else None,
        "key": experiment.trained[training],
        "search": [dict(zip(("C1", "C2", "lam", "ap"), row, strict=True)) for row in tried],
    }


def _tuning_table(models: Sequence[dict[str, Any]]) -> Table:
    rows = [
        [
            ", ".join(model["classes"]) if len(model["classes"]) < 4 else "(several)",
            ", ".join(model["trained_on"]),
            model["method"],
            *(None if model[k] is None else f"{model[k]:.3g}" for k in ("C1", "C2", "lam")),
        ]
        for model in models
    ]
    title = f"Settings chosen on the training data, from {BUDGET} candidates per method"
    return Table(title, ["class", "trained on", "method", "C1", "C2", "lam"], rows)


def _result_record(experiment: Experiment, trial: Trial, outcome: Outcome) -> dict[str, Any]:
    ap, low, high = outcome.ap.interval
    return {
        "dataset": trial.test,
        "split": outcome.dataset.split,
        "class": trial.class_name,
        "trained_on": trial.sources,
        "method": trial.method,
        "weights": trial.weights,
        "metric": experiment.metric,
        **{"ap": ap, "low": low, "high": high},
        "positives": outcome.ranking.positives.sum(),
        "accuracy": outcome.accuracy and outcome.accuracy.interval,
    }


def pooled_name(experiment: Experiment) -> str:
    return "the tuned pooled SVM" if experiment.tune else "the pooled SVM with C = C1 + C2"
