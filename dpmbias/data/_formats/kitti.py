"""KITTI object labels: a name, three numbers, the box, and the object's pose in 3-D."""

import re
from contextlib import suppress

from dpmbias.data._formats.coordinates import BAD_VALUES, corners
from dpmbias.data._formats.head import Head
from dpmbias.data._formats.record import Box, Record
from dpmbias.data._geometry import ATTRIBUTES
from dpmbias.data._parsers import number, read_text
from dpmbias.data._repairs import Notes

_RUN_TOGETHER = re.compile(r"(\s-?\d+\.\d+)(?=[^\W\d]{2})")
_NUMBERS_PER_ROW = (7, 14, 15)
# The numbers around the box, in their order. Lengths are in metres, and angles in radians.
_ATTRIBUTES: tuple[str, ...] = (
    "truncated",
    "occluded",
    "alpha",
    "height_3d",
    "width_3d",
    "length_3d",
)
_ATTRIBUTES += ("x_3d", "y_3d", "z_3d", "rotation_y")
NUMBER = r"[-+]?[\d.,]{1,40}(?:[eE][-+]?\d+)?"
_ROW = re.compile(rf"^[ \t]*[^\W\d][\w .-]{{0,40}}?(?:[ \t]+{NUMBER}){{7}}", re.M)


def sniff(head: Head) -> bool:
    return bool(_ROW.search(head.text))


def read_file(path: str, notes: Notes) -> Record:
    record = Record(path, sidecar=True)
    text, breaks = _RUN_TOGETHER.subn("\\1\n", read_text(path))
    if breaks:
        notes.repair("label files with rows run together, split", path)
    for line_number, line in enumerate(text.splitlines(), 1):
        fields = line.split()
        if fields and not fields[0].startswith("#"):
            try:
                record.boxes.append(_box(fields))
            except BAD_VALUES as error:
                record.lose_box(notes, f", line {line_number}", error)
    return record


def _box(fields: list[str]) -> Box:
    words = next((at for at, field in enumerate(fields) if at and not field[0].isalpha()), 1)
    if len(fields) - words not in _NUMBERS_PER_ROW:
        raise ValueError(f"a KITTI row has 15 or 16 fields, not {len(fields)}")
    numbers, data = fields[words:], None
    with suppress(ValueError):
        values = list(map(number, numbers[:3] + numbers[7:]))
        if any(values):  # Tools that label only boxes fill the rest with zeros.
            data = {ATTRIBUTES: dict(zip(_ATTRIBUTES, values, strict=False))}
    return Box(corners(numbers[3:7]), " ".join(fields[:words]), data=data)
