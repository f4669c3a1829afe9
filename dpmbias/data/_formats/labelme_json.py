"""The JSON files of the labelme desktop tool, which is not MIT's LabelMe."""

import base64
import math
import re
from collections import defaultdict

import numpy as np

from dpmbias._errors import InputError
from dpmbias.data._formats.coordinates import BAD_VALUES, ellipse, extent, points
from dpmbias.data._formats.head import Head
from dpmbias.data._formats.record import NOT_AN_AREA, Box, Record, outlined_box, with_data
from dpmbias.data._geometry import ATTRIBUTES, MASK, POLYGONS, ROTATED_BOX
from dpmbias.data._images.decode import decode_image
from dpmbias.data._masks import Mask
from dpmbias.data._parsers import flag, label_or_none, read_json, size_or_none
from dpmbias.data._repairs import Notes

_NO_AREA = ("point", "points", "line", "linestrip")
_ROTATED = ("rotation", "oriented_rectangle")
_IGNORE_FLAGS = ("difficult", "iscrowd")
_KEY = re.compile(r'"(shapes|imagePath|imageData)"\s*:')


def sniff(head: Head) -> bool:
    return head.text.startswith("{") and bool(_KEY.search(head.text))


def read_file(path: str, notes: Notes) -> Record:
    document = read_json(path)
    shapes = document.get("shapes") if isinstance(document, dict) else None
    if not isinstance(shapes, list) or not all(isinstance(shape, dict) for shape in shapes):
        raise InputError(f"{path}: has no list of 'shapes'")
    size = size_or_none(document.get("imageWidth"), document.get("imageHeight"))
    name = label_or_none(document.get("imagePath"))
    record = Record(path, [name] if name else [], size, sidecar=True)
    record.embeds_image = bool(document.get("imageData"))
    objects: dict[object, list[Box]] = defaultdict(list)
    for index, shape in enumerate(shapes):
        label, group = label_or_none(shape.get("label")), shape.get("group_id")
        if shape.get("shape_type") in _NO_AREA:
            record.marked += filter(None, [label])
            notes.notice(NOT_AN_AREA, path)
            continue
        try:
            box = _box(shape, label, path)
            objects[index if group is None else (label, str(group))].append(box)
        except BAD_VALUES as error:
            record.lose_box(notes, f", shape {index + 1}", error, label)
    record.boxes = list(map(_joined, objects.values()))
    return record


def _box(shape: dict, label: str | None, path: str) -> Box:
    kind, vertices = shape.get("shape_type"), points(shape.get("points") or [])
    if kind == "circle":
        centre, rim = vertices.tolist()
        corners, outline = ellipse((*centre, *[math.dist(centre, rim)] * 2), 0)
        box = Box(corners, label, data={POLYGONS: (outline,)})
    elif kind in _ROTATED and len(vertices) == 4:
        box = Box(extent(vertices), label, data={ROTATED_BOX: vertices})
    elif kind == "mask" and shape.get("mask"):
        pixels = decode_image(base64.b64decode(shape["mask"]), path, upright=False)
        mask = Mask.from_pixels(pixels[..., 0] > 0, *map(int, vertices.min(axis=0)))
        box = Box(extent(vertices), label, data={MASK: mask})
    elif kind == "rectangle":
        box = Box(extent(vertices), label)
    else:
        box = outlined_box([vertices], label)
    attributes: dict = {}
    for key in ("flags", "attributes"):
        attributes |= shape[key] if isinstance(shape.get(key), dict) else {}
    if shape.get("description"):
        attributes["description"] = shape["description"]
    flags = [*map(shape.get, _IGNORE_FLAGS), *(attributes.pop(key, 0) for key in _IGNORE_FLAGS)]
    return with_data(box._replace(ignore=any(map(flag, flags))), ATTRIBUTES, attributes)


def _joined(pieces: list[Box]) -> Box:
    """The pieces of one object, which something in front of it splits."""
    if len(pieces) == 1:
        return pieces[0]
    rows = [piece.data or {} for piece in pieces]
    polygons = [polygon for row in rows for polygon in row.get(POLYGONS, ())]
    polygons += [row[ROTATED_BOX] for row in rows if ROTATED_BOX in row]
    polygons += [outline for row in rows if MASK in row for outline in row[MASK].outlines()]
    attributes = {name: value for row in rows for name, value in row.get(ATTRIBUTES, {}).items()}
    corners = extent(np.reshape([piece.corners for piece in pieces], (-1, 2)))
    box = Box(corners, pieces[0].label, pieces[-1].ignore)
    return with_data(with_data(box, POLYGONS, tuple(polygons)), ATTRIBUTES, attributes)
