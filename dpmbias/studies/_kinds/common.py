"""What every kind of study does: run its trials under each seed, and record how they were run."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dpmbias._errors import InputError
from dpmbias._recipes import RECIPE_REVISIONS
from dpmbias._table import Table
from dpmbias.metrics import CONFIDENCE, DRAWS
from dpmbias.studies._engine.experiment import Experiment
from dpmbias.studies._engine.records import Outcome, Trial
from dpmbias.studies._engine.search import edges
from dpmbias.studies._engine.seeds import over_seeds
from dpmbias.studies._engine.training import TAKES_COSTS_OF, Training
from dpmbias.studies._kinds.grids import share_interval
from dpmbias.studies._results import StudyResult, versions

Experiments = Sequence[Experiment]
"""The same study under each of its seeds."""

_log = logging.getLogger(__name__)


def run_trials(
    experiments: Experiments, plan: Callable[[Experiment], Iterable[Trial]], needs: str
) -> dict[Trial, Outcome]:
    """The outcome over all seeds of each trial that `plan` lists under every one of them."""
    planned = [dict.fromkeys(plan(experiment)) for experiment in experiments]
    trials = [trial for trial in planned[0] if all(trial in own for own in planned)]
    if not trials:
        raise InputError(f"nothing to study: it takes {needs}")
    for name in experiments[0].splits:
        experiments[0].share_draws(name, experiments)
    runs = [experiment.run(trials) for experiment in announced(experiments)]
    return {trial: _joined([run[trial] for run in runs]) for trial in trials}


def announced(experiments: Experiments) -> Iterable[Experiment]:
    for number, experiment in enumerate(experiments, 1):
        if len(experiments) > 1:
            _log.info("seed %d, %d of %d", experiment.seed, number, len(experiments))
        yield experiment


def _joined(outcomes: list[Outcome]) -> Outcome:
    accuracies = [each.accuracy for each in outcomes if each.accuracy is not None]
    accuracy = over_seeds(accuracies) if len(accuracies) == len(outcomes) else None
    ap = over_seeds([each.ap for each in outcomes])
    return replace(outcomes[0], ap=ap, accuracy=accuracy, by_seed=outcomes)


def finish(
    experiments: Experiments,
    kind: str,
    tables: dict[str, Table],
    findings: list[str],
    outcomes: dict[Trial, Outcome],
    **extra: Any,
) -> StudyResult:
    """The result, with what was left out, the settings of each model and the versions."""
    first = experiments[0]
    models = [_model_record(each, training) for each in experiments for training in each.trained]
    tuning = None
    if first.tune:
        lengths = [len(model["search"]) for model in models if model["search"]]
        tuning = {"for": first.tune, "candidates": min(lengths), "most_candidates": max(lengths)}
        tables = {**tables, "tuning": _tuning_table(models, lengths, len(experiments) > 1)}
    record = {
        "classes": [str(spec) for spec in first.classes.values()],
        "seed": first.seed,
        "seeds": [experiment.seed for experiment in experiments],
        "metric": first.metric,
        "settings": first.models.given_settings(next(iter(first.trained))),
        "tuning": tuning,
        "bootstrap": {"draws": DRAWS, "confidence": CONFIDENCE},
        "versions": versions(),
        "recipe_revision": RECIPE_REVISIONS[first.task],
        "datasets": _dataset_records(first),
        "repeats": [{"seed": e.seed, "datasets": _dataset_records(e)} for e in experiments[1:]],
        "models": models,
        "results": [_result_record(first, *item) for item in outcomes.items()],
    }
    notes = [*_data_notes(experiments, outcomes), *_tuning_notes(models, first.tune)]
    findings = [*findings, *notes, _seeds_note(len(experiments))]
    return StudyResult(kind, first.task, tables, findings, record, outcomes, **extra)


def _data_notes(experiments: Experiments, outcomes: Mapping[Trial, Outcome]) -> list[str]:
    notes, splits = [], experiments[0].splits
    for name in splits:
        if any(copies := [each.splits[name].copies for each in experiments]):
            notes.append(
                f"{name}: {_span(copies)} test image(s) were left out as near duplicates of "
                "another dataset's training images."
            )
    for class_name in experiments[0].classes:
        tests = [each.tests(class_name) for each in experiments]
        if absent := [name for name in splits if not any(name in own for own in tests)]:
            notes.append(f"No test image of {', '.join(absent)} holds {class_name}.")
        if rare := [n for n in splits if 0 < sum(n in own for own in tests) < len(tests)]:
            notes.append(
                f"Under some seeds no test image of {', '.join(rare)} holds {class_name}, so that "
                "case is left out."
            )
    undefined = {(t.test, t.class_name): None for t, o in outcomes.items() if np.isnan(o.ap.value)}
    notes += [
        f"AP of {class_name} on {name} is undefined and is left out of the means: it needs "
        "readable test images with the class and, for classification, without it."
        for name, class_name in undefined
    ]
    if sampled := [name for name, split in splits.items() if split.sampled]:
        notes.append(f"Only a sample of the images of {', '.join(sampled)} was used.")
    return notes


def _tuning_notes(models: Sequence[dict[str, Any]], tune: str | None) -> list[str]:
    notes, searched = [], [model for model in models if model["search"]]
    if any(np.isnan(tried["ap"]) for model in searched for tried in model["search"]):
        notes.append("Some models had too few examples to tune, and keep the settings given.")
    ends = Counter(f"{m['method']} at its {edge}" for m in searched for edge in m["edges"])
    if ends:
        grid = "the published grid" if tune == "sources" else "its grid, widened as it was,"
        where = ", ".join(f"{end} ({count})" for end, count in ends.most_common())
        notes.append(
            f"Tuning ended on the edge of {grid} in {sum(bool(m['edges']) for m in searched)} of "
            f"{len(searched)} searches, so a better setting may lie beyond: {where}."
        )
    return notes


def _seeds_note(seeds: int) -> str:
    if seeds == 1:
        return (
            "All this is from one seed: the intervals cover the choice of test images, but not "
            "the luck of training. Three seeds or more cover that too."
        )
    return (
        f"Figures are means over {seeds} seeds, each with its own seeded splits, tuning and "
        "training. The intervals cover that spread and the choice of test images."
    )


def _span(counts: Sequence[int]) -> str:
    return " to ".join(map(str, dict.fromkeys((min(counts), max(counts)))))


def _dataset_records(experiment: Experiment) -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "rule": split.rule,
            **{
                role: {"split": part.split, "images": len(part), "fingerprint": part.fingerprint()}
                for role, part in (("train", split.train), ("test", split.test))
            },
            "copies_left_out": split.copies,
            "sampled": split.sampled,
        }
        for name, split in experiment.splits.items()
    ]


def _model_record(experiment: Experiment, training: Training) -> dict[str, Any]:
    model = experiment.models.job(training).model
    searched = experiment.tune and training.method not in TAKES_COSTS_OF
    tried = experiment.models.tried(training) if searched else np.empty((0, 4))
    return {
        "classes": [spec.name for spec in training.classes],
        "trained_on": training.sources,
        "method": training.method,
        "seed": experiment.seed,
        "C1": model.C1,
        "C2": model.C2,
        "lam": model.lam if model.method == "unbias" else None,
        "target": training.target,
        "dataset_weights": model.dataset_weights,
        "key": experiment.trained[training],
        "search": [dict(zip(("C1", "C2", "lam", "ap"), r, strict=True)) for r in tried.tolist()],
        "edges": edges(tried, published=experiment.tune == "sources") if searched else [],
    }


def _method_text(model: Mapping[str, Any]) -> str:
    if (target := model["target"]) is None:
        return model["method"]
    weight = (model["dataset_weights"] or {}).get(target, 1)
    return f"{model['method']}: {target} × {weight:.3g}"


def _tuning_table(models: Sequence[dict[str, Any]], lengths: list[int], seeds: bool) -> Table:
    rows = [
        [
            ", ".join(model["classes"]) if len(model["classes"]) < 4 else "(several)",
            ", ".join(model["trained_on"]),
            _method_text(model),
            *(None if model[k] is None else f"{model[k]:.3g}" for k in ("C1", "C2", "lam")),
            len(model["search"]) or None,
            ", ".join(model["edges"]) or None,
            model["seed"],
        ]
        for model in models
    ]
    title = f"Settings chosen on the training data, from {_span(lengths)} candidates per method"
    columns = ["class", "trained on", "method", "C1", "C2", "lam", "tried", "on the edge"]
    if not seeds:
        return Table(title, columns, [row[:-1] for row in rows])
    return Table(title, [*columns, "seed"], rows)


def _result_record(experiment: Experiment, trial: Trial, outcome: Outcome) -> dict[str, Any]:
    ap, low, high = share_interval(outcome.ap)
    return {
        "dataset": trial.test,
        "split": outcome.dataset.split,
        "class": trial.class_name,
        "trained_on": trial.sources,
        "method": trial.method,
        "weights": trial.weights,
        "metric": experiment.metric,
        "ap": ap,
        "low": low,
        "high": high,
        "ap_by_seed": [each.ap.value for each in outcome.by_seed],
        "positives": outcome.ranking.positives.sum(),
        "accuracy": outcome.accuracy and share_interval(outcome.accuracy),
    }


def pooled_name(experiment: Experiment) -> str:
    return "the tuned pooled SVM" if experiment.tune else "the pooled SVM with C = C1 + C2"
