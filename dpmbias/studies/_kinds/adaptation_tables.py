"""From the runs of an adaptation study to its tables and findings."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dpmbias._table import Cell, Table
from dpmbias.adaptation import BASELINE
from dpmbias.metrics import DRAWS, Estimate, Resampler
from dpmbias.studies._engine.seeds import over_seeds

ORACLE = " (oracle)"
EVERY_RUN = "runs"
_UNDEFINED = Estimate(np.nan, np.full(DRAWS, np.nan))
_SCORES = ("accuracy", "svm", "gain")
_MOST_NAMED = 3  # pairs that go against a mean


class Transfer(NamedTuple):
    """Datasets by name. `size` is the most images of each class in a source; None is all."""

    sources: tuple[str, ...]
    target: str
    size: int | None = None

    @property
    def source_names(self) -> str:
        return " + ".join(self.sources)

    def __str__(self) -> str:
        size = "" if self.size is None else f" ({self.size} a class)"
        return f"{self.source_names}{size} to {self.target}"


class Run(NamedTuple):
    """Which labelled target rows a method got right; None if it refused, and `note` says why."""

    transfer: Transfer
    method: str
    correct: np.ndarray | None
    note: str


class _Scored(NamedTuple):
    """A `Run` over all seeds."""

    transfer: Transfer
    method: str
    note: str
    accuracy: Estimate
    baseline: Estimate

    @property
    def gain(self) -> Estimate:
        return self.accuracy - self.baseline


def summarise(
    runs: Sequence[Run], resamplers: Mapping[str, Resampler]
) -> tuple[dict[str, Table], list[str]]:
    """All runs on one target share its resampler's draws, which pairs the differences."""
    scored = _score(runs, resamplers)
    groups: dict[tuple[bool, int | None], dict[str, list[_Scored]]] = {}
    for row in scored:
        key = len(row.transfer.sources) > 1, row.transfer.size
        groups.setdefault(key, {}).setdefault(row.method, []).append(row)
    tables, findings = {}, []
    for name, several in (("pairs", False), ("several_sources", True)):
        if by_method := groups.get((several, None)):
            count = len(by_method[BASELINE])
            cases = "target{} with several sources" if several else "ordered pair{}"
            over = f"over {count} " + cases.format("s" if count > 1 else "")
            columns = ("method", *_SCORES, "wins", "losses")
            rows = [_mean_row(group) for group in by_method.values()]
            tables[name] = Table(f"Mean accuracy {over}, with 95% intervals", columns, rows)
            findings.append(_finding(over, by_method))
    if sized := any(size for _, size in groups):
        tables["source_size"] = Table(
            "Mean accuracy by the most images of a class in each source, with 95% intervals",
            ("sources", "per class", "method", *_SCORES, "wins", "losses"),
            [
                ["several" if several else "one", size or "all", *_mean_row(group)]
                for several, size in sorted(groups, key=lambda key: (key[0], key[1] or np.inf))
                for group in groups[several, size].values()
            ],
        )
    size_column = ["per class"] if sized else []
    tables[EVERY_RUN] = Table(
        "Accuracy of every run, with 95% intervals",
        ("source", "target", *size_column, "method", *_SCORES, "note"),
        [_run_row(row, sized) for row in scored],
    )
    if any(run.method.endswith(ORACLE) for run in runs):
        findings.append("Rows marked (oracle) chose with the target's labels; no user gets them.")
    if refused := dict.fromkeys(run.method for run in runs if run.correct is None):
        findings.append(f"Refused on some data, and so left without a mean: {', '.join(refused)}.")
    return tables, findings


def _score(runs: Sequence[Run], resamplers: Mapping[str, Resampler]) -> list[_Scored]:
    by_seed: dict[tuple[Transfer, str], list[Run]] = {}
    for run in runs:
        by_seed.setdefault((run.transfer, run.method), []).append(run)
    accuracies = {}
    for key, group in by_seed.items():
        each = [resamplers[key[0].target].mean(r.correct) for r in group if r.correct is not None]
        accuracies[key] = over_seeds(each) if len(each) == len(group) else _UNDEFINED
    return [
        _Scored(
            *key,
            "; ".join(dict.fromkeys(run.note for run in group)),
            accuracies[key],
            accuracies[key[0], BASELINE],
        )
        for key, group in by_seed.items()
    ]


def _mean(group: Sequence[_Scored]) -> _Scored:
    """Undefined if any run is: a mean over easier pairs would not be comparable."""
    complete = all(row.accuracy is not _UNDEFINED for row in group)
    accuracy = Estimate.mean([row.accuracy for row in group]) if complete else _UNDEFINED
    return group[0]._replace(
        accuracy=accuracy, baseline=Estimate.mean([row.baseline for row in group])
    )


def _figures(row: _Scored) -> list[Cell]:
    gain = None if row.method == BASELINE else row.gain.interval
    return [row.method, row.accuracy.interval, row.baseline.value, gain]


def _gains(group: Sequence[_Scored]) -> np.ndarray:
    """Rounded, as equal means over seeds can differ in their last bit."""
    return np.array([row.gain.value for row in group]).round(12)


def _mean_row(group: Sequence[_Scored]) -> list[Cell]:
    if group[0].method == BASELINE:
        return [*_figures(_mean(group)), None, None]
    return [*_figures(_mean(group)), int(sum(_gains(group) > 0)), int(sum(_gains(group) < 0))]


def _run_row(row: _Scored, sized: bool) -> list[Cell]:
    transfer = row.transfer
    size: list[Cell] = [transfer.size or "all"] if sized else []
    return [transfer.source_names, transfer.target, *size, *_figures(row), row.note]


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
            sign = {"Better": 1, "Worse": -1}.get(verdict, 0)
            listing = ", ".join(
                f"{m} ({gains[m].value:+.3f}{_exceptions(by_method[m], sign)})" for m in methods
            )
            sentences.append(f"{verdict}: {listing}.")
    return " ".join(sentences)


def _exceptions(group: Sequence[_Scored], sign: int) -> str:
    """The pairs whose gain has the other sign, from the furthest off."""
    signed = sign * _gains(group)
    names = [str(group[k].transfer) for k in np.argsort(signed, kind="stable") if signed[k] < 0]
    if not names:
        return ""
    more = f" and {len(names) - _MOST_NAMED} more" if names[_MOST_NAMED:] else ""
    return f"; but {'loses' if sign > 0 else 'wins'} on {', '.join(names[:_MOST_NAMED])}{more}"
