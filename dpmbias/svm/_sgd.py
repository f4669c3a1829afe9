"""The paper's own optimiser: subgradient descent, one example a step, at the rate 0.2/t."""

import numpy as np

from dpmbias.svm import _kernels
from dpmbias.svm._kernels import Vectors
from dpmbias.svm._problem import FIRST_BIAS, WORLD, Problem, Solution, relative_gap

_RATE = 0.2  # of the first step
_SMALLEST_SHRINKAGE = 1e-100  # of the weights in one run of steps, well short of underflow


@np.errstate(over="ignore", invalid="ignore")
def descend(problem: Problem, *, tol: float, max_epochs: int, seed: int) -> Solution:
    """Minimise a `Problem`.

    The method has no dual variables of its own. C times the share of recent visits on which a
    hinge was active is a feasible one, so the gap is a true bound, if a loose one. It is checked
    whenever the number of epochs has doubled.
    """
    random, n = np.random.default_rng(seed), len(problem.rows)
    vectors, epochs = problem.zeros(np.float64), 0
    while True:
        stage = min(max(epochs, 1), max_epochs - epochs)
        violations = np.zeros((n, 2))
        for epoch in range(epochs, epochs + stage):
            rates = _RATE / (epoch * n + np.arange(1, n + 1))
            _take_steps(problem, vectors, random.permutation(n), rates, violations)
        epochs += stage
        duals = problem.examples.caps * violations / stage
        margins, objective = problem.evaluate(vectors)
        sums = problem.add_duals(problem.zeros(np.float64), duals)
        gap = relative_gap(objective, problem.dual(duals, sums))
        if gap <= tol or epochs == max_epochs:
            return Solution(*problem.unpack(vectors), duals, margins, objective, gap, epochs)


def _take_steps(
    problem: Problem, vectors: Vectors, order: np.ndarray, rates: np.ndarray, violations: np.ndarray
) -> None:
    # Dividing by 1 + rate·λ, where the paper multiplies by 1 - rate·λ, is stable for every λ.
    factors = 1 / (1 + np.outer(rates, [1, problem.lam]))
    shrinkage = np.cumprod(np.vstack([[1, 1], factors]), axis=0)
    if shrinkage[-1, 1] < _SMALLEST_SHRINKAGE and len(order) > 1:
        for half in (slice(len(order) // 2), slice(len(order) // 2, None)):
            _take_steps(problem, vectors, order[half], rates[half], violations)
        return
    # One example stands for all n in the loss.
    loss_rates = rates * len(problem.rows)
    _kernels.descend(problem.examples, vectors, order, loss_rates, shrinkage, violations)
    for part in (problem.table(vectors), vectors.intercepts.reshape(-1, problem.per_slice)):
        part[:, WORLD] *= shrinkage[-1, 0]
        part[:, FIRST_BIAS:] *= shrinkage[-1, 1]
