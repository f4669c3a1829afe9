"""The adaptation study: every method, from every dataset to every other.

Target labels are read in `_run` alone, after a method is fitted: to score it, and to make the
choice of the rows that are labelled oracle.
"""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from dpmbias._errors import InputError
from dpmbias._files import PathLike
from dpmbias._parallel import parallel_map
from dpmbias._params import check_choice, check_number, check_seed
from dpmbias._table import Cell, Table
from dpmbias.adaptation import BASELINE, METHODS, chosen_settings, make_method, oracle_candidates
from dpmbias.data import Dataset, as_datasets
from dpmbias.metrics import DRAWS, Estimate, Resampler
from dpmbias.studies._domains import Domain, check_labels, encode_domains, fit_method, label_rows
from dpmbias.studies._results import StudyResult, versions

ORACLE = " (oracle)"
EVERY_RUN = "runs"
_UNDEFINED = Estimate(np.nan, np.full(DRAWS, np.nan))
_WITH_ORACLE = ("reshape-sa", "reshape-dam")
_log = logging.getLogger(__name__)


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


def compare_adaptation(
    datasets: Iterable[Dataset | PathLike],
    classes: Sequence[str] | str | None = None,
    *,
    methods: Sequence[str] | None = None,
    features: str = "sift",
    normalize: str = "auto",
    label_noise: float = 0.0,
    seed: int = 0,
    n_jobs: int | None = -1,
    cache: bool = True,
) -> StudyResult:
    """Compare adaptation methods with a tuned linear SVM, and with Unbias.

    Parameters
    ----------
    datasets : two or more labelled image datasets or feature files. Every ordered pair is a source
        and a target; with three or more, so is each against all the others, where Unbias runs.
    classes, methods : by default every label, and every method. "svm" is always included.
    features, normalize : as for `Classifier`; "auto", "histogram", "standardize" or "none".
    label_noise : the share of each source's labels to replace with another class.
    seed, n_jobs, cache : as for `Classifier`.

    Returns
    -------
    StudyResult
    """
    check_number("label_noise", label_noise, 0, 1)
    check_seed(seed)
    opened = as_datasets(datasets, features=True)
    if len(opened) < 2:
        raise InputError("the adaptation study needs two or more datasets")
    names = _method_names(methods, len(opened))
    labels = label_rows(opened, classes)
    named = [(dataset.name, rows) for dataset, rows in zip(opened, labels, strict=True)]
    for source, target in permutations(named, 2):
        check_labels(*target, [source])
    domains = encode_domains(
        opened,
        labels,
        vocabulary_from=opened,
        features=features,
        normalize=normalize,
        seed=seed,
        n_jobs=n_jobs,
        cache=cache,
    )
    transfers = _transfers(domains, label_noise, seed)
    jobs = [
        (transfer, name)
        for transfer in transfers
        for name in names
        if name != "unbias" or len(transfer.sources) > 1
    ]
    with threadpool_limits(1):
        done = parallel_map(
            lambda job: _run(*job, seed), jobs, n_jobs=n_jobs, description="adapting"
        )
        runs = [run for group in done for run in group]
    tables, findings = summarise(runs, seed)
    settings = {"methods": names, "classes": classes, "label_noise": label_noise}
    record = {
        "settings": settings | {"features": features, "normalize": normalize},
        "seed": seed,
        "versions": versions(),
        "datasets": [domain.describe() for domain in domains],
    }
    return StudyResult("adapt", "classify", tables, findings, record)


def _method_names(methods: Sequence[str] | None, n_datasets: int) -> list[str]:
    if methods is None:
        return [name for name in METHODS if name != "unbias" or n_datasets > 2]
    methods = [methods] if isinstance(methods, str) else methods
    for name in methods:
        check_choice("method", name, METHODS)
    if "unbias" in methods and n_datasets < 3:
        raise InputError("unbias needs two sources and a target: three or more datasets")
    return [name for name in METHODS if name == BASELINE or name in methods]


def _transfers(domains: list[Domain], label_noise: float, seed: int) -> list[Transfer]:
    """Every ordered pair, then each target with all the others. Only sources are corrupted."""
    sources = [
        corrupt_labels(domain, label_noise, np.random.default_rng([seed, index]))
        for index, domain in enumerate(domains)
    ]
    indices = range(len(domains))
    pairs = [Transfer((sources[i],), domains[j]) for i, j in permutations(indices, 2)]
    rest = [Transfer((*sources[:j], *sources[j + 1 :]), domains[j]) for j in indices]
    return pairs + rest if len(domains) > 2 else pairs


def corrupt_labels(domain: Domain, share: float, rng: np.random.Generator) -> Domain:
    """The domain with `share` of its labels each replaced by one of the other classes."""
    rows = np.flatnonzero(domain.labelled)
    classes, codes = np.unique(domain.labels[rows], return_inverse=True)
    if len(classes) < 2:
        raise InputError(f"{domain.name}: a source needs two or more classes, not {len(classes)}")
    wrong = rng.permutation(len(rows))[: round(share * len(rows))]
    codes[wrong] += rng.integers(1, len(classes), size=len(wrong))
    labels = domain.labels.copy()
    labels[rows] = classes[codes % len(classes)]
    return replace(domain, labels=labels)


def _run(transfer: Transfer, name: str, seed: int) -> list[Run]:
    """The method's run, and its oracle's if it has one. A refusal leaves the study running."""
    target, oracle = transfer.target, [name + ORACLE] if name in _WITH_ORACLE else []
    try:
        method = fit_method(make_method(name, seed=seed), transfer.sources, target.X)
    except InputError as error:
        if name == BASELINE:
            raise InputError(f"{transfer}: {error}") from error
        _log.warning("%s, %s: %s", name, transfer, error)
        return [Run(transfer, row, None, str(error)) for row in (name, *oracle)]
    chosen = ", ".join(f"{key}={value:g}" for key, value in chosen_settings(method).items())
    runs = [Run(transfer, name, target.correct(method.predict(target.X)), chosen)]
    for row in oracle:
        best = max(map(target.correct, oracle_candidates(method, target.X)), key=np.sum)
        runs.append(Run(transfer, row, best, "chosen with the target's labels"))
    return runs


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
