"""What Open Images keeps beside its boxes: class names, and the classes verified in each image."""

import csv
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress

from dpmbias._errors import InputError
from dpmbias.data._classes import CheckedClasses
from dpmbias.data._filenames import image_stem, split_kind, split_word, suffix_of
from dpmbias.data._formats.csv_header import plain_name, read_records
from dpmbias.data._formats.record import Record, Source
from dpmbias.data._parsers import number, read_head, read_text

_NAME_ROW = re.compile(r"(LabelName,DisplayName\s+)?/[mg]/\w+,[^/\d]")
_LABEL_ID = re.compile(r"/[mg]/\w+")
_LABEL_COLUMNS = frozenset({"imageid", "labelname", "confidence"})
_OPTIONAL_COLUMNS = frozenset({"source", ""})


def is_companion(head: str) -> bool:
    """Whether a table that starts so holds class names or image labels."""
    return bool(_NAME_ROW.match(head)) or _holds_image_labels(head)


def _holds_image_labels(head: str) -> bool:
    headers = (set(map(plain_name, re.split("[,;\t]", line))) for line in head.splitlines()[:10])
    return any(names - _OPTIONAL_COLUMNS == _LABEL_COLUMNS for names in headers)


def display_names(source: Source) -> dict[str, str]:
    """Open Images labels its boxes with ids, such as /m/0k4j, that another file spells out."""
    names = {}
    for path in source.others:
        if suffix_of(path) == ".csv" and _NAME_ROW.match(read_head(path)):
            with suppress(csv.Error):
                rows = csv.reader(read_text(path).splitlines())
                names.update({row[0]: row[1] for row in rows if len(row) == 2})
    return names


def with_verified_classes(
    records: list[Record], source: Source, names: Mapping[str, str]
) -> list[Record]:
    """Say which classes each image was searched for: those that it has boxes of, or surely lacks.

    An image with no box becomes a record too, if it was verified to lack some class.
    """
    tables = [
        path
        for path in source.others
        if suffix_of(path) in (".csv", ".tsv") and _holds_image_labels(read_head(path))
    ]
    every = frozenset(box.label for record in records for box in record.boxes if box.label)
    stems = {image_stem(os.path.basename(image)) for image in source.images}
    splits = {split_kind(record.split) if record.split else None for record in records}
    boxed: dict[str, set[str | None]] = defaultdict(set)
    for record in records:
        boxed[_stem(record)].update(box.label for box in record.boxes)
    absent: dict[str, set[str]] = defaultdict(set)
    is_verified = False
    for path in tables:
        split = split_word(os.path.basename(path))
        has_boxes = None in splits or split is None or split_kind(split) in splits
        for image, label_id, is_present in _verified(path):
            is_verified = True
            stem, label = image_stem(image), names.get(label_id, label_id)
            if is_present or label not in every or not (stem in stems or stem in boxed):
                continue
            if stem not in boxed and has_boxes:
                boxed[stem] = set()
                records.append(Record(path, [image], split=split))
            absent[stem].add(label)
    if not is_verified:
        if any(map(_LABEL_ID.fullmatch, every)) or not every.isdisjoint(names.values()):
            kind = "Open Images boxes with no table of verified labels, taken to be complete"
            source.notes.notice(kind, records[0].source)
        return records
    kind = "Open Images' verified labels, by which an image counts only for the classes checked"
    source.notes.notice(kind, tables[0])
    for record in records:
        stem = _stem(record)
        record.checked = CheckedClasses(every & (absent[stem] | boxed[stem]), every)
    return records


def _stem(record: Record) -> str:
    return image_stem(os.path.basename(record.image_names[0]))


def _verified(path: str) -> Iterator[tuple[str, str, bool]]:
    """Each image, label and whether that is present, as people and not a model judged it."""
    if "machine" in os.path.basename(path).lower():
        return
    for line, row in read_records(path, "labelname", plain=True):
        if row.get("source", "").strip() == "machine" or row.get("labelname") == "LabelName":
            continue
        try:
            is_present = number(row.get("confidence")) > 0
        except ValueError as error:
            raise InputError(f"{path}, line {line}: {error}") from error
        yield row.get("imageid", "").strip(), row.get("labelname", "").strip(), is_present
