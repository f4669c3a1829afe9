"""The solver's compiled loops. They release the GIL and check no bounds."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np

from dpmbias.svm._row_loops import add_row, row_dots

# Each step goes this far past the best point for its row. Any factor below 2 converges.
_OVER_RELAXATION = 1.3
# The rate at which a lag is let in, for each step that ends inside the box.
_LEAK = 0.03
_TINY = 1e-150  # keeps a divisor above zero


helper = numba.njit(error_model="numpy", forceinline=True)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile at first use, and keep the code on disk."""
    try:
        return numba.njit(function, nogil=True, error_model="numpy", cache=True)
    except RuntimeError:  # There is nowhere to write it.
        return numba.njit(function, nogil=True, error_model="numpy")


class LabelledRows(NamedTuple):
    """`Rows` with their labels. Vectors are numbered: see `Vectors`."""

    values: np.ndarray
    columns: np.ndarray | None
    starts: np.ndarray
    lengths: np.ndarray
    scale: float
    intercept_feature: float
    y: np.ndarray
    world: np.ndarray  # (n,) the number of the row's w; its mean direction is the one before
    bias: np.ndarray  # (n,) the number of the row's Δ
    inverse_lam: np.ndarray  # (n,)
    caps: np.ndarray  # (n, 2) the upper bounds of α and β
    biased: bool  # whether any β can be above zero


class Vectors(NamedTuple):
    """For each slice of the weights: its rows' mean direction u, its w, and each dataset's Δ.

    Vector k is `weights[at[k]:]` with `intercepts[k]`. The solver scores with that plus
    `lags[k]` times u: of a step along u, the share `delays[k]` is held back and let in slowly.
    """

    weights: np.ndarray
    at: np.ndarray
    intercepts: np.ndarray
    lags: np.ndarray
    delays: np.ndarray
    penalties: np.ndarray  # each vector's weight in the regulariser: 0, 1 or λ


@helper
def _scores(e: LabelledRows, v: Vectors, j: int, ahead: int) -> tuple[float, float]:
    """w·x and Δ·x of row j, lags aside."""
    start, length, world, bias = e.starts[j], e.lengths[j], e.world[j], e.bias[j]
    if e.biased:
        at = (v.at[world], v.at[bias])
        w, delta = row_dots(e.values, e.columns, start, length, v.weights, at, ahead)
    else:
        w = row_dots(e.values, e.columns, start, length, v.weights, (v.at[world],), ahead)[0]
        delta = 0.0
    return (
        e.scale * w + e.intercept_feature * v.intercepts[world],
        e.scale * delta + e.intercept_feature * v.intercepts[bias],
    )


@helper
def _move(e: LabelledRows, v: Vectors, j: int, step: float, bias_step: float, ahead: int) -> None:
    """Add multiples of row j to its w and its Δ."""
    start, length, world, bias = e.starts[j], e.lengths[j], e.world[j], e.bias[j]
    to_world, to_bias = (v.at[world], e.scale * step), (v.at[bias], e.scale * bias_step)
    if bias_step == 0:
        add_row(e.values, e.columns, start, length, v.weights, (to_world,), ahead)
    else:
        add_row(e.values, e.columns, start, length, v.weights, (to_world, to_bias), ahead)
    v.intercepts[world] += e.intercept_feature * step
    v.intercepts[bias] += e.intercept_feature * bias_step


@helper
def _next_start(e: LabelledRows, order: np.ndarray, k: int, n: int) -> int:
    return e.starts[order[k + 1 if k + 1 < n else k]]


@helper
def _clip(value: float, cap: float) -> float:
    return cap if value > cap else value if value > 0 else 0.0


@kernel
def add_rows(e: LabelledRows, v: Vectors, order: np.ndarray, steps: np.ndarray) -> None:
    """Add `steps[k, 0]` times row `order[k]` to its w, and `steps[k, 1]` times it to its Δ."""
    n = len(order)
    for k in range(n):
        ahead = _next_start(e, order, k, n)
        _move(e, v, order[k], steps[k, 0], steps[k, 1], ahead)


@kernel
def find_margins(e: LabelledRows, v: Vectors, order: np.ndarray, margins: np.ndarray) -> None:
    """Put y w·x and y (w + Δ)·x of the rows in `order`, lags aside, into `margins` (n, 2)."""
    for k in range(len(order)):
        j = order[k]
        score, bias_score = _scores(e, v, j, _next_start(e, order, k, len(order)))
        margins[j, 0] = e.y[j] * score
        margins[j, 1] = e.y[j] * (score + bias_score)


@helper
def _measure(e: LabelledRows, v: Vectors, products: np.ndarray, j: int, ahead: int) -> None:
    mean, constant = e.world[j] - 1, e.intercept_feature
    at = (None, v.at[mean])
    xx, ux = row_dots(e.values, e.columns, e.starts[j], e.lengths[j], v.weights, at, ahead)
    products[j, 0] = e.scale * e.scale * xx + constant * constant
    products[j, 1] = e.scale * ux + constant * v.intercepts[mean]


@kernel
def measure(e: LabelledRows, v: Vectors, order: np.ndarray, products: np.ndarray) -> None:
    """Put ‖x‖² and u·x of the rows in `order` into `products` (n, 2)."""
    for k in range(len(order)):
        _measure(e, v, products, order[k], _next_start(e, order, k, len(order)))


