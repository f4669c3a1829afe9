"""Feature vectors on disk, by image content and encoder.

An entry is one file of little-endian float32 values and their CRC-32. It appears by a rename, so
an interrupt or a second process never leaves half of one; a damaged one is computed again.
Caching libraries would store pickles.
"""

import hashlib
import json
import logging
import os
import shutil
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dpmbias._errors import InputError
from dpmbias._files import atomic_write

# The version changes with the layout of an entry, and with any change to what an encoder computes.
_ENTRIES = "features-v1"
_log = logging.getLogger(__name__)
_unwritable: set[Path] = set()


class CacheUsage(NamedTuple):
    """The cache of features on disk.

    Attributes
    ----------
    folder, entries, bytes : where it is, and how many files and bytes it holds.
    """

    folder: Path
    entries: int
    bytes: int


def cache_folder() -> Path:
    root = os.environ.get("DPMBIAS_CACHE") or os.path.join(
        os.environ.get("XDG_CACHE_HOME") or "~/.cache", "dpmbias"
    )
    return Path(os.path.abspath(os.path.expanduser(root)), _ENTRIES)


def cache_usage() -> CacheUsage:
    """Measure the cache: `$DPMBIAS_CACHE`, `$XDG_CACHE_HOME/dpmbias` or `~/.cache/dpmbias`.

    Returns
    -------
    CacheUsage
    """
    folder, entries, size = cache_folder(), 0, 0
    for path in folder.glob("*/*.f32"):
        with suppress(OSError):
            size += path.stat().st_size
            entries += 1
    return CacheUsage(folder, entries, size)


def clear_cache() -> CacheUsage:
    """Delete the cached features, and nothing else.

    Returns
    -------
    CacheUsage : what there was.
    """
    usage = cache_usage()
    for subfolder in usage.folder.glob("*/"):
        shutil.rmtree(subfolder, ignore_errors=True)
    if usage.entries and cache_usage().entries >= usage.entries:
        raise InputError(f"{usage.folder}: its files can't be deleted; check their permissions")
    return usage


def digest(*parts: object) -> str:
    """A name for arrays and JSON values."""
    plain = [
        [part.shape, hashlib.sha256(np.ascontiguousarray(part).data).hexdigest()]
        if isinstance(part, np.ndarray)
        else part
        for part in parts
    ]
    return hashlib.sha256(json.dumps(plain).encode()).hexdigest()[:32]


def cached_vector(
    subfolder: str, key: str | None, length: int, compute: Callable[[], np.ndarray | None]
) -> np.ndarray | None:
    """The stored float32 (length,) vector; else `compute()`, then stored. No key, no cache."""
    if key is None:
        return compute()
    path = cache_folder() / subfolder / f"{key}.f32"
    vector = _load(path, length)
    if vector is None and (vector := compute()) is not None:
        _store(path, vector)
    return vector


def _load(path: Path, length: int) -> np.ndarray | None:
    try:
        with open(path, "rb") as file:
            values, checksum = file.read(4 * length), file.read(5)
    except OSError:
        return None
    return np.frombuffer(values, "<f4").astype(np.float32) if checksum == _crc(values) else None


def _store(path: Path, vector: np.ndarray) -> None:
    """This does not wait for the disk: the checksum covers a power cut."""
    values = vector.astype("<f4").tobytes()
    try:
        with atomic_write(path, sync=False) as file:
            file.write(values + _crc(values))
    except (InputError, OSError) as error:
        if (folder := cache_folder()) not in _unwritable:
            _unwritable.add(folder)
            _log.warning("features are not cached (set DPMBIAS_CACHE to move the cache): %s", error)


def _crc(values: bytes) -> bytes:
    return zlib.crc32(values).to_bytes(4, "little")
