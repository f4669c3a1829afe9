"""The adaptation study: every method, from one dataset or several to another.

Target labels are read in `_run` alone, after a method is fitted: to score it, and to make the
choice of the rows that are labelled oracle.
"""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import permutations, product
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from dpmbias._errors import InputError
from dpmbias._files import PathLike
from dpmbias._parallel import parallel_map
from dpmbias._params import check_choice, check_integer, check_number
from dpmbias.adaptation import BASELINE, METHODS, chosen_settings, make_method, oracle_candidates
from dpmbias.data import Dataset, as_datasets
from dpmbias.metrics import Resampler
from dpmbias.studies import _domains
from dpmbias.studies._domains import NO_CLASS, Domain
from dpmbias.studies._engine.seeds import consecutive_seeds
from dpmbias.studies._kinds.adaptation_tables import ORACLE, Run, Transfer, summarise
from dpmbias.studies._results import StudyResult, versions

_WITH_ORACLE = ("reshape-sa", "reshape-dam")
_log = logging.getLogger(__name__)


def compare_adaptation(
    datasets: Iterable[Dataset | PathLike],
    classes: Sequence[str] | str | None = None,
    *,
    methods: Sequence[str] | None = None,
    pairs: Sequence[tuple[str | Sequence[str], str]] | None = None,
    source_sizes: Sequence[int] = (),
    features: str = "sift",
    normalize: str = "auto",
    label_noise: float = 0.0,
    seed: int = 0,
    seeds: int = 1,
    n_jobs: int | None = -1,
    cache: bool = True,
) -> StudyResult:
    """Compare adaptation methods with a tuned linear SVM, and with Unbias.

    Parameters
    ----------
    datasets : list of Dataset or path
        Two or more labelled image datasets or feature files.
    classes, methods : list of str, optional
        By default every label, and every method. "svm" is always included.
    pairs : list of (source, target), optional
        By name; a source may be a list, which Unbias needs. By default every ordered pair and, with
        three datasets or more, all the others to each.
    source_sizes : list of int, optional
        Also train on a seeded sample of so many images of each class in each source.
    features : str, default "sift"
        As for `Classifier`.
    normalize : {"auto", "histogram", "standardize", "none"}, default "auto"
        Applied to each dataset by itself. "auto" is "histogram" for counts, and else "none".
    label_noise : float, default 0
        The share of each source's labels to replace with another class.
    seed : int, default 0
        Seeds the samples, noise and validation.
    seeds : int, default 1
        Repeat the study under so many seeds, from `seed` up. Figures are their means, and the
        intervals cover their spread.
    n_jobs : int or None, default -1
        The number of threads; -1 is all cores. It never changes a result.
    cache : bool, default True
        Keep features on disk, so that an image is encoded once.

    Returns
    -------
    StudyResult
        The tables and findings.
    """
    check_number("label_noise", label_noise, 0, 1)
    every_seed = consecutive_seeds(seed, seeds)
    sizes = _as_list(source_sizes)
    for size in sizes:
        check_integer("a source size", size, 2)
    sizes = sorted(set(map(int, sizes)))
    opened = as_datasets(datasets, features=True)
    if len(opened) < 2:
        raise InputError("the adaptation study needs two or more datasets")
    transfers = _transfers([dataset.name for dataset in opened], pairs)
    names = _method_names(methods, any(len(each.sources) > 1 for each in transfers))
    labels = _domains.label_rows(opened, classes)
    named = {dataset.name: rows for dataset, rows in zip(opened, labels, strict=True)}
    for sources, target, _ in transfers:
        _domains.require_labelled(target, named[target])
        _domains.check_labels(target, named[target], {source: named[source] for source in sources})
    domains = _domains.encode_domains(
        opened,
        labels,
        vocabulary_from=opened,
        features=features,
        normalize=normalize,
        seed=seed,
        n_jobs=n_jobs,
        cache=cache,
    )
    by_name = {domain.name: domain for domain in domains}
    jobs = [
        (transfer._replace(size=size), name, its_seed)
        for size, transfer, name, its_seed in product([None, *sizes], transfers, names, every_seed)
        if name != "unbias" or len(transfer.sources) > 1
    ]
    work = partial(_run, domains=by_name, label_noise=label_noise)
    with threadpool_limits(1):
        done = parallel_map(lambda job: work(*job), jobs, n_jobs=n_jobs, description="adapting")
        runs = [run for group in done for run in group]
    targets = dict.fromkeys(transfer.target for transfer in transfers)
    resamplers = {
        name: Resampler(int(by_name[name].labelled.sum()), seed=[seed, index])
        for index, name in enumerate(targets)
    }
    tables, findings = summarise(runs, resamplers)
    settings = {
        "methods": names,
        "classes": classes,
        "pairs": None if pairs is None else [[list(t.sources), t.target] for t in transfers],
        "source_sizes": sizes,
        "label_noise": label_noise,
        "features": getattr(features, "__qualname__", str(features)),
        "normalize": normalize,
    }
    record = {
        "settings": settings,
        "seed": seed,
        "seeds": every_seed,
        "versions": versions(),
        "datasets": [
            {"name": d.name, "images": len(d.X), "labelled": int(d.labelled.sum())} for d in domains
        ],
    }
    return StudyResult("adapt", "classify", tables, findings, record)