@helper
def _best_pair(
    e: LabelledRows, j: int, alpha: float, beta: float, slope: float, bias_slope: float, q: float
) -> tuple[float, float]:
    """Maximise the dual over row j's box, where its Hessian is -q [[1, 1], [1, 1 + 1/λ]].

    First α is left unbounded. If that takes it out of the box, it belongs on that bound.
    """
    new_beta = _clip(beta + (bias_slope - slope) / (q * e.inverse_lam[j]), e.caps[j, 1])
    free_alpha = alpha + slope / q - (new_beta - beta)
    new_alpha = _clip(free_alpha, e.caps[j, 0])
    if new_alpha != free_alpha:
        pull = bias_slope / q - (new_alpha - alpha)
        new_beta = _clip(beta + pull / (1 + e.inverse_lam[j]), e.caps[j, 1])
    return new_alpha, new_beta


@helper
def _let_lags_in(v: Vectors, rows_gap: float) -> float:
    """End a sweep, and return the lags' part of the gap. If it is the larger, delay less."""
    lags_gap = 0.0
    for k in range(len(v.lags)):
        v.lags[k] *= v.delays[k]
        lags_gap += v.penalties[k] * v.lags[k] * v.lags[k] / 2
    if lags_gap > rows_gap:
        for k in range(len(v.lags)):
            v.delays[k] *= v.delays[k]
    return lags_gap


@kernel
def ascend(
    e: LabelledRows,
    v: Vectors,
    duals: np.ndarray,
    products: np.ndarray,
    order: np.ndarray,
    shrink_margin: float,
    target_gap: float,
    budget: int,
    random: int,
) -> tuple[int, float, int, float]:
    """Sweep over the rows in `order`, improving each one's α and β with the others fixed.

    `products` (n, 2) remembers ‖x‖² and u·x, and is negative until a row's first visit. Shrinking
    is as in LIBLINEAR: a row leaves `order` if its α and β are at their bounds, and held there by
    more than `shrink_margin`. Stops when the remaining rows' part of the duality gap is within
    `target_gap`, or after the sweep that uses up `budget` visits.

    Returns how many rows are left, the next `shrink_margin`, the visits made, and that gap.
    """
    n, visits, gap = len(order), 0, np.inf
    while gap > target_gap and visits < budget:
        for k in range(n - 1):
            random = random * 6364136223846793005 + 1442695040888963407
            other = k + (((random >> 33) & 0x7FFFFFFF) * (n - k) >> 31)
            order[k], order[other] = order[other], order[k]
        kept, moved, gap, distance = 0, 0, 0.0, 0.0
        for k in range(n):
            j, ahead = order[k], _next_start(e, order, k, n)
            world, bias, y = e.world[j], e.bias[j], e.y[j]
            score, bias_score = _scores(e, v, j, ahead)
            if products[j, 0] < 0:
                _measure(e, v, products, j, ahead)
            along, delay = products[j, 1], v.delays[world]
            slope = 1 - y * (score + along * v.lags[world])
            bias_slope = slope - y * (bias_score + along * v.lags[bias])

            alpha, beta, alpha_cap, beta_cap = duals[j, 0], duals[j, 1], e.caps[j, 0], e.caps[j, 1]
            room = (alpha_cap if slope > 0 else 0.0) - alpha
            bias_room = (beta_cap if bias_slope > 0 else 0.0) - beta
            order[kept] = j
            if room == 0 and bias_room == 0:
                near = alpha_cap > 0 and -shrink_margin < slope < shrink_margin
                kept += near or (beta_cap > 0 and -shrink_margin < bias_slope < shrink_margin)
                continue
            kept += 1
            moved += 1
            gap += room * slope + bias_room * bias_slope
            violation = slope if room != 0 else bias_slope
            distance += violation if violation > 0 else -violation

            q = (products[j, 0] - delay * along * along) / _OVER_RELAXATION + _TINY
            new_alpha, new_beta = _best_pair(e, j, alpha, beta, slope, bias_slope, q)
            duals[j, 0], duals[j, 1] = new_alpha, new_beta
            step = y * ((new_alpha - alpha) + (new_beta - beta))
            bias_step = y * (new_beta - beta) * e.inverse_lam[j]
            _move(e, v, j, step, bias_step, ahead)
            v.lags[world] -= delay * along * step
            v.lags[bias] -= delay * along * bias_step
            if 0 < new_beta < beta_cap:
                v.lags[bias] *= 1 - _LEAK * (1 - delay)
            if 0 < new_alpha < alpha_cap or 0 < new_beta < beta_cap:
                v.lags[world] *= 1 - _LEAK * (1 - delay)
        gap += _let_lags_in(v, gap)
        visits += n + 1
        n, shrink_margin = kept, distance / (moved + _TINY)
    return n, shrink_margin, visits, gap


@kernel
def descend(
    e: LabelledRows,
    v: Vectors,
    order: np.ndarray,
    rates: np.ndarray,
    shrinkage: np.ndarray,
    violations: np.ndarray,
) -> None:
    """Take a subgradient step of size `rates[k]` on the loss of each row `order[k]`.

    The regulariser's steps are not stored: at step k, w and Δ are what `v` holds times
    `shrinkage[k]` (2,). `violations` (n, 2) counts the visits on which each hinge was active.
    """
    n = len(order)
    for k in range(n):
        j, ahead = order[k], _next_start(e, order, k, n)
        score, bias_score = _scores(e, v, j, ahead)
        margin = e.y[j] * score * shrinkage[k, 0]
        violated = margin < 1
        bias_violated = margin + e.y[j] * bias_score * shrinkage[k, 1] < 1
        violations[j, 0] += violated
        violations[j, 1] += bias_violated
        bias_step = rates[k] * e.y[j] * e.caps[j, 1] * bias_violated
        step = rates[k] * e.y[j] * e.caps[j, 0] * violated + bias_step
        if step != 0:
            _move(e, v, j, step / shrinkage[k + 1, 0], bias_step / shrinkage[k + 1, 1], ahead)
