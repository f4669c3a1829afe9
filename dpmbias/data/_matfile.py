"""MATLAB files of versions 5 to 7: numbers, sparse matrices, text, cells and structs.

SciPy's reader allocates whatever size a file declares, and one changed byte can crash its process.
This one checks every size against the bytes that are there.
"""

import itertools
import math
import struct
import zlib
from collections.abc import Container, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from dpmbias._errors import InputError
from dpmbias.data._parsers import MAX_MAT_BYTES, MAX_NESTING, read_bytes

_NUMBER_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8"}
_NUMBER_TYPES |= {12: "i8", 13: "u8"}
# Types of data elements.
_MATRIX = 14
_COMPRESSED = 15
_UTF8 = 16
# Classes of arrays.
_CELL = 1
_STRUCT = 2
_CHAR = 4
_SPARSE = 5
_NUMERIC = range(6, 16)
_HEADER_BYTES = 128
_NAME_BYTES = 512  # at the start of a variable, which hold its flags, shape and name


def read_mat(
    path: str, *, wanted: Container[str] | None = None, limit: int = MAX_MAT_BYTES
) -> dict[str, Any]:
    """Variables by name: arrays, strings, lists for cells, and lists of dicts for structs.

    The file, and the variables once unpacked, may take `limit` bytes.
    """
    with _opened(path, limit) as (parser, data):
        return dict(parser.variables(data, wanted))


def mat_names(path: str, *, limit: int = MAX_MAT_BYTES) -> list[str]:
    """The names of a file's variables, none of which is unpacked."""
    with _opened(path, limit) as (parser, data):
        return [name for name, _, _ in parser.named_elements(data)]


@contextmanager
def _opened(path: str, limit: int) -> Iterator[tuple["_Parser", memoryview]]:
    data = read_bytes(path, limit=limit)
    order = {b"\0\1IM": "<", b"\1\0MI": ">"}.get(data[124:_HEADER_BYTES])
    if order is None:
        raise InputError(f"{path}: is not a MATLAB file of version 5 to 7; save it with -v7")
    try:
        yield _Parser(order, limit), memoryview(data)[_HEADER_BYTES:]
    except (ValueError, LookupError, struct.error, zlib.error) as error:
        raise InputError(f"{path}: can't be read as a MATLAB file: {error}") from error


