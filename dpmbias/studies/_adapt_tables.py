"""The adaptation study's tables: every accuracy stands beside the linear SVM's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dpmbias.adaptation._registry import BASELINE
from dpmbias.metrics._bootstrap import DRAWS, Estimate, Resampler
from dpmbias.studies._adapt_domains import Domain
from dpmbias.studies._tables import Cell, Table

ORACLE = " (oracle)"
EVERY_RUN = "runs"
_UNDEFINED = Estimate(np.nan, np.full(DRAWS, np.nan))


@dataclass(frozen=True, eq=False)
class Transfer:
    sources: tuple[Domain, ...]
    target: Domain

    @property
    def source_names(self) -> str:
        return " + ".join(source.name for source in self.sources)

    def __str__(self) -> str:
        return f"{self.source_names} to {self.target.name}"


class Run(NamedTuple):
    """Which labelled target rows a method got right; None if it refused, and `note` says why."""

    transfer: Transfer
    method: str
    correct: np.ndarray | None
    note: str


class _Scored(NamedTuple):
    run: Run
    accuracy: Estimate
    baseline: Estimate

    @property
    def gain(self) -> Estimate:
        return self.accuracy - self.baseline


def summarise(runs: Sequence[Run], seed: int) -> tuple[dict[str, Table], list[str]]:
    """The study's tables and its findings."""
    scored = _score(runs, seed)
    tables, findings = {}, []
    for name, several, title in (
        ("pairs", False, "ordered pairs"),
        ("several_sources", True, "targets, each with all the other datasets as sources"),
    ):
        by_method: dict[str, list[_Scored]] = {}
        for row in scored:
            if (len(row.run.transfer.sources) > 1) == several:
                by_method.setdefault(row.run.method, []).append(row)
        if by_method:
            over = f"over {len(by_method[BASELINE])} {title}"
            columns = ("method", "accuracy", "svm", "gain", "wins", "losses")
            rows = [_mean_row(method, group) for method, group in by_method.items()]
            tables[name] = Table(f"Mean accuracy {over}, with 95% intervals", columns, rows)
            findings.append(_finding(over, by_method))
    tables[EVERY_RUN] = Table(
        "Accuracy of every run, with 95% intervals",
        ("source", "target", "method", "accuracy", "svm", "gain", "note"),
        [_run_row(row) for row in scored],
    )
    if any(run.method.endswith(ORACLE) for run in runs):
        findings.append("Rows marked (oracle) chose with the target's labels; no user gets them.")
    if refused := dict.fromkeys(run.method for run in runs if run.correct is None):
        findings.append(f"Refused on some data, and so left without a mean: {', '.join(refused)}.")
    return tables, findings


def _score(runs: Sequence[Run], seed: int) -> list[_Scored]:
    """All runs on one target share their draws of its images, which pairs the differences."""
    targets = dict.fromkeys(run.transfer.target for run in runs)
    resamplers = {
        target: Resampler(int(target.labelled.sum()), seed=[seed, index])
        for index, target in enumerate(targets)
    }
    accuracies = [
        (
            run,
            _UNDEFINED
            if run.correct is None
            else resamplers[run.transfer.target].mean(run.correct),
        )
        for run in runs
    ]
    baselines = {run.transfer: value for run, value in accuracies if run.method == BASELINE}
    return [_Scored(run, value, baselines[run.transfer]) for run, value in accuracies]


def _mean(group: Sequence[_Scored]) -> _Scored:
    """Undefined if any run is: a mean over easier pairs would not be comparable."""
    complete = all(row.run.correct is not None for row in group)
    accuracy = Estimate.mean([row.accuracy for row in group]) if complete else _UNDEFINED
    return _Scored(group[0].run, accuracy, Estimate.mean([row.baseline for row in group]))


def _figures(row: _Scored) -> list[Cell]:
    gain = None if row.run.method == BASELINE else row.gain.interval
    return [row.accuracy.interval, row.baseline.value, gain]


def _mean_row(method: str, group: Sequence[_Scored]) -> list[Cell]:
    gains = np.array([row.gain.value for row in group])
    tally = [None, None] if method == BASELINE else [int(sum(gains > 0)), int(sum(gains < 0))]
    return [method, *_figures(_mean(group)), *tally]


def _run_row(row: _Scored) -> list[Cell]:
    transfer = row.run.transfer
    return [
        transfer.source_names,
        transfer.target.name,
        row.run.method,
        *_figures(row),
        row.run.note,
    ]


def _finding(over: str, by_method: dict[str, list[_Scored]]) -> str:
    gains = {
        method: _mean(group).gain.interval
        for method, group in by_method.items()
        if method != BASELINE and not method.endswith(ORACLE)
    }
    ranked = sorted(
        (m for m in gains if not np.isnan(gains[m].value)), key=lambda m: -gains[m].value
    )
    verdicts = {
        "Better": [method for method in ranked if gains[method].low > 0],
        "No clear difference": [method for method in ranked if gains[method].includes_zero],
        "Worse": [method for method in ranked if gains[method].high < 0],
    }
    baseline = _mean(by_method[BASELINE]).accuracy.value
    sentences = [f"The linear SVM without adaptation averages {baseline:.3f} {over}."]
    for verdict, methods in verdicts.items():
        if methods:
            listing = ", ".join(f"{method} ({gains[method].value:+.3f})" for method in methods)
            sentences.append(f"{verdict}: {listing}.")
    return " ".join(sentences)
