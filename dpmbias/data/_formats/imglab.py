"""dlib's imglab XML."""

import os
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from dpmbias._errors import InputError
from dpmbias.data._filenames import split_word
from dpmbias.data._formats.coordinates import BAD_VALUES, from_size, points
from dpmbias.data._formats.head import Head
from dpmbias.data._formats.record import Box, Record, Source, with_data
from dpmbias.data._geometry import ATTRIBUTES, KEYPOINTS
from dpmbias.data._parsers import flag, label_or_none, read_xml, size_or_none


def sniff(head: Head) -> bool:
    may_list_images = "<images" in head.text or "</dataset>" not in head.text
    return head.xml_root() == "dataset" and may_list_images


def read(source: Source, files: list[str]) -> Iterator[Record]:
    for path in files:
        root = read_xml(path)
        if root.find("images") is None:
            raise InputError(f"{path}: has no <images>, as an imglab file does")
        split = split_word(os.path.basename(path))
        landmarks = sorted(
            {part.get("name", "") for part in root.iterfind("images/image/box/part")}
        )
        for image in root.findall("images/image"):
            name = image.get("file", "")
            size = size_or_none(image.get("width"), image.get("height"))
            record = Record(path, [name], size, split=split)
            for box in image.findall("box"):
                label = label_or_none(box.findtext("label"))
                try:
                    record.boxes.append(_box(box, label, landmarks))
                    if landmarks and label:
                        source.category_fields[label] = {"keypoints": landmarks}
                except BAD_VALUES as error:
                    record.lose_box(source.notes, f", {name}", error, label)
            yield record


def _box(element: Element, label: str | None, landmarks: list[str]) -> Box:
    """dlib numbers an object's landmarks in the order of their names."""
    corners = from_size(map(element.get, ("left", "top", "width", "height")))
    box = Box(corners, label, flag(element.get("ignore")) or flag(element.get("difficult")))
    if parts := {it.get("name", ""): (it.get("x"), it.get("y")) for it in element.iterfind("part")}:
        box = with_data(box, KEYPOINTS, points([parts.get(name, (0, 0)) for name in landmarks]))
    flags = {name: 1 for name in ("truncated", "occluded") if flag(element.get(name))}
    return with_data(box, ATTRIBUTES, flags)
