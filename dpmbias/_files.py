"""Writing files so that a failure or an interrupt loses nothing, and strict JSON to put in them."""

import json
import math
import os
import shutil
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from dpmbias._errors import InputError

PathLike = str | os.PathLike[str]


def check_writable(path: PathLike, *, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse, before any work starts, a file that can't be written or is one of `inputs`."""
    path = Path(path)
    try:
        if path.is_dir():
            raise InputError(f"{path}: is a folder; give the name of a file to write")
        if path.exists():
            if any(map(partial(_is_file_of, path.stat()), inputs)):
                raise InputError(f"{path}: is also an input; write to another file")
            if not path.is_file():
                raise InputError(f"{path}: is not a regular file")
    except OSError as error:
        raise InputError(f"{path}: can't be written: {error.strerror}") from error
    _probe(path.parent, path)


def _is_file_of(status: os.stat_result, path: PathLike) -> bool:
    with suppress(OSError, ValueError):
        return os.path.samestat(status, os.stat(path))
    return False


def check_writable_folder(folder: PathLike) -> None:
    """Refuse a folder that can't be made or written to. Nothing is left behind."""
    _probe(Path(folder), Path(folder))


def _probe(folder: Path, wanted: Path) -> None:
    existing = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not existing.is_dir():
        raise InputError(f"{wanted}: can't be written: {existing} is not a folder")
    probe = _temporary_name(existing)
    try:
        probe.touch()
        probe.unlink()
    except OSError as error:
        raise InputError(f"{wanted}: can't be written: {error.strerror}") from error


def _temporary_name(folder: Path) -> Path:
    return folder / f".dpmbias-{os.urandom(16).hex()}.tmp"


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


def check_new_folder(folder: PathLike) -> None:
    """Refuse a folder that can't be written, or whose files would mix with the new ones."""
    check_writable_folder(folder)
    try:
        names = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
    except OSError as error:
        raise InputError(f"{folder}: can't be listed: {error.strerror}") from error
    for name in names:
        if name != _staging_name(folder) and not Path(name).match(".dpmbias-*.tmp"):
            raise InputError(
                f"{folder}: is not empty (it holds {name}); give a new or empty folder"
            )


def _staging_name(folder: PathLike) -> str:
    """The same for every run, so that each finds the others' lock and a killed one's remains."""
    return f".dpmbias-{zlib.crc32(os.fsencode(os.path.basename(os.path.realpath(folder)))):08x}"


@contextmanager
def atomic_folder(folder: PathLike) -> Iterator[Path]:
    """Give a folder to fill, whose content appears in the new or empty `folder` once complete."""
    target = Path(os.path.realpath(folder))
    try:
        exists = target.is_dir()
        staging = (target if exists else target.parent) / _staging_name(target)
        staging.mkdir(parents=True, exist_ok=True)
        with open(staging / "lock", "wb") as lock:
            _lock(lock, folder)
            try:
                check_new_folder(folder)
                shutil.rmtree(draft := staging / "draft", ignore_errors=True)
                draft.mkdir()
                yield draft
                if exists:
                    for entry in sorted(draft.iterdir()):
                        entry.rename(target / entry.name)
                else:
                    draft.rename(target)
            finally:
                shutil.rmtree(staging, ignore_errors=True)
    except OSError as error:
        raise InputError(f"{folder}: can't be written: {error}") from error


def _lock(file: BinaryIO, folder: PathLike) -> None:
    """The system frees the lock when its process dies. Some file systems have no locks."""
    with suppress(ImportError, OSError):
        import fcntl

        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"{folder}: another command is writing there") from None


def write_text(path: PathLike, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic_write(path) as file:
        file.write(text.encode("utf-8", errors="replace"))


def json_values(value: Any) -> Any:
    """`value` in the types of strict JSON."""
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): json_values(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_values(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)


def strict_json(value: Any, **options: Any) -> str:
    """JSON that any reader takes: a number that is not finite is null."""
    return json.dumps(json_values(value), **options)
