"""COCO's annotations, each of which is one object, with what CVAT and Detectron2 add to them."""

import math
import sys
from array import array
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numpy as np

from dpmbias._errors import InputError
from dpmbias.data._formats.box_table import BoxRows, BoxTable, put_row, rows_by_image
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
from dpmbias.data._formats.record import BAD_SHAPE, DONT_CARE, Box, Record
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
from dpmbias.data._images.header import MAX_PIXELS
from dpmbias.data._json_columns import rows_of_numbers
from dpmbias.data._masks import Mask
from dpmbias.data._packed_polygons import PackedPolygons, pack_polygons
from dpmbias.data._parsers import flag, is_list_of_objects, label_or_none, number
from dpmbias.data._repairs import Notes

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
_USUAL_KEYS = {"id", "image_id", "category_id", "bbox", "area", "segmentation", "iscrowd"}
_ID_TYPES = (int, str)
_LARGEST_NUMBER = 1e300  # of which sums are still finite
_NO_BOX = Box((0, 0, 0, 0), None)


def plain_id(value: Any) -> str:
    """7, 7.0 and "7" are one id."""
    if type(value) is int:
        return str(value)
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def other_keys(item: dict, known: frozenset[str]) -> dict[str, Any] | None:
    if item.keys() <= known:
        return None
    return {sys.intern(key): value for key, value in item.items() if key not in known}


class _NoteWasMade(Exception):
    pass


class _NoNotes(Notes):
    def notice(self, kind: str, where: str) -> None:
        raise _NoteWasMade


class Objects:
    """A file's annotations as they stream in, perhaps before its images and categories.

    One that has a fault to report, or whose box depends on its image's size, waits as it is.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self._table = BoxTable()  # Its labels are the categories' ids.
        self._image_numbers: dict[str, int] = {}
        self._images = array("i")
        self._waiting: dict[int, dict] = {}
        self._are_objects = True
        self._unknown, self._no_notes = Record(path), _NoNotes()

    @property
    def count(self) -> int:
        return len(self._images)

    def extend(self, items: list[Any]) -> None:
        if not is_list_of_objects(items):
            self._are_objects = False
            return
        numbers = self._image_numbers
        ids = _plain_ids([item.get("image_id") for item in items])
        self._images.fromlist([numbers.setdefault(key, len(numbers)) for key in ids])
        outlines = pack_polygons([item.get("segmentation") for item in items])
        boxes, are_boxes = rows_of_numbers([it.get("bbox") for it in items], 4, _LARGEST_NUMBER)
        boxes[:, 2:] += boxes[:, :2]
        start = 0
        for odd in np.flatnonzero(~(are_boxes & _are_usual(items, outlines))).tolist():
            self._add_usual(items[start:odd], boxes[start:odd], outlines[start:odd])
            self._add(items[odd] | {"segmentation": outlines[odd]})
            start = odd + 1
        self._add_usual(items[start:], boxes[start:], outlines[start:])

    def _add_usual(self, items: list[dict], corners: np.ndarray, outlines: list[Any]) -> None:
        """As `_add` for each, in a fraction of its time."""
        if items:
            data = {
                ID: [item.get("id") for item in items],
                AREA: [item.get("area") or None for item in items],
                POLYGONS: [its if type(its) is PackedPolygons else None for its in outlines],
            }
            self._table.extend(corners, _plain_ids([it["category_id"] for it in items]), data)

    def _add(self, item: dict) -> None:
        box = None
        if item.get("bbox") or type(item.get("segmentation")) is not dict:
            with suppress(ValueError, _NoteWasMade):
                box = read_box(item, None, self._unknown, self._no_notes)
        if box is None or not isinstance(category := item.get("category_id"), _ID_TYPES):
            self._waiting[len(self._table)], box, category = item, _NO_BOX, ""
        self._table.append(*box._replace(label=plain_id(category)))

    def deal(self, records: dict[str, Record], labels: dict[str, str | None], notes: Notes) -> None:
        """Give the records, by their images' ids, their boxes. `labels` are by category's id."""
        if not self._are_objects:
            raise InputError(f"{self.path}: 'annotations' must be a list of objects")
        if self.count and records.keys().isdisjoint(self._image_numbers):
            raise InputError(f"{self.path}: no annotation has the 'image_id' of a listed image")
        images = self._positions_among(records)
        listed, categories = list(records.values()), self._table.labels
        named = labels or {key: label_or_none(key) for key in set(categories) if key}
        self._table.labels = [named.get(key or "") for key in categories]
        columns = self._table.finish()
        is_odd = (images < 0) | np.fromiter((label is None for label in columns.labels), bool)
        if MASK in columns.data:
            is_odd |= np.fromiter((mask is not None for mask in columns.data[MASK]), bool)
        for row in np.flatnonzero(is_odd).tolist():
            (box,) = BoxRows(columns, row, row + 1)
            data = dict(box.data or {})
            item = self._waiting.get(row, {"id": data.get(ID), "category_id": categories[row]})
            if images[row] < 0:
                where = _where(self.path, item)
                notes.repair("annotations of an image id that is not listed, skipped", where)
                continue
            record, label = listed[images[row]], self._label(item, labels, notes)
            try:
                if row in self._waiting:
                    box = read_box(item, label, record, notes)
                else:
                    _fit_mask(data, record, notes)
                    box = box._replace(label=label, data=data)
                put_row(columns, row, box)
            except ValueError as error:
                record.lose_box(notes, _where("", item), error, label)
                images[row] = -1
        categories.clear()
        for record, boxes in zip(listed, rows_by_image(columns, images, len(listed)), strict=True):
            record.boxes = cast(list[Box], boxes)

    def _positions_among(self, records: dict[str, Record]) -> np.ndarray:
        """Each annotation's record, or -1."""
        positions = np.full(len(self._image_numbers), -1, np.int32)
        for position, key in enumerate(records):
            if (number := self._image_numbers.pop(key, None)) is not None:
                positions[number] = position
        return positions[np.frombuffer(self._images, np.intc)]

    def _label(self, item: dict, labels: dict[str, str | None], notes: Notes) -> str | None:
        if not labels:
            return label_or_none(item.get("category_id"))
        category = plain_id(item.get("category_id"))
        if (label := labels.get(category)) is not None:
            return label
        kind = "a category with no name" if category in labels else "an unknown category"
        notes.repair(f"boxes of {kind}, ignored for every class", _where(self.path, item))
        return DONT_CARE


