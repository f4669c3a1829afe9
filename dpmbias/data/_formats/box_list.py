"""One line an image: its name, then `x0,y0,x1,y1,class` for each box (keras-yolo, Roboflow)."""

import os
import re
from collections.abc import Iterator

from dpmbias.data._filenames import IMAGE_SUFFIXES, split_word
from dpmbias.data._formats.coordinates import corners
from dpmbias.data._formats.head import Head
from dpmbias.data._formats.record import Box, Record, Source
from dpmbias.data._formats.yolo_settings import settings_by_folder
from dpmbias.data._parsers import read_text

_SUFFIX = "|".join(map(re.escape, sorted(IMAGE_SUFFIXES)))
_LINE = re.compile(rf"(.*(?:{_SUFFIX}))(?:\s+(.*))?", re.I)
_FIRST_BOX = re.compile(rf"(?:{_SUFFIX})[ \t]+(?:-?[\d.]+,){{4}}[^\s,]+(?!\S)", re.I)


def sniff(head: Head) -> bool:
    return bool(_FIRST_BOX.search(head.text))


def read(source: Source, files: list[str]) -> Iterator[Record]:
    by_folder, notes = settings_by_folder(source, files), source.notes
    for path in files:
        settings, split = by_folder[os.path.dirname(path)], split_word(os.path.basename(path))
        for line_number, line in enumerate(read_text(path).splitlines(), 1):
            where = f", line {line_number}"
            if not (parts := _LINE.fullmatch(line.strip())):
                if line.strip():
                    notes.repair("rows with no image name, skipped", path + where)
                continue
            record = Record(path, [parts[1]], split=split)
            for text in (parts[2] or "").split():
                *values, index = text.split(",")
                try:
                    if len(values) != 4:
                        raise ValueError(f"a box is x0,y0,x1,y1,class, not {text:.40}")
                    label = settings.label(index, notes, path + where)
                    record.boxes.append(Box(corners(values), label))
                except ValueError as error:
                    record.lose_box(notes, where, error)
            yield record
