"""The solver's compiled loops. They release the GIL and check no bounds.

Everything that Numba compiles is in this one file, because its cache doesn't notice edits to
another. The loops over a row are written as LLVM vector code, without fast-math: the order of
every sum is fixed here, so freshly compiled and cached code give the same bits.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from dpmbias.svm._jit import helper, kernel

CACHE_LINE = 64
# Each step goes this far past the best point for its row. Any factor below 2 converges.
_OVERSHOOT = 1.3
# The rate at which a lag is let in, for each step that ends inside the box.
_LEAK = 0.03
_TINY = 1e-150
_BYTE, _INT32 = ir.IntType(8), ir.IntType(32)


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


class _RowCode:
    """Emits the loop over one row. Its arguments are values, columns, start, length, weights."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def data(k: int) -> Any:
            return context.make_array(signature.args[k])(context, builder, arguments[k]).data

        self.builder = builder
        self.start, self.length = arguments[2:4]
        self.values, self.weights = data(0), data(4)
        self.columns = None if signature.args[1] == types.none else data(1)
        self.stored = context.get_data_type(signature.args[0].dtype)
        self.real = context.get_data_type(signature.args[4].dtype)
        self.value_bytes = signature.args[0].dtype.bitwidth // 8
        self.bits = signature.args[4].dtype.bitwidth
        # Four 256-bit registers a step hide the latency of a multiply-add.
        self.widths = (1024 // self.bits, 256 // self.bits, 1) if self.columns is None else (1,)
        self.done = self.length.type(0)

    @contextmanager
    def loop(self, lanes: int) -> Iterator[tuple[Any, Any]]:
        """Go on along the row `lanes` values at a time; gives the values and their position."""
        b, step = self.builder, self.length.type(lanes)
        stop = b.and_(self.length, self.length.type(-lanes))
        with cgutils.for_range_slice(b, self.done, stop, step) as (i, _):
            index = b.add(self.start, i)
            x = self._load(self.values, self.stored, index, lanes)
            if self.stored == _BYTE:
                x = b.sitofp(b.zext(x, ir.VectorType(_INT32, lanes)), self.vector(lanes))
            elif self.stored != self.real:
                x = b.fpext(x, self.vector(lanes))
            if self.columns is not None:
                i = b.sext(b.load(b.gep(self.columns, [index])), i.type)
            yield x, i
        self.done = stop

    def vector(self, lanes: int) -> Any:
        return ir.VectorType(self.real, lanes)

    def load_weights(self, index: Any, lanes: int) -> Any:
        return self._load(self.weights, self.real, index, lanes)

    def store_weights(self, vector: Any, index: Any) -> None:
        address = self.builder.gep(self.weights, [index])
        self.builder.store(vector, self.builder.bitcast(address, vector.type.as_pointer()), align=1)

    def multiply_add(self, a: Any, b: Any, c: Any) -> Any:
        return self._call(f"llvm.fmuladd.v{a.type.count}f{self.bits}", a.type, a, b, c)

    def prefetch(self, index: Any, lanes: int) -> None:
        address = self.builder.bitcast(self.builder.gep(self.values, [index]), _BYTE.as_pointer())
        for line in range(0, lanes * self.value_bytes, CACHE_LINE):
            target = self.builder.gep(address, [_INT32(line)])
            self._call("llvm.prefetch.p0", ir.VoidType(), target, _INT32(0), _INT32(2), _INT32(1))

    def spread(self, number: Any, lanes: int) -> Any:
        b = self.builder
        one = b.insert_element(self.vector(1)(None), b.fptrunc(number, self.real), _INT32(0))
        return self._pick(one, [0] * lanes)

    def total(self, vector: Any) -> Any:
        """The sum of the lanes, as a float64."""
        while (half := vector.type.count // 2) > 0:
            low, high = self._pick(vector, range(half)), self._pick(vector, range(half, 2 * half))
            vector = self.builder.fadd(low, high)
        return self.builder.fpext(self.builder.extract_element(vector, _INT32(0)), ir.DoubleType())

    def _pick(self, vector: Any, lanes: Any) -> Any:
        mask = ir.VectorType(_INT32, len(lanes))(list(lanes))
        return self.builder.shuffle_vector(vector, vector, mask)

    def _load(self, array: Any, element: Any, index: Any, lanes: int) -> Any:
        pointer = ir.VectorType(element, lanes).as_pointer()
        address = self.builder.bitcast(self.builder.gep(array, [index]), pointer)
        return self.builder.load(address, align=1)

    def _call(self, name: str, result: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return self.builder.call(function, arguments)


@intrinsic
def _dots(
    _: Any, values: Any, columns: Any, start: Any, length: Any, weights: Any, at: Any, ahead: Any
) -> Any:
    """The row's product with `weights[a:]` for each a in the tuple `at`, or with itself for None.

    Meanwhile the row that starts at `ahead` is fetched from memory.
    """

    def emit(context: Any, b: Any, signature: Any, arguments: Any) -> Any:
        row = _RowCode(context, b, signature, arguments)
        places = cgutils.unpack_tuple(b, arguments[5])
        results = [ir.DoubleType()(0)] * len(at)
        for lanes in row.widths:
            sums = [cgutils.alloca_once_value(b, row.vector(lanes)(None)) for _ in at]
            with row.loop(lanes) as (x, i):
                if lanes > 1:
                    row.prefetch(b.add(arguments[6], i), lanes)
                for kind, place, total in zip(at, places, sums, strict=True):
                    w = x if kind == types.none else row.load_weights(b.add(place, i), lanes)
                    b.store(row.multiply_add(x, w, b.load(total)), total)
            results = [b.fadd(r, row.total(b.load(s))) for r, s in zip(results, sums, strict=True)]
        return context.make_tuple(b, signature.return_type, results)

    result = types.UniTuple(types.float64, len(at))
    return result(values, columns, start, length, weights, at, ahead), emit


@intrinsic
def _add(
    _: Any, values: Any, columns: Any, start: Any, length: Any, weights: Any, to: Any, ahead: Any
) -> Any:
    """Add `step` times the row to `weights[a:]`, for each (a, step) in the tuple `to`."""

    def emit(context: Any, b: Any, signature: Any, arguments: Any) -> Any:
        row = _RowCode(context, b, signature, arguments)
        targets = [cgutils.unpack_tuple(b, pair) for pair in cgutils.unpack_tuple(b, arguments[5])]
        for lanes in row.widths:
            steps = [(place, row.spread(step, lanes)) for place, step in targets]
            with row.loop(lanes) as (x, i):
                if lanes > 1:
                    row.prefetch(b.add(arguments[6], i), lanes)
                for place, step in steps:
                    w = row.load_weights(b.add(place, i), lanes)
                    row.store_weights(row.multiply_add(x, step, w), b.add(place, i))
        return context.get_dummy_value()

    return types.none(values, columns, start, length, weights, to, ahead), emit


@helper
def _scores(e: LabelledRows, v: Vectors, j: int, ahead: int) -> tuple[float, float]:
    """w·x and Δ·x of row j, lags aside."""
    start, length, world, bias = e.starts[j], e.lengths[j], e.world[j], e.bias[j]
    if e.biased:
        at = (v.at[world], v.at[bias])
        w, delta = _dots(e.values, e.columns, start, length, v.weights, at, ahead)
    else:
        w = _dots(e.values, e.columns, start, length, v.weights, (v.at[world],), ahead)[0]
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
        _add(e.values, e.columns, start, length, v.weights, (to_world,), ahead)
    else:
        _add(e.values, e.columns, start, length, v.weights, (to_world, to_bias), ahead)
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
def _measure(e: LabelledRows, v: Vectors, shapes: np.ndarray, j: int, ahead: int) -> None:
    mean, constant = e.world[j] - 1, e.intercept_feature
    at = (None, v.at[mean])
    xx, ux = _dots(e.values, e.columns, e.starts[j], e.lengths[j], v.weights, at, ahead)
    shapes[j, 0] = e.scale * e.scale * xx + constant * constant
    shapes[j, 1] = e.scale * ux + constant * v.intercepts[mean]


@kernel
def measure(e: LabelledRows, v: Vectors, order: np.ndarray, shapes: np.ndarray) -> None:
    """Put ‖x‖² and u·x of the rows in `order` into `shapes` (n, 2)."""
    for k in range(len(order)):
        _measure(e, v, shapes, order[k], _next_start(e, order, k, len(order)))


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
    shapes: np.ndarray,
    order: np.ndarray,
    reach: float,
    aim: float,
    budget: int,
    random: int,
) -> tuple[int, float, int, float]:
    """Sweep over the rows in `order`, improving each one's α and β with the others fixed.

    `shapes` (n, 2) remembers ‖x‖² and u·x, and is negative until a row's first visit. A row is
    shrunk if its margins are more than `reach` on the side that holds α and β at their bounds;
    the others move to the front of `order`. Stops when their part of the duality gap, as each
    was met, is within `aim`, or after the sweep that uses up `budget` visits.
    Returns how many rows are left, the next reach, the visits made, and that gap.
    """
    n, visits, gap = len(order), 0, np.inf
    while gap > aim and visits < budget:
        for k in range(n - 1):
            random = random * 6364136223846793005 + 1442695040888963407
            other = k + (((random >> 33) & 0x7FFFFFFF) * (n - k) >> 31)
            order[k], order[other] = order[other], order[k]
        kept, moved, gap, distance = 0, 0, 0.0, 0.0
        for k in range(n):
            j, ahead = order[k], _next_start(e, order, k, n)
            world, bias, y = e.world[j], e.bias[j], e.y[j]
            score, bias_score = _scores(e, v, j, ahead)
            if shapes[j, 0] < 0:
                _measure(e, v, shapes, j, ahead)
            along, delay = shapes[j, 1], v.delays[world]
            slope = 1 - y * (score + along * v.lags[world])
            bias_slope = slope - y * (bias_score + along * v.lags[bias])

            alpha, beta, alpha_cap, beta_cap = duals[j, 0], duals[j, 1], e.caps[j, 0], e.caps[j, 1]
            room = (alpha_cap if slope > 0 else 0.0) - alpha
            bias_room = (beta_cap if bias_slope > 0 else 0.0) - beta
            order[kept] = j
            if room == 0 and bias_room == 0:
                near = alpha_cap > 0 and -reach < slope < reach
                kept += near or (beta_cap > 0 and -reach < bias_slope < reach)
                continue
            kept += 1
            moved += 1
            gap += room * slope + bias_room * bias_slope
            violation = slope if room != 0 else bias_slope
            distance += violation if violation > 0 else -violation

            q = (shapes[j, 0] - delay * along * along) / _OVERSHOOT + _TINY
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
        n, reach = kept, distance / (moved + _TINY)
    return n, reach, visits, gap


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
