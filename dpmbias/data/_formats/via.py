"""The VGG Image Annotator, versions 1 and 2: a project, or its annotations as JSON or CSV."""

import math
import os
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from dpmbias._errors import InputError
from dpmbias.data._classes import normalize_label
from dpmbias.data._filenames import split_word, suffix_of
from dpmbias.data._formats.coordinates import BAD_VALUES, ellipse, from_size, points
from dpmbias.data._formats.csv_header import read_records
from dpmbias.data._formats.head import Head
from dpmbias.data._formats.record import NOT_AN_AREA, Box, Record, Source, outlined_box, with_data
from dpmbias.data._geometry import ATTRIBUTES, POLYGONS
from dpmbias.data._parsers import (
    flag,
    is_list_of_objects,
    label_or_none,
    number,
    parse_json,
    read_json,
)
from dpmbias.data._repairs import Notes

_KEY = re.compile(r'"(_via_img_metadata|_via_settings|shape_attributes|file_attributes)"\s*:')
_SHAPE_COLUMN = "regionshapeattributes"
_CLASS_WORDS = ("class", "label", "category", "type", "object", "name")  # the likeliest first
_IGNORE_FLAGS = ("difficult", "iscrowd", "ignore")
_CLOSED = 0.25  # share of a polyline's diagonal; if its ends are nearer, it is an outline


def sniff(head: Head) -> bool:
    if head.suffix == ".json":
        return bool(_KEY.search(head.text))
    return bool(re.search("region.?shape.?attributes", head.text, re.I))


def read(source: Source, files: list[str]) -> Iterator[Record]:
    images = [(path, image) for path in files for image in _images(path)]
    described = [region["region_attributes"] for _, image in images for region in image["regions"]]
    keys = _class_keys(described, files[0], source.notes)
    for path, image in images:
        record = Record(path, [image["filename"]], split=split_word(os.path.basename(path)))
        record.fields = image["file_attributes"] or None
        if not image["regions"]:
            source.notes.notice("listed images with no region, taken as background", record.where)
        for region in image["regions"]:
            _add_region(record, region, keys, source.notes)
        yield record


def _images(path: str) -> Iterator[dict[str, Any]]:
    """Each image's "filename", "file_attributes" and list of "regions", checked."""
    document = read_json(path) if suffix_of(path) == ".json" else _table(path)
    options = {}
    if isinstance(document, dict) and "_via_img_metadata" in document:
        options = _option_names(document.get("_via_attributes"))
        document = document["_via_img_metadata"]
    if not is_list_of_objects(entries := _values(document)):
        raise InputError(f"{path}: VIA's JSON has one object for each image")
    for position, entry in enumerate(entries, 1):
        name, regions = label_or_none(entry.get("filename")), _values(entry.get("regions") or [])
        if not name or not is_list_of_objects(regions):
            raise InputError(f"{path}, image {position}: needs a 'filename' and its 'regions'")
        for region in regions:
            stated = _dict(region.get("region_attributes"))
            answers = {key: _answers(it, options.get(key, {})) for key, it in stated.items()}
            region["region_attributes"] = {key: its for key, its in answers.items() if its}
        fields = _dict(entry.get("file_attributes"))
        yield {"filename": name, "file_attributes": fields, "regions": regions}


def _values(items: Any) -> Any:
    """Version 1 keeps in an object what version 2 keeps in a list."""
    return list(items.values()) if isinstance(items, dict) else items


def _dict(value: Any) -> dict:
    return value if isinstance(value, dict) else {}


def _table(path: str) -> list[dict]:
    """The CSV export has one row a region, with JSON in its cells."""
    entries: dict[str, dict] = {}
    for line, row in read_records(path, _SHAPE_COLUMN, plain=True):
        shape, attributes, fields = (
            parse_json(row.get(column, "").strip() or "{}", f"{path}, line {line}")
            for column in (_SHAPE_COLUMN, "regionattributes", "fileattributes")
        )
        name = row.get("filename", "")
        entry = entries.setdefault(
            name, {"filename": name, "file_attributes": fields, "regions": []}
        )
        if shape or row.get("regioncount", "0").strip("0 .,"):
            entry["regions"].append({"shape_attributes": shape, "region_attributes": attributes})
    return list(entries.values())


