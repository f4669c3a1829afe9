"""COCO JSON, with the fields that LVIS, CVAT and Detectron2 add."""

import math
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from dpmbias._errors import InputError
from dpmbias.data._classes import CheckedClasses
from dpmbias.data._filenames import split_word
from dpmbias.data._formats.coordinates import (
    BAD_VALUES,
    Corners,
    corners,
    extent,
    from_centre,
    from_size,
    points,
    rotated_box,
)
from dpmbias.data._formats.csv_header import box_columns, plain_name
from dpmbias.data._formats.head import Head
from dpmbias.data._formats.record import BAD_SHAPE, DONT_CARE, Box, Record, Source
from dpmbias.data._geometry import (
    AREA,
    ATTRIBUTES,
    FIELDS,
    ID,
    KEYPOINTS,
    MASK,
    POLYGONS,
    ROTATED_BOX,
)
from dpmbias.data._image_info import Licence
from dpmbias.data._images.header import MAX_PIXELS
from dpmbias.data._masks import Mask
from dpmbias.data._parsers import (
    flag,
    is_list_of_objects,
    label_or_none,
    number,
    read_json,
    size_or_none,
)
from dpmbias.data._repairs import Notes

_OTHER_TASKS = ("captions_", "person_keypoints_", "stuff_", "panoptic_", "image_info_")
_CORNERS_MODE = 0  # Detectron2's BoxMode.XYXY_ABS
FLAG_KEYS = frozenset({"iscrowd", "difficult", "ignore", "rotation"})
# The keys that are understood. Any others are carried along as they are.
OBJECT_KEYS = FLAG_KEYS | {
    "id",
    "image_id",
    "category_id",
    "bbox",
    "bbox_mode",
    "area",
    "attributes",
}
OBJECT_KEYS |= {"segmentation", "rotated_box", "keypoints", "num_keypoints"}
_IMAGE_KEYS = frozenset({"id", "file_name", "filename", "width", "height", "license"})
_IMAGE_KEYS |= {"neg_category_ids", "not_exhaustive_category_ids"}
_KEY = re.compile(r'"(images|annotations|categories|file_name|category_id)"\s*:')


def sniff(head: Head) -> bool:
    keys = set(_KEY.findall(head.text)) if head.text.startswith("{") else set()
    if head.is_whole:
        return keys > {"images"}
    if keys == {"categories"}:  # Label Studio writes such a list beside its YOLO files.
        return head.file_contains(b'"images"')
    return bool(keys)


def read(source: Source, files: list[str]) -> Iterator[Record]:
    wanted = {file for file in files if not os.path.basename(file).startswith(_OTHER_TASKS)}
    for path in files:
        if wanted and path not in wanted:
            source.notes.notice("COCO files of other tasks, skipped", path)
            continue
        document = read_json(path, object_hook=_with_arrays)
        if isinstance(document, dict) and {"images", "annotations"} <= document.keys():
            yield from _records(path, document, source)
        elif len(files) > 1:
            source.notes.repair("JSON files without images and annotations, skipped", path)
        else:
            raise InputError(f"{path}: a COCO file needs the lists 'images' and 'annotations'")


def _with_arrays(item: dict) -> dict:
    """Outlines are most of a COCO file. As arrays, they take a quarter of the memory of lists."""
    if (outline := item.get("segmentation")) and isinstance(outline, list):
        with suppress(*BAD_VALUES):  # It is reported with its annotation.
            item["segmentation"] = _polygons(outline)
    return item


def _polygons(outline: list) -> tuple[np.ndarray, ...]:
    """Some tools write one polygon without the list around it, or as pairs."""
    is_nested = isinstance(outline[0], list) and (
        len(outline[0]) != 2 or isinstance(outline[0][0], list)
    )
    return tuple(points(piece) for piece in (outline if is_nested else [outline]) if piece)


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


def _licences(document: dict) -> dict[str, Licence]:
    """By id. CVAT lists a blank one."""
    found, listed = {}, document.get("licenses")
    for item in listed if is_list_of_objects(listed) else []:
        key = plain_id(item.get("id"))
        name, url = (label_or_none(item.get(field)) or "" for field in ("name", "url"))
        if name or url:
            found[key] = Licence(name, url, int(key) if key.isdecimal() else None)
    return found


def _declare(
    source: Source, document: dict, labels: dict[str, str | None], licences: dict[str, Licence]
) -> None:
    """Hand on what the file says of the whole dataset."""
    source.classes += filter(None, labels.values())
    source.licences += licences.values()
    if isinstance(document.get("info"), dict):
        source.info |= document["info"]
    for category in document.get("categories", []):
        key = plain_id(category.get("id"))
        if (name := labels.get(key)) is None:
            continue
        if key.isdecimal():
            source.category_ids.append((int(key), name))
        if fields := _other_keys(category, frozenset({"id", "name"})):
            source.category_fields[name] = fields