class _Parser:
    def __init__(self, order: str, limit: int) -> None:
        self._order = order
        self._limit = limit
        self._unpacked = 0  # bytes

    def variables(
        self, data: memoryview, wanted: Container[str] | None
    ) -> Iterator[tuple[str, Any]]:
        for name, kind, body in self.named_elements(data):
            if wanted is None or name in wanted:
                matrix = self._inflate(body) if kind == _COMPRESSED else body
                yield name, self._matrix(matrix, depth=0)

    def named_elements(self, data: memoryview) -> Iterator[tuple[str, int, memoryview]]:
        """Each variable's name, and its element as it is stored."""
        for kind, body in self._elements(data):
            inner, start = kind, body
            if kind == _COMPRESSED:
                head = zlib.decompressobj().decompress(body, _NAME_BYTES)
                inner, size = struct.unpack_from(self._order + "II", head)
                self._check_size(size)
                start = memoryview(head)[8:]
            if inner == _MATRIX and start:
                _, _, (_, name) = itertools.islice(self._elements(start), 3)
                yield bytes(name).decode("latin-1"), kind, body

    def _check_size(self, size: int) -> None:
        if size > self._limit:
            raise ValueError(f"it unpacks to more than the limit of {self._limit >> 20} MB")

    def _allow(self, size: int) -> None:
        self._unpacked += size
        self._check_size(self._unpacked)

    def _inflate(self, packed: memoryview) -> memoryview:
        stream = zlib.decompressobj()
        _, size = struct.unpack(self._order + "II", stream.decompress(packed, 8))
        self._allow(size)
        body = stream.decompress(stream.unconsumed_tail, size + 1)
        if len(body) != size or not stream.eof:
            raise ValueError("a variable does not have the size that it declares")
        return memoryview(body)

    def _elements(self, data: memoryview) -> Iterator[tuple[int, memoryview]]:
        at = 0
        while at + 8 <= len(data):
            kind, size = struct.unpack_from(self._order + "II", data, at)
            if not kind:
                raise ValueError("an element has no type")
            if kind >> 16:  # Up to four bytes share the tag's place.
                yield kind & 0xFFFF, data[at + 4 : at + 4 + min(kind >> 16, 4)]
                at += 8
                continue
            if size > len(data) - at - 8:
                raise ValueError(f"an element declares {size} bytes, more than the file holds")
            yield kind, data[at + 8 : at + 8 + size]
            at += 8 + size + (0 if kind == _COMPRESSED else -size % 8)

    def _numbers(self, kind: int, body: memoryview) -> np.ndarray:
        if kind not in _NUMBER_TYPES:
            raise ValueError(f"numbers have the unknown type {kind}")
        return np.frombuffer(body, self._order + _NUMBER_TYPES[kind])

    def _matrix(self, data: memoryview, *, depth: int) -> Any:
        if depth > MAX_NESTING:
            raise ValueError(f"it is nested deeper than the limit of {MAX_NESTING} levels")
        if not data:
            return np.empty(0)
        flags, dimensions, _, *parts = self._elements(data)
        kind = struct.unpack_from(self._order + "I", flags[1])[0] & 0xFF
        shape = np.frombuffer(dimensions[1], self._order + "i4")[:32].tolist()
        value: Any = None
        if kind in _NUMERIC:
            value = self._numbers(*parts[0]).reshape(shape, order="F")
        elif kind == _SPARSE:
            value = self._dense(parts, shape)
        elif kind == _CHAR:
            value = self._text(*parts[0]) if parts else ""
        elif kind == _CELL:
            value = [self._matrix(body, depth=depth + 1) for _, body in parts]
        elif kind == _STRUCT:
            value = self._structs(parts, math.prod(shape), depth)
        return value

    def _dense(self, parts: list[tuple[int, memoryview]], shape: list[int]) -> np.ndarray:
        """A sparse matrix, which is stored column by column, with its zeros."""
        rows, starts, values = (self._numbers(*part) for part in parts[:3])
        if {rows.dtype.kind, starts.dtype.kind} != {"i"} or len(starts) != shape[1] + 1:
            raise ValueError("a sparse matrix does not have the columns that it declares")
        count = int(starts[-1])
        if starts[0] or (starts[1:] < starts[:-1]).any() or count > len(values) or (rows < 0).any():
            raise ValueError("a sparse matrix lists entries that it does not hold")
        self._allow(abs(math.prod(shape)) * values.itemsize)
        dense = np.zeros(shape, values.dtype)
        dense[rows[:count], np.repeat(np.arange(shape[1]), np.diff(starts))] = values[:count]
        return dense

    def _text(self, kind: int, body: memoryview) -> str:
        wide = "utf-16-le" if self._order == "<" else "utf-16-be"
        return bytes(body).decode("utf-8" if kind in (1, 2, _UTF8) else wide, errors="replace")

    def _structs(self, parts: list[tuple[int, memoryview]], count: int, depth: int) -> list[dict]:
        (width,) = struct.unpack(self._order + "I", parts[0][1])
        packed = bytes(parts[1][1]).decode("latin-1")
        names = [
            packed[at : at + width].partition("\0")[0] for at in range(0, len(packed), width or 1)
        ]
        if len(parts) - 2 != count * len(names):
            raise ValueError(f"a struct declares {count} entries, but holds another number")
        values = [self._matrix(body, depth=depth + 1) for _, body in parts[2:]]
        starts = range(0, len(values), len(names) or 1)
        return [dict(zip(names, values[at : at + len(names)], strict=True)) for at in starts]
