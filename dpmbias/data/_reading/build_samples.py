"""From a reader's records to samples: the checks and repairs that all formats share."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

from dpmbias._errors import InputError
from dpmbias._progress import progress
from dpmbias.data._classes import is_dont_care, normalize_label
from dpmbias.data._filenames import folder_splits, without_image_suffix
from dpmbias.data._formats import Format
from dpmbias.data._formats.box_table import BoxRows, BoxTable, labels_of
from dpmbias.data._formats.record import DONT_CARE, Box, Record, Source
from dpmbias.data._image_info import ImageInfo
from dpmbias.data._images.header import Header, read_header
from dpmbias.data._reading.fit_boxes import distinct_boxes, fit_boxes, orientations
from dpmbias.data._repairs import Notes
from dpmbias.data._sample import Sample, sample_of

Splits = frozenset[str]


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
    headers: dict[Header, Header] = {}  # Most images share theirs with many others.
    for image in progress(sorted(by_image), "Reading image headers", len(by_image)):
        record = _merged(by_image[image], notes)
        if record.lost and not record.boxes:
            notes.notice("images with no readable annotation, left out", image)
        elif header := _header(image, notes):
            pairs.append((record, headers.setdefault(header, header)))
    by_source = folder_splits([source.relative(record.source) for record, _ in pairs])
    by_folder = folder_splits([source.relative(str(record.image)) for record, _ in pairs])
    columns, splits = _Columns(), []
    for (record, header), upright, its_source, its_folder in zip(
        pairs, orientations(pairs, exif, notes), by_source, by_folder, strict=True
    ):
        boxes = fit_boxes(
            record, header.size(upright=upright), notes, turned=header.orientation > 4
        )
        info = _image_info(record, str(record.image), source, form)
        info.header, info.upright = header, upright or header.orientation == 1
        columns.add(info, boxes)
        stated = {other.split for other in by_image[str(record.image)] if other.split}
        splits.append(_splits(*stated) or _splits(its_folder or its_source))
    return list(zip(columns.samples(), splits, strict=True))


def samples_without_images(
    records: Iterable[Record], source: Source, form: Format
) -> list[tuple[Sample, Splits]]:
    """What an annotation file says, when none of its images is at hand."""
    columns, splits = _Columns(), []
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
            columns.add(_image_info(record, image, source, form), boxes)
            splits.append(_splits(record.split))
    return list(zip(columns.samples(), splits, strict=True))


@lru_cache(maxsize=256)
def _splits(*names: str | None) -> Splits:
    """Images share their set, which is larger than all else that is known of one."""
    return frozenset(filter(None, names))


def _image_info(record: Record, image: str, source: Source, form: Format) -> ImageInfo:
    info = ImageInfo(source.relative(image), image, dialect=form.dialect, checked=record.checked)
    info.id, info.licence, info.fields = record.id, record.licence, record.fields
    if record.image_label is not None:
        info.image_labels = ((record.image_label, is_dont_care(record.image_label)),)
    if record.lost or record.marked:
        info.unboxed = record.unboxed()
    return info


class _Columns:
    """Gathers all images' boxes into one set of columns, of which each sample is a view.

    Boxes that are rows of a reader's table already stay where they are.
    """

    def __init__(self) -> None:
        self._images: list[tuple[ImageInfo, BoxRows | int]] = []
        self._table = BoxTable()

    def add(self, info: ImageInfo, boxes: Sequence[Box]) -> None:
        if isinstance(boxes, BoxRows):
            self._images.append((info, boxes))
            return
        self._images.append((info, len(boxes)))
        for box in boxes:
            self._table.append(*box)

    def samples(self) -> list[Sample]:
        columns, samples, start = self._table.finish(), [], 0
        for info, boxes in self._images:
            if isinstance(boxes, BoxRows):
                samples.append(sample_of(info, boxes.columns, boxes.start, boxes.stop))
            else:
                samples.append(sample_of(info, columns, start, start := start + boxes))
        return samples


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
        listed = [[box[:4] for box in record.boxes] for record in records]
        if any(its != listed[0] for its in listed):
            where = f"{first.image}: {first.source} and {records[1].source}"
            notes.repair("images annotated twice with different boxes, merged", where)
        every = (box for record in alike for box in record.boxes)
        first.boxes = distinct_boxes(every, decimals=12)
    return first


def label_boxes(records: list[Record], label: str) -> bool:
    """Give `label` to the boxes that have none, and say whether there were any."""
    nameless = [record for record in records if None in labels_of(record)]
    for record in nameless:
        record.boxes = [b._replace(label=label) if b.label is None else b for b in record.boxes]
    return bool(nameless)


def _ignore_nameless_boxes(records: list[Record], notes: Notes) -> None:
    """Among labelled boxes, one with no label may be of any class."""
    labels = {label for record in records for label in labels_of(record)}
    if None not in labels or labels <= {None, DONT_CARE}:
        return
    for record in records:
        record.boxes = list(record.boxes)
        for index, box in enumerate(record.boxes):
            if box.label is None:
                notes.repair("boxes with no label, ignored for every class", record.where)
                record.boxes[index] = box._replace(label=DONT_CARE, ignore=True, crowd=False)


def _note_spellings(records: list[Record], notes: Notes) -> None:
    spellings: dict[str, list[str]] = defaultdict(list)
    for label in sorted({label for record in records for label in labels_of(record) if label}):
        spellings[normalize_label(label)].append(label)
    for labels in spellings.values():
        if len(labels) > 1:
            notes.notice(
                "labels spelt in several ways, which count as one class", " = ".join(labels)
            )
