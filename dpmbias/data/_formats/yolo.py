"""YOLO text files: boxes or polygons in fractions of the image, with a list of class names."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from dpmbias._errors import InputError
from dpmbias.data._filenames import is_generic, suffix_of
from dpmbias.data._formats.record import DONT_CARE, Record, Source, read_each
from dpmbias.data._formats.yolo_rows import Shapes
from dpmbias.data._parsers import MAX_SETTINGS_BYTES, number, read_text, read_yaml
from dpmbias.data._repairs import Notes
from dpmbias.data._selection import NameIndex, list_entries

_YAML = (".yaml", ".yml")
_NAME_LISTS = ("classes.txt", "labels.txt", "names.txt", "class_names.txt", "_classes.txt")
_NUMBERED_NAME = re.compile(r"(\d+)[\s:,]+(\D.*)")


@dataclass
class _YoloSettings:
    path: str = ""
    names: dict[int, str] = field(default_factory=dict)
    document: dict = field(default_factory=dict)


def read(source: Source, files: list[str]) -> list[Record]:
    by_folder = _settings_by_folder(source, set(map(os.path.dirname, files)))
    for settings in {settings.path: settings for settings in by_folder.values()}.values():
        _declare_splits(settings, source)
        if not settings.names:
            source.notes.notice(
                "no list of class names was found, so ids serve as labels", files[0]
            )

    shapes = Shapes()

    def read_file(path: str, notes: Notes) -> Record:
        return _read_file(path, by_folder[os.path.dirname(path)], shapes, notes)

    records = list(read_each(files, read_file, source.notes))
    shapes.settle(source.notes)
    return records


def _read_file(path: str, settings: _YoloSettings, shapes: Shapes, notes: Notes) -> Record:
    record = Record(path, sidecar=True, relative=True)
    for line_number, line in enumerate(read_text(path).splitlines(), 1):
        fields = line.partition("#")[0].split()
        if not fields:
            continue
        if len(fields) < 5 or fields[0].endswith((",", ";")):
            fields = re.split(r"\s*;\s*" if ";" in line else r"\s*,\s*", line.strip(" \t,;"))
            if len(fields) >= 5:
                notes.repair(
                    "rows split by commas or semicolons, read", f"{path}, line {line_number}"
                )
        try:
            values, label = list(map(number, fields[1:])), _label(fields[0], settings.names)
            shapes.add(record, values, label or DONT_CARE, "kpt_shape" in settings.document)
        except ValueError as error:
            record.lose_box(notes, f", line {line_number}", error)
            continue
        if label is None:
            where = f"{path}, line {line_number}: class {fields[0]}"
            notes.repair("class ids past the list of names, ignored for every class", where)
    if not record.boxes and not record.lost:
        notes.notice("empty label files, taken as background", path)
    return record


def _label(text: str, names: dict[int, str]) -> str | None:
    if text[:1].isalpha():
        return text
    index = number(text)
    if not index.is_integer():
        raise ValueError(f"the class id {text:.40} is not a whole number")
    return (names.get(int(index)) or None) if names else str(int(index))


def _holds_names(path: str) -> bool:
    name = os.path.basename(path).lower()
    return name in _NAME_LISTS or suffix_of(name) in (*_YAML, ".names", ".labels")


def _settings_by_folder(source: Source, folders: set[str]) -> dict[str, _YoloSettings]:
    """For each folder of labels, the names in it or nearest above it, else anywhere."""
    if source.settings_file and _holds_names(source.settings_file):
        return dict.fromkeys(folders, _read_settings(source.settings_file))
    files: dict[str, list[str]] = {}
    everywhere = list(filter(_holds_names, source.others + _files_above(source.root)))
    for file in everywhere:
        files.setdefault(os.path.dirname(file), []).append(file)
    known: dict[str | None, _YoloSettings] = {}
    chosen = {}
    for folder in sorted(folders):
        above = [place for place in map(str, (folder, *Path(folder).parents)) if place in files]
        for place in [*above, None]:
            if place not in known:
                known[place] = _agreed(files[place] if place else everywhere)
            chosen[folder] = known[place]
            if chosen[folder].names:
                break
    return chosen


def _files_above(root: str) -> list[str]:
    """Given `train/` alone, its names are in the dataset's folder."""
    files: list[str] = []
    while is_generic(os.path.basename(root)) and os.access(root := os.path.dirname(root), os.R_OK):
        files += [os.path.join(root, name) for name in sorted(os.listdir(root))]
    return [file for file in files if os.path.isfile(file) and "/._" not in file]


