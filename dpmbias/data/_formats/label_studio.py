"""Label Studio's JSON, JSON-MIN and CSV exports, whose regions are in percent of the image."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import numpy as np

from dpmbias._errors import InputError
from dpmbias.data._filenames import is_image, split_word, suffix_of
from dpmbias.data._formats.coordinates import (
    BAD_VALUES,
    corners,
    ellipse,
    extent,
    from_size,
    points,
    rotated_box,
)
from dpmbias.data._formats.csv_header import read_records
from dpmbias.data._formats.head import Head
from dpmbias.data._formats.record import NOT_AN_AREA, Box, Record, Source, outlined_box, with_data
from dpmbias.data._geometry import ATTRIBUTES, POLYGONS, ROTATED_BOX
from dpmbias.data._parsers import (
    is_list_of_objects,
    label_or_none,
    number,
    parse_json,
    read_json,
    size_or_none,
)
from dpmbias.data._repairs import Notes

_SERVED = re.compile(r"^.*/data/(?:upload/(?:\d+/)?|local-files/\?d=)|^(?:/data/)?upload/(?:\d+/)?")
_GEOMETRY = ("x", "y", "width", "height", "radiusX", "radiusY", "points")
_TASK_KEY = re.compile(r'"(data|annotations|completions)"\s*:|annotation_id|original_width')


def sniff(head: Head) -> bool:
    """Its first tasks may have no region yet, and a project with none at all is no detection."""
    if head.suffix == ".json" and not head.text.startswith("["):
        return False
    return bool(_TASK_KEY.search(head.text)) and head.file_contains(b'original_width"')


def read(source: Source, files: list[str]) -> Iterator[Record]:
    for path in files:
        tasks = read_json(path) if suffix_of(path) == ".json" else _table(path)
        if not is_list_of_objects(tasks):
            raise InputError(f"{path}: a Label Studio export is a list with one object a task")
        by_image: dict[str, list[dict]] = defaultdict(list)
        for position, task in enumerate(tasks, 1):
            where = f"{path}, task {position}"
            by_image[_address(task, where)] += _annotations(task, where)
        for address, annotations in by_image.items():
            record = Record(path, [_name(address)], relative=True)
            record.split = split_word(os.path.basename(path))
            if not annotations:
                source.notes.notice("tasks that nobody has annotated, left out", record.where)
                continue
            if len(annotations) > 1:
                kind = "tasks with several annotations, of which the latest is read"
                source.notes.notice(kind, record.where)
            latest = max(reversed(annotations), key=lambda it: str(it.get("updated_at") or ""))
            _add_regions(record, latest["regions"], source.notes)
            yield record


def _table(path: str) -> list[dict]:
    """The CSV export is the JSON-MIN export, with each list as JSON in a cell."""
    return [
        {
            key: parse_json(cell, f"{path}, line {line}") if "original_width" in cell else cell
            for key, cell in row.items()
        }
        for line, row in read_records(path, "annotation_id")
    ]


def _address(task: dict, where: str) -> str:
    data = task["data"] if isinstance(task.get("data"), dict) else task
    texts = [value for value in data.values() if isinstance(value, str)]
    images = [text for text in texts if any(map(is_image, text.split("?")))]
    if len(images) > 1 and "image" not in data:
        raise InputError(f"{where}: has several images, and none is called 'image'")
    if not (address := label_or_none(data.get("image") or next(iter(images), None))):
        raise InputError(f"{where}: names no image")
    return address


def _name(address: str) -> str:
    """The server's own folders are none of the dataset's."""
    name = _SERVED.sub("", address)
    name = unquote(name.partition("?")[0]) if name != address or "://" in name else name
    if "local-files" in address:  # From the server's root for local files, wherever that was.
        name = "/" + name.lstrip("/")
    return name


def _annotations(task: dict, where: str) -> Iterator[dict]:
    """Those that were submitted, each with its `regions`. Predictions and drafts are not."""
    if not isinstance(task.get("data"), dict):
        regions = [it for value in task.values() if is_list_of_objects(value) for it in value]
        if regions or task.get("annotation_id") not in (None, ""):
            yield task | {"regions": regions}
        return
    annotations = task.get("annotations", task.get("completions", []))
    if not is_list_of_objects(annotations):
        raise InputError(f"{where}: 'annotations' must be a list of objects")
    for annotation in annotations:
        results = annotation.get("result") or []
        if not is_list_of_objects(results) or not is_list_of_objects(
            [result.get("value", {}) for result in results]
        ):
            raise InputError(f"{where}: 'result' must be a list of objects with a 'value'")
        if not annotation.get("was_cancelled") and not annotation.get("skipped"):
            yield annotation | {"regions": [it | it.get("value", {}) for it in results]}


def _add_regions(record: Record, results: list[dict], notes: Notes) -> None:
    """A region is listed once for each control that describes it: its shape, labels and choices."""
    regions: dict[str, dict] = {}
    labels: dict[str, list] = defaultdict(list)
    attributes: dict[str, dict] = defaultdict(dict)
    for result in results:
        named = [v for k, v in result.items() if k.endswith("labels") and isinstance(v, list)]
        if named or any(key in result for key in _GEOMETRY):
            key = repr([result.get(name) for name in _GEOMETRY])
            regions[key] = regions.get(key, {}) | result
            labels[key] += [label for names in named for label in names]
            if answer := result.get("choices") or result.get("text"):
                attributes[key][str(result.get("from_name", "choices"))] = answer
    for key, region in regions.items():
        size = size_or_none(region.get("original_width"), region.get("original_height"))
        record.size = record.size or size
        for label in dict.fromkeys(map(label_or_none, labels[key] or [None])):
            if "x" in region and "height" not in region and "radiusX" not in region:
                record.marked += filter(None, [label])
                notes.notice(NOT_AN_AREA, record.where)
                continue
            try:
                record.boxes.append(
                    with_data(_box(region, size, label), ATTRIBUTES, attributes[key])
                )
            except BAD_VALUES as error:
                record.lose_box(notes, f", {record.image_names[0]}", error, label)


def _box(region: dict[str, Any], size: tuple[int, int] | None, label: str | None) -> Box:
    """In fractions. A rectangle turns about its top left corner, an ellipse about its centre."""
    if "points" in region:
        return outlined_box([points(region["points"]) / 100], label)
    if "x" not in region:
        raise ValueError("a region is no rectangle, polygon or ellipse")
    degrees = number(region.get("rotation") or 0)
    if degrees and not (size and min(size) > 0):
        raise ValueError("a rotated region needs original_width and original_height")
    aspect = size[0] / size[1] if degrees and size else 1
    keys = ("x", "y", "radiusX", "radiusY") if "radiusX" in region else _GEOMETRY[:4]
    x, y, width, height = corners(map(region.get, keys))
    x, width = x * aspect, width * aspect  # Angles hold only where both axes have one unit.
    unit = np.array([100 * aspect, 100])
    if "radiusX" in region:
        box, outline = ellipse((x, y, width, height), degrees)
        return Box(
            extent(np.reshape(box, (2, 2)) / unit), label, data={POLYGONS: (outline / unit,)}
        )
    rotated = rotated_box(from_size((x, y, width, height)), degrees, pivot=(x, y)) / unit
    return Box(extent(rotated), label, data={ROTATED_BOX: rotated} if degrees else None)
