"""CVAT's own XML, for images and for video frames."""

import os
from collections.abc import Iterator
from xml.etree.ElementTree import Element

import numpy as np

from dpmbias._errors import InputError
from dpmbias.data._filenames import split_word
from dpmbias.data._formats.coordinates import (
    BAD_VALUES,
    corners,
    ellipse,
    extent,
    from_size,
    points,
    rotated_box,
)
from dpmbias.data._formats.head import Head
from dpmbias.data._formats.record import (
    BAD_SHAPE,
    NOT_AN_AREA,
    Box,
    Record,
    Source,
    outlined_box,
    with_data,
)
from dpmbias.data._geometry import ATTRIBUTES, MASK, POLYGONS, ROTATED_BOX
from dpmbias.data._images.header import MAX_PIXELS
from dpmbias.data._masks import Mask
from dpmbias.data._parsers import flag, label_or_none, number, read_xml, size_or_none
from dpmbias.data._repairs import Notes

_AREAS = ("box", "polygon", "ellipse", "mask")
_IGNORE_FLAGS = ("difficult", "iscrowd", "is_crowd", "ignore")


def sniff(head: Head) -> bool:
    return head.xml_root() == "annotations"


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
                _add(record, shape, track.get("label"), source.notes, track.get("id"))
    yield from frames.values()


def _add(
    record: Record, shape: Element, label: str | None, notes: Notes, track: str | None = None
) -> None:
    label = label_or_none(label)
    if shape.tag not in _AREAS:
        record.marked += filter(None, [label])
        if shape.tag != "tag":
            notes.notice(NOT_AN_AREA, record.where)
        return
    attributes: dict[str, object] = {
        it.get("name", ""): it.text for it in shape.findall("attribute")
    }
    flags = [attributes.pop(name) for name in list(attributes) if name.lower() in _IGNORE_FLAGS]
    if flag(shape.get("occluded")):
        attributes["occluded"] = 1
    if track is not None:
        attributes["track_id"] = int(track) if track.isdecimal() else track
    try:
        box = _box(shape, label)._replace(ignore=any(map(flag, flags)))
    except BAD_VALUES as error:
        record.lose_box(notes, f", {record.image_names[0]}", error, label)
        return
    if shape.tag == "mask":
        try:
            box = with_data(box, MASK, _mask(shape))
        except BAD_VALUES as error:
            notes.notice(BAD_SHAPE, f"{record.where}: {error}")
    record.boxes.append(with_data(box, ATTRIBUTES, attributes))


def _box(shape: Element, label: str | None) -> Box:
    if shape.tag == "polygon":
        pairs = [pair.split(",") for pair in shape.get("points", "").split(";") if pair]
        return outlined_box([points(pairs)], label)
    if shape.tag == "mask":
        return Box(from_size(map(shape.get, ("left", "top", "width", "height"))), label)
    degrees = number(shape.get("rotation") or 0)
    if shape.tag == "ellipse":
        box, outline = ellipse(map(shape.get, ("cx", "cy", "rx", "ry")), degrees)
        return Box(box, label, data={POLYGONS: (outline,)})
    box = corners(map(shape.get, ("xtl", "ytl", "xbr", "ybr")))
    if not degrees:
        return Box(box, label)
    rotated = rotated_box(box, degrees)
    return Box(extent(rotated), label, data={ROTATED_BOX: rotated})


def _mask(shape: Element) -> Mask:
    """CVAT's runs go along each row of the mask's box."""
    left, top, width, height = (
        int(shape.get(key, "")) for key in ("left", "top", "width", "height")
    )
    runs = list(map(int, shape.get("rle", "").split(",")))
    if not sum(runs) == width * height <= MAX_PIXELS:
        raise ValueError("a mask's runs don't add up to its size")
    pixels = np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width)
    return Mask.from_pixels(pixels, left, top)