def _as_list(given: Any) -> list[Any]:
    if given is None:
        return []
    return [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)


def _method_names(methods: Sequence[str] | None, several_sources: bool) -> list[str]:
    if methods is None:
        return [name for name in METHODS if name != "unbias" or several_sources]
    methods = _as_list(methods)
    for name in methods:
        check_choice("method", name, METHODS)
    if "unbias" in methods and not several_sources:
        raise InputError(
            "unbias needs two sources and a target: three or more datasets, and if pairs are "
            "chosen, one with several sources"
        )
    return [name for name in METHODS if name == BASELINE or name in methods]


def _transfers(names: list[str], pairs: Any) -> list[Transfer]:
    """Those chosen; or every ordered pair, and then each target with all the others."""
    if pairs is None:
        single = [Transfer((source,), target) for source, target in permutations(names, 2)]
        rest = [Transfer(tuple(n for n in names if n != target), target) for target in names]
        return single + rest if len(names) > 2 else single
    transfers = []
    for pair in _as_list(pairs) or [pairs]:
        if len(parts := _as_list(pair)) != 2 or not (sources := _as_list(parts[0])):
            raise InputError(f"pairs must be a list of (source, target), and {pair!r} is not one")
        for name in (*sources, parts[1]):
            check_choice("a pair's dataset", name, names)
        if parts[1] in sources:
            raise InputError(f"{parts[1]} can't be both a source and the target")
        transfers.append(Transfer(tuple(n for n in names if n in sources), parts[1]))
    return list(dict.fromkeys(transfers))


def _source(
    domains: Mapping[str, Domain], name: str, size: int | None, label_noise: float, seed: int
) -> Domain:
    """A dataset's labels as every method and target gets them: with noise, and then sampled."""
    rng = np.random.default_rng([seed, list(domains).index(name)])
    noisy = corrupt_labels(domains[name], label_noise, rng)
    return noisy if size is None else sample_labels(noisy, size, rng)


def sample_labels(domain: Domain, size: int, rng: np.random.Generator) -> Domain:
    """The domain with at most `size` labels of each class. A larger sample holds a smaller."""
    order, labels = rng.permutation(len(domain.labels)), domain.labels.copy()
    for label in np.unique(labels):
        labels[order[domain.labels[order] == label][size:]] = NO_CLASS
    return replace(domain, labels=labels)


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


def _run(
    transfer: Transfer, name: str, seed: int, *, domains: Mapping[str, Domain], label_noise: float
) -> list[Run]:
    """The method's run, and its oracle's if it has one. A refusal leaves the study running."""
    target = domains[transfer.target]
    sources = [_source(domains, n, transfer.size, label_noise, seed) for n in transfer.sources]
    try:
        method = _domains.fit_method(make_method(name, seed=seed), sources, target.X)
    except InputError as error:
        if name == BASELINE:
            raise InputError(f"{transfer}: {error}") from error
        _log.warning("%s, %s: %s", name, transfer, error)
        rows = [name, name + ORACLE] if name in _WITH_ORACLE else [name]
        return [Run(transfer, row, None, str(error)) for row in rows]
    chosen = ", ".join(f"{key}={value:g}" for key, value in chosen_settings(method).items())
    runs = [Run(transfer, name, target.correct(method.predict(target.X)), chosen)]
    if name in _WITH_ORACLE:
        best = max(map(target.correct, oracle_candidates(method, target.X)), key=np.sum)
        runs.append(Run(transfer, name + ORACLE, best, "chosen with the target's labels"))
    return runs
