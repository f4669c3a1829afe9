"""PASCAL annotation version 1.00, the text format of INRIA Person and Penn-Fudan."""

import re

from dpmbias._errors import InputError
from dpmbias.data._formats.coordinates import BAD_VALUES, from_inclusive
from dpmbias.data._formats.head import Head
from dpmbias.data._formats.record import Box, Record
from dpmbias.data._parsers import label_or_none, read_text, size_or_none
from dpmbias.data._repairs import Notes

_IMAGE = re.compile(r'Image filename\s*:\s*"([^"\n]{1,1024})"', re.I)
_SIZE = re.compile(r"Image size[^:\n]{0,40}:\s*(\d+)\s*x\s*(\d+)", re.I)
_ZERO_BASED = re.compile(r"Top left pixel co-?ordinates\s*:\s*\(\s*0", re.I)
_COUNT = re.compile(r"Objects with ground truth\s*:\s*(\d{1,9})", re.I)
_NUMBER = re.compile(r"(?<![\d.)])-?[\d.]+|[a-z]+", re.I)


def sniff(head: Head) -> bool:
    return "PASCAL Annotation Version" in head.text or "Bounding box for object" in head.text


def read_file(path: str, notes: Notes) -> Record:
    text = read_text(path)
    image, size, count = _IMAGE.search(text), _SIZE.search(text), _COUNT.search(text)
    record = Record(path, [image[1]] if image else [], sidecar=True)
    record.size = size_or_none(*size.groups()) if size else None
    origin = 0 if _ZERO_BASED.search(text) else 1
    for line_number, line in enumerate(text.splitlines(), 1):
        if line.lstrip().lower().startswith("bounding box for object"):
            try:
                values = _NUMBER.findall(line.rpartition(":")[2])
                label = label_or_none(line.split('"')[1])
                record.boxes.append(Box(from_inclusive(values, origin=origin), label))
            except BAD_VALUES as error:
                record.lose_box(notes, f", line {line_number}", error)
    found = len(record.boxes) + len(record.lost)
    if not (image or found):
        raise InputError(f"{path}: is not a PASCAL 1.00 annotation")
    if count and int(count[1]) > found:
        record.lose_box(notes, "", f"it declares {count[1]} objects and has {found}")
    return record
