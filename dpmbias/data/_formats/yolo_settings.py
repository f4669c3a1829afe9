"""The files that name a dataset's class ids: a YAML file as Ultralytics reads it, or a list."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from dpmbias._errors import InputError
from dpmbias.data._classes import normalize_label
from dpmbias.data._filenames import is_generic, suffix_of
from dpmbias.data._formats.record import DONT_CARE, Source
from dpmbias.data._image_info import Licence
from dpmbias.data._parsers import MAX_SETTINGS_BYTES, number, read_text, read_yaml
from dpmbias.data._repairs import Notes

YAML = (".yaml", ".yml")

_NAME_LISTS = ("classes.txt", "labels.txt", "names.txt", "class_names.txt", "_classes.txt")
_NUMBERED_NAME = re.compile(r"(\d+)[\s:,]+(\D.*)")
_TRAIN_KEY = re.compile(r"^\W?train\W?\s*:", re.M)
_LARGEST_ID = 10_000


@dataclass
class YoloSettings:
    """`document` is empty unless the file is a dataset's YAML file."""

    path: str = ""
    names: dict[int, str] = field(default_factory=dict)
    document: dict = field(default_factory=dict)

    def label(self, text: str, notes: Notes, where: str) -> str:
        """The name of a class id. A name stands for itself, and so does an id if there are none."""
        if text[:1].isalpha():
            return text
        index = number(text)
        if not index.is_integer():
            raise ValueError(f"the class id {text:.40} is not a whole number")
        name = self.names.get(int(index)) if self.names else str(int(index))
        if not name:
            kind = "class ids past the list of names, ignored for every class"
            notes.repair(kind, f"{where}: class {text}")
        return name or DONT_CARE

    @cached_property
    def kpt_shape(self) -> tuple[int, int] | None:
        """The keypoints of a row, and the numbers of each; zeros if the key can't be read."""
        if "kpt_shape" not in self.document:
            return None
        count, width, *_ = *_whole_numbers(self.document["kpt_shape"]), 0, 0
        return count, width

    @cached_property
    def licence(self) -> Licence | None:
        """As Roboflow states it, or as `write_dataset` does."""
        section = self.document.get("roboflow")
        stated = section if isinstance(section, dict) else self.document
        name, url = stated.get("license"), self.document.get("license_url", "")
        return Licence(name, str(url)) if name and isinstance(name, str) else None

    def category_fields(self) -> dict[str, dict[str, Any]]:
        """Each class's keypoint names, as COCO has them, and which of them a mirror swaps."""
        names, fields = self.document.get("kpt_names"), {}
        for index, label in self.names.items():
            its_names = names.get(str(index), names.get(label)) if isinstance(names, dict) else None
            found = {
                "keypoints": its_names,
                "flip_idx": _whole_numbers(self.document.get("flip_idx")),
            }
            fields[label] = {key: value for key, value in found.items() if value}
        return fields

    def classes(self) -> list[str]:
        """The names by id. An id that is passed over keeps its place."""
        last = max(self.names, default=-1)
        ids = range(last + 1) if last < _LARGEST_ID else sorted(self.names)
        return [self.names.get(index) or str(index) for index in ids]


def _whole_numbers(value: object) -> list[int]:
    if isinstance(value, list) and all(re.fullmatch(r"\d{1,9}", str(item)) for item in value):
        return list(map(int, value))
    return []


def holds_names(path: str) -> bool:
    name = os.path.basename(path).lower()
    return name in _NAME_LISTS or suffix_of(name) in (*YAML, ".names", ".labels")


def settings_by_folder(source: Source, files: list[str]) -> dict[str, YoloSettings]:
    """The settings of each folder that holds one of `files`. Their classes go into `source`."""
    chosen = _choose(source, sorted(set(map(os.path.dirname, files))))
    for settings in {settings.path: settings for settings in chosen.values()}.values():
        source.classes += settings.classes()
        source.category_fields |= settings.category_fields()
        source.licences += filter(None, [settings.licence])
        if not settings.names:
            kind = "no list of class names was found, so ids serve as labels"
            source.notes.notice(kind, files[0])
    return chosen


