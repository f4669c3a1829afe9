"""Files of detections as they are written: COCO results, YOLO text, VOC results and our JSON."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from dpmbias._errors import InputError
from dpmbias.data._detections import Detections
from dpmbias.data._filenames import suffix_of, walk
from dpmbias.data._formats.coco import plain_id
from dpmbias.data._formats.yolo_settings import holds_names, read_settings
from dpmbias.data._parsers import is_list_of_objects, number, read_json, read_text

EMPTY = Detections([], data={"class": []})

_VOC_NAME = re.compile(r"(?:.*?_)?det_[^_]+_(.+)")
LARGEST_FRACTION = 1.5  # a coordinate above this is in pixels
_MARGIN = 0.05  # of an image's side, by which a box may reach outside it
_MOST_OUTSIDE = 0.25  # share of boxes beyond the margin; more means that columns are swapped


@dataclass
class Results:
    """A file's detections, and the `rows` of each image, by the name or id that it has there.

    The detections have no labels yet: `data["class"]` has each one's class as written, a name or a
    number. `names` are those of the numbers, if a file beside the results has them. In the format
    "yolo", boxes are fractions of the image.
    """

    path: str
    format: str
    detections: Detections = EMPTY
    rows: dict[str, list[int]] = field(default_factory=dict)
    names: dict[int, str] = field(default_factory=dict)


def holds_results(path: str) -> bool:
    """Whether the path is one of predictions, and not of a model."""
    return os.path.isdir(path) or suffix_of(path) in (".json", ".txt")


def read_results(path: str) -> Results:
    if not os.path.exists(path):
        raise InputError(f"{path}: no such file or folder")
    files = walk(path).files if os.path.isdir(path) else [path]
    names = [file for file in files if holds_names(file) and os.path.isdir(path)]
    texts = [file for file in files if suffix_of(file) == ".txt" and file not in names]
    documents = [file for file in files if suffix_of(file) == ".json"]
    if texts:
        results = _read_texts(path, texts)
        results.names = next(filter(None, (read_settings(file).names for file in names)), {})
    elif len(documents) == 1:
        results = _read_json(documents[0])
    else:
        raise InputError(
            f"{path}: give one JSON file of predictions, or a folder of YOLO or VOC text files"
        )
    if not len(results.detections):
        raise InputError(f"{path}: holds no detections")
    return results


def _gather(path: str, format: str, rows: Iterable[tuple]) -> Results:
    """Turn each `_row` of a file into a row of one record."""
    images, classes, scores, *corners = list(zip(*rows, strict=True)) or [()] * 7
    found = Detections(np.transpose(corners), scores, data={"class": classes})
    results = Results(path, format, found)
    for row, image in enumerate(images):
        results.rows.setdefault(image, []).append(row)
    return results


def _row(image: str, label: Any, score: float, x0: float, y0: float, x1: float, y1: float) -> tuple:
    if x1 < x0 or y1 < y0:
        raise ValueError("the box has a negative width or height")
    return image, label, score, x0, y0, x1, y1


def _read_json(path: str) -> Results:
    items = read_json(path)
    if is_ours := isinstance(items, dict) and "predictions" in items:
        items = items["predictions"]
    if not is_list_of_objects(items):
        raise InputError(
            f"{path}: is neither COCO's list of results nor the JSON that `predict` prints"
        )
    rows = _parsed(f"{path}, detection", enumerate(items, 1), _our_row if is_ours else _coco_row)
    results = _gather(path, "dpmbias" if is_ours else "coco", rows)
    if not is_ours and all(item.get("file_name") for item in items):
        results.format = "coco with file names"
    return results


def _four(values: Any) -> list[float]:
    if not isinstance(values, list) or len(values) != 4:
        raise ValueError("a box must be four numbers")
    return list(map(number, values))


def _our_row(item: dict) -> tuple:
    return _row(str(item["image"]), str(item["class"]), number(item["score"]), *_four(item["box"]))


def _coco_row(item: dict) -> tuple:
    x, y, width, height = _four(item["bbox"])
    category = plain_id(item["category_id"])
    label = item.get("category_name") or (int(category) if category.isdecimal() else category)
    if not isinstance(label, str | int):
        raise ValueError("category_name must be text")
    image = item.get("file_name") or plain_id(item["image_id"])
    return _row(str(image), label, number(item["score"]), x, y, x + width, y + height)


def _read_texts(path: str, files: list[str]) -> Results:
    """A VOC row starts with an image's id and ends in pixels; a YOLO row holds fractions."""
    first = next((row for file in files for _, row in _lines(file)), "")
    try:
        is_voc = max(map(number, first.split()[-4:-1]), default=0) > LARGEST_FRACTION
    except ValueError:
        is_voc = False
    if is_voc or all(_VOC_NAME.fullmatch(_stem(file)) for file in files):
        return _gather(path, "voc", chain.from_iterable(map(_voc_rows, files)))
    folder = path if os.path.isdir(path) else os.path.dirname(path)
    images = {file: os.path.relpath(file, folder or ".")[: -len(".txt")] for file in files}
    by_file = (_parsed(f"{f}, line", _lines(f), partial(_yolo_row, images[f])) for f in files)
    results = _gather(path, "yolo", chain.from_iterable(by_file))
    # An empty file says that the model found nothing in that image.
    results.rows = {image: results.rows.get(image, []) for image in images.values()}
    boxes = results.detections.boxes
    outside = ((boxes < -_MARGIN) | (boxes > 1 + _MARGIN)).any(axis=1)
    if outside.sum() > _MOST_OUTSIDE * len(boxes) + 2:
        raise InputError(
            f"{path}: many boxes reach outside their images; "
            "a row must be class, x, y, width, height, and then the confidence"
        )
    return results


def _stem(file: str) -> str:
    return os.path.splitext(os.path.basename(file))[0]


def _lines(file: str) -> Iterator[tuple[int, str]]:
    lines = enumerate(read_text(file).splitlines(), 1)
    return ((line, row) for line, row in lines if row.strip())


def _parsed(where: str, items: Iterable[tuple[int, Any]], parse: Callable) -> Iterator[tuple]:
    """Parse numbered lines or JSON objects; an error gives the number."""
    for position, item in items:
        try:
            yield parse(item)
        except KeyError as error:
            raise InputError(f"{where} {position}: has no {error}") from None
        except ValueError as error:
            raise InputError(f"{where} {position}: {error}") from error


def _voc_rows(file: str) -> Iterator[tuple]:
    named = _VOC_NAME.fullmatch(_stem(file))
    label = named[1] if named else _stem(file)

    def parse(row: str) -> tuple:
        if len(fields := row.strip().rsplit(maxsplit=5)) != 6:
            raise ValueError("a row of VOC results is an image's id, a score and four corners")
        score, x0, y0, x1, y1 = map(number, fields[1:])
        return _row(fields[0], label, score, x0 - 1, y0 - 1, x1, y1)

    return _parsed(f"{file}, line", _lines(file), parse)


def _yolo_row(image: str, row: str) -> tuple:
    label, *values = map(number, row.split())
    if len(values) == 4:
        raise ValueError("has no confidence; Ultralytics writes it with save_conf=True")
    has_track = len(values) == 6 and values[-1].is_integer()
    if len(values) != (6 if has_track else 5) or label < 0 or not label.is_integer():
        raise ValueError("a row must be a class's number, x, y, width, height and the confidence")
    x, y, width, height, score = values[:5]
    if max(x, y, width, height) > LARGEST_FRACTION:
        raise ValueError("the box is not in fractions of the image's size")
    box = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    return _row(image, int(label), score, *box)
