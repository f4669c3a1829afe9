"""Where the splits of a YOLO YAML file are: as Ultralytics finds them, or after a move."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from dpmbias.data._filenames import folder_split, is_image, split_kind, suffix_of
from dpmbias.data._formats.record import Source
from dpmbias.data._formats.yolo_settings import YoloSettings
from dpmbias.data._selection import NameIndex, list_entries


class SplitPaths(NamedTuple):
    """The dataset's folder, each split's folders and lists, and the entries that lead nowhere."""

    base: str
    found: dict[str, list[str]]
    missing: list[str]


def locate_splits(settings: YoloSettings, *, inside: str | None = None) -> SplitPaths:
    """Given the folder `inside`, only that folder's own files count."""
    entries = list(_entries(settings.document))
    bases = [base for base in _bases(settings) if os.path.isdir(base)]
    bases += [inside] if inside else []

    def resolves(base: str) -> bool:
        return any(_locate(entry, [base], inside, moved=False) for _, entry in entries)

    base = next(filter(resolves, bases), bases[0])
    paths = SplitPaths(base, {}, [])
    for split, entry in entries:
        path = _locate(entry, [base], inside, moved=False)
        if path := path or _locate(entry, [base, *filter(None, [inside])], inside, moved=True):
            paths.found.setdefault(split, []).append(path)
        else:
            paths.missing.append(f"{split}: {entry}")
    return paths


def _entries(document: dict) -> Iterator[tuple[str, str]]:
    """Beside train, val and test, any key that names a folder in images/ or a list is a split."""
    for key, stated in document.items():
        split = split_kind(key)
        for entry in stated if isinstance(stated, list) else [stated]:
            if not isinstance(entry, str) or entry in ("", "null", "~") or "\0" in entry:
                continue
            is_own = entry.startswith("images/") or entry.lower() == f"{key}.txt"
            if folder_split(key) == key or (is_own and key not in ("path", "names")):
                yield split, entry.strip().replace("\\", "/")


def _bases(settings: YoloSettings) -> list[str]:
    """Ultralytics takes `path` from the working folder or from its datasets/ folder."""
    folder, stated = os.path.dirname(settings.path), settings.document.get("path")
    if not isinstance(stated, str) or not stated.strip("./\\") or "\0" in stated:
        return [_joined(folder, ".."), folder] if stated in ("..", "../") else [folder]
    stated = os.path.expanduser(stated.replace("\\", "/"))
    name = os.path.basename(stated.rstrip("/"))
    near = [folder, os.path.join(folder, "datasets")]
    far = [_joined(folder, ".."), _joined(folder, "../datasets")]
    return [
        *(_joined(start, stated) for start in near),
        *(_joined(start, name) for start in near),  # The path may be another machine's.
        *(_joined(start, stated) for start in far),
        folder,
        *map(os.path.abspath, (stated, os.path.join("datasets", stated))),
    ]


def _joined(folder: str, path: str) -> str:
    return os.path.normpath(os.path.join(folder, path))


def is_within(path: str, folder: str) -> bool:
    return os.path.join(path, "").startswith(os.path.join(folder, ""))


def _locate(entry: str, bases: list[str], inside: str | None, *, moved: bool) -> str | None:
    """If `moved`, the longest ending of the path that exists here."""
    forms = [entry, entry.removeprefix("../")]
    if moved:
        parts = [part for part in entry.split("/") if part.strip(".")][-32:]
        # A bare "images" is what remains of every split's path.
        endings = ("/".join(parts[start:]) for start in range(len(parts)))
        forms = [ending for start, ending in enumerate(endings) if not start or ending != "images"]
    for path in (_joined(base, form) for form in forms for base in bases):
        if os.path.exists(path) and (
            not inside or is_within(path, inside) or is_within(inside, path) or _is_list(path)
        ):
            return path
    return None


def _is_list(path: str) -> bool:
    return suffix_of(path) == ".txt" and os.path.isfile(path)


def listed_images(path: str, base: str) -> dict[str, str | None]:
    """The file that each line of a list is, if the line leads to one as it is written."""
    if is_image(path):
        return {path: path}
    starts = os.path.dirname(path), base
    return {
        line: next(
            filter(os.path.isfile, (_joined(at, line.replace("\\", "/")) for at in starts)), None
        )
        for line in list_entries(path)
    }


def declare_splits(settings: YoloSettings, paths: SplitPaths, source: Source) -> None:
    """Put each split's images into `source`."""
    for split, its_paths in paths.found.items():
        images = source.declared_splits.setdefault(split, set())
        for path in its_paths:
            images.update(_images_of(path, paths.base, source))
    if source.whole:
        for entry in paths.missing:
            source.notes.notice("splits whose images were not found", f"{settings.path}, {entry}")


def _images_of(path: str, base: str, source: Source) -> Iterator[str]:
    if os.path.isdir(path):
        yield from (image for image in source.images if is_within(image, path))
        return
    known, index = set(source.images), None
    for line, image in listed_images(path, base).items():
        if image not in known:
            index = index or NameIndex(list(map(source.relative, source.images)))
            found = index.find(line)
            image = source.images[found[0]] if len(found) == 1 else None
        if image:
            yield image
        elif source.whole:
            source.notes.notice("listed images that are not in the dataset", f"{path}: {line}")
