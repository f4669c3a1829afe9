"""The JSON files of the labelme desktop tool, which is not MIT's LabelMe."""

import math

from dpmbias._errors import InputError
from dpmbias.data._formats.coordinates import BAD_VALUES, Corners, around, corners
from dpmbias.data._formats.record import NOT_AN_AREA, Box, Record
from dpmbias.data._parsers import flag, label_or_none, read_json, size_or_none
from dpmbias.data._repairs import Notes

_NO_AREA = ("point", "points", "line", "linestrip")


def read_file(path: str, notes: Notes) -> Record:
    document = read_json(path)
    shapes = document.get("shapes") if isinstance(document, dict) else None
    if not isinstance(shapes, list) or not all(isinstance(shape, dict) for shape in shapes):
        raise InputError(f"{path}: has no list of 'shapes'")
    size = size_or_none(document.get("imageWidth"), document.get("imageHeight"))
    name = label_or_none(document.get("imagePath"))
    record = Record(path, [name] if name else [], size, sidecar=True)
    record.embeds_image = bool(document.get("imageData"))
    objects: dict[object, Box] = {}
    for index, shape in enumerate(shapes):
        label, group = label_or_none(shape.get("label")), shape.get("group_id")
        if shape.get("shape_type") in _NO_AREA:
            record.marked += filter(None, [label])
            notes.notice(NOT_AN_AREA, path)
            continue
        try:
            key = index if group is None else (label, str(group))
            extent = _extent(shape)
            if key in objects:  # The pieces of one object, split by something in front of it.
                both = extent + objects[key].corners
                extent = around(both[::2], both[1::2])
            objects[key] = Box(extent, label, _is_difficult(shape))
        except BAD_VALUES as error:
            record.lose_box(notes, f", shape {index + 1}", error, label)
    record.boxes = list(objects.values())
    return record


def _is_difficult(shape: dict) -> bool:
    flags = shape["flags"] if isinstance(shape.get("flags"), dict) else {}
    return any(flag(where.get(key)) for where in (shape, flags) for key in ("difficult", "iscrowd"))


def _extent(shape: dict) -> Corners:
    points = shape.get("points") or []
    if shape.get("shape_type") == "circle":
        x, y, rim_x, rim_y = corners(value for point in points for value in point)
        radius = math.hypot(rim_x - x, rim_y - y)
        return x - radius, y - radius, x + radius, y + radius
    return around((x for x, _ in points), (y for _, y in points))