def _choose(source: Source, folders: list[str]) -> dict[str, YoloSettings]:
    """A file that the user gave, else the nearest YAML file above, else the nearest list."""
    read = cache(read_settings)
    given = read(source.settings_file) if holds_names(source.settings_file) else YoloSettings()
    everywhere = list(dict.fromkeys(filter(holds_names, source.others + _files_above(source.root))))
    if given.names or given.document:  # Other YAML files then have no say, even if damaged.
        everywhere = [file for file in everywhere if suffix_of(file) not in YAML]
    by_folder = defaultdict(list)
    for file in everywhere:
        by_folder[os.path.dirname(file)].append(file)
    chosen: dict[str, YoloSettings] = {}
    overruled: dict[str, YoloSettings] = {}
    for folder in folders:
        above = [by_folder.get(str(place), []) for place in (folder, *Path(folder).parents)]
        yamls = ([read(file) for file in files if suffix_of(file) in YAML] for files in above)
        lists = [[file for file in files if suffix_of(file) not in YAML] for files in above]
        best = given if given.names or given.document else _nearest(yamls)
        if best.names and best.document:
            overruled |= {file: best for files in lists for file in files}
        if not best.names:
            listed = _nearest(list(map(read, files)) for files in [*lists, everywhere])
            best = YoloSettings(best.path, listed.names, best.document) if best.document else listed
        chosen[folder] = best
    for file, best in overruled.items():
        if _disagrees(file, best):
            name = os.path.basename(best.path)
            source.notes.notice(f"lists of class names that differ from {name}, not used", file)
    return chosen


def _disagrees(file: str, settings: YoloSettings) -> bool:
    try:
        return list(map(normalize_label, read_settings(file).classes())) != list(
            map(normalize_label, settings.classes())
        )
    except InputError:
        return True


def _files_above(root: str) -> list[str]:
    """Given `train/` alone, its names are in the dataset's folder."""
    files: list[str] = []
    while is_generic(os.path.basename(root)) and os.access(root := os.path.dirname(root), os.R_OK):
        files += [os.path.join(root, name) for name in sorted(os.listdir(root))]
    return [file for file in files if os.path.isfile(file) and "/._" not in file]


def _nearest(groups: Iterable[list[YoloSettings]]) -> YoloSettings:
    """The first group's settings that has any. Its files must agree on the names."""
    for group in groups:
        found = [settings for settings in group if settings.names]
        found = [settings for settings in found if settings.document] or found
        for other in found[1:]:
            if other.names != found[0].names:
                raise InputError(
                    f"{found[0].path} and {other.path} name the classes differently; "
                    "give the right one in place of the folder"
                )
        if found := found or [settings for settings in group if settings.document]:
            return min(found, key=lambda settings: Path(settings.path).stem != "data")
    return YoloSettings()


def read_settings(path: str) -> YoloSettings:
    if suffix_of(path) not in YAML:
        return YoloSettings(path, _listed_names(path))
    # Another tool's file, which need not even be one YAML document.
    text = read_text(path, limit=MAX_SETTINGS_BYTES)
    document = None
    if "names" in text:
        document = read_yaml(path)
    elif _TRAIN_KEY.search(text):
        with suppress(InputError):
            document = read_yaml(path)
    if not isinstance(document, dict):
        return YoloSettings(path)
    names = document.get("names")
    if not names:
        return YoloSettings(
            path, {}, document if isinstance(document.get("train"), str | list) else {}
        )
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        return YoloSettings(path, dict(enumerate(name.strip() for name in names)), document)
    if isinstance(names, dict) and all(
        re.fullmatch(r"\d{1,9}", key) and isinstance(name, str) for key, name in names.items()
    ):
        return YoloSettings(path, {int(key): name.strip() for key, name in names.items()}, document)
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
