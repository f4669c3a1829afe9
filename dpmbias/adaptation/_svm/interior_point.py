"""The ordinary hinge-loss SVM on few features, by an interior-point method.

Classes overlap in a small subspace, and there coordinate ascent needs passes in proportion to C.
This takes some fifteen steps at any C, each with one d × d system per class. PIQP, which knows
nothing of that structure, takes 2 to 8 times as long.

With rows scaled by √C and signed into V, the optimum has w = Vᵀu and Vw − 1 = s − ξ, where
0 ≤ u ≤ 1, the slacks s and ξ are not negative, and s·u = ξ·(1 − u) = 0. Mehrotra's
predictor-corrector steps drive those last products to zero.
"""

from typing import NamedTuple

import numpy as np

_TOLERANCE = 1e-6  # the relative duality gap
_MOST_STEPS = 60
_SHORT_OF_THE_BOUNDARY = 0.99  # the share of the longest feasible step that is taken


class Optima(NamedTuple):
    """Per class: weights (K, d), duals (K, n), the objective and the relative duality gap (K,)."""

    weights: np.ndarray
    duals: np.ndarray
    objectives: np.ndarray
    gaps: np.ndarray


def solve_interior_point(X: np.ndarray, signs: np.ndarray, C: float) -> Optima:
    """Minimise ½‖w‖² + C Σ hinge(y w·x) over rows (n, d), for each row y of `signs` (K, n)."""
    Z = np.sqrt(C) * X
    w = np.zeros((len(signs), Z.shape[1]))
    point = np.full((4, *signs.shape), 0.5)  # u, 1 − u, s and ξ.
    for step in range(_MOST_STEPS + 1):
        margins, pull = signs * (w @ Z.T), (signs * point[0]) @ Z
        primal = np.square(w).sum(axis=1) / 2 + (1 - margins).clip(min=0).sum(axis=1)
        gaps = 1 - (point[0].sum(axis=1) - np.square(pull).sum(axis=1) / 2) / primal
        left = gaps > _TOLERANCE
        if step == _MOST_STEPS or not left.any():
            break
        dw, move = _step(Z, signs[left], point[:, left], margins[left], (pull - w)[left])
        w[left] += dw
        point[:, left] += move
    return Optima(np.sqrt(C) * w, C * point[0], C * primal, gaps)


def _step(
    Z: np.ndarray, signs: np.ndarray, point: np.ndarray, margins: np.ndarray, lag: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The changes to w and to `point`. `lag` is Vᵀu − w."""
    duals, slacks = point[:2], point[2:]
    give = 1 / (slacks / duals).sum(axis=0)
    roots = (Z * np.sqrt(row)[:, None] for row in give)
    systems = np.array([root.T @ root for root in roots]) + np.eye(Z.shape[1])

    def newton(products: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        """The direction that takes s·u and ξ·(1 − u) to `products`."""
        aims = products / duals
        residual = 1 - margins + aims[0] - aims[1]
        dw = np.linalg.solve(systems, ((signs * give * residual) @ Z + lag)[..., None])[..., 0]
        du = give * (residual - signs * (dw @ Z.T))
        change = np.array([du, -du])
        return dw, np.concatenate([change, aims - slacks * (1 + change / duals)])

    def step_to_boundary(move: np.ndarray) -> np.ndarray:
        return 1 / (-move / point).max(axis=(0, 2)).clip(min=1)[:, None]

    def mean_product(at: np.ndarray) -> np.ndarray:
        return (at[:2] * at[2:]).mean(axis=(0, 2))[:, None]

    _, guess = newton(0.0)
    now, hoped = mean_product(point), mean_product(point + step_to_boundary(guess) * guess)
    dw, move = newton(now * (hoped / now) ** 3 - guess[:2] * guess[2:])
    length = _SHORT_OF_THE_BOUNDARY * step_to_boundary(move)
    return length * dw, length * move
