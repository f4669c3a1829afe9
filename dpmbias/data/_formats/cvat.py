"""CVAT's own XML, for images and for video frames."""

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
    from_ellipse,
    from_size,
    rotated,
)
from dpmbias.data._formats.record import NOT_AN_AREA, Box, Record, Source
from dpmbias.data._parsers import flag, label_or_none, read_xml, size_or_none
from dpmbias.data._repairs import Notes

_AREAS = ("box", "polygon", "ellipse", "mask")


def read(source: Source, files: list[str]) -> Iterator[Record]:
    for path in files:
        root = read_xml(path)
        if root.tag != "annotations":
            raise InputError(f"{path}: has <{root.tag:.40}> where CVAT has <annotations>")
        names = root.iterfind("meta//labels/label/name")
        source.classes += filter(None, (label_or_none(name.text) for name in names))
        yield from _records(path, root, source)


def _records(path: str, root: Element, source: Source) -> Iterator[Record]:
    """A project keeps each subset's images in a folder, and numbers its frames anew."""
    subsets = {element.get("subset") for element in root} - {None, ""}
    folders = {os.path.basename(os.path.dirname(image)) for image in source.images}

    def new_record(element: Element, name: str) -> Record:
        subset = element.get("subset", "")
        split = split_word(subset) or split_word(os.path.basename(path))
        if subset and (len(subsets) > 1 or subset in folders):
            name = f"{subset}/{name}"
        return Record(path, [name], split=split or (subset.lower() if len(subsets) > 1 else None))

    for image in root.findall("image"):
        record = new_record(image, image.get("name", ""))
        record.size = size_or_none(image.get("width"), image.get("height"))
        for shape in image:
            _add(record, shape, shape.get("label"), source.notes)
        yield record
    frames: dict[str, Record] = {}
    for track in root.findall("track"):
        for shape in track:
            record = new_record(track, "frame_" + shape.get("frame", "").zfill(6))
            record = frames.setdefault(record.image_names[0], record)
            if not flag(shape.get("outside")):
                _add(record, shape, track.get("label"), source.notes)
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
    degrees = shape.get("rotation", 0)
    if shape.tag == "ellipse":
        return from_ellipse(map(shape.get, ("cx", "cy", "rx", "ry")), degrees)
    return rotated(corners(map(shape.get, ("xtl", "ytl", "xbr", "ybr"))), degrees)