def _are_usual(items: list[dict], outlines: list[Any]) -> list[bool]:
    """Which have no more than a category, a finite area and well-formed polygons."""
    return [
        _USUAL_KEYS.issuperset(item)
        and type(item.get("category_id")) in _ID_TYPES
        and (type(outline) is PackedPolygons or not outline)
        and not item.get("iscrowd")
        and (
            type(area := item.get("area") or 0) is int
            or (type(area) is float and math.isfinite(area))
        )
        for item, outline in zip(items, outlines, strict=True)
    ]


def _plain_ids(ids: list[Any]) -> list[str]:
    return list(map(str if set(map(type, ids)) == {int} else plain_id, ids))


def read_box(item: dict, label: str | None, record: Record, notes: Notes) -> Box:
    """One annotation. CVAT writes a rotated box as it was before, and the angle as an attribute."""
    attributes = item["attributes"] if isinstance(item.get("attributes"), dict) else {}
    flags = attributes | item if attributes else item
    data: dict[str, Any] = {
        name: value
        for name, value in (
            (ID, item.get("id")),
            (ATTRIBUTES, {k: v for k, v in attributes.items() if k not in FLAG_KEYS} or None),
            (FIELDS, other_keys(item, OBJECT_KEYS)),
        )
        if value is not None
    }
    for key, read_shape in _SHAPE_READERS.items():
        if item.get(key):
            try:
                data |= read_shape(item[key])
            except BAD_VALUES as error:
                notes.notice(BAD_SHAPE, f"{_where(record.source, item)}: {error}")
    _fit_mask(data, record, notes)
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


def _fit_mask(data: dict[str, Any], record: Record, notes: Notes) -> None:
    """Some tools store masks smaller than their image. One of another shape fits it nowhere."""
    if MASK not in data or not record.size or min(record.size) <= 0:
        return
    if data[MASK][1:] == record.size:
        return
    mask, (width, height) = data.pop(MASK), record.size
    scales = width / mask.width, height / mask.height
    if math.isclose(*scales, rel_tol=0.02) and width * height <= MAX_PIXELS:
        data[MASK] = mask.transformed(np.diag([*scales, 1]), record.size)
    else:
        notes.notice(BAD_SHAPE, f"{record.where}: a mask of {mask.width}x{mask.height} pixels")


def _segmentation(value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return {MASK: Mask.from_coco(value)}
    if isinstance(value, PackedPolygons):
        return {POLYGONS: value}
    polygons = tuple(piece for piece in _polygons(value) if len(piece) > 2)
    return {POLYGONS: polygons} if polygons else {}


def _polygons(outline: list) -> tuple[np.ndarray, ...]:
    """Some tools write one polygon without the list around it, or as pairs."""
    is_nested = isinstance(outline[0], list) and (
        len(outline[0]) != 2 or isinstance(outline[0][0], list)
    )
    return tuple(points(piece) for piece in (outline if is_nested else [outline]) if piece)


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
