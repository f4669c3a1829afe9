"""An array in a temporary file, for what is too large to hold of every image."""

import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np
from numpy.typing import DTypeLike

from dpmbias._errors import InputError


class ScratchArray:
    """Rows that threads write and read in runs. A memory map would count as the process's own."""

    def __init__(self, file: IO[bytes], dtype: DTypeLike) -> None:
        self._file = file
        self._dtype = np.dtype(dtype)
        self._lock = threading.Lock()

    def write(self, start: int, rows: np.ndarray) -> None:
        with self._lock:
            self._file.seek(start * self._dtype.itemsize)
            self._file.write(np.ascontiguousarray(rows, self._dtype).data)

    def read(self, start: int, stop: int) -> np.ndarray:
        with self._lock:
            self._file.seek(start * self._dtype.itemsize)
            content = self._file.read((stop - start) * self._dtype.itemsize)
        return np.frombuffer(content, self._dtype)


@contextmanager
def scratch_array(dtype: DTypeLike) -> Iterator[ScratchArray]:
    """The file has no name, so even a killed process leaves nothing behind."""
    try:
        with tempfile.TemporaryFile() as file:
            yield ScratchArray(file, dtype)
    except OSError as error:
        raise InputError(f"no room for a temporary file; set TMPDIR: {error}") from error
