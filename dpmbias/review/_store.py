"""The fixes file of a review: held in memory, and written whole at every change."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from operator import itemgetter

from dpmbias._errors import InputError
from dpmbias._files import PathLike, atomic_write, check_writable
from dpmbias.curation import BYTE_ORDER_MARK, FIX_COLUMNS, csv_bytes, read_fixes_file

UNSEEN = "decided_unseen"
"""The column that marks decisions made by a threshold, which say nothing of precision."""

Row = list[str]

_BLOCK_ROWS = 250  # rows that are encoded together, and again when one of them changes


class FixesStore:
    """A fixes file with every column of ours. Its other columns and its order are kept."""

    def __init__(self, path: PathLike) -> None:
        self.path = os.fspath(path)
        self._load()
        check_writable(path, kind=None)
        if not os.access(path, os.W_OK):
            raise InputError(f"{path}: is read-only, so decisions can't be saved; review a copy")

    def _load(self) -> None:
        version = self._version_on_disk()
        file = read_fixes_file(self.path)
        added = [name for name in (*FIX_COLUMNS, UNSEEN) if name not in file.columns]
        file.columns.extend(added)
        file.head[-1].extend(added)
        blank = [""] * len(file.columns)
        for row in file.rows:
            row += blank[len(row) :]
        self.file = file
        self._version = version
        self._positions = {name: position for position, name in enumerate(file.columns)}
        self._delimiter = ";" if file.delimiter == ";" else ","
        self._blocks: dict[int, bytes] = {}
        self._encode()  # or the first decision would wait for it

    def _version_on_disk(self) -> tuple[int, int, int]:
        try:
            status = os.stat(self.path)
        except OSError as error:
            raise InputError(f"{self.path}: can't be read: {error.strerror}") from error
        return status.st_ino, status.st_mtime_ns, status.st_size

    def refresh(self) -> bool:
        """Read the file again if another program has changed it, and say whether it had."""
        if self._version_on_disk() == self._version:
            return False
        self._load()
        return True

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep another review of the file from saving between our `refresh` and our `save`.

        The lock is on the folder, since each save makes a new file. Some systems have no locks.
        """
        with ExitStack() as stack:
            with suppress(ImportError, OSError):
                import fcntl

                folder = os.open(os.path.dirname(os.path.realpath(self.path)), os.O_RDONLY)
                stack.callback(os.close, folder)
                fcntl.flock(folder, fcntl.LOCK_EX)
            yield

    def column(self, name: str) -> list[str]:
        return list(map(itemgetter(self._positions[name]), self.file.rows))

    def cells(self, first: str, second: str) -> Iterator[tuple[str, str]]:
        """Two cells of each row."""
        return map(itemgetter(self._positions[first], self._positions[second]), self.file.rows)

    def cell(self, index: int, name: str) -> str:
        return self.file.rows[index][self._positions[name]]

    def with_cells(self, index: int, cells: Mapping[str, str]) -> Row:
        """A copy of a row, with these cells changed."""
        row = self.file.rows[index].copy()
        for name, cell in cells.items():
            row[self._positions[name]] = cell
        return row

    def replace(self, rows: Mapping[int, Row]) -> None:
        """Change rows in memory. `save` writes them."""
        for index, row in rows.items():
            self.file.rows[index] = row
            self._blocks.pop(index // _BLOCK_ROWS, None)

    def _encode(self) -> list[bytes]:
        """The file's content in pieces. Only those that have changed are made again."""
        pieces = [BYTE_ORDER_MARK.encode(), csv_bytes(self.file.head, self._delimiter)]
        for block, start in enumerate(range(0, len(self.file.rows), _BLOCK_ROWS)):
            if block not in self._blocks:
                rows = self.file.rows[start : start + _BLOCK_ROWS]
                self._blocks[block] = csv_bytes(rows, self._delimiter)
            pieces.append(self._blocks[block])
        return pieces

    def save(self) -> None:
        # With no kind it is not stamped as an output, so no command will replace it.
        with atomic_write(self.path, kind=None) as file:
            file.writelines(self._encode())
        self._version = self._version_on_disk()
