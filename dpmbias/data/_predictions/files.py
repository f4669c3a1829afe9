"""Files of detections as they are written: COCO results, YOLO text, VOC results and our JSON."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dpmbias._errors import InputError
from dpmbias.data._filenames import suffix_of, walk
from dpmbias.data._formats.coco import plain_id
from dpmbias.data._formats.yolo_settings import holds_names, read_settings
from dpmbias.data._parsers import is_list_of_objects, number, read_json, read_text

_VOC_NAME = re.compile(r"(?:.*?_)?det_[^_]+_(.+)")
_LARGEST_FRACTION = 1.5
_MOST_OUTSIDE = 0.25


class ResultBox(NamedTuple):
    """x0, y0, x1, y1, the score, and a class's name or number."""

    corners: tuple[float, ...]
    score: float
    label: str | int


@dataclass
class Results:
    """The detections of each image, by the name or id that the file gives it.

    With `relative`, corners are fractions of the image. `names` are those of the classes' numbers,
    if a file beside the results has them.
    """

    path: str
    format: str
    images: dict[str, list[ResultBox]] = field(default_factory=dict)
    relative: bool = False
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
    if not any(results.images.values()):
        raise InputError(f"{path}: holds no detections")
    return results


def _box(corners: Any, score: Any, label: str | int) -> ResultBox:
    x0, y0, x1, y1 = corners
    if x1 < x0 or y1 < y0:
        raise ValueError("the box has a negative width or height")
    return ResultBox((x0, y0, x1, y1), number(score), label)


def _read_json(path: str) -> Results:
    document = read_json(path)
    is_ours = isinstance(document, dict) and "predictions" in document
    items = (
        document.get("predictions" if is_ours else "") if isinstance(document, dict) else document
    )
    if not is_list_of_objects(items):
        raise InputError(
            f"{path}: is neither COCO's list of results nor the JSON that `predict` prints"
        )
    results = Results(path, "dpmbias" if is_ours else "coco")
    for position, item in enumerate(items, 1):
        try:
            image, box = _our_item(item) if is_ours else _coco_item(item)
        except KeyError as error:
            raise InputError(f"{path}, detection {position}: has no {error}") from None
        except ValueError as error:
            raise InputError(f"{path}, detection {position}: {error}") from error
        results.images.setdefault(image, []).append(box)
    if not is_ours and items and all(item.get("file_name") for item in items):
        results.format = "coco with file names"
    return results


def _four(values: Any) -> list[float]:
    if not isinstance(values, list) or len(values) != 4:
        raise ValueError("a box must be four numbers")
    return list(map(number, values))


def _our_item(item: dict) -> tuple[str, ResultBox]:
    return str(item["image"]), _box(_four(item["box"]), item["score"], str(item["class"]))


def _coco_item(item: dict) -> tuple[str, ResultBox]:
    x, y, width, height = _four(item["bbox"])
    category = plain_id(item["category_id"])
    label = item.get("category_name") or (int(category) if category.isdecimal() else category)
    image = item.get("file_name") or plain_id(item["image_id"])
    return str(image), _box((x, y, x + width, y + height), item["score"], label)


def _read_texts(path: str, files: list[str]) -> Results:
    """A VOC row starts with an image's id and ends in pixels; a YOLO row holds fractions."""
    first = next((row for file in files for _, row in _rows(file)), "")
    try:
        is_voc = max(map(number, first.split()[-4:-1]), default=0) > _LARGEST_FRACTION
    except ValueError:
        is_voc = False
    is_voc |= all(_VOC_NAME.fullmatch(_stem(file)) for file in files)
    results = Results(path, "voc" if is_voc else "yolo", relative=not is_voc)
    for file in files:
        if is_voc:
            named = _VOC_NAME.fullmatch(_stem(file))
            label = named[1] if named else _stem(file)
            for image, box in _parsed(file, lambda row, label=label: _voc_row(row, label)):
                results.images.setdefault(image, []).append(box)
        else:
            name = os.path.relpath(file, path) if file != path else os.path.basename(file)
            results.images[name[: -len(".txt")]] = list(_parsed(file, _yolo_row))
    boxes = [box.corners for its in results.images.values() for box in its if not is_voc]
    if sum(min(box) < -0.05 or max(box) > 1.05 for box in boxes) > _MOST_OUTSIDE * len(boxes) + 2:
        raise InputError(
            f"{path}: many boxes reach outside their images; "
            "a row must be class, x, y, width, height, and then the confidence"
        )
    return results


def _stem(file: str) -> str:
    return os.path.splitext(os.path.basename(file))[0]


def _rows(file: str) -> Iterator[tuple[int, str]]:
    lines = enumerate(read_text(file).splitlines(), 1)
    return ((line, row) for line, row in lines if row.strip())


def _parsed(file: str, parse: Callable[..., Any]) -> Iterator[Any]:
    for line, row in _rows(file):
        try:
            yield parse(row)
        except ValueError as error:
            raise InputError(f"{file}, line {line}: {error}") from error


def _voc_row(row: str, label: str) -> tuple[str, ResultBox]:
    if len(fields := row.strip().rsplit(maxsplit=5)) != 6:
        raise ValueError("a row of VOC results is an image's id, a score and four corners")
    score, x0, y0, x1, y1 = map(number, fields[1:])
    return fields[0], _box((x0 - 1, y0 - 1, x1, y1), score, label)


def _yolo_row(row: str) -> ResultBox:
    label, *values = map(number, row.split())
    if len(values) == 4:
        raise ValueError("has no confidence; Ultralytics writes it with save_conf=True")
    has_track = len(values) == 6 and values[-1].is_integer()
    if len(values) != 5 + has_track or label < 0 or not label.is_integer():
        raise ValueError("a row must be a class's number, x, y, width, height and the confidence")
    x, y, width, height, score = values[:5]
    if max(x, y, width, height) > _LARGEST_FRACTION:
        raise ValueError("the box is not in fractions of the image's size")
    return _box((x - width / 2, y - height / 2, x + width / 2, y + height / 2), score, int(label))
