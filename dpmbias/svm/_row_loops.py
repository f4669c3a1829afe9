"""The two loops over a row of features, as LLVM vector code through Numba's extension API.

Plain `njit` loops with fast-math made the solver 1.7 times as slow, on a detector's cache of bytes
and on float32 windows alike: they can't prefetch the next row. Here the order of every sum is
fixed, too. Numba's cache does not notice an edit to this file, so edit _kernels.py with it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

CACHE_LINE = 64  # bytes
_BYTE = ir.IntType(8)
_INT32 = ir.IntType(32)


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
        self.signed = signature.args[0].dtype == types.int8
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
                widen = b.sext if self.signed else b.zext
                x = b.sitofp(widen(x, ir.VectorType(_INT32, lanes)), self.vector(lanes))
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
def row_dots(
    _: Any, values: Any, columns: Any, start: Any, length: Any, weights: Any, at: Any, ahead: Any
) -> Any:
    """The row's product with `weights[a:]` for each a in the tuple `at`, or with itself for None.

    Meanwhile the row that starts at `ahead` is fetched from memory.
    """

    def emit(context: Any, b: Any, signature: Any, arguments: Any) -> Any:
        row = _RowCode(context, b, signature, arguments)
        offsets = cgutils.unpack_tuple(b, arguments[5])
        results = [ir.DoubleType()(0)] * len(at)
        for lanes in row.widths:
            sums = [cgutils.alloca_once_value(b, row.vector(lanes)(None)) for _ in at]
            with row.loop(lanes) as (x, i):
                if lanes > 1:
                    row.prefetch(b.add(arguments[6], i), lanes)
                for kind, offset, total in zip(at, offsets, sums, strict=True):
                    w = x if kind == types.none else row.load_weights(b.add(offset, i), lanes)
                    b.store(row.multiply_add(x, w, b.load(total)), total)
            results = [b.fadd(r, row.total(b.load(s))) for r, s in zip(results, sums, strict=True)]
        return context.make_tuple(b, signature.return_type, results)

    result = types.UniTuple(types.float64, len(at))
    return result(values, columns, start, length, weights, at, ahead), emit


@intrinsic
def add_row(
    _: Any, values: Any, columns: Any, start: Any, length: Any, weights: Any, to: Any, ahead: Any
) -> Any:
    """Add `step` times the row to `weights[a:]`, for each (a, step) in the tuple `to`."""

    def emit(context: Any, b: Any, signature: Any, arguments: Any) -> Any:
        row = _RowCode(context, b, signature, arguments)
        targets = [cgutils.unpack_tuple(b, pair) for pair in cgutils.unpack_tuple(b, arguments[5])]
        for lanes in row.widths:
            steps = [(offset, row.spread(step, lanes)) for offset, step in targets]
            with row.loop(lanes) as (x, i):
                if lanes > 1:
                    row.prefetch(b.add(arguments[6], i), lanes)
                for offset, step in steps:
                    w = row.load_weights(b.add(offset, i), lanes)
                    row.store_weights(row.multiply_add(x, step, w), b.add(offset, i))
        return context.get_dummy_value()

    return types.none(values, columns, start, length, weights, to, ahead), emit
