"""CreateML JSON: a list of images, with each box's centre and size in pixels."""

import os
import re
from collections.abc import Iterator

from dpmbias._errors import InputError
from dpmbias.data._filenames import split_word
from dpmbias.data._formats.coordinates import BAD_VALUES, from_centre
from dpmbias.data._formats.head import Head
from dpmbias.data._formats.record import Box, Record, Source
from dpmbias.data._parsers import is_list_of_objects, label_or_none, read_json

_OBJECT_KEY = re.compile(r'"coordinates"\s*:\s*{|"annotations"\s*:\s*\[\s*]')
_IMAGE_KEY = re.compile(r'"image(filename)?"\s*:', re.I)


def sniff(head: Head) -> bool:
    is_list = head.text.startswith("[") and '"data"' not in head.text
    return bool(is_list and _OBJECT_KEY.search(head.text) and _IMAGE_KEY.search(head.text))


def read(source: Source, files: list[str]) -> Iterator[Record]:
    for path in files:
        document = read_json(path)
        if not is_list_of_objects(document):
            raise InputError(f"{path}: a CreateML file is a list with one object an image")
        split = split_word(os.path.basename(path)) if len(document) > 1 else None
        for position, item in enumerate(document, 1):
            fields = {key.lower(): value for key, value in item.items()}
            name = label_or_none(fields.get("image") or fields.get("imagefilename"))
            objects = fields.get("annotations", fields.get("annotation"))
            if not name or not is_list_of_objects(objects):
                raise InputError(f"{path}: item {position} needs 'image' and a list 'annotations'")
            record = Record(path, [name], split=split)
            for found in objects:
                label = label_or_none(found.get("label"))
                try:
                    values = [found["coordinates"][key] for key in ("x", "y", "width", "height")]
                    record.boxes.append(Box(from_centre(values), label))
                except BAD_VALUES:
                    cause = "'coordinates' must have the numbers x, y, width and height"
                    record.lose_box(source.notes, f", {name}", cause, label)
            yield record
