"""Bringing boxes into an image's pixels: their units, its orientation, size and edges."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import tee

import numpy as np

from dpmbias._errors import InputError, worded
from dpmbias.data._classes import normalize_label
from dpmbias.data._formats.box_table import need_no_repair
from dpmbias.data._formats.record import LARGEST_PERCENT, Box, Record
from dpmbias.data._geometry import MASK, have_same_shapes, transform_shapes
from dpmbias.data._images.header import MAX_PIXELS, Header
from dpmbias.data._repairs import Notes
from dpmbias.data._sample import Sample

EXIF_SETTINGS = ("auto", "apply", "ignore")

Size = tuple[int, int]

_FIT_SLACK = 2.0  # pixels by which a box may pass the edge of an image that it fits
_ROUNDING = 0.01  # pixels
_SAME_SHAPE = 0.02  # relative difference of two aspect ratios
_SHAPES_COMPARED = 8  # of the objects that share one box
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
            "declared sizes that are zero or no number, taken from the image", record.where
        )
        return 1, 1
    where = "{}: {}x{}, not {}x{}".format(record.where, *size, *declared)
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
    if x_scale == y_scale == 1 and need_no_repair(record.boxes, width, height):
        return record.boxes
    kept = []
    for box in record.boxes:
        if box.data and size and ((x_scale, y_scale) != (1, 1) or MASK in box.data):
            box = _with_scaled_shapes(box, x_scale, y_scale, size)
        x0, y0, x1, y1 = box.corners
        if x_scale == y_scale == 1 and 0 <= x0 < x1 <= width and 0 <= y0 < y1 <= height:
            kept.append(box)
            continue
        x0, y0, x1, y1 = x0 * x_scale, y0 * y_scale, x1 * x_scale, y1 * y_scale
        if x0 > x1 or y0 > y1:
            notes.repair("boxes with their corners swapped, put in order", record.where)
            x0, y0, x1, y1 = min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)
        inside = max(x0, 0.0), max(y0, 0.0), min(x1, width), min(y1, height)
        if x0 == x1 or y0 == y1:
            notes.repair("boxes with no area, dropped", record.where)
        elif not (inside[0] < inside[2] and inside[1] < inside[3]):
            notes.repair("boxes outside the image, dropped", record.where)
        else:
            if max(-x0, -y0, x1 - width, y1 - height) > _ROUNDING:
                notes.repair("boxes past the image's edge, clipped", record.where)
            kept.append(box._replace(corners=inside))
    return _without_repeats(kept, record, notes) if len(kept) > 1 else kept


def _with_scaled_shapes(box: Box, x_scale: float, y_scale: float, size: Size) -> Box:
    """A mask that covers only a part of the image is padded to all of it."""
    assert box.data is not None
    if x_scale == y_scale == 1 and box.data[MASK][1:] == size:
        return box
    return box._replace(data=transform_shapes(box.data, np.diag([x_scale, y_scale, 1.0]), size))


def _without_repeats(boxes: list[Box], record: Record, notes: Notes) -> list[Box]:
    """Boxes that agree to a hundredth of a pixel are one object, unless their shapes differ."""
    if len({round(box.corners[0], 2) for box in boxes}) == len(boxes):
        return boxes
    kept = distinct_boxes(boxes)
    for _ in range(len(boxes) - len(kept)):
        notes.repair("repeated boxes, kept once", record.where)
    return kept


def distinct_boxes(boxes: Iterable[Box], *, decimals: int = 2) -> list[Box]:
    """The first of each object's boxes, with whatever only its repeats say of it."""
    kept: list[Box] = []
    positions: dict[tuple, list[int]] = defaultdict(list)
    for box in boxes:
        corners = tuple(round(value, decimals) for value in box.corners)
        alike = positions[corners, normalize_label(box.label or ""), box.ignore, box.crowd]
        for at in alike[:_SHAPES_COMPARED]:
            first = kept[at]
            if have_same_shapes(first.data or {}, box.data or {}):
                kept[at] = first._replace(data={**(box.data or {}), **(first.data or {})})
                break
        else:
            alike.append(len(kept))
            kept.append(box)
    return kept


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
