"""Dual coordinate ascent for the Unbias SVM. docs/method.md derives it."""

import math
from typing import Any

import numpy as np

from dpmbias._errors import InputError
from dpmbias._parallel import stop_if_cancelled
from dpmbias.svm import _kernels
from dpmbias.svm._kernels import LabelledRows, Vectors
from dpmbias.svm._problem import MEAN, WORLD, Problem, Solution, check_finite, relative_gap

_MEAN_SAMPLE = 128  # rows that a mean direction is estimated from
_MEAN_CURVATURE = 0.05  # what steps feel along that direction, as a share of the rest
_LEAST_UNDELAYED = 1e-4  # the least share of such a step that is not delayed
_DELAY_STEP = 4  # the factor by which a check changes that share
_FIRST_SHRINK_MARGIN = 0.5  # how far past its margin a row is left out of the first sweeps
_UNSHRINK_FACTOR = 3.0  # how much wider that is when rows are taken back
_TOL_SHARE = 0.75  # All rows are checked when the sweeps' gap is this share of the tolerance,
_GAP_SHARE = 0.07  # or this share of the last check's gap.
_VALUES_PER_CALL = 20_000_000  # that a kernel reads; between calls, Python sees Ctrl-C
_SINGLE_PRECISION_TOL = 1e-5  # the tolerance below which weights are float64 from the start


