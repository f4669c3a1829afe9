"""CVAT's own XML, for images and for video frames."""

import math
import os
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from dpmbias._errors import InputError
from dpmbias.data._filenames import split_word
from dpmbias.data._formats.coordinates import (
    BAD_VALUES,
    Corners,
    around,
    corners,
    from_centre,
    from_size,
)
from dpmbias.data._formats.record import NOT_AN_AREA, Box, Record, Source
from dpmbias.data._parsers import flag, label_or_none, number, read_xml, size_or_none
from dpmbias.data._repairs import Notes

_AREAS = ("box", "polygon", "ellipse", "mask")


def read(source: Source, files: list[str]) -> Iterator[Record]:
    for path in files:
        root = read_xml(path)
        if root.tag != "annotations":
            raise InputError(f"{path}: has <{root.tag:.40}> where CVAT has <annotations>")
        for image in root.findall("image"):
            size = size_or_none(image.get("width"), image.get("height"))
            split = split_word(image.get("subset", "")) or split_word(os.path.basename(path))
            record = Record(path, [image.get("name", "")], size, split=split)
            for shape in image:
                _add(record, shape, shape.get("label"), source.notes)
            yield record
        yield from _frames(path, root, source.notes)


def _frames(path: str, root: Element, notes: Notes) -> Iterator[Record]:
    frames: dict[str, Record] = {}
    for track in root.findall("track"):
        for shape in track:
            name = "frame_" + shape.get("frame", "").zfill(6)
            record = frames.setdefault(name, Record(path, [name]))
            if not flag(shape.get("outside")):
                _add(record, shape, track.get("label"), notes)
    yield from frames.values()


def _add(record: Record, shape: Element, label: str | None, notes: Notes) -> None:
    label = label_or_none(label)
    if shape.tag in _AREAS:
        ignore = any(
            flag(attribute.text)
            for attribute in shape.findall("attribute")
            if attribute.get("name", "").lower() in ("difficult", "iscrowd", "is_crowd", "ignore")
        )
        try:
            record.boxes.append(Box(_extent(shape), label, ignore))
        except BAD_VALUES as error:
            record.lose_box(notes, f", {record.image_names[0]}", error, label)
        return
    record.marked += filter(None, [label])
    if shape.tag != "tag":
        notes.notice(NOT_AN_AREA, record.place)


def _extent(shape: Element) -> Corners:
    if shape.tag == "polygon":
        points = [point.split(",") for point in shape.get("points", "").split(";") if point]
        return around((x for x, _ in points), (y for _, y in points))
    if shape.tag == "mask":
        return from_size(map(shape.get, ("left", "top", "width", "height")))
    angle = math.radians(number(shape.get("rotation", 0)))
    cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
    if shape.tag == "ellipse":
        x, y, a, b = corners(map(shape.get, ("cx", "cy", "rx", "ry")))
        return from_centre(
            (x, y, 2 * math.hypot(a * cos, b * sin), 2 * math.hypot(a * sin, b * cos))
        )
    x0, y0, x1, y1 = corners(map(shape.get, ("xtl", "ytl", "xbr", "ybr")))
    if not angle:
        return x0, y0, x1, y1
    w, h = x1 - x0, y1 - y0
    return from_centre((x0 + w / 2, y0 + h / 2, w * cos + h * sin, w * sin + h * cos))
