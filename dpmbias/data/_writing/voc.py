"""Annotations as PASCAL VOC XML, with attributes as CVAT adds them."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from dpmbias._files import json_values
from dpmbias.data import _geometry as geometry
from dpmbias.data._formats.record import Box
from dpmbias.data._formats.voc import CREDIT_TAGS, SIDES, UNDERSTOOD_TAGS
from dpmbias.data._parsers import NOT_IN_XML
from dpmbias.data._writing.items import Contents, Item, Layout, Losses, write_file, write_lists

Children = list[tuple[str, Any]]

_TAG = re.compile(r"[a-z_][a-z0-9_]*")
_UNKNOWN_SOURCE = dict.fromkeys(("database", "annotation", "image"), "Unknown")


def write(contents: Contents, folder: Path, losses: Losses) -> Layout:
    items = contents.items
    for item in items:
        root = _element("annotation", _annotation(item, losses))
        ElementTree.indent(root)
        text = ElementTree.tostring(root, encoding="unicode")
        write_file(folder / "Annotations" / f"{item.stem}.xml", text + "\n")
    losses.add_categories(contents.categories, written=())
    write_lists(items, [item.stem for item in items], folder / "ImageSets/Main", all_splits=True)
    if not all(item.splits for item in items):  # VOC's tools find images only through a list.
        write_file(folder / "ImageSets/Main/all.txt", "".join(f"{item.stem}\n" for item in items))
    return Layout(
        [folder / "JPEGImages"] * len(items),
        {category.name: id for id, category in enumerate(contents.categories)},
    )


def _annotation(item: Item, losses: Losses) -> Children:
    sample, (width, height) = item.sample, item.sample.size
    credits = {
        tag: value
        for tag in CREDIT_TAGS
        if isinstance(value := sample.fields.get(tag), dict) and _fits_in_tags(value)
    }
    credits["source"] = _UNKNOWN_SOURCE | credits.get("source", {})
    if sample.licence:
        credits["source"] |= {"license": sample.licence.name, "license_url": sample.licence.url}
    losses.add_image(sample, written=("licence", *credits))
    children: Children = [
        ("folder", "JPEGImages"),
        ("filename", item.file_name),
        *sorted(credits.items(), reverse=True),
        ("size", {"width": width, "height": height, "depth": 3}),
        ("segmented", 0),
    ]
    for box in item.boxes():
        children.append(("object", list(_object(box, width, height))))
        losses.add_object(box, written=(geometry.ATTRIBUTES, geometry.FIELDS, geometry.PARTS))
    return children


def _object(box: Box, width: int, height: int) -> Iterator[tuple[str, Any]]:
    """The devkit needs <truncated>. Where it is unknown, the box decides, as in labelImg."""
    data, (x0, y0, x1, y1) = box.data or {}, box.corners
    attributes = dict(data.get(geometry.ATTRIBUTES, {}))
    attributes.setdefault("truncated", min(x0, y0, width - x1, height - y1) < 1)
    yield "name", box.label
    yield "pose", attributes.pop("pose", "Unspecified")
    for tag in ("truncated", "occluded"):
        if tag in attributes:
            text = str(attributes[tag]).lower()
            yield tag, int(text not in ("0", "0.0", "false", "no", "-1", "-1.0"))
            if text in ("0", "0.0", "1", "1.0", "true", "false"):  # KITTI's have degrees.
                del attributes[tag]
    yield "difficult", int(box.ignore)
    if box.crowd:
        yield "iscrowd", 1
    yield "bndbox", _sides(box.corners)
    for name, corners in data.get(geometry.PARTS, ()):
        yield "part", {"name": name, "bndbox": _sides(corners.tolist())}
    for name, value in data.get(geometry.FIELDS, {}).items():
        if _fits_in_tags({name: value}) and name not in UNDERSTOOD_TAGS:
            yield name, value
        else:
            attributes[name] = value
    if attributes:
        listed = [{"name": name, "value": _text(value)} for name, value in attributes.items()]
        yield "attributes", [("attribute", each) for each in listed]


def _fits_in_tags(value: Any, depth: int = 4) -> bool:
    if not isinstance(value, dict) or not depth:
        return isinstance(value, str | int | float)
    return all(
        _TAG.fullmatch(str(tag))
        and tag not in ("object", "bndbox")
        and _fits_in_tags(content, depth - 1)
        for tag, content in value.items()
    )


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=json_values)


def _sides(corners: Sequence[float]) -> dict[str, int]:
    x0, y0, x1, y1 = corners
    (left, right), (top, bottom) = _whole_pixels(x0, x1), _whole_pixels(y0, y1)
    return dict(zip(SIDES, (left, top, right, bottom), strict=True))


def _whole_pixels(start: float, end: float) -> tuple[int, int]:
    """The first and last pixel, from 1. A side under a pixel long gets the pixel that it is in."""
    first, last, middle = round(start) + 1, round(end), int((start + end) / 2) + 1
    return (first, last) if first <= last else (middle, middle)


def _element(tag: str, content: Any) -> ElementTree.Element:
    element = ElementTree.Element(tag)
    if isinstance(content, list | dict):
        children = content.items() if isinstance(content, dict) else content
        element.extend([_element(*child) for child in children])
    else:
        element.text = NOT_IN_XML.sub("\ufffd", str(content))
    return element
