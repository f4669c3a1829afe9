"""A Hugging Face image folder's metadata.jsonl: a line an image, with boxes as COCO has them."""

import os
import re
from collections.abc import Iterator
from typing import Any

from dpmbias._errors import InputError
from dpmbias.data._formats.coco_objects import read_box
from dpmbias.data._formats.head import Head
from dpmbias.data._formats.record import Record, Source
from dpmbias.data._formats.yolo_settings import YoloSettings, settings_by_folder
from dpmbias.data._parsers import is_list_of_objects, label_or_none, parse_json, read_text

_BOX_KEYS = ("bbox", "bboxes", "boxes")
_LABEL_KEYS = ("category_name", "category", "categories", "label", "labels", "category_id")
_COCO_KEYS = ("iscrowd", "segmentation", "keypoints")
_FEWEST_BOXES = 5


def sniff(head: Head) -> bool:
    return '"file_name"' in head.text and bool(re.search(r'"(bbox|bboxes|boxes)"\s*:', head.text))


def read(source: Source, files: list[str]) -> Iterator[Record]:
    images = {path: list(_images(path)) for path in files}
    labels = (_first(it, _LABEL_KEYS) for its in images.values() for _, all_ in its for it in all_)
    has_ids = any(isinstance(label, int | float) for label in labels)
    by_folder = settings_by_folder(source, files) if has_ids else {}
    for path, its_images in images.items():
        settings = by_folder.get(os.path.dirname(path), YoloSettings())
        records = [_record(path, name, objects, settings, source) for name, objects in its_images]
        boxes = [box.corners for record in records for box in record.boxes]
        if len(boxes) >= _FEWEST_BOXES and all(c > 2 * a and d > 2 * b for a, b, c, d in boxes):
            kind = "boxes read as x, y, width, height, though all would also do as corners"
            source.notes.notice(kind, path)
        yield from records


def _first(item: dict, keys: tuple[str, ...]) -> Any:
    return next((item[key] for key in keys if key in item), None)


def _images(path: str) -> Iterator[tuple[str, list[dict]]]:
    """Each image's name and objects. The file may hold a list of objects, or one list a field."""
    for line_number, line in enumerate(read_text(path).split("\n"), 1):
        if not line.strip():
            continue
        row = parse_json(line, where := f"{path}, line {line_number}")
        if not isinstance(row, dict) or not (name := label_or_none(row.get("file_name"))):
            raise InputError(f"{where}: has no 'file_name'")
        objects = row.get("objects", row) or []
        if isinstance(objects, dict) and isinstance(boxes := _first(objects, _BOX_KEYS), list):
            keys = [key for key in (*_BOX_KEYS, *_LABEL_KEYS, *_COCO_KEYS) if key in objects]
            if not all(
                isinstance(objects[k], list) and len(objects[k]) == len(boxes) for k in keys
            ):
                raise InputError(f"{where}: {' and '.join(keys)} must be lists of one length")
            objects = [{key: objects[key][at] for key in keys} for at in range(len(boxes))]
        if not is_list_of_objects(objects):
            raise InputError(f"{where}: has no 'objects' with a list 'bbox'")
        yield name, objects


def _record(
    path: str, name: str, objects: list[dict], names: YoloSettings, source: Source
) -> Record:
    record = Record(path, [name])
    for item in objects:
        stated = _first(item, _LABEL_KEYS)
        label = label_or_none(stated)
        try:
            if isinstance(stated, int | float):
                label = names.label(str(stated), source.notes, record.where)
            as_coco = {key: item.get(key) for key in _COCO_KEYS} | {"bbox": _first(item, _BOX_KEYS)}
            record.boxes.append(read_box(as_coco, label, record, source.notes))
        except ValueError as error:
            record.lose_box(source.notes, f", {name}", error, label)
    return record
