"""What OpenCV does not tell of an MP4 or QuickTime file: whether it is whole, and mirrored.

Such a file is a tree of atoms, each a size, a four-letter type and a content (ISO 14496-12).
"""

import os
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from dpmbias._files import PathLike

_HANDLER_OFFSET = 8  # bytes before a track's type, in its "hdlr"
_MATRIX_FROM_END = 44  # bytes of a "tkhd": the display matrix, then the width and the height


class _Atom(NamedTuple):
    """An atom's type, and the offsets at which its content starts and ends."""

    type: bytes
    start: int
    end: int


def is_complete(path: PathLike) -> bool:
    """Whether the file ends with the whole of its index, which a writer adds last."""
    with open(path, "rb") as file:
        root = _root(file)
        return any(atom.end == root.end for atom in _find(file, root, b"moov"))


def is_mirrored(path: PathLike) -> bool:
    """Whether a player shows the first video track mirrored. Any other kind of file is not."""
    with open(path, "rb") as file:
        for track in _find(file, _root(file), b"moov", b"trak"):
            handlers = _find(file, track, b"mdia", b"hdlr")
            if any(_read(file, atom.start + _HANDLER_OFFSET, 4) == b"vide" for atom in handlers):
                return any(_determinant(file, atom) < 0 for atom in _find(file, track, b"tkhd"))
    return False


def _determinant(file: BinaryIO, header: _Atom) -> int:
    if header.end - header.start < _MATRIX_FROM_END:
        return 0
    a, b, _, c, d = struct.unpack(">5i", _read(file, header.end - _MATRIX_FROM_END, 20))
    return a * d - b * c


def _root(file: BinaryIO) -> _Atom:
    return _Atom(b"", 0, file.seek(0, os.SEEK_END))


def _find(file: BinaryIO, parent: _Atom, wanted: bytes, *below: bytes) -> Iterator[_Atom]:
    """The atoms at this path of types."""
    for atom in _children(file, parent):
        if atom.type == wanted:
            yield from _find(file, atom, *below) if below else [atom]


def _children(file: BinaryIO, parent: _Atom) -> Iterator[_Atom]:
    """The atoms within one, up to the first that does not fit in it."""
    offset = parent.start
    while offset + 8 <= parent.end:
        head = _read(file, offset, 16)
        size, start = int.from_bytes(head[:4]), offset + 8
        if size == 1:  # A size of 64 bits follows the type.
            size, start = int.from_bytes(head[8:]), offset + 16
        if not start <= offset + size <= parent.end:
            return
        offset += size
        yield _Atom(head[4:8], start, offset)


def _read(file: BinaryIO, offset: int, count: int) -> bytes:
    file.seek(offset)
    return file.read(count)
