"""Scoring settings of C1, C2 and λ on held-out training examples. `search` says which to try.

A detector's examples are its mined cache, so no candidate needs another pass over the images.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dpmbias._parallel import parallel_map
from dpmbias.metrics import ranking_ap
from dpmbias.svm import Costs, Rows, solve, stratified_folds

_IMAGE_FOLDS = 3
_TOLERANCE = 0.01  # the solver's relative duality gap


@dataclass(frozen=True, eq=False)
class TuningSet:
    """One class's training examples. `y` (±1), `datasets`, `weights` and `images` are (n,)."""

    rows: Rows
    y: np.ndarray
    datasets: np.ndarray
    weights: np.ndarray
    images: np.ndarray


def validate(
    classes: Sequence[TuningSet],
    settings: Sequence[Costs],
    *,
    protocol: str,
    seed: int,
    n_jobs: int | None,
) -> np.ndarray:
    """The mean held-out AP of each setting, or NaN if no fold can measure one.

    The `protocol` "unseen" leaves out each source in turn and scores w_vw on it. "seen" leaves out
    thirds of the images and scores each source's w_i, as "unseen" does with one usable source.
    "sources" scores w_vw on those thirds.
    """
    folds = []
    if protocol == "unseen":
        folds = [(e, held) for e in classes for held in _sources(e) if _usable(e, held)]
    own = not folds and protocol != "sources"
    folds = folds or [(e, held) for e in classes for held in _thirds(e, seed) if _usable(e, held)]
    path = partial(_path, settings=settings, own=own, seed=seed)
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
    fold: tuple[TuningSet, np.ndarray], *, settings: Sequence[Costs], own: bool, seed: int
) -> np.ndarray:
    """AP (sources tested, settings). Held-out rows weigh nothing, yet get their margins."""
    examples, held = fold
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
