"""The adaptation study: every method, from every dataset to every other.

Target labels are read in `_run` alone, after a method is fitted: to score it, and to make the
choice of the rows that are labelled oracle.
"""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import permutations

import numpy as np
from threadpoolctl import threadpool_limits

from dpmbias._errors import InputError
from dpmbias._files import PathLike
from dpmbias._parallel import parallel_map
from dpmbias._params import check_choice, check_integer, check_number
from dpmbias.adaptation._registry import BASELINE, METHODS, make_method
from dpmbias.data import Dataset
from dpmbias.data._validation import as_datasets
from dpmbias.studies._adapt_domains import (
    Domain,
    check_labels,
    encode_domains,
    fit_method,
    label_rows,
)
from dpmbias.studies._adapt_tables import ORACLE, Run, Transfer, summarise
from dpmbias.studies._results import StudyResult, versions

_WITH_ORACLE = ("reshape-sa", "reshape-dam")

_log = logging.getLogger(__name__)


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

    `datasets` are two or more labelled image datasets or feature files. Every ordered pair is a
    source and a target; with three or more, so is each dataset against all the others together,
    which is where Unbias runs. `methods` defaults to all, and always includes "svm".
    `label_noise` is the share of each source's labels to replace with another class.
    """
    check_number("label_noise", label_noise, 0, 1)
    check_integer("seed", seed, 0, 2**32 - 1)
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
    target, oracle = transfer.target, [name + ORACLE] * (name in _WITH_ORACLE)
    try:
        method = fit_method(make_method(name, seed=seed), transfer.sources, target.X)
    except InputError as error:
        if name == BASELINE:
            raise InputError(f"{transfer}: {error}") from error
        _log.warning("%s, %s: %s", name, transfer, error)
        return [Run(transfer, row, None, str(error)) for row in (name, *oracle)]
    chosen = ", ".join(f"{key}={value:g}" for key, value in method._chosen().items())
    runs = [Run(transfer, name, target.correct(method.predict(target.X)), chosen)]
    for row in oracle:
        best = max(map(target.correct, method._alternatives(target.X)), key=np.sum)
        runs.append(Run(transfer, row, best, "chosen with the target's labels"))
    return runs
