"""The container of stored models: an .npz of plain arrays with a JSON header. No pickle.

docs/models.md describes the format and its limits.
"""

import json
import math
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib import format as npy

from dpmbias._errors import InputError
from dpmbias._files import PathLike, atomic_write, strict_json
from dpmbias._version import __version__

FORMAT_VERSION = 3
MAX_BYTES = 2 << 30
MAX_HEADER_BYTES = 64 << 20
MAX_ARRAYS = 1000
_HEADER = "header"


@dataclass(frozen=True)
class ModelFile:
    """What a model file holds. `header` has at least `format_version` and `task`."""

    header: dict[str, Any]
    arrays: dict[str, np.ndarray]

    def array(self, name: str, shape: tuple[int | None, ...], kind: str = "f") -> np.ndarray:
        """A finite array of that shape (None is any length) and dtype kind, or ValueError."""
        array = self.arrays[name]
        fits = array.ndim == len(shape) and all(
            wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=True)
        )
        if not fits or array.dtype.kind != kind:
            raise ValueError(f"{name!r} has shape {array.shape} and type {array.dtype}")
        if not np.isfinite(array).all():
            raise ValueError(f"{name!r} holds values that are not finite")
        return array


def write_model(
    path: PathLike, task: str, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> None:
    """Write atomically, to exactly `path`. Equal models give equal bytes."""
    stamp = {"format": "dpmbias", "format_version": FORMAT_VERSION, "written_by": __version__}
    text = strict_json({**stamp, "task": task, **header})
    members: dict[str, Any] = {_HEADER: np.frombuffer(text.encode(), np.uint8), **arrays}
    with atomic_write(path, kind="model") as file:
        np.savez_compressed(file, **members)


@contextmanager
def read_model(path: PathLike) -> Iterator[ModelFile]:
    """Read a model file. A missing or ill-typed field, met inside the block, means damage."""
    try:
        with open(path, "rb") as file:
            if file.read(2) != b"PK":
                raise _Refusal("not a dpmbias model: it is not an .npz file")
            with zipfile.ZipFile(file) as archive:
                stored = _read_archive(archive)
        yield stored
    except _Refusal as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: can't read the model: {error.strerror or error}") from error
    except KeyError as error:
        raise InputError(f"{path}: damaged model file: {error} is missing") from error
    except _DAMAGE as error:
        raise InputError(f"{path}: damaged model file: {error}") from error


class _Refusal(Exception):
    """The file is whole, but foreign, too new or past a limit."""


_DAMAGED_ARCHIVE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, SyntaxError)
_DAMAGE = (*_DAMAGED_ARCHIVE, ValueError, TypeError, AttributeError, IndexError, ArithmeticError)


def _read_archive(archive: zipfile.ZipFile) -> ModelFile:
    entries = {entry.filename.removesuffix(".npy"): entry for entry in archive.infolist()}
    if _HEADER not in entries:
        raise _Refusal("not a dpmbias model: it has no header")
    if len(entries) > MAX_ARRAYS or sum(e.file_size for e in entries.values()) > MAX_BYTES:
        raise _Refusal(f"past the limit of {MAX_ARRAYS} arrays and {MAX_BYTES >> 30} GiB unpacked")
    if entries[_HEADER].file_size > MAX_HEADER_BYTES:
        raise _Refusal(f"its header is past the limit of {MAX_HEADER_BYTES >> 20} MiB")
    header = json.loads(_read_array(archive, entries.pop(_HEADER)).tobytes())
    if not isinstance(header, dict) or header.get("format") != "dpmbias":
        raise _Refusal("not a dpmbias model: its header is another program's")
    if header["format_version"] not in range(1, FORMAT_VERSION + 1):
        raise _Refusal(
            f"has format version {header['format_version']!r}, and this dpmbias reads up to "
            f"{FORMAT_VERSION}; upgrade dpmbias"
        )
    return ModelFile(header, {name: _read_array(archive, entry) for name, entry in entries.items()})


def _read_array(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> np.ndarray:
    """Read one array, trusting the size that it declares only if the bytes are there."""
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{entry.filename} has an unknown compression")
    with archive.open(entry) as member:
        if npy.read_magic(member) != (1, 0):
            raise ValueError(f"{entry.filename} has an unknown array format")
        try:
            shape, fortran, dtype = npy.read_array_header_1_0(member)
        except Exception as error:  # NumPy lets its tokenizer's errors through.
            raise ValueError(f"{entry.filename} has an unreadable header") from error
        if dtype.kind not in "biuf":
            raise ValueError(f"{entry.filename} holds {dtype}, not numbers")
        size = math.prod(shape) * dtype.itemsize
        if size != entry.file_size - member.tell():
            raise ValueError(f"{entry.filename} declares shape {shape}, which is not its size")
        values = np.frombuffer(member.read(size), dtype)
    values = values.reshape(shape, order="F" if fortran else "C")
    return values.astype(dtype.newbyteorder("="), order="C")
