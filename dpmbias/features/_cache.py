"""Feature vectors and feature maps on disk, by image content and by what computed them.

An entry is one file of bytes and their CRC-32. It appears by a rename, so an interrupt or a second
process never leaves half of one; a damaged one is computed again. Caching libraries would store
pickles.
"""

import hashlib
import json
import logging
import os
import threading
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
_LIMIT_VARIABLE = "DPMBIAS_CACHE_GB"
_USUAL_LIMIT_GB = 20
_KEPT_SHARE = 0.9  # Dropping a tenth at once makes the next look at every entry rare.
_unwritable: set[Path] = set()
_used: dict[Path, int] = {}  # bytes, as last counted plus what this process has added
_counting = threading.Lock()


class CacheUsage(NamedTuple):
    """The cache of features on disk.

    Attributes
    ----------
    folder : Path
        Where it is.
    entries, bytes : int
        How many files and bytes it holds.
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
        Its folder and size.
    """
    entries = _entries()
    return CacheUsage(cache_folder(), len(entries), sum(size for _, size, _ in entries))


def _entries() -> list[tuple[int, int, Path]]:
    """When each entry was last used, its bytes and its path."""
    found = []
    for path in cache_folder().glob("*/*"):
        with suppress(OSError):
            if path.suffix in (".f32", ".map", ".db"):
                status = path.stat()
                found.append((status.st_mtime_ns, status.st_size, path))
    return found


def cache_limit() -> int:
    """The most bytes to keep."""
    text = os.environ.get(_LIMIT_VARIABLE) or _USUAL_LIMIT_GB
    with suppress(ValueError, OverflowError):
        if float(text) > 0:
            return int(float(text) * 1e9)
    raise InputError(f"{_LIMIT_VARIABLE} must be a number of gigabytes above 0, not {text!r}")


def clear_cache() -> CacheUsage:
    """Delete the cached features, and nothing else.

    Returns
    -------
    CacheUsage
        What there was.
    """
    usage = cache_usage()
    drafts = usage.folder.glob("*/.dpmbias-*.tmp")
    for path in [*(path for _, _, path in _entries()), *drafts]:
        with suppress(OSError):
            path.unlink()
            path.parent.rmdir()  # This succeeds with its last file.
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
    if (content := load_entry(subfolder, f"{key}.f32")) and len(content) == 4 * length:
        return np.frombuffer(content, "<f4").astype(np.float32)
    if (vector := compute()) is not None:
        store_entry(subfolder, f"{key}.f32", vector.astype("<f4").tobytes())
    return vector


def entry_size(subfolder: str, name: str) -> int:
    """The bytes that an entry takes, or 0. Asking counts as a use."""
    path = cache_folder() / subfolder / name
    with suppress(OSError):
        os.utime(path)
    try:
        return path.stat().st_size
    except OSError:
        return 0


def load_entry(subfolder: str, name: str) -> memoryview | None:
    try:
        with open(cache_folder() / subfolder / name, "rb") as file:
            content = memoryview(file.read(entry_size(subfolder, name)))
    except OSError:
        return None
    return content[:-4] if content[-4:] == _crc(content[:-4]) else None


def store_entry(subfolder: str, name: str, content: bytes) -> None:
    """This does not wait for the disk: the checksum covers a power cut."""
    cache_limit()  # A bad setting is refused before anything is written.
    try:
        with atomic_write(cache_folder() / subfolder / name, kind=None, sync=False) as file:
            file.write(content + _crc(content))
    except (InputError, OSError) as error:
        warn_unwritable(error)
        return
    count_stored(len(content) + 4)


def warn_unwritable(cause: object) -> None:
    if (folder := cache_folder()) not in _unwritable:
        _unwritable.add(folder)
        _log.warning("features are not cached (set DPMBIAS_CACHE to move the cache): %s", cause)


def count_stored(added: int) -> None:
    """Note that the cache has grown by so many bytes, and keep it within its limit."""
    folder, limit = cache_folder(), cache_limit()
    with _counting:
        _used[folder] = _used[folder] + added if folder in _used else cache_usage().bytes
        if _used[folder] > limit:
            _used[folder] = _drop_oldest(int(_KEPT_SHARE * limit))


def _drop_oldest(room: int) -> int:
    """Delete the entries that have gone unused longest, and give the bytes that are left."""
    entries = sorted(_entries(), reverse=True)
    used = sum(size for _, size, _ in entries)
    while used > room:
        _, size, path = entries.pop()
        with suppress(OSError):
            path.unlink()
        used -= size
    return used


def _crc(values: bytes | memoryview) -> bytes:
    return zlib.crc32(values).to_bytes(4, "little")
