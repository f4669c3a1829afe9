"""SUN09: the LabelMe toolbox's struct arrays, one per split, in one MATLAB file."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from dpmbias._errors import InputError
from dpmbias.data._formats.coordinates import BAD_VALUES, points
from dpmbias.data._formats.head import Head
from dpmbias.data._formats.record import Record, Source, outlined_box
from dpmbias.data._matfile import read_mat
from dpmbias.data._parsers import flag, label_or_none
from dpmbias.data._repairs import Notes

# The file also has DtrainingObjects and Doutofcontext, which are not part of the benchmark.
_SPLITS = {"Dtraining": "train", "Dtest": "test"}


def sniff(head: Head) -> bool:
    is_named = os.path.basename(head.path).lower() == "sun09_groundtruth.mat"
    return is_named or b"annotation\0" in head.mat_names()


def read(source: Source, files: list[str]) -> Iterator[Record]:
    # The release keeps a detector's outputs in the same structs, beside the ground truth.
    for path in [file for file in files if file.lower().endswith("groundtruth.mat")] or files:
        variables = read_mat(path, wanted=_SPLITS) or read_mat(path)
        records = [
            _record(path, annotation, _SPLITS.get(variable), source.notes)
            for variable, value in variables.items()
            for entry in _structs(value)
            for annotation in _structs(entry.get("annotation"))
        ]
        if not records:
            raise InputError(f"{path}: has no struct array with the field 'annotation'")
        yield from records


def _structs(value: Any) -> list[dict]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _values(value: Any) -> list:
    """The toolbox stores numbers as arrays or as text."""
    return value.ravel().tolist() if isinstance(value, np.ndarray) else [value]


def _text(value: Any) -> str:
    return value.strip() if isinstance(value, str) else ""


def _record(path: str, annotation: dict, split: str | None, notes: Notes) -> Record:
    name = "/".join(filter(None, (_text(annotation.get(key)) for key in ("folder", "filename"))))
    record = Record(path, [name], split=split)
    for item in _structs(annotation.get("object")):
        if not any(map(flag, _values(item.get("deleted")))):
            label = label_or_none(_text(item.get("name")))
            try:
                record.boxes.append(outlined_box(_polygons(item), label))
            except BAD_VALUES as error:
                record.lose_box(notes, f", {name}", error, label)
    return record


def _polygons(item: dict) -> list[np.ndarray]:
    pieces = []
    for polygon in _structs(item.get("polygon")):
        vertices = _structs(polygon.get("pt")) or [polygon]
        xs, ys = ([value for it in vertices for value in _values(it.get(axis))] for axis in "xy")
        pieces.append(points(list(zip(xs, ys, strict=True))))
    return pieces
