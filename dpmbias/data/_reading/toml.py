"""A TOML file that names datasets, their settings and the classes, once."""

import os
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dpmbias._errors import InputError
from dpmbias._files import PathLike
from dpmbias.data._dataset import Dataset
from dpmbias.data._parsers import MAX_SETTINGS_BYTES, read_text
from dpmbias.data._reading.load import load_dataset

FORMAT_VERSION = 1

_TOP_LEVEL = {"version": int, "classes": list, "datasets": dict}
_PER_DATASET = {
    "path": str,
    "split": str,
    "train": str,
    "test": str,
    "label": str,
    "format": str,
    "exif": str,
    "strict": bool,
    "background": bool,
    "exhaustive": bool,
}
_TYPE_NAMES = {int: "a number", list: "a list", dict: "a table", str: "text", bool: "true or false"}


@dataclass(frozen=True)
class Config:
    """The classes' words, and each dataset's arguments to `load_dataset` by its name."""

    classes: list[str]
    datasets: dict[str, dict[str, Any]]

    def load(self, read: Callable[..., Dataset] = load_dataset, **overrides: Any) -> list[Dataset]:
        """Load every dataset. `overrides` replace the file's settings."""
        return [
            read(name=name, **(settings | overrides)) for name, settings in self.datasets.items()
        ]


def read_config(path: PathLike) -> Config:
    """Read a datasets file. Paths in it start from the file's folder."""
    path = os.fspath(path)
    text = read_text(path, limit=MAX_SETTINGS_BYTES)
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not valid TOML: {error}") from error
    _check_table(document, _TOP_LEVEL, path)
    if document.get("version", FORMAT_VERSION) != FORMAT_VERSION:
        raise InputError(f"{path}: has version {document['version']}; this release reads version 1")
    classes = document.get("classes", [])
    if not all(isinstance(words, str) for words in classes):
        raise InputError(f'{path}: classes must be like ["car,car_side", "dog"]')
    if not document.get("datasets"):
        raise InputError(f"{path}: names no dataset; add a [datasets.NAME] table with a path")
    datasets = {name: _dataset(name, table, path) for name, table in document["datasets"].items()}
    return Config(classes, datasets)


def _dataset(name: str, table: Any, path: str) -> dict[str, Any]:
    where = f"{path}, dataset {name!r}"
    table = {"path": table} if isinstance(table, str) else table
    if not isinstance(table, dict) or "path" not in table:
        raise InputError(f"{where}: needs a path")
    _check_table(table, _PER_DATASET, where)
    folder = os.path.dirname(os.path.abspath(path))
    location = os.path.expanduser(table["path"].replace("\\", "/").replace("\0", ""))
    settings = table | {"path": os.path.join(folder, location)}
    for key in ("split", "train", "test"):
        if os.path.isfile(listed := os.path.join(folder, table.get(key, ""))):
            settings[key] = listed
    return settings


def _check_table(table: dict[str, Any], types: dict[str, Any], where: str) -> None:
    for key, value in table.items():
        if key not in types:
            raise InputError(f"{where}: unknown key {key!r}; the keys are {', '.join(types)}")
        if not isinstance(value, types[key]):
            raise InputError(f"{where}: {key} must be {_TYPE_NAMES[types[key]]}")