def _agreed(files: list[str]) -> _YoloSettings:
    """The one list of names in these files. A YAML file overrules plain lists."""
    found = [settings for settings in map(_read_settings, files) if settings.names]
    found = [settings for settings in found if settings.document] or found
    for other in found[1:]:
        if other.names != found[0].names:
            raise InputError(
                f"{found[0].path} and {other.path} name the classes differently; "
                "give the right one in place of the folder"
            )
    return found[0] if found else _YoloSettings()


def _read_settings(path: str) -> _YoloSettings:
    if suffix_of(path) not in _YAML:
        return _YoloSettings(path, _listed_names(path))
    # Another tool's file, which need not even be one YAML document.
    document = read_yaml(path) if "names" in read_text(path, limit=MAX_SETTINGS_BYTES) else None
    if not isinstance(document, dict) or "names" not in document:
        return _YoloSettings(path)
    names = document["names"]
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        return _YoloSettings(path, dict(enumerate(name.strip() for name in names)), document)
    if isinstance(names, dict) and all(
        re.fullmatch(r"\d{1,9}", key) and isinstance(name, str) for key, name in names.items()
    ):
        return _YoloSettings(
            path, {int(key): name.strip() for key, name in names.items()}, document
        )
    raise InputError(f"{path}: 'names' must be a list of names, or map whole numbers to names")


def _listed_names(path: str) -> dict[int, str]:
    lines = read_text(path, limit=MAX_SETTINGS_BYTES).strip().splitlines()
    names = [line.strip() for line in lines]
    numbered = [found for name in names if (found := _NUMBERED_NAME.fullmatch(name))]
    if [found[1] for found in numbered] == list(map(str, range(sum(map(bool, names))))):
        return dict(enumerate(found[2] for found in numbered))
    if len(names) == 1:
        names = [name.strip() for name in names[0].strip(",").split(",")]
    if not any(names[1::2]):  # Double-spaced, as a copy between systems leaves it.
        names = names[::2]
    if "" in names:
        raise InputError(
            f"{path}: the blank line after {names[names.index('') - 1]!r:.40} may or may not "
            "take up a class id; remove it, or put a name there"
        )
    return dict(enumerate(names))


def configured_root(path: str) -> str:
    """The dataset's folder, given its YAML file or list of names."""
    folder = os.path.dirname(path)
    stated = _read_settings(path).document.get("path") if _holds_names(path) else None
    if isinstance(stated, str) and stated.strip("./"):
        root = os.path.normpath(os.path.join(folder, stated.replace("\\", "/")))
        if os.path.isdir(root) and root != os.path.dirname(root):
            return root
    return folder


def _declare_splits(settings: _YoloSettings, source: Source) -> None:
    for split in ("train", "val", "test"):
        stated = settings.document.get(split, [])
        for entry in stated if isinstance(stated, list) else [stated]:
            if isinstance(entry, str) and (path := _locate(entry, settings.path, source.root)):
                source.declared_splits.setdefault(split, set()).update(_images_of(path, source))


def _locate(entry: str, settings_file: str, root: str) -> str | None:
    """The longest ending of a path that exists here: it may come from another machine."""
    parts = [part for part in entry.replace("\\", "/").split("/") if part.strip(".")][-32:]
    for start in range(len(parts)):
        for base in (os.path.dirname(settings_file), root):
            path = os.path.join(base, *parts[start:])
            # A bare "images" is what remains of every split's path.
            if os.path.exists(path) and not (start and parts[start:] == ["images"]):
                return path
    return None


def _images_of(path: str, source: Source) -> list[str]:
    if os.path.isdir(path):
        return [image for image in source.images if image.startswith(path + os.sep)]
    index = NameIndex(source.images)
    found = map(index.find, list_entries(path))
    return [source.images[positions[0]] for positions in found if len(positions) == 1]
