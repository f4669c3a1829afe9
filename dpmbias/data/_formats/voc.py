"""PASCAL VOC XML, and the MIT LabelMe XML that it shares its outline with."""

import re
import sys
from collections.abc import Iterator
from functools import lru_cache
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from dpmbias._errors import InputError
from dpmbias.data._formats.coordinates import (
    BAD_VALUES,
    corners,
    extent,
    from_inclusive,
    points,
    rotated_box,
)
from dpmbias.data._formats.head import Head
from dpmbias.data._formats.record import BAD_SHAPE, Box, Record, with_data
from dpmbias.data._geometry import ATTRIBUTES, FIELDS, PARTS, POLYGONS, ROTATED_BOX
from dpmbias.data._image_info import Licence
from dpmbias.data._parsers import flag, label_or_none, number, read_xml, size_or_none
from dpmbias.data._repairs import Notes

SIDES = ("xmin", "ymin", "xmax", "ymax")
ATTRIBUTE_TAGS = ("pose", "truncated", "occluded")
"""The attributes that the devkit gives an object as tags of their own."""

_USUAL_TAGS = frozenset({"name", "difficult", "iscrowd", "deleted", "bndbox", *ATTRIBUTE_TAGS})
UNDERSTOOD_TAGS = _USUAL_TAGS | {"attributes", "part", "polygon", "segm", "object", "parts"}
CREDIT_TAGS = ("source", "owner")
_UNKNOWN = ("", "Unknown", "Unspecified")
_LABELME_TAG = re.compile(r"<(pt|imagesize|deleted|segm)>")


def sniff(head: Head) -> bool:
    return head.xml_root().lower() == "annotation" and not sniff_labelme(head)


def sniff_labelme(head: Head) -> bool:
    has_polygons = "<bndbox" not in head.text and _LABELME_TAG.search(head.text)
    return bool(has_polygons) and head.xml_root().lower() == "annotation"


def read_file(path: str, notes: Notes) -> Record:
    root = read_xml(path)
    elements = list(root.iter())  # While they are held, lxml does not wrap them anew at each look.
    for element in elements:
        if not (tag := element.tag).islower() or tag[0] == "{":
            element.tag = tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        raise InputError(f"{path}: has <{root.tag:.40}> where <annotation> is expected")
    record = Record(path, _image_names(root), _declared_size(root), sidecar=True)
    for item in _objects(root):
        fields = _texts(item)
        if flag(fields.get("deleted")):
            continue
        label = label_or_none(fields.get("name"))
        for box in [child for child in item if child.tag == "bndbox"] or [item]:
            try:
                found = _box(box, label, fields)
                if not fields.keys() <= _USUAL_TAGS:
                    found = _with_details(found, item, path, notes)
                record.boxes.append(found)
            except BAD_VALUES as error:
                record.lose_box(notes, "", error, label)
    _add_credits(record, root)
    return record


def _add_credits(record: Record, root: Element) -> None:
    credits = {}
    for element in root:
        if element.tag in CREDIT_TAGS:
            texts = ((child.tag, (child.text or "").strip()) for child in element)
            if known := {
                sys.intern(tag): sys.intern(text) for tag, text in texts if text not in _UNKNOWN
            }:
                credits[element.tag] = known
    if "license" in (source := credits.get("source", {})):
        record.licence = Licence(source.pop("license"), source.pop("license_url", ""))
    record.fields = credits or None


def _box(item: Element, label: str | None, fields: dict[str, str]) -> Box:
    difficult, crowd = flag(fields.get("difficult")), flag(fields.get("iscrowd"))
    if item.tag == "bndbox":
        box = from_inclusive(map(_texts(item).get, SIDES))
    elif vertices := item.findall("polygon/pt"):
        box = extent(points([[vertex.findtext(axis) for axis in "xy"] for vertex in vertices]))
    elif (mask := item.find("segm/box")) is not None:
        box = corners(map(mask.findtext, SIDES))
    else:
        raise ValueError("an object has no <bndbox> and no polygon")
    return Box(box, label, difficult, crowd, _attributes(*map(fields.get, ATTRIBUTE_TAGS)))