@np.errstate(over="ignore", invalid="ignore")
def ascend(
    problem: Problem, *, duals: np.ndarray | None, tol: float, max_epochs: int, seed: int
) -> Solution:
    """Minimise a `Problem`: sweeps over the rows that can move, between checks of all rows."""
    n = max(len(problem.rows), 1)
    single = problem.rows.values.dtype != np.float64 and tol >= _SINGLE_PRECISION_TOL
    state = _Ascent(problem, clipped(duals, problem), np.float32 if single else np.float64, seed)
    visits, gap, best_dual = 0, 1.0, -math.inf
    while True:
        budget = min(max(visits, 10 * n), max_epochs * n - visits)
        visits += state.sweep(max(_TOL_SHARE * tol, _GAP_SHARE * gap), budget) + n
        primal = state.primal()
        margins, objective = problem.evaluate(primal)
        dual = state.dual()
        gap = relative_gap(objective, dual)
        rounded = state.rounding(visits) > tol * objective
        if (gap <= tol and not rounded) or visits >= max_epochs * n:
            epochs = min(-(-visits // n), max_epochs)
            return Solution(*problem.unpack(primal), state.duals, margins, objective, gap, epochs)
        if rounded:
            state, best_dual = _Ascent(problem, state.duals, np.float64, seed), -math.inf
            continue
        state.adapt_delays(progressed=dual > best_dual)
        best_dual = max(best_dual, dual)
        state.unshrink(margins)


class _Ascent:
    """The duals, the weights that they add up to, and the rows that have not been shrunk."""

    def __init__(self, problem: Problem, duals: np.ndarray, dtype: Any, seed: int) -> None:
        self.problem, self.duals = problem, duals
        self.random = np.random.default_rng(seed)
        self.vectors = problem.zeros(dtype)
        self.products = np.full_like(duals, -1)
        self.active, self.shrink_margin = np.arange(len(duals)), _FIRST_SHRINK_MARGIN
        row_cost = problem.rows.lengths.sum() / max(len(duals), 1) + 100
        self.visits_per_call = math.ceil(_VALUES_PER_CALL / row_cost)
        self._find_means()
        self.longest_delays = self.vectors.delays.copy()
        if duals.any():
            restart(problem, self.vectors, duals, self.products)

    def sweep(self, target_gap: float, budget: int) -> int:
        """Sweep until the active rows' relative gap is `target_gap`. Returns the visits made."""
        visits, gap = 0, math.inf
        while visits < budget and gap > (target := target_gap * max(self.dual(), 0.0)):
            stop_if_cancelled()
            # The target is on the safe side, as the dual grows. Early on it is far too safe, so
            # calls start short.
            allowed = min(budget - visits, self.visits_per_call, visits + 1)
            kept, self.shrink_margin, made, gap = _kernels.ascend(
                self.problem.examples,
                self.vectors,
                self.duals,
                self.products,
                self.active,
                self.shrink_margin,
                target,
                allowed,
                int(self.random.integers(2**62)),
            )
            self.active = self.active[:kept]
            visits += made
        check_finite(self.products)
        return visits

    def dual(self) -> float:
        return self.problem.dual(self.duals, self.vectors)

    def primal(self) -> Vectors:
        """The weights that the sweeps score with: the duals' sums plus their lags."""
        problem, v = self.problem, self.vectors
        result, table = problem.zeros(v.weights.dtype), problem.table(v)
        lags = v.lags.reshape(-1, problem.per_slice, 1)
        problem.table(result)[:] = table + lags * table[:, MEAN, None]
        means = np.repeat(v.intercepts[MEAN :: problem.per_slice], problem.per_slice)
        result.intercepts[:] = v.intercepts + v.lags * means
        if not problem.examples.caps[:, 0].any():
            problem.settle_world(result)
        return result

    def unshrink(self, margins: np.ndarray) -> None:
        """Activate the rows that violate their margins, or nearly do."""
        shrink_margin = _UNSHRINK_FACTOR * self.shrink_margin
        can_rise = (self.duals < self.problem.examples.caps) & (margins < 1 + shrink_margin)
        movable = can_rise | ((self.duals > 0) & (margins > 1 - shrink_margin))
        self.active = np.flatnonzero(movable[:, 0] | movable[:, 1])

    def adapt_delays(self, *, progressed: bool) -> None:
        """Win back the delay that sweeps gave up. Without progress, cut it for good instead.

        That tends to plain coordinate ascent, which can't fail to converge.
        """
        delays = self.vectors.delays
        if not progressed:
            self.longest_delays = np.maximum(1 - _DELAY_STEP * (1 - self.longest_delays), 0)
        undelayed = (1 - delays) / (_DELAY_STEP if progressed else 1)
        delays[:] = np.minimum(1 - undelayed, self.longest_delays)

    def rounding(self, visits: int) -> float:
        """A generous estimate of how far float32 weights have put the gap out, in absolute terms.

        Each support vector's margin is rounded, and the weights drift at each step.
        """
        if self.vectors.weights.dtype == np.float64:
            return 0.0
        norm = math.sqrt(2 * self.problem.regulariser(self.vectors))
        costs = self.problem.examples.caps * (self.duals > 0)
        exposure = (costs * np.sqrt(self.products[:, :1])).sum() + norm * math.sqrt(visits)
        return float(np.finfo(np.float32).epsneg) * norm * float(exposure)

    def _find_means(self) -> None:
        """Set each slice's mean direction u, and the share of a step along it that is delayed."""
        problem, v = self.problem, self.vectors
        for k in range(len(problem.offsets)):
            members = np.flatnonzero(problem.slice_of == k)
            sample = self.random.choice(members, min(len(members), _MEAN_SAMPLE), replace=False)
            sums, first = problem.zeros(v.weights.dtype), k * problem.per_slice
            steps = np.tile([1 / len(sample), 0], (len(sample), 1))
            _kernels.add_rows(problem.examples, sums, sample, steps)
            mean, intercept = problem.table(sums)[k, WORLD], sums.intercepts[first + WORLD]
            length = np.sqrt(np.square(mean, dtype=np.float64).sum() + intercept**2)
            if not 0 < length < math.inf:
                continue
            problem.table(v)[k, MEAN] = mean / length
            v.intercepts[first + MEAN] = intercept / length
            _kernels.measure(problem.examples, v, sample, self.products)
            whole, along = self.products[sample, 0].mean(), np.mean(self.products[sample, 1] ** 2)
            undelayed = np.clip(_MEAN_CURVATURE * (whole - along) / along, _LEAST_UNDELAYED, 1)
            v.delays[first : first + problem.per_slice] = 1 - undelayed


def clipped(duals: np.ndarray | None, problem: Problem) -> np.ndarray:
    """A copy of the duals inside the problem's box; zeros for None."""
    caps = problem.examples.caps
    if duals is None:
        return np.zeros_like(caps)
    if np.shape(duals) != caps.shape or not np.isfinite(duals).all():
        raise InputError(f"duals must be finite and of shape {caps.shape}")
    return np.clip(duals, 0, caps, out=np.empty_like(caps))


def restart(problem: Problem, vectors: Vectors, duals: np.ndarray, products: np.ndarray) -> None:
    """Warm start: rebuild `vectors`, which hold only the mean directions, from earlier `duals`.

    Along the rows' mean direction u, the sum of the duals is a small difference between two large
    numbers, so the least change to the duals throws it far off. Left like that, a warm start would
    be slower than a cold one. So the duals may be rescaled, and the lags make up the rest.
    """
    e, support = problem.examples, np.flatnonzero(duals[:, 0] + duals[:, 1])
    _kernels.measure(e, vectors, support, products)
    pulls = e.y * products[:, 1]
    _rebalance(e, duals, pulls)
    problem.add_duals(vectors, duals)
    margins = np.zeros_like(duals)
    _kernels.find_margins(e, vectors, support, margins)
    for column, owners in enumerate((e.world, e.bias)):
        used = np.flatnonzero((duals[:, column] > 0) & (pulls != 0))
        for vector in np.unique(owners[used]):
            own = used[owners[used] == vector]
            lag = _lag(margins[own, column], pulls[own], duals[own, column], e.caps[own, column])
            # β's margins are those of w + Δ, so w's lag is part of theirs.
            vectors.lags[vector] = lag - vectors.lags[e.world[own[0]]]


def _rebalance(e: LabelledRows, duals: np.ndarray, pulls: np.ndarray) -> None:
    """Scale down the heavier class where clipping or eviction has upset the balance.

    At the optimum the regulariser is at most half the duals' sum. A vector whose part along u
    alone breaks that bound is far off, so its duals are scaled until that part is zero.
    """
    for owners, part, weight in ((e.bias, duals[:, 1:], e.inverse_lam), (e.world, duals, 1)):
        amounts = part.sum(axis=1)
        up, down, total = (
            np.bincount(owners, amounts * factor)[owners]
            for factor in (np.maximum(pulls, 0), np.maximum(-pulls, 0), 1)
        )
        heavier = (weight * (up - down) ** 2 > total) & (pulls * (up - down) > 0)
        part[heavier] *= (np.minimum(up, down) / np.maximum(up, down))[heavier, None]


def _lag(margins: np.ndarray, pulls: np.ndarray, duals: np.ndarray, caps: np.ndarray) -> float:
    """The least shift along u at which the rows inside the margin pull as their duals do.

    A shift t adds t times its pull y u·x to a row's margin. At the optimum the answer is zero.
    """
    crossings = (1 - margins) / pulls
    order = np.argsort(crossings)
    crossed = np.append(0, np.cumsum((caps * np.abs(pulls))[order]))
    wanted = (caps * np.maximum(pulls, 0) - duals * pulls).sum()
    ends = np.searchsorted(crossed, wanted + np.array([-1e-9, 1e-9]) * crossed[-1])
    low, high = np.concatenate([[-np.inf], crossings[order], [np.inf]])[ends]
    return float(np.clip(0, low, high))