def _option_names(attributes: Any) -> dict[str, dict[str, str]]:
    """For each attribute with a list of options, the descriptions of those that are numbers."""
    return {
        key: {
            option: text
            for option, text in _dict(_dict(attribute).get("options")).items()
            if option.isdecimal() and isinstance(text, str) and text.strip()
        }
        for key, attribute in _dict(_dict(attributes).get("region")).items()
    }


def _answers(value: Any, options: dict[str, str]) -> list[str]:
    """An attribute's text, or its ticked checkboxes."""
    if isinstance(value, dict):
        value = [option for option, is_ticked in value.items() if is_ticked]
    texts = map(label_or_none, value if isinstance(value, list) else [value])
    return [options.get(text, text).strip() for text in texts if text]


def _class_keys(described: list[dict[str, list[str]]], path: str, notes: Notes) -> list[str]:
    """The attribute that holds the class; or several, if each region fills in one of them."""
    used = list(dict.fromkeys(key for its in described for key in its))
    used = [key for key in used if key.lower() not in _IGNORE_FLAGS]
    named = [key for word in _CLASS_WORDS for key in used if key.lower() == word]
    named += [key for word in _CLASS_WORDS for key in used if word in key.lower()]
    keys = list(dict.fromkeys(named)) or used
    if all(len(its.keys() & keys) < 2 for its in described):
        return keys
    if not named:
        raise InputError(
            f"{path}: any of the region attributes {', '.join(used[:8])} may be the class; "
            "rename that one to 'class'"
        )
    notes.notice(f"regions with several attributes, of which {named[0]!r} is the class", path)
    return named[:1]


def _add_region(record: Record, region: dict, keys: list[str], notes: Notes) -> None:
    answers = dict(region["region_attributes"])
    key = next((key for key in keys if key in answers), None)
    labels = answers.pop(key, [None])
    is_own_attribute = len(keys) > 1 and not any(word in str(key).lower() for word in _CLASS_WORDS)
    if is_own_attribute and key and (flag(labels[0]) or labels[0].isdecimal()):
        labels = [key]  # Each class has an attribute, as in {"dog": "1"}.
    attributes = {name: ", ".join(its) for name, its in answers.items()}
    ignore = any(flag(text) for name, text in attributes.items() if name.lower() in _IGNORE_FLAGS)
    for label in labels:
        try:
            box = _box(_dict(region.get("shape_attributes")), label)
        except BAD_VALUES as error:
            record.lose_box(notes, f", {record.image_names[0]}", error, label)
            continue
        if box is None:
            record.marked += filter(None, [label])
            notes.notice(NOT_AN_AREA, record.where)
        else:
            record.boxes.append(with_data(box._replace(ignore=ignore), ATTRIBUTES, attributes))


def _box(shape: dict, label: str | None) -> Box | None:
    """None for a point or an open line."""
    kind = normalize_label(str(shape.get("name")))
    if kind == "rect":
        return Box(from_size(map(shape.get, ("x", "y", "width", "height"))), label)
    if kind in ("circle", "ellipse"):
        radii = ("r", "r") if kind == "circle" else ("rx", "ry")
        degrees = math.degrees(number(shape.get("theta") or 0))
        corners, outline = ellipse(map(shape.get, ("cx", "cy", *radii)), degrees)
        return Box(corners, label, data={POLYGONS: (outline,)})
    if kind == "point":
        return None
    if kind not in ("polygon", "polyline"):
        raise ValueError(f"{kind!r:.40} is none of VIA's shapes")
    outline = points(list(zip(shape["all_points_x"], shape["all_points_y"], strict=True)))
    gap, diagonal = math.dist(outline[0], outline[-1]), math.hypot(*np.ptp(outline, axis=0))
    if kind == "polyline" and gap > _CLOSED * diagonal:
        return None
    return outlined_box([outline], label)