@lru_cache(maxsize=256)
def _attributes(*texts: str | None) -> dict[str, Any] | None:
    """Objects with the same flags share one row."""
    stated = {
        tag: int(text) if text.strip() in ("0", "1") else text.strip()
        for tag, text in zip(ATTRIBUTE_TAGS, texts, strict=True)
        if text and text.strip() not in _UNKNOWN
    }
    return {ATTRIBUTES: stated} if stated else None


def _with_details(box: Box, item: Element, path: str, notes: Notes) -> Box:
    """What few objects have. CVAT gives a rotated box as it was, and the angle as an attribute."""
    listed = {it.findtext("name"): it.findtext("value") for it in item.iterfind("attributes/*")}
    difficult, crowd = (flag(listed.pop(key, None)) for key in ("difficult", "iscrowd"))
    box = box._replace(ignore=box.ignore or difficult, crowd=box.crowd or crowd)
    if (degrees := listed.pop("rotation", None)) and number(degrees):
        rotated = rotated_box(box.corners, degrees)
        box = with_data(box._replace(corners=extent(rotated)), ROTATED_BOX, rotated)
    if text := (item.findtext("attributes") or "").strip():  # LabelMe's are free text.
        listed["attributes"] = text
    stated = {name: value for name, value in listed.items() if name}
    box = with_data(box, ATTRIBUTES, (box.data or {}).get(ATTRIBUTES, {}) | stated)
    box = with_data(
        box, FIELDS, {it.tag: _content(it) for it in item if it.tag not in UNDERSTOOD_TAGS}
    )
    try:
        box = with_data(box, POLYGONS, tuple(filter(lambda it: len(it) > 2, _polygons(item))))
        parts = tuple(
            (part.findtext("name", ""), np.array(from_inclusive(map(_texts(sides).get, SIDES))))
            for part in item.iterfind("part")
            for sides in part.iterfind("bndbox")
        )
        return with_data(box, PARTS, parts)
    except BAD_VALUES as error:
        notes.notice(BAD_SHAPE, f"{path}: {error}")
        return box


def _polygons(item: Element) -> Iterator[np.ndarray]:
    """LabelMe lists <pt> elements, and Roboflow <x1>, <y1>, <x2> and so on."""
    for polygon in item.iterfind("polygon"):
        listed = [[vertex.findtext(axis) for axis in "xy"] for vertex in polygon.iterfind("pt")]
        numbered = [it.text for it in polygon if it.tag[0] in "xy" and it.tag[1:].isdecimal()]
        if listed or numbered:
            yield points(listed or numbered)


def _content(element: Element) -> Any:
    if len(element):
        return {sys.intern(child.tag): _content(child) for child in element}
    return sys.intern((element.text or "").strip())


def _texts(element: Element) -> dict[str, str]:
    """What `findtext` gives for each child's tag, at a fraction of the cost of searching."""
    return {child.tag: child.text or "" for child in reversed(element)}


def _objects(element: Element) -> Iterator[Element]:
    """Every <object>, and whatever else holds a box without being an object's part."""
    if element.tag == "object":
        yield from element.iter("object")
        return
    children = list(element)
    if any(child.tag == "bndbox" for child in children):
        yield element
    for child in children:
        if len(child) or child.tag == "object":
            yield from _objects(child)


def _image_names(root: Element) -> list[str]:
    fields = _texts(root)
    folder, name, path = (fields.get(tag, "").strip() for tag in ("folder", "filename", "path"))
    return [text for text in (f"{folder}/{name}" if folder and name else name, path) if text]


def _declared_size(root: Element) -> tuple[int, int] | None:
    # `root.find` is slower: it runs a path expression.
    if (size := next((child for child in root if child.tag == "size"), None)) is not None:
        return size_or_none(*map(_texts(size).get, ("width", "height")))
    return size_or_none(root.findtext("imagesize/ncols"), root.findtext("imagesize/nrows"))
