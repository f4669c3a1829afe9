"""MATLAB files of versions 5 to 7: numbers, text, cells and structs.

SciPy's reader allocates whatever size a file declares, and one changed byte can crash its process.
This one checks every size against the bytes that are there.
"""

import itertools
import math
import struct
import zlib
from collections.abc import Container, Iterator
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
_NUMERIC = range(6, 16)
_HEADER_BYTES = 128
_OVER_LIMIT = f"it unpacks to more than the limit of {MAX_MAT_BYTES >> 20} MB"


def read_mat(path: str, *, wanted: Container[str] | None = None) -> dict[str, Any]:
    """Variables by name: arrays, strings, lists for cells, and lists of dicts for structs."""
    data = read_bytes(path, limit=MAX_MAT_BYTES)
    order = {b"\0\1IM": "<", b"\1\0MI": ">"}.get(data[124:_HEADER_BYTES])
    if order is None:
        raise InputError(f"{path}: is not a MATLAB file of version 5 to 7; save it with -v7")
    try:
        return dict(_Parser(order, wanted).variables(memoryview(data)[_HEADER_BYTES:]))
    except (ValueError, LookupError, struct.error, zlib.error) as error:
        raise InputError(f"{path}: can't be read as a MATLAB file: {error}") from error


class _Parser:
    def __init__(self, order: str, wanted: Container[str] | None) -> None:
        self._wanted = wanted
        self._order = order
        self._budget = MAX_MAT_BYTES

    def variables(self, data: memoryview) -> Iterator[tuple[str, Any]]:
        for kind, body in self._elements(data):
            if kind == _COMPRESSED:
                kind, body = self._inflate(body)
            if kind == _MATRIX and body:
                _, _, (_, packed_name) = itertools.islice(self._elements(body), 3)
                name = bytes(packed_name).decode("latin-1")
                if self._wanted is None or name in self._wanted:
                    yield name, self._matrix(body, depth=0)

    def _inflate(self, packed: memoryview) -> tuple[int, memoryview]:
        stream = zlib.decompressobj()
        kind, size = struct.unpack(self._order + "II", stream.decompress(packed, 8))
        self._budget -= size
        if self._budget < 0:
            raise ValueError(_OVER_LIMIT)
        body = stream.decompress(stream.unconsumed_tail, size + 1)
        if len(body) != size or not stream.eof:
            raise ValueError("a variable does not have the size that it declares")
        return kind, memoryview(body)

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
        elif kind == _CHAR:
            value = self._text(*parts[0]) if parts else ""
        elif kind == _CELL:
            value = [self._matrix(body, depth=depth + 1) for _, body in parts]
        elif kind == _STRUCT:
            value = self._structs(parts, math.prod(shape), depth)
        return value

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
