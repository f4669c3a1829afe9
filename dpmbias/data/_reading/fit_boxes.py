"""Bringing boxes into an image's pixels: their units, its orientation, size and edges."""

import math
from collections.abc import Sequence
from itertools import tee

from dpmbias._errors import InputError, worded
from dpmbias.data._classes import normalize_label
from dpmbias.data._formats.record import LARGEST_PERCENT, Box, Record
from dpmbias.data._images.header import MAX_PIXELS, Header
from dpmbias.data._repairs import Notes
from dpmbias.data._sample import Sample

EXIF_SETTINGS = ("auto", "apply", "ignore")

Size = tuple[int, int]

_FIT_SLACK = 2.0
_ROUNDING = 0.01
_SAME_SHAPE = 0.02
_FEWEST_BOXES = 3


def _fit(record: Record, size: Size) -> bool:
    width, height = size[0] + _FIT_SLACK, size[1] + _FIT_SLACK
    return record.relative or all(
        max(x0, x1) <= width and max(y0, y1) <= height for (x0, y0, x1, y1), *_ in record.boxes
    )


def _evidence(record: Record, header: Header) -> bool | None:
    """Whether the boxes were drawn on the upright view, if the annotation proves it."""
    upright, stored = header.size(upright=True), header.size(upright=False)
    if upright == stored:
        return None
    if _fit(record, upright) != _fit(record, stored):
        return _fit(record, upright)
    # The stored size proves nothing: some tools show the upright view, yet export that size.
    return True if record.size == upright else None


def orientations(pairs: Sequence[tuple[Record, Header]], exif: str, notes: Notes) -> list[bool]:
    """For each image, whether to apply its EXIF orientation."""
    if exif != "auto":
        return [exif == "apply"] * len(pairs)
    proven = [_evidence(record, header) for record, header in pairs]
    usual = proven.count(True) >= proven.count(False)
    stored_size_misleads = any(
        upright and record.size == header.size(upright=False)
        for upright, (record, header) in zip(proven, pairs, strict=True)
    )
    chosen = []
    for upright, (record, header) in zip(proven, pairs, strict=True):
        view = "turned upright" if upright else "left as stored"
        if upright is not None:
            notes.notice(
                f"images with an EXIF rotation, {view} to fit their boxes", str(record.image)
            )
        elif header.orientation > 1 and record.boxes:
            says_stored = record.size == header.size(upright=False) != header.size(upright=True)
            upright = stored_size_misleads if says_stored else usual
            view = "turned upright" if upright else "left as stored"
            notes.repair(
                f"images with an EXIF rotation, {view} by a guess "
                f"({worded('exif=', '--exif')} settles it)",
                str(record.image),
            )
        chosen.append(upright is not False)
    return chosen


def _scale(record: Record, size: Size, notes: Notes, *, turned: bool) -> tuple[float, float]:
    """From the annotation's units to pixels."""
    declared = record.size
    if record.relative:
        return size
    if declared is None or declared == size or (turned and declared == size[::-1]):
        return 1, 1
    if min(declared) <= 0:
        notes.repair(
            "declared sizes that are zero or no number, taken from the image", record.place
        )
        return 1, 1
    where = "{}: {}x{}, not {}x{}".format(record.place, *size, *declared)
    x, y = size[0] / declared[0], size[1] / declared[1]
    same_shape = math.isclose(x, y, rel_tol=_SAME_SHAPE)
    resized = _fit(record, declared) and (same_shape or not _fit(record, size))
    if resized and declared != size[::-1]:
        notes.repair("images resized since they were annotated, boxes scaled to match", where)
        return x, y
    notes.repair("declared sizes that are not the image's, boxes kept as written", where)
    return 1, 1


def fit_boxes(record: Record, size: Size | None, notes: Notes, *, turned: bool) -> list[Box]:
    """The record's boxes in pixels, in order and inside `size`; those with no area are dropped."""
    x_scale, y_scale = _scale(record, size, notes, turned=turned) if size else (1, 1)
    width, height = size or (MAX_PIXELS, MAX_PIXELS)
    kept = []
    for box in record.boxes:
        x0, y0, x1, y1 = box.corners
        if x_scale == y_scale == 1 and 0 <= x0 < x1 <= width and 0 <= y0 < y1 <= height:
            kept.append(box)
            continue
        x0, y0, x1, y1 = x0 * x_scale, y0 * y_scale, x1 * x_scale, y1 * y_scale
        if x0 > x1 or y0 > y1:
            notes.repair("boxes with their corners swapped, put in order", record.place)
            x0, y0, x1, y1 = min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)
        inside = max(x0, 0.0), max(y0, 0.0), min(x1, width), min(y1, height)
        if x0 == x1 or y0 == y1:
            notes.repair("boxes with no area, dropped", record.place)
        elif not (inside[0] < inside[2] and inside[1] < inside[3]):
            notes.repair("boxes outside the image, dropped", record.place)
        else:
            if max(-x0, -y0, x1 - width, y1 - height) > _ROUNDING:
                notes.repair("boxes past the image's edge, clipped", record.place)
            kept.append(box._replace(corners=inside))
    return _without_repeats(kept, record, notes) if len(kept) > 1 else kept


def _without_repeats(boxes: list[Box], record: Record, notes: Notes) -> list[Box]:
    """No detector could find the second of two boxes that agree to a hundredth of a pixel."""
    if len({round(box.corners[0], 2) for box in boxes}) == len(boxes):
        return boxes
    firsts: dict[tuple, Box] = {}
    for box in boxes:
        key = (
            *(round(value, 2) for value in box.corners),
            normalize_label(box.label or ""),
            *box[2:],
        )
        if key in firsts:
            notes.repair("repeated boxes, kept once", record.place)
        firsts.setdefault(key, box)
    return list(firsts.values())


def refuse_fractions(records: list[Record]) -> None:
    """Boxes that all lie within the first pixel or two are fractions, in a format of pixels."""
    in_pixels = [record for record in records if record.boxes and not record.relative]
    first, second = tee(v for record in in_pixels for box in record.boxes for v in box.corners)
    if all(-1 <= value <= 2 for value in first) and any(value % 1 for value in second):
        raise InputError(
            f"{in_pixels[0].source}: the boxes look like fractions of the image's size, "
            "but this format holds pixels"
        )


def note_percent(records: list[Record], samples: list[Sample], notes: Notes) -> None:
    """Boxes that all keep to the first 100 pixels of much larger images may be in percent."""
    boxed = [record for record in records if record.boxes]
    ruled_out = (r.relative or max(b.corners) > LARGEST_PERCENT for r in boxed for b in r.boxes)
    if not boxed or any(ruled_out):
        return
    large = [sample for sample in samples if min(sample.size) >= 2 * LARGEST_PERCENT]
    if sum(len(sample.boxes) for sample in large) >= _FEWEST_BOXES:
        notes.notice(
            "boxes read as pixels, though all lie within 0 to 100 and may be percent (a table's "
            "header can say so, as in 'xmin (%)')",
            boxed[0].source,
        )
