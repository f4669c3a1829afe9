"""The merge that made a folder, as its README.md and manifest.csv record it."""

import csv
import io
import os
import re
import shlex
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from dpmbias._errors import InputError
from dpmbias.curation import cell_text
from dpmbias.data import parse_spec, read_text

_COMMAND = re.compile(r"^## Command\s+^ {4}dpmbias merge (.*(?:\n {4}.*)*)", re.M)
_REPLACED_FLAGS = ("--fixes", "--to", "-o")
_FILE_FLAGS = ("--train-list", "--test-list", "--predictions")  # Each takes NAME=PATH.


class EarlierMerge(NamedTuple):
    """`sources` are its DATASET arguments, or None if they are no longer where they were.

    `options` are the rest of its command, but for --fixes, --to and -o. Paths in both hold from
    the working directory.
    """

    folder: str
    names: list[str]
    sources: list[str] | None
    options: list[str]
    to: str


def earlier_merge(folder: str) -> EarlierMerge | None:
    """None if `merge` did not write this folder."""
    readme, manifest = (os.path.join(folder, name) for name in ("README.md", "manifest.csv"))
    if not (os.path.isfile(readme) and os.path.isfile(manifest)):
        return None
    if not (command := _COMMAND.search(read_text(readme).replace("\r\n", "\n"))):
        return None
    try:
        words = shlex.split(command[1].replace("\n    ", "\n"))
    except ValueError as error:
        raise InputError(f"{readme}: its command can't be read: {error}") from error
    count = next((n for n, word in enumerate(words) if word.startswith("--")), len(words))
    sources, options = words[:count], words[count:]
    replaced = {}
    for flag in _REPLACED_FLAGS:
        if flag in options[:-1]:
            position = options.index(flag)
            replaced[flag] = options[position + 1]
            del options[position : position + 2]
    images = _first_images(manifest)
    base, found = _working_directory(folder, sources, images) or (Path(), None)
    for position, flag in enumerate(options[:-1]):
        if flag in _FILE_FLAGS:
            name, _, path = options[position + 1].partition("=")
            if path and os.path.exists(base / path):
                options[position + 1] = f"{name}={_rebased(path, base)}"
    is_here = os.path.abspath(folder) == os.getcwd()
    folder = os.getcwd() if is_here else os.path.normpath(folder)
    return EarlierMerge(folder, list(images), found, options, replaced.get("--to", "yolo"))


def _first_images(manifest: str) -> dict[str, Path]:
    """An image of each source, by its name."""
    images: dict[str, Path] = {}
    try:
        for row in csv.DictReader(io.StringIO(read_text(manifest), newline="")):
            if row.get("dataset") and row.get("path") and cell_text(row["dataset"]) not in images:
                images[cell_text(row["dataset"])] = Path(row["path"])
    except csv.Error as error:
        raise InputError(f"{manifest}: is not valid CSV: {error}") from error
    return images


class _Source(NamedTuple):
    """A DATASET argument as it holds from the working directory, and the path in it."""

    argument: str
    path: Path


def _source(argument: str, base: Path) -> _Source | None:
    """A source of a command that was run in `base`, if it is there."""
    name, _, rest = argument.partition("=")
    for prefix, text in [("", argument), (f"{name}=", rest)]:
        with suppress(InputError):
            if text:
                named, path, _ = parse_spec(moved := _rebased(text, base))
                if named is None:
                    return _Source(prefix + moved, Path(path))
    return None


def _working_directory(
    folder: str, sources: list[str], images: dict[str, Path]
) -> tuple[Path, list[str]] | None:
    """Where the command was run, and its sources.

    If several folders have sources of those names, the manifest's images decide.
    """
    bases = [Path(), *Path(folder).resolve().parents]
    bases += [parent for image in images.values() for parent in image.parents]
    best, most_held = None, -1
    for base in dict.fromkeys(bases):
        found = [source for argument in sources if (source := _source(argument, base))]
        if len(found) < len(sources):
            continue
        roots = [os.path.abspath(it.path if it.path.is_dir() else it.path.parent) for it in found]
        held = sum(any(map(image.is_relative_to, roots)) for image in images.values())
        if held > most_held:
            best, most_held = (base, [source.argument for source in found]), held
    return best


def _rebased(path: str, base: Path) -> str:
    return path if base == Path() else os.path.abspath(base / path)