def _other_keys(item: dict, known: frozenset[str]) -> dict[str, Any] | None:
    if item.keys() <= known:
        return None
    return {key: value for key, value in item.items() if key not in known}


def _records(path: str, document: dict, source: Source) -> list[Record]:
    notes, split = source.notes, split_word(os.path.basename(path))
    labels, images, records = _labels(path, document), _by_id(path, document, "images"), {}
    licences = _licences(document)
    _declare(source, document, labels, licences)
    only_licence = next(iter(licences.values())) if len(licences) == 1 else None
    for key, item in images.items():
        name = item.get("file_name") or item.get("filename") or item.get("coco_url") or key
        records[key] = Record(
            path,
            [str(name)],
            size_or_none(item.get("width"), item.get("height")),
            split=split,
            id=key,
            licence=licences.get(plain_id(item.get("license")), only_licence),
            fields=_other_keys(item, _IMAGE_KEYS),
        )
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
                "annotations of an image id that is not listed, skipped", _where(path, item)
            )
            continue
        category = plain_id(item.get("category_id"))
        label = labels.get(category) if labels else label_or_none(item.get("category_id"))
        if labels and label is None:
            kind = "a category with no name" if category in labels else "an unknown category"
            notes.repair(f"boxes of {kind}, ignored for every class", _where(path, item))
            label = DONT_CARE
        try:
            record.boxes.append(read_box(item, label, record, notes))
        except ValueError as error:
            record.lose_box(notes, _where("", item), error, label)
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


def read_box(item: dict, label: str | None, record: Record, notes: Notes) -> Box:
    """One annotation. CVAT writes a rotated box as it was before, and the angle as an attribute."""
    attributes = item["attributes"] if isinstance(item.get("attributes"), dict) else {}
    flags = attributes | item if attributes else item
    data: dict[str, Any] = {
        name: value
        for name, value in (
            (ID, item.get("id")),
            (ATTRIBUTES, {k: v for k, v in attributes.items() if k not in FLAG_KEYS} or None),
            (FIELDS, _other_keys(item, OBJECT_KEYS)),
        )
        if value is not None
    }
    for key, read_shape in _SHAPE_READERS.items():
        if item.get(key):
            try:
                data |= read_shape(item[key])
            except BAD_VALUES as error:
                notes.notice(BAD_SHAPE, f"{_where(record.source, item)}: {error}")
    if MASK in data and record.size and min(record.size) > 0 and data[MASK][1:] != record.size:
        _resize_mask(data, record, notes)
    if ROTATED_BOX in data and np.array_equal(data.get(POLYGONS, [[]])[0], data[ROTATED_BOX]):
        del data[POLYGONS]  # It only repeats the box, for tools that don't know the key.
    if item.get("bbox") or not data.keys() & {POLYGONS, MASK}:
        box = bbox_corners(item.get("bbox"), as_corners=item.get("bbox_mode") == _CORNERS_MODE)
    else:
        box = data[MASK].extent() if MASK in data else extent(np.vstack(data[POLYGONS]))
    if flags.get("rotation") and number(flags["rotation"]):
        data[ROTATED_BOX] = rotated_box(box, flags["rotation"])
        box = extent(data[ROTATED_BOX])
    difficult = flag(flags.get("difficult")) or flag(flags.get("ignore"))
    return Box(box, label, difficult, not difficult and flag(flags.get("iscrowd")), data)


def _resize_mask(data: dict[str, Any], record: Record, notes: Notes) -> None:
    """Some tools store masks smaller than their image. One of another shape fits it nowhere."""
    assert record.size is not None
    mask, (width, height) = data.pop(MASK), record.size
    scales = width / mask.width, height / mask.height
    if math.isclose(*scales, rel_tol=0.02) and width * height <= MAX_PIXELS:
        data[MASK] = mask.transformed(np.diag([*scales, 1]), record.size)
    else:
        notes.notice(BAD_SHAPE, f"{record.where}: a mask of {mask.width}x{mask.height} pixels")


def _segmentation(value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return {MASK: Mask.from_coco(value)}
    pieces = value if isinstance(value, tuple) else _polygons(value)
    polygons = tuple(piece for piece in pieces if len(piece) > 2)
    return {POLYGONS: polygons} if polygons else {}


_SHAPE_READERS: dict[str, Callable[[Any], dict[str, Any]]] = {
    "segmentation": _segmentation,
    "keypoints": lambda value: {KEYPOINTS: points(value, width=3)},
    "rotated_box": lambda value: {ROTATED_BOX: points(value).reshape(4, 2)},
    "area": lambda value: {AREA: value if type(value) is int else number(value)},
}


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


def _where(path: str, item: dict) -> str:
    return f"{path}, annotation {plain_id(item.get('id')):.40}"
