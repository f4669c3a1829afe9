"""Choosing C1, C2 and λ on the training examples, with the same budget for every method.

Each method tries the same seven values of C1 + C2 and then four settings near the best, on the
same examples and folds.
A detector's examples are its mined cache, so no candidate needs another pass over the images.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dpmbias._parallel import parallel_map
from dpmbias.metrics import ranking_ap
from dpmbias.svm import Rows, solve, stratified_folds

_NEAR_POWERS = (-2, -1, 1, 2)
_SHAPE_STEP = 4.0
BUDGET = 7 + len(_NEAR_POWERS)
_IMAGE_FOLDS = 3
_TOLERANCE = 0.01


class Setting(NamedTuple):
    C1: float
    C2: float
    lam: float


@dataclass(frozen=True, eq=False)
class TuningSet:
    """One class's training examples. `y` (±1), `datasets`, `weights` and `images` are (n,)."""

    rows: Rows
    y: np.ndarray
    datasets: np.ndarray
    weights: np.ndarray
    images: np.ndarray


def search(
    method: str, given: Setting, factors: np.ndarray, score: Callable[[list[Setting]], np.ndarray]
) -> np.ndarray:
    """Rows (BUDGET, 4) of C1, C2, λ and their `score`, those nearest to `given` first.

    `factors` are the seven multiples of C1 + C2 to try, in a geometric series.
    """
    total = given.C1 + given.C2
    start = {
        "unbias": given,
        "pooled": Setting(total, 0.0, given.lam),
        "multitask": Setting(0.0, total, given.lam),
    }[method]
    costs = [_scaled(start, factor) for factor in factors]
    tried = np.column_stack([costs, score(costs)])[np.argsort(abs(np.log2(factors)), kind="stable")]
    near = _near(best(tried), factors[1] / factors[0])
    return np.vstack([tried, np.column_stack([near, score(near)])])


def best(tried: np.ndarray) -> Setting:
    """The first of the highest-scoring rows of a search."""
    return Setting(*tried[np.argmax(np.nan_to_num(tried[:, 3])), :3].tolist())


def _near(setting: Setting, step: float) -> list[Setting]:
    """Pooled refines its C, multitask varies λ, and Unbias both λ and C1 / C2."""
    C1, C2, lam = setting
    if C2 == 0:
        return [_scaled(setting, step ** (power / 3)) for power in _NEAR_POWERS]
    if C1 == 0:
        return [Setting(C1, C2, lam * _SHAPE_STEP**power) for power in _NEAR_POWERS]
    return [
        _scaled(Setting(C1 * odds, C2, lam * stiffness), (C1 + C2) / (C1 * odds + C2))
        for odds in (1 / _SHAPE_STEP, _SHAPE_STEP)
        for stiffness in (1 / _SHAPE_STEP, _SHAPE_STEP)
    ]


def _scaled(setting: Setting, factor: float) -> Setting:
    return Setting(setting.C1 * factor, setting.C2 * factor, setting.lam)


def validate(
    classes: Sequence[TuningSet],
    settings: Sequence[Setting],
    *,
    unseen: bool,
    seed: int,
    n_jobs: int | None,
) -> np.ndarray:
    """The mean held-out AP of each setting, or NaN if no fold can measure one.

    For `unseen` data, each source is left out in turn and w_vw is scored on it. Otherwise, or
    where that is impossible, a third of the images are, and each source's w_i is scored.
    """
    folds = [(e, held) for e in classes for held in _sources(e) if unseen and _usable(e, held)]
    by_source = bool(folds)
    folds = folds or [(e, held) for e in classes for held in _thirds(e, seed) if _usable(e, held)]

    def path(fold: tuple[TuningSet, np.ndarray]) -> np.ndarray:
        return _path(*fold, settings, own=not by_source, seed=seed)

    scores = list(parallel_map(path, folds, n_jobs=n_jobs, description="tuning"))
    return np.concatenate(scores).mean(axis=0) if scores else np.full(len(settings), np.nan)


def _sources(examples: TuningSet) -> list[np.ndarray]:
    return [examples.datasets == source for source in np.unique(examples.datasets)]


def _thirds(examples: TuningSet, seed: int) -> list[np.ndarray]:
    image = examples.images * (examples.datasets.max(initial=0) + 1) + examples.datasets
    _, first, image_of = np.unique(image, return_index=True, return_inverse=True)
    strata = 2 * examples.datasets[first] + (np.bincount(image_of, examples.y > 0) > 0)
    folds = stratified_folds(strata, _IMAGE_FOLDS, seed=seed)[image_of]
    return [folds == fold for fold in range(_IMAGE_FOLDS)]


def _tests(examples: TuningSet, held: np.ndarray) -> list[np.ndarray]:
    """The held-out examples of each source that has both signs among them."""
    parts = (held & source for source in _sources(examples))
    return [part for part in parts if len(np.unique(examples.y[part])) == 2]


def _usable(examples: TuningSet, held: np.ndarray) -> bool:
    return len(np.unique(examples.y[~held])) == 2 and bool(_tests(examples, held))


def _path(
    examples: TuningSet, held: np.ndarray, settings: Sequence[Setting], *, own: bool, seed: int
) -> np.ndarray:
    """AP (sources tested, settings). Held-out rows weigh nothing, yet get their margins."""
    y, tests, duals, scores = examples.y, _tests(examples, held), None, []
    for setting in settings:
        solution = solve(
            examples.rows,
            y,
            examples.datasets,
            n_datasets=int(examples.datasets.max()) + 1,
            sample_weight=examples.weights * ~held,
            duals=duals,
            tol=_TOLERANCE,
            seed=seed,
            **setting._asdict(),
        )
        duals, decisions = solution.duals, y * solution.margins[:, int(own)]
        scores.append([ranking_ap(y[test], decisions[test]) for test in tests])
    return np.transpose(scores)
