"""dlib's imglab XML."""

import os
from collections.abc import Iterator

from dpmbias._errors import InputError
from dpmbias.data._filenames import split_word
from dpmbias.data._formats.coordinates import BAD_VALUES, from_size
from dpmbias.data._formats.record import Box, Record, Source
from dpmbias.data._parsers import flag, label_or_none, read_xml, size_or_none


def read(source: Source, files: list[str]) -> Iterator[Record]:
    for path in files:
        root = read_xml(path)
        if root.find("images") is None:
            raise InputError(f"{path}: has no <images>, as an imglab file does")
        split = split_word(os.path.basename(path))
        for image in root.findall("images/image"):
            name = image.get("file", "")
            size = size_or_none(image.get("width"), image.get("height"))
            record = Record(path, [name], size, split=split)
            for box in image.findall("box"):
                label = label_or_none(box.findtext("label"))
                try:
                    extent = from_size(map(box.get, ("left", "top", "width", "height")))
                    ignore = flag(box.get("ignore")) or flag(box.get("difficult"))
                    record.boxes.append(Box(extent, label, ignore))
                except BAD_VALUES as error:
                    record.lose_box(source.notes, f", {name}", error, label)
            yield record
