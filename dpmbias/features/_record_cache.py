"""Small records in the cache on disk, such as what was measured of each of a million images.

They lie in one SQLite file, which the cache counts and drops as a single entry. A record is bytes
with a CRC-32, and a damaged one is computed again. Only the process that asks for records opens the
file: the workers of a cluster never do.
"""

import sqlite3
import time
import weakref
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TypeVar

from dpmbias._errors import InputError
from dpmbias._parallel import parallel_map
from dpmbias.features._cache import cache_folder, cache_limit, count_stored, warn_unwritable

T = TypeVar("T")

_KEYS_PER_QUERY = 256
_MOST_UNSAVED = 1024  # records
_LONGEST_UNSAVED = 5.0  # seconds of work that a killed process may lose
_LOCK_SECONDS = 20.0  # to wait for another process that is writing
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class RecordCache:
    """Bytes by key, in the cache's file of this `name`.

    Where that can't be written, new records go to a temporary file, which lasts as long as this
    object does.
    """

    def __init__(self, name: str) -> None:
        cache_limit()  # A bad setting is refused before any work.
        self._path = cache_folder() / "records" / f"{name}.db"
        self._databases: list[sqlite3.Connection] = []  # The last one takes new records.
        self._is_lasting = True
        self._unsaved: dict[bytes, bytes] = {}
        self._saved_at = time.monotonic()
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with suppress(OSError):
                self._path.touch()  # The cache drops what has gone unused longest.
            self._open(self._path)
        except (OSError, sqlite3.Error) as error:
            self._use_temporary_file(error)

    def get(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        """The records of those keys that have one."""
        found = {key: self._unsaved[key] for key in keys if key in self._unsaved}
        for database in self._databases:
            for batch in _batches(keys, _KEYS_PER_QUERY):
                query = f"SELECT * FROM records WHERE key IN ({','.join('?' * len(batch))})"
                try:
                    rows = database.execute(query, batch).fetchall()
                except sqlite3.Error as error:
                    self._delete_if_damaged(error)
                    continue
                found.update((key, value) for key, value, crc in rows if crc == _crc(key, value))
        return found

    def put(self, key: bytes, value: bytes) -> None:
        """Keep a record. It reaches the disk soon, and at the latest with `save`."""
        self._unsaved[key] = value
        is_due = time.monotonic() - self._saved_at > _LONGEST_UNSAVED
        if is_due or len(self._unsaved) >= _MOST_UNSAVED:
            self.save()

    def save(self) -> None:
        self._saved_at = time.monotonic()
        if not self._unsaved:
            return
        rows = [(key, value, _crc(key, value)) for key, value in self._unsaved.items()]
        try:
            with self._databases[-1] as database:
                database.executemany("REPLACE INTO records VALUES (?, ?, ?)", rows)
        except sqlite3.Error as error:
            if not self._is_lasting:
                raise InputError(f"no room for a temporary file; set TMPDIR: {error}") from error
            self._use_temporary_file(error)
            self.save()
        self._unsaved.clear()
        if self._is_lasting:
            count_stored(sum(len(key) + len(value) for key, value, _ in rows))

    def fill(
        self,
        keys: Iterable[tuple[int, bytes]],
        task: Callable[[int], T],
        compute: Callable[[T], bytes | None],
        receive: Callable[[int, bytes | None], None],
        n_jobs: int | None,
        *,
        spread: bool = True,
    ) -> None:
        """Hand each numbered key's record to `receive`, in no particular order.

        A record that is missing is `compute(task(number))`, by `parallel_map`. None is not kept.
        """
        waiting: deque[tuple[int, bytes]] = deque()

        def tasks() -> Iterator[T]:
            for batch in _batches(keys, _KEYS_PER_QUERY):
                found = self.get([key for _, key in batch])
                for number, key in batch:
                    if key in found:
                        receive(number, found[key])
                    else:
                        waiting.append((number, key))
                        yield task(number)

        try:
            for record in parallel_map(compute, tasks(), n_jobs=n_jobs, spread=spread):
                number, key = waiting.popleft()
                if record is not None:
                    self.put(key, record)
                receive(number, record)
        finally:
            self.save()

    def _open(self, path: Path | str) -> None:
        database = sqlite3.connect(path, timeout=_LOCK_SECONDS, check_same_thread=False)
        weakref.finalize(self, database.close)
        database.execute("PRAGMA synchronous = OFF")  # The checksums cover a power cut.
        database.execute("CREATE TABLE IF NOT EXISTS records (key BLOB UNIQUE, value BLOB, crc)")
        self._databases.append(database)

    def _use_temporary_file(self, cause: Exception) -> None:
        self._delete_if_damaged(cause)
        if self._path.exists() or not self._path.parent.is_dir():  # Else the next run starts anew.
            warn_unwritable(f"{self._path}: {cause}")
        self._is_lasting = False
        self._open("")

    def _delete_if_damaged(self, error: Exception) -> None:
        if getattr(error, "sqlite_errorcode", None) in _DAMAGED:
            with suppress(OSError):
                self._path.unlink()


def _crc(key: bytes, value: object) -> int:
    return zlib.crc32(value, zlib.crc32(key)) if isinstance(value, bytes) else -1


def _batches(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch
