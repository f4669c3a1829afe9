"""Writing files so that nothing is lost, and strict JSON to put in them.

An output takes the place of the old file only once it is complete. It gets a stamp: its `kind`,
such as "model" or "figure", and the SHA-256 of its content. A command replaces only a file whose
stamp still fits, so never the user's own file, an edited one, or an output of another kind.

The stamp is an extended attribute of the file. Where there are none, it is in a hidden folder
beside the file.
"""

import hashlib
import io
import json
import math
import os
import shutil
import stat
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from dpmbias._errors import InputError, on_command_line

PathLike = str | os.PathLike[str]

_STAMP_ATTRIBUTE = "user.dpmbias"
_STAMP_FOLDER = ".dpmbias-stamps"
_BLOCK_BYTES = 1 << 20
_NPY_HEAD_BYTES = 256  # NumPy's own header, and the first key of a model's


def check_writable(
    path: PathLike, *, kind: str | None = "output", inputs: Iterable[PathLike] = ()
) -> None:
    """Refuse, before any work starts, a file that is one of `inputs` or that can't be written.

    `kind` is the one that `atomic_path` will be given.
    """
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
    if kind and on_command_line():
        check_replaceable(path, kind)
    _probe(path.parent, path)


def check_replaceable(path: PathLike, kind: str) -> None:
    """Refuse a file that holds anything but an unchanged output of this kind."""
    if reason := reason_to_keep(path, kind):
        raise InputError(
            f"{path}: {reason}, so it is not replaced; move or delete it, or write elsewhere"
        )


def reason_to_keep(path: PathLike, kind: str) -> str | None:
    """Why an output of this kind may not take the place of `path`, or None if it may."""
    if not os.path.exists(path):
        return None
    if not os.path.isfile(path):
        return "is not a regular file"
    target = Path(os.path.realpath(path))
    try:
        status = target.stat()
        if not status.st_mode & stat.S_IWUSR:
            return "is read-only"
        if status.st_size == 0:
            return None
        if stamps := _read_stamps(target):
            return _compare_stamps(stamps, kind, _digest(target))
    except OSError as error:
        return f"can't be read ({error.strerror})"
    if kind == "model" and _is_model(target):
        return None  # Models are copied from place to place, which drops the stamp.
    return "is not known to be an unchanged output of dpmbias"


def is_output(path: PathLike, kind: str) -> bool:
    """Whether `path` has the stamp of an unchanged output of this kind."""
    stamps = _read_stamps(Path(os.path.realpath(path)))
    return kind in stamps.values() and reason_to_keep(path, kind) is None


def _compare_stamps(stamps: dict[str, str], kind: str, digest: str) -> str | None:
    if digest not in stamps:
        return "has been changed since dpmbias wrote it"
    if stamps[digest] != kind:
        return "was written by dpmbias as another kind of output"
    return None


def _digest(path: Path) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(_BLOCK_BYTES):
            digest.update(block)
    return digest.hexdigest()


def _stamp_file(target: Path) -> Path:
    return target.parent / _STAMP_FOLDER / hashlib.sha256(os.fsencode(target.name)).hexdigest()


def _read_stamps(target: Path) -> dict[str, str]:
    """The kind of output that was written here, by the digest of its content."""
    lines = []
    with suppress(OSError):
        lines += _stamp_file(target).read_bytes().splitlines()
    with suppress(AttributeError, OSError):  # Python has the function only on Linux.
        lines.append(os.getxattr(target, _STAMP_ATTRIBUTE))
    fields = (line.decode(errors="replace").partition(" ") for line in lines)
    return {digest: kind for digest, _, kind in fields}


def _stamp(draft: Path, target: Path, kind: str) -> None:
    """Stamp the file `draft`, which is about to become `target`."""
    stamp = f"{_digest(draft)} {kind}".encode()
    try:
        os.setxattr(draft, _STAMP_ATTRIBUTE, stamp)
    except (AttributeError, OSError):
        _stamp_file(target).parent.mkdir(exist_ok=True)
        with open(_stamp_file(target), "ab") as file:  # The old stamp holds until the rename.
            file.write(b"\n" + stamp)


def _is_model(path: Path) -> bool:
    import zipfile

    try:
        with zipfile.ZipFile(path) as archive, archive.open("header.npy") as header:
            return b'"format": "dpmbias"' in header.read(_NPY_HEAD_BYTES)
    except (OSError, KeyError, EOFError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error):
        return False


def _is_file_of(status: os.stat_result, path: PathLike) -> bool:
    with suppress(OSError, ValueError):
        return os.path.samestat(status, os.stat(path))
    return False


def check_writable_folder(folder: PathLike, outputs: Mapping[str, str] | None = None) -> None:
    """Refuse a folder that can't be made or written to. Nothing is left behind.

    `outputs` gives the kind of the files that will be written there, by glob pattern.
    """
    _probe(Path(folder), Path(folder))
    if outputs and on_command_line():
        for pattern, kind in outputs.items():
            for path in sorted(Path(folder).glob(pattern)):
                check_replaceable(path, kind)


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


def _temporary_name(folder: Path, suffix: str = "") -> Path:
    return folder / f".dpmbias-{os.urandom(16).hex()}.tmp{suffix}"


@contextmanager
def atomic_path(path: PathLike, *, kind: str | None, suffix: str = "") -> Iterator[Path]:
    """Give the name of a draft, ending in `suffix`, that takes the place of `path` once complete.

    Missing parent folders are made. On the command line, `check_replaceable` must pass; a call
    from Python replaces the file that it names. With no `kind`, nothing is checked or stamped.
    """
    target = Path(os.path.realpath(path))
    if os.path.exists(target) and not os.path.isfile(target):
        raise InputError(f"{path}: is not a regular file")
    draft = _temporary_name(target.parent, suffix)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        if kind:
            if on_command_line():
                check_replaceable(path, kind)  # It may have been edited while the command ran.
            _stamp(draft, target, kind)
        with suppress(OSError):
            shutil.copymode(target, draft)
        os.replace(draft, target)
    except OSError as error:
        raise InputError(f"{path}: can't be written: {error.strerror or error}") from error
    finally:
        if os.path.lexists(draft):
            draft.unlink()


@contextmanager
def atomic_write(
    path: PathLike, *, kind: str | None = "output", sync: bool = True
) -> Iterator[BinaryIO]:
    """Open the draft of `atomic_path`. Without `sync`, a power cut may leave the file damaged."""
    with atomic_path(path, kind=kind) as draft:
        with open_for_writing(draft) as file:
            yield file
        if sync:
            sync_file(draft)


class _FileWithoutDescriptor(io.BufferedWriter):
    def fileno(self) -> int:
        raise io.UnsupportedOperation("fileno")


def open_for_writing(path: PathLike) -> BinaryIO:
    """A new binary file on which a full disk is always an error.

    Given a file's descriptor, Pillow writes to that, and overlooks a write that is cut short.
    """
    return _FileWithoutDescriptor(io.FileIO(path, "wb"))


def sync_file(path: Path) -> None:
    """Wait for the disk, which only now may turn out to be full."""
    with open(path, "ab") as file:
        os.fsync(file.fileno())


@contextmanager
def atomic_texts(texts: Mapping[Path, str], *, kind: str | None) -> Iterator[None]:
    """Draft UTF-8 files that belong together. After the block, they all take their places."""
    with ExitStack() as drafts:
        for path, text in texts.items():
            draft = drafts.enter_context(atomic_path(path, kind=kind))
            draft.write_bytes(text.encode("utf-8", errors="replace"))
            sync_file(draft)
        yield


def write_texts(texts: Mapping[Path, str], *, kind: str | None) -> None:
    """Write UTF-8 files that belong together. A full disk leaves all the old ones."""
    for path in texts:
        check_writable(path, kind=kind)
    with atomic_texts(texts, kind=kind):
        pass


def write_text(path: PathLike, text: str, *, kind: str | None = "output") -> None:
    """Write UTF-8 text atomically."""
    with atomic_write(path, kind=kind) as file:
        file.write(text.encode("utf-8", errors="replace"))


def check_new_folder(folder: PathLike) -> None:
    """Refuse a folder that can't be written, or whose files would mix with the new ones."""
    check_writable_folder(folder)
    try:
        names = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
    except OSError as error:
        raise InputError(f"{folder}: can't be listed: {error.strerror}") from error
    for name in names:
        is_ours = name in (_staging_name(folder), _STAMP_FOLDER)
        if not (is_ours or Path(name).match(".dpmbias-*.tmp*")):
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
                    check_new_folder(folder)  # A file may have been put there meanwhile.
                    shutil.rmtree(target / _STAMP_FOLDER, ignore_errors=True)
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
