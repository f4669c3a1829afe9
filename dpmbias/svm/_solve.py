"""The one way into the solvers."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np

from dpmbias._params import check_choice, check_integer, check_number
from dpmbias.svm._dual import ascend, clipped
from dpmbias.svm._problem import Problem, Solution
from dpmbias.svm._rows import Rows
from dpmbias.svm._sgd import descend
from dpmbias.svm._weights import SOLVERS, check_setting

logger = logging.getLogger(__name__)

MAX_EPOCHS = 1000  # passes over all rows


def solve(
    rows: Rows,
    y: Any,
    datasets: Any,
    *,
    n_datasets: int,
    C1: float,
    C2: float,
    lam: float,
    sample_weight: Any = None,
    duals: np.ndarray | None = None,
    solver: str = "dual",
    tol: float = 1e-3,
    max_epochs: int = MAX_EPOCHS,
    seed: int = 0,
    warn: bool = True,
) -> Solution:
    """Minimise ½‖w‖² + (λ/2) Σ ‖Δ_i‖² + C1 Σ hinge(y w·x) + C2 Σ hinge(y (w + Δ_i)·x).

    `y` (n,) holds ±1, and `datasets` (n,) numbers below `n_datasets`. With `lam=0`, w and each
    w + Δ_i are independent SVMs. `sample_weight` (n,) multiplies an example's C1 and C2. `duals`
    (n, 2), from an earlier solution and zero for new rows, is a warm start. Stops when the relative
    duality gap is at most `tol`, or after the work of `max_epochs` passes, which `warn` logs.
    """
    check_choice("solver", solver, SOLVERS)
    check_number("tol", tol, 0, above=True)
    check_integer("max_epochs", max_epochs, 1)
    check_setting(C1, C2, lam)
    setting = {"C1": C1, "C2": C2, "lam": lam or 1.0}
    problem = Problem(
        rows, y, datasets, n_datasets=n_datasets, sample_weight=sample_weight, **setting
    )

    def minimise(problem: Problem, duals: np.ndarray | None) -> Solution:
        if solver == "sgd":
            return descend(problem, tol=tol, max_epochs=max_epochs, seed=seed)
        return ascend(problem, duals=duals, tol=tol, max_epochs=max_epochs, seed=seed)

    if lam == 0 and C2:
        solution = _independent(problem, np.asarray(datasets), clipped(duals, problem), minimise)
    else:
        solution = minimise(problem, duals)
    if warn and solution.gap > tol:
        advice = "the dual solver comes closer" if solver == "sgd" else "lower C1 and C2"
        logger.warning(
            f"the solver stopped after {solution.epochs} epochs with a duality gap of "
            f"{solution.gap:.3g}, above the tolerance {tol:.3g}; {advice}"
        )
    return solution


def _independent(
    problem: Problem,
    datasets: np.ndarray,
    duals: np.ndarray,
    minimise: Callable[[Problem, np.ndarray], Solution],
) -> Solution:
    """λ = 0: w is the SVM of all rows with cost C1, and w_i that of its dataset's with cost C2.

    Nothing else would bound w_i, so it gets the regulariser ½‖w_i‖². A dataset without rows has w.
    """
    margins, y, costs = np.zeros_like(duals), problem.examples.y, problem.examples.caps

    def ordinary_svm(own: np.ndarray, column: int) -> Solution:
        setting: dict[str, Any] = {"n_datasets": 1, "C1": 1.0, "C2": 0.0, "lam": 1.0}
        rows, weights = problem.rows.take(own), costs[own, column]
        part = Problem(rows, y[own], np.zeros_like(own), sample_weight=weights, **setting)
        found = minimise(part, np.outer(duals[own, column], [1, 0]))
        duals[own, column], margins[own, column] = found.duals[:, 0], found.margins[:, 0]
        return found

    parts = [ordinary_svm(np.arange(len(y)), 0)]
    world, biases = parts[0].world, np.zeros((problem.n_datasets, problem.rows.n_weights))
    for index in np.unique(datasets).astype(int):
        parts.append(ordinary_svm(np.flatnonzero(datasets == index), 1))
        biases[index] = parts[-1].world - world
    objective = sum(part.objective for part in parts)
    gap, epochs = max(part.gap for part in parts), max(part.epochs for part in parts)
    return Solution(world, biases, duals, margins, objective, gap, epochs)
