"""Seeded folds that keep groups whole.

scikit-learn's StratifiedGroupKFold refuses small strata, and a study must split whatever it gets.
"""

import numpy as np


def stratified_folds(
    strata: np.ndarray, n_folds: int, *, groups: np.ndarray | None = None, seed: int = 0
) -> np.ndarray:
    """A fold from 0 to `n_folds` - 1 for each item of `strata` (n,).

    Groups go, largest first and otherwise at random, to the fold that has fewest of their
    strata. Of equal folds the last is taken, so fold 0 does not get the largest group.
    """
    strata = np.unique(strata, return_inverse=True)[1]
    groups = np.arange(len(strata)) if groups is None else _by_first_appearance(groups)
    sizes = np.bincount(groups)
    members = np.split(np.argsort(groups, kind="stable"), np.cumsum(sizes)[:-1])
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    held = np.zeros((n_folds, strata.max(initial=0) + 1), np.int64)
    folds = np.empty(len(strata), np.int64)
    for group in shuffled[np.argsort(-sizes[shuffled], kind="stable")]:
        own = strata[members[group]]
        fold = np.lexsort((-np.arange(n_folds), held.sum(axis=1), held[:, own].sum(axis=1)))[0]
        np.add.at(held[fold], own, 1)
        folds[members[group]] = fold
    return folds


def _by_first_appearance(groups: np.ndarray) -> np.ndarray:
    """Number the groups so that the folds don't depend on how they were labelled."""
    _, first, inverse = np.unique(groups, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse]
