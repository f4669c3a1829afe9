"""`[NAME=]PATH[@SPLIT]`, and what may follow the @: a split's name, a list file, or a pattern."""

import fnmatch
import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from dpmbias._errors import InputError
from dpmbias._files import PathLike
from dpmbias.data._filenames import is_image_folder, split_kind, split_word, without_image_suffix
from dpmbias.data._parsers import read_text

_ENTRY_WITH_FLAG = re.compile(r"(.*\S)\s+-?\d+")
_log = logging.getLogger(__name__)


class NameIndex:
    """Finds samples by the lines of a list file: ids, file names, or paths under any root."""

    def __init__(self, names: Sequence[str]) -> None:
        self._parts = list(map(_parts, names))
        self._by_tail: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for position, parts in enumerate(self._parts):
            for start in range(len(parts)):
                self._by_tail[parts[start:]].append(position)
        self._folders = {folder for parts in self._parts for folder in parts[:-1]}

    def find(self, entry: str, *, flags: bool = True) -> list[int]:
        """Positions of the names that share the longest ending with `entry`.

        If the entry goes on with one of the dataset's folders, the name must be in that too.
        With `flags`, a number may follow the name, as in VOC's lists of a class.
        """
        parts = _parts(entry)
        for start in range(len(parts)):
            if found := self._by_tail.get(parts[start:]):
                folder = next((p for p in reversed(parts[:start]) if not is_image_folder(p)), None)
                return [i for i in found if folder not in self._folders or folder in self._parts[i]]
        flagged = _ENTRY_WITH_FLAG.fullmatch(entry[:1024]) if flags else None
        return self._by_tail.get(_parts(flagged[1])[-1:], []) if flagged else []


def _parts(name: str) -> tuple[str, ...]:
    stem = without_image_suffix(name).removesuffix(".json")
    return tuple(stem.replace("\\", "/").casefold().split("/")[-8:])


def list_entries(path: str) -> list[str]:
    """The lines of a list file, without blanks and comments."""
    lines = (line.strip().strip('"') for line in read_text(path).splitlines())
    return list(dict.fromkeys(line for line in lines if line and not line.startswith("#")))


def choose(
    which: str, dataset: str, names: Sequence[str], splits: Mapping[str, Any], root: PathLike
) -> tuple[str, Sequence[int]]:
    """The name to report for `which`, and the positions of the sample `names` that it selects."""
    if split := _split_named(splits, which):
        return split, splits[split]
    for file in (which, os.path.join(root, which)):
        if os.path.isfile(file):
            return which, _listed(names, file, dataset)
    if which == "all":
        return which, list(range(len(names)))
    if positions := _matching(names, which):
        return which, positions
    if split := _split_named(splits, which, loosely=True):
        return split, splits[split]
    hint = f"its splits are {', '.join(splits)}" if splits else "it has no splits"
    raise InputError(
        f"{dataset}: {which!r} is no split, no list file and no pattern that matches an "
        f"image's name; {hint}"
    )


def _split_named(splits: Iterable[str], which: str, *, loosely: bool = False) -> str | None:
    """Loosely, "val" also finds "valid", and "train2017" finds "train"."""
    if not loosely:
        return next((split for split in splits if split.casefold() == which.casefold()), None)
    word = split_word(which)
    if word is None or word != which.lower().rstrip("0123456789"):
        return None
    return next((split for split in splits if split_kind(split) == split_kind(word)), None)


def _listed(names: Sequence[str], file: str, dataset: str) -> list[int]:
    index = NameIndex(names)
    found = {entry: index.find(entry) for entry in list_entries(file)}
    for entry, positions in found.items():
        if len(positions) > 1:
            first, second = (names[position] for position in positions[:2])
            raise InputError(
                f"{file}: {entry!r} may be {first} or {second}; list it with its folder"
            )
    missing = [entry for entry, positions in found.items() if not positions]
    if len(missing) == len(found):
        raise InputError(f"{file}: lists no image of {dataset}")
    if missing:
        _log.warning(
            "%s: %d listed images are not in %s, such as %r",
            file,
            len(missing),
            dataset,
            missing[0],
        )
    return sorted({positions[0] for positions in found.values() if positions})


def _matching(names: Sequence[str], pattern: str) -> list[int]:
    """Names whose whole path, file name, stem, or one of whose folders fits the pattern."""
    fits = re.compile(fnmatch.translate(pattern.replace("\\", "/").rstrip("/")), re.I).match
    return [
        position
        for position, name in enumerate(names)
        if any(map(fits, (name, *name.split("/"), _parts(name)[-1], name.rpartition("/")[0])))
    ]


def parse_spec(spec: str) -> tuple[str | None, str, str | None]:
    """The name, path and split in `[NAME=]PATH[@SPLIT]`: the reading whose path exists."""
    readings = list(_readings(spec))
    for name, path, split in readings:
        for candidate in (path, os.path.expanduser(path.replace("\0", ""))):
            if os.path.exists(candidate):
                return name, candidate, split
    raise InputError(f"{readings[-1][1] or repr(spec)}: no such file or folder")


def _readings(spec: str) -> Iterator[tuple[str | None, str, str | None]]:
    name, _, rest = spec.partition("=")
    has_name = name and rest and "/" not in name and os.sep not in name
    for its_name, text in [(None, spec), (name, rest)][: 2 if has_name else 1]:
        yield its_name, text, None
        for at in reversed([at for at, character in enumerate(text) if character == "@"]):
            yield its_name, text[:at], text[at + 1 :] or None
