"""Seeded, stratified folds. scikit-learn's refuse a stratum that is smaller than the folds."""

from typing import Any

import numpy as np


def stratified_folds(
    strata: np.ndarray, n_folds: int, *, groups: Any = None, datasets: Any = 0, seed: int = 0
) -> np.ndarray:
    """A fold from 0 to `n_folds` - 1 for each item of `strata` (n,).

    Groups go, largest first and otherwise at random, to the fold that has fewest of their
    strata: in their `datasets`, then in all. A tie goes to the last, so that fold 0 is no larger.
    """
    strata = np.unique(strata, return_inverse=True)[1]
    groups = np.arange(len(strata)) if groups is None else _by_first_appearance(groups)
    sizes = np.bincount(groups)
    members = np.split(np.argsort(groups, kind="stable"), np.cumsum(sizes)[:-1])
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    datasets = np.broadcast_to(datasets, strata.shape).astype(int)
    held = np.zeros((n_folds, strata.max(initial=0) + 1, datasets.max(initial=0) + 1), np.int64)
    folds = np.empty(len(strata), np.int64)
    for group in shuffled[np.argsort(-sizes[shuffled], kind="stable")]:
        own = strata[members[group]], datasets[members[group]]
        loads = held.sum(axis=(1, 2)), held[:, own[0]].sum(axis=(1, 2)), held[:, *own].sum(axis=1)
        fold = np.lexsort((-np.arange(n_folds), *loads))[0]
        np.add.at(held[fold], own, 1)
        folds[members[group]] = fold
    return folds


def _by_first_appearance(groups: np.ndarray) -> np.ndarray:
    """Number the groups so that the folds don't depend on how they were labelled."""
    _, first, inverse = np.unique(groups, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse]
