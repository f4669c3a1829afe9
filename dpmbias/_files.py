"""Writing files so that a failure or an interrupt loses nothing."""

import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from dpmbias._errors import InputError

PathLike = str | os.PathLike[str]


def check_writable(path: PathLike, *, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse, before any work starts, a file that can't be written or is one of `inputs`."""
    path = Path(path)
    try:
        if path.is_dir():
            raise InputError(f"{path}: is a folder; give the name of a file to write")
        if path.exists():
            if any(os.path.exists(source) and path.samefile(source) for source in inputs):
                raise InputError(f"{path}: is also an input; write to another file")
            if not path.is_file():
                raise InputError(f"{path}: is not a regular file")
    except OSError as error:
        raise InputError(f"{path}: can't be written: {error.strerror}") from error
    _probe(path.parent, path)


def check_writable_folder(folder: PathLike) -> None:
    """Refuse a folder that can't be made or written to. Nothing is left behind."""
    _probe(Path(folder), Path(folder))


def _probe(folder: Path, wanted: Path) -> None:
    existing = next(place for place in (folder, *folder.parents) if os.path.lexists(place))
    if not existing.is_dir():
        raise InputError(f"{wanted}: can't be written: {existing} is not a folder")
    probe = _temporary_name(existing)
    try:
        probe.touch()
        probe.unlink()
    except OSError as error:
        raise InputError(f"{wanted}: can't be written: {error.strerror}") from error


def _temporary_name(folder: Path) -> Path:
    return folder / f".dpmbias-{uuid.uuid4().hex}.tmp"


@contextmanager
def atomic_write(path: PathLike, *, sync: bool = True) -> Iterator[BinaryIO]:
    """Open a binary file that takes the place of `path` only once it is complete.

    Missing parent folders are made. Without `sync`, a power cut may leave the file damaged.
    """
    target = Path(os.path.realpath(path))
    if os.path.exists(target) and not os.path.isfile(target):
        raise InputError(f"{path}: is not a regular file")
    temporary = _temporary_name(target.parent)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with open(temporary, "wb") as file:
            yield file
            if sync:
                file.flush()
                os.fsync(file.fileno())
        os.replace(temporary, target)
    except OSError as error:
        raise InputError(f"{path}: can't be written: {error.strerror or error}") from error
    finally:
        if os.path.lexists(temporary):
            temporary.unlink()


def write_text(path: PathLike, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic_write(path) as file:
        file.write(text.encode("utf-8", errors="replace"))
