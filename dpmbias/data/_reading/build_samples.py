"""From a reader's records to samples: the checks and repairs that all formats share."""

import os
from collections import defaultdict
from collections.abc import Iterable

from dpmbias._errors import InputError
from dpmbias._progress import progress
from dpmbias.data._classes import normalize_label
from dpmbias.data._filenames import folder_splits, without_image_suffix
from dpmbias.data._formats import Format
from dpmbias.data._formats.record import DONT_CARE, Box, Record, Source
from dpmbias.data._images.header import Header, read_header
from dpmbias.data._reading.fit_boxes import fit_boxes, orientations
from dpmbias.data._repairs import Notes
from dpmbias.data._sample import Sample

Splits = set[str]


def make_samples(
    records: list[Record], source: Source, form: Format, *, exif: str
) -> list[tuple[Sample, Splits]]:
    """One sample per readable image, in order of name, with the splits that annotations state."""
    notes = source.notes
    by_image: dict[str, list[Record]] = defaultdict(list)
    for record in records:
        if record.image:
            by_image[record.image].append(record)
    _add_unannotated(by_image, source, form)
    _note_spellings(records, notes)
    _ignore_nameless_boxes(records, notes)
    pairs = []
    for image in progress(sorted(by_image), "Reading image headers", len(by_image)):
        record = _merged(by_image[image], notes)
        if record.lost and not record.boxes:
            notes.notice("images with no readable annotation, left out", image)
        elif header := _header(image, notes):
            pairs.append((record, header))
    by_source = folder_splits([source.relative(record.source) for record, _ in pairs])
    by_folder = folder_splits([source.relative(str(record.image)) for record, _ in pairs])
    samples = []
    for (record, header), upright, its_source, its_folder in zip(
        pairs, orientations(pairs, exif, notes), by_source, by_folder, strict=True
    ):
        boxes = fit_boxes(
            record, header.size(upright=upright), notes, turned=header.orientation > 4
        )
        sample = _sample(record, str(record.image), boxes, source, form)
        sample._header, sample.upright = header, upright or header.orientation == 1
        stated = {other.split for other in by_image[str(record.image)] if other.split}
        samples.append((sample, stated or set(filter(None, [its_folder or its_source]))))
    return samples


def samples_without_images(
    records: Iterable[Record], source: Source, form: Format
) -> list[tuple[Sample, Splits]]:
    """What an annotation file says, when none of its images is at hand."""
    samples = []
    for record in records:
        size = record.size if record.size and min(record.size) > 0 else None
        if record.relative and size is None:
            raise InputError(
                f"{record.source}: its boxes are fractions of the image's size, "
                "and no image was found beside it"
            )
        if record.boxes or not record.lost:
            name = next(filter(None, record.image_names), os.path.basename(record.source))
            image = os.path.join(source.root, name.replace("\\", "/"))
            record.size = size
            boxes = fit_boxes(record, size, source.notes, turned=False)
            sample = _sample(record, image, boxes, source, form)
            samples.append((sample, set(filter(None, [record.split]))))
    return samples


def _sample(record: Record, image: str, boxes: list[Box], source: Source, form: Format) -> Sample:
    name = source.relative(image)
    if record.image_label is not None:
        return Sample(image, labels=record.image_label, name=name)
    corners, labels = [box.corners for box in boxes], [box.label for box in boxes]
    ignore = [box.ignore or box.crowd for box in boxes]
    sample = Sample(image, corners, labels, ignore=ignore, name=name)
    sample._crowds = frozenset(index for index, box in enumerate(boxes) if box.crowd)
    sample.dialect = form.dialect
    if record.coco_id is not None:
        sample.id = record.coco_id
    if record.checked:
        sample._checked = record.checked
    if record.lost or record.marked:
        sample._unboxed = record.unboxed()
    return sample


def _header(image: str, notes: Notes) -> Header | None:
    try:
        header = read_header(image)
    except InputError as error:
        notes.repair("unreadable images, left out", str(error))
        return None
    if header.has_frames:
        notes.notice("images with several frames or pages, of which only the first is read", image)
    return header


def _add_unannotated(by_image: dict[str, list[Record]], source: Source, form: Format) -> None:
    """An image that no annotation mentions is background only where its format says so."""
    splits_by_folder: dict[str, set[str | None]] = defaultdict(set)
    for image, records in by_image.items():
        splits_by_folder[os.path.dirname(image)].update(record.split for record in records)
    rest = [image for image in source.images if image not in by_image]
    # Beside an annotated a.jpg, a.png is a copy of it or its mask.
    annotated = set(map(without_image_suffix, by_image)) if rest else set()
    for image in rest:
        splits = splits_by_folder.get(os.path.dirname(image))
        in_doubt = image in source.never_background or without_image_suffix(image) in annotated
        if form.background_notice and splits and not in_doubt:
            if not (source.is_one_file and form.has_sidecars):
                source.notes.notice(form.background_notice, image)
                split = next(iter(splits)) if len(splits) == 1 else None
                by_image[image].append(Record(image, image=image, split=split))
        elif source.whole and form.has_boxes and _in_negatives_folder(source.relative(image)):
            source.notes.notice("images in a folder of negatives, taken as background", image)
            by_image[image].append(Record(image, image=image))
        elif source.whole:
            source.notes.notice("images with no annotation, left out", image)


def _in_negatives_folder(name: str) -> bool:
    folders = name.lower().split("/")[:-1]
    return not {"neg", "negative", "negatives", "background", "backgrounds"}.isdisjoint(folders)


def _merged(records: list[Record], notes: Notes) -> Record:
    first = records[0]
    if len(records) > 1:
        first.lost = [label for record in records for label in record.lost]
        first.marked = [label for record in records for label in record.marked]
        alike = [record for record in records if record.relative == first.relative]
        if any(record.boxes != first.boxes for record in records):
            where = f"{first.image}: {first.source} and {records[1].source}"
            notes.repair("images annotated twice with different boxes, merged", where)
            first.boxes = list(dict.fromkeys(box for record in alike for box in record.boxes))
    return first


def label_boxes(records: list[Record], label: str) -> bool:
    """Give `label` to the boxes that have none, and say whether there were any."""
    nameless = [record for record in records if any(box.label is None for box in record.boxes)]
    for record in nameless:
        record.boxes = [b._replace(label=label) if b.label is None else b for b in record.boxes]
    return bool(nameless)


def _ignore_nameless_boxes(records: list[Record], notes: Notes) -> None:
    """Among labelled boxes, one with no label may be of any class."""
    named = {box.label is not None for r in records for box in r.boxes if box.label != DONT_CARE}
    if len(named) < 2:
        return
    for record in records:
        for index, box in enumerate(record.boxes):
            if box.label is None:
                notes.repair("boxes with no label, ignored for every class", record.place)
                record.boxes[index] = Box(box.corners, DONT_CARE, True)


def _note_spellings(records: list[Record], notes: Notes) -> None:
    spellings: dict[str, list[str]] = defaultdict(list)
    for label in sorted({box.label for record in records for box in record.boxes if box.label}):
        spellings[normalize_label(label)].append(label)
    for labels in spellings.values():
        if len(labels) > 1:
            notes.notice(
                "labels spelt in several ways, which count as one class", " = ".join(labels)
            )
