"""COCO JSON, with the fields that LVIS, CVAT and Detectron2 add."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from dpmbias._errors import InputError
from dpmbias.data._classes import CheckedClasses
from dpmbias.data._filenames import split_word
from dpmbias.data._formats.coordinates import (
    Corners,
    around,
    corners,
    from_centre,
    from_size,
    rotated,
)
from dpmbias.data._formats.csv_header import box_columns, plain_name
from dpmbias.data._formats.record import DONT_CARE, Box, Record, Source
from dpmbias.data._parsers import flag, is_list_of_objects, label_or_none, read_json, size_or_none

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
            yield from _records(path, document, source)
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
    if not is_list_of_objects(items):
        raise InputError(f"{path}: '{key}' must be a list of objects")
    return items


def plain_id(value: Any) -> str:
    """7, 7.0 and "7" are one id."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def _by_id(path: str, document: dict, key: str) -> dict[str, dict]:
    items: dict[str, dict] = {}
    for item in _objects(path, document, key):
        if items.setdefault(plain_id(item.get("id")), item) != item:
            raise InputError(
                f"{path}: two different {key} have the id {plain_id(item.get('id')):.40}"
            )
    return items


def _labels(path: str, document: dict) -> dict[str, str | None]:
    """Each category's name, in order of id. If none has a name, the ids serve."""
    categories = _by_id(path, document, "categories")
    ids = sorted(categories, key=lambda key: key.zfill(20) if key.isdecimal() else "")
    names = {key: label_or_none(categories[key].get("name")) for key in ids}
    return names if any(names.values()) else {}


def _records(path: str, document: dict, source: Source) -> list[Record]:
    notes, split = source.notes, split_word(os.path.basename(path))
    labels, images, records = _labels(path, document), _by_id(path, document, "images"), {}
    source.classes += filter(None, labels.values())
    source.category_ids += [
        (int(key), name) for key, name in labels.items() if key.isdecimal() and name
    ]
    for key, item in images.items():
        name = item.get("file_name") or item.get("filename") or item.get("coco_url") or key
        size = size_or_none(item.get("width"), item.get("height"))
        records[key] = Record(path, [str(name)], size, split=split, coco_id=key)
    if not labels:
        notes.notice("files with no category names, whose ids serve as labels", path)
    annotations = _objects(path, document, "annotations")
    if not annotations:
        notes.notice("files with no boxes, whose images are taken as background", path)
    elif not any(plain_id(item.get("image_id")) in records for item in annotations):
        raise InputError(f"{path}: no annotation has the 'image_id' of a listed image")
    for item in annotations:
        record = records.get(plain_id(item.get("image_id")))
        if record is None:
            notes.repair(
                "annotations of an image id that is not listed, skipped", _place(path, item)
            )
            continue
        category = plain_id(item.get("category_id"))
        label = labels.get(category) if labels else label_or_none(item.get("category_id"))
        if labels and label is None:
            kind = "a category with no name" if category in labels else "an unknown category"
            notes.repair(f"boxes of {kind}, ignored for every class", _place(path, item))
            label = DONT_CARE
        try:
            record.boxes.append(_box(item, label))
        except ValueError as error:
            record.lose_box(notes, _place("", item), error, label)
    if any("neg_category_ids" in item for item in images.values()):
        notes.notice("LVIS files, whose images count only for the classes checked in them", path)
        every = frozenset(filter(None, labels.values()))
        for key, record in records.items():
            absent = _listed(images[key], "neg_category_ids", labels)
            partial = _listed(images[key], "not_exhaustive_category_ids", labels)
            present = {box.label for box in record.boxes}
            record.checked = CheckedClasses(every & ((absent | present) - partial), every)
    return list(records.values())


def _listed(image: dict, key: str, labels: dict[str, str | None]) -> set[str | None]:
    ids = image.get(key)
    return {labels.get(plain_id(value)) for value in ids} if isinstance(ids, list) else set()


def _box(item: dict, label: str | None) -> Box:
    """CVAT writes a rotated box as it was before, and the angle among its attributes."""
    fields = item["attributes"] | item if isinstance(item.get("attributes"), dict) else item
    extent = bbox_corners(item.get("bbox"), as_corners=item.get("bbox_mode") == _CORNERS_MODE)
    difficult = flag(fields.get("difficult")) or flag(fields.get("ignore"))
    crowd = not difficult and flag(fields.get("iscrowd"))
    return Box(rotated(extent, fields.get("rotation")), label, difficult, crowd)


def bbox_corners(bbox: object, *, as_corners: bool = False) -> Corners:
    """From x, y, width and height, or from an object that names its sides as a table may."""
    if isinstance(bbox, list) and len(bbox) == 4:
        return corners(bbox) if as_corners else from_size(bbox)
    found = box_columns(list(map(plain_name, bbox))) if isinstance(bbox, dict) else None
    if not isinstance(bbox, dict) or not found or len(found[1]) != 4:
        raise ValueError("bbox must be four numbers")
    style, positions = found
    convert = {"corners": corners, "centre": from_centre}.get(style, from_size)
    return convert(list(bbox.values())[at] for at in positions)


def _place(path: str, item: dict) -> str:
    return f"{path}, annotation {plain_id(item.get('id')):.40}"
