"""One-vs-all linear SVMs and their validation: the classifier under most methods.

The baseline, these methods and Unbias all train here, with one loss and one intercept.
"""

import logging
from dataclasses import dataclass

import numpy as np

from dpmbias.adaptation._svm.interior_point import solve_interior_point
from dpmbias.svm import Costs, Rows, solve, stratified_folds

C_GRID = tuple(10.0**power for power in range(-6, 4))
_USABLE_GAP = 0.05  # the largest relative duality gap that counts as converged
_FEW_FEATURES = 100  # up to which an interior point is quicker than coordinate ascent
_LARGEST_COST = 1e10  # C‖x‖² up to which the interior point's systems stay solvable

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Linear:
    """Class scores X @ coef + intercept, with `coef` (D, K) and `intercept` (K,)."""

    coef: np.ndarray
    intercept: np.ndarray

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return X @ self.coef + self.intercept


@dataclass(frozen=True)
class Effort:
    """The relative duality gap at which the solver stops, and its most passes over the rows."""

    tol: float
    max_epochs: int


FINAL = Effort(1e-3, 5000)
VALIDATION = Effort(1e-2, 200)


class OneVsAll:
    """Hinge-loss SVMs for classes 0 … K − 1. Each fit starts from the last one's duals.

    Rows are centred, and the intercept's constant feature is their typical length, so that a
    fit does not depend on where the origin lies. Rows may be appended between fits.
    """

    def __init__(self, n_classes: int, seed: int, effort: Effort = FINAL) -> None:
        self.seed, self.effort = seed, effort
        self.duals = np.zeros((n_classes, 0, 2))
        self.objective = self.gap = 0.0

    def fit(
        self,
        X: np.ndarray,
        y: np.ndarray,
        costs: Costs,
        datasets: np.ndarray | None = None,
        *,
        constant: float | None = None,
    ) -> Linear:
        """The visual-world weights for rows (n, D), class indices (n,) and dataset indices (n,)."""
        mean = X.mean(axis=0)
        centred = X - mean
        constant = constant or typical_length(centred)
        signs = np.where(y == np.arange(len(self.duals))[:, None], 1, -1)
        few_features = (
            X.shape[1] <= min(_FEW_FEATURES, len(X)) and costs.C1 * constant**2 <= _LARGEST_COST
        )
        if few_features and not costs.C2:
            weights = self._interior_point(centred, constant, signs, costs.C1)
        else:
            rows = Rows.from_matrix(centred.astype(np.float32), intercept_feature=constant)
            datasets = np.zeros_like(y) if datasets is None else datasets
            weights = self._ascend(rows, signs, costs, datasets)
        coef = weights[:, :-1].T
        return Linear(coef, constant * weights[:, -1] - mean @ coef)

    def _interior_point(
        self, X: np.ndarray, constant: float, signs: np.ndarray, C: float
    ) -> np.ndarray:
        optima = solve_interior_point(np.column_stack([X, np.full(len(X), constant)]), signs, C)
        self.duals = np.stack([optima.duals, np.zeros_like(optima.duals)], axis=2)
        self.objective, self.gap = optima.objectives.sum(), optima.gaps.max()
        return optima.weights

    def _ascend(
        self, rows: Rows, signs: np.ndarray, costs: Costs, datasets: np.ndarray
    ) -> np.ndarray:
        starts = np.pad(self.duals, ((0, 0), (0, len(datasets) - self.duals.shape[1]), (0, 0)))
        settings = {"n_datasets": int(datasets.max()) + 1, **costs._asdict(), **vars(self.effort)}
        solutions = [
            solve(rows, y, datasets, duals=start, seed=self.seed, warn=False, **settings)
            for y, start in zip(signs, starts, strict=True)
        ]
        self.duals = np.array([solution.duals for solution in solutions])
        self.objective = sum(solution.objective for solution in solutions)
        self.gap = max(solution.gap for solution in solutions)
        return np.array([solution.world for solution in solutions], dtype=float)

    @property
    def converged(self) -> bool:
        return self.gap <= _USABLE_GAP

    def warn_if_unconverged(self) -> None:
        if not self.converged:
            _log.warning(
                "an SVM stopped at a relative duality gap of %.2g; "
                "a smaller C, or standardised features, would converge",
                self.gap,
            )


def typical_length(centred: np.ndarray) -> float:
    """The root mean square length of the rows, or 1 if all are zero."""
    return float(np.sqrt(np.vdot(centred, centred) / len(centred))) or 1.0


def train(
    X: np.ndarray, y: np.ndarray, costs: Costs, seed: int, datasets: np.ndarray | None = None
) -> Linear:
    """One-vs-all SVMs for rows (n, D) in which every class index occurs."""
    svms = OneVsAll(int(y.max()) + 1, seed)
    model = svms.fit(X, y, costs, datasets)
    svms.warn_if_unconverged()
    return model


def folds(y: np.ndarray, datasets: np.ndarray, seed: int) -> list[np.ndarray]:
    """Two masks of held-out rows, each with half of every class in every dataset."""
    second = stratified_folds(y, 2, datasets=datasets, seed=seed) == 1
    spare = np.bincount(y)[y] > 1  # A class's only example always trains.
    return [spare & ~second, spare & second]


def validate_C(
    X: np.ndarray, y: np.ndarray, seed: int, X_held: np.ndarray | None = None
) -> np.ndarray:
    """The two-fold validation accuracy of the ordinary SVM at each value of `C_GRID`.

    Held-out rows are taken from `X_held`, if given. Values above the first C at which the solver
    does not converge are not tried, and score −∞.
    """
    X_held = X if X_held is None else X_held
    correct = np.zeros(len(C_GRID))
    for held in folds(y, np.zeros_like(y), seed):
        svms = OneVsAll(int(y.max()) + 1, seed, VALIDATION)
        X_train, X_test = X[~held], X_held[held]
        for index, C in enumerate(C_GRID[: np.isfinite(correct).sum()]):
            hits = count_correct(svms.fit(X_train, y[~held], Costs(C)), X_test, y[held])
            correct[index] += hits
            if not svms.converged:
                correct[index + 1 :] = -np.inf
                break
            if svms.duals.max() < 0.99 * C:  # The margin is hard: a larger C changes nothing.
                correct[index + 1 :] += hits
                break
    return correct / len(y)


def count_correct(model: Linear, X: np.ndarray, y: np.ndarray) -> int:
    return int(np.count_nonzero(model(X).argmax(axis=1) == y))


def best_index(scores: np.ndarray) -> int:
    """The best candidate. Among equals it is the middle one, not an extreme of the grid."""
    best = np.flatnonzero(scores >= scores.max() - 1e-12)
    return int(best[(len(best) - 1) // 2])


def choose_C(
    X: np.ndarray, y: np.ndarray, C: float | None, seed: int, X_held: np.ndarray | None = None
) -> float:
    """`C` if it is given, and otherwise the value of `C_GRID` that validates best."""
    return C_GRID[best_index(validate_C(X, y, seed, X_held))] if C is None else C
