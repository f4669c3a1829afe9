"""Boxes in a format of pixels whose numbers suggest another unit."""

from itertools import tee

from dpmbias._errors import InputError
from dpmbias.data._notes import Notes
from dpmbias.data._records import LARGEST_PERCENT, Record
from dpmbias.data._sample import Sample

_FEWEST_BOXES = 3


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
