"""COCO JSON."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from dpmbias._errors import InputError
from dpmbias.data._filenames import split_word
from dpmbias.data._formats.coordinates import around, corners, from_size
from dpmbias.data._formats.record import DONT_CARE, Box, Record, Source
from dpmbias.data._parsers import flag, label_or_none, read_json, size_or_none
from dpmbias.data._repairs import Notes

_OTHER_TASKS = ("captions_", "person_keypoints_", "stuff_", "panoptic_", "image_info_")
_CORNERS_MODE = 0  # Detectron2's BoxMode.XYXY_ABS


def read(source: Source, files: list[str]) -> Iterator[Record]:
    wanted = {file for file in files if not os.path.basename(file).startswith(_OTHER_TASKS)}
    for path in files:
        if wanted and path not in wanted:
            source.notes.notice("COCO files of other tasks, skipped", path)
            continue
        document = read_json(path, object_hook=_without_outlines)
        if isinstance(document, dict) and {"images", "annotations"} <= document.keys():
            yield from _records(path, document, source.notes)
        elif len(files) > 1:
            source.notes.repair("JSON files without images and annotations, skipped", path)
        else:
            raise InputError(f"{path}: a COCO file needs the lists 'images' and 'annotations'")


def _without_outlines(item: dict) -> dict:
    """Outlines are most of a COCO file. Dropping each as it is parsed saves most of the memory."""
    outline = item.pop("segmentation", None)
    if outline and isinstance(outline, list) and not item.get("bbox"):
        with suppress(TypeError, ValueError):
            flat = [value for polygon in outline for value in polygon]
            x0, y0, x1, y1 = around(flat[::2], flat[1::2])
            item["bbox"] = [x0, y0, x1 - x0, y1 - y0]
    return item


def _objects(path: str, document: dict, key: str) -> list[dict]:
    items = document.get(key, [])
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise InputError(f"{path}: '{key}' must be a list of objects")
    return items


def _id(value: Any) -> str:
    """7, 7.0 and "7" are one id."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def _by_id(path: str, document: dict, key: str) -> dict[str, dict]:
    items: dict[str, dict] = {}
    for item in _objects(path, document, key):
        if items.setdefault(_id(item.get("id")), item) != item:
            raise InputError(f"{path}: two different {key} have the id {_id(item.get('id')):.40}")
    return items


def _records(path: str, document: dict, notes: Notes) -> list[Record]:
    split = split_word(os.path.basename(path))
    categories = _by_id(path, document, "categories")
    labels = {key: label_or_none(item.get("name")) or key for key, item in categories.items()}
    records = {}
    for key, item in _by_id(path, document, "images").items():
        name = item.get("file_name") or item.get("filename") or item.get("coco_url") or key
        size = size_or_none(item.get("width"), item.get("height"))
        records[key] = Record(path, [str(name)], size, split=split)
    if not labels:
        notes.notice("files with no categories, whose ids serve as labels", path)
    annotations = _objects(path, document, "annotations")
    if not annotations:
        notes.notice("files with no boxes, whose images are taken as background", path)
    elif not any(_id(item.get("image_id")) in records for item in annotations):
        raise InputError(f"{path}: no annotation has the 'image_id' of a listed image")
    for item in annotations:
        record = records.get(_id(item.get("image_id")))
        if record is None:
            notes.repair(
                "annotations of an image id that is not listed, skipped", _place(path, item)
            )
            continue
        category = _id(item.get("category_id"))
        label = labels.get(category) if labels else label_or_none(item.get("category_id"))
        if labels and label is None:
            notes.repair(
                "boxes of an unknown category, ignored for every class", _place(path, item)
            )
            label = DONT_CARE
        try:
            if not isinstance(box := item.get("bbox"), list) or len(box) != 4:
                raise ValueError("bbox must be four numbers")
            difficult = flag(item.get("difficult")) or flag(item.get("ignore"))
            crowd = not difficult and flag(item.get("iscrowd"))
            extent = corners(box) if item.get("bbox_mode") == _CORNERS_MODE else from_size(box)
            record.boxes.append(Box(extent, label, difficult, crowd))
        except ValueError as error:
            record.lose_box(notes, _place("", item), error, label)
    return list(records.values())


def _place(path: str, item: dict) -> str:
    return f"{path}, annotation {_id(item.get('id')):.40}"
