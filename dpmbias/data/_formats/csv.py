"""A table with one box per row, in pixels, in fractions (Open Images) or in percent."""

import math
import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache

from dpmbias._errors import InputError
from dpmbias.data._filenames import image_stem, split_word, suffix_of
from dpmbias.data._formats.coordinates import (
    Corners,
    corners,
    extent,
    from_centre,
    from_size,
    points,
)
from dpmbias.data._formats.csv_header import Columns, find_table, read_table
from dpmbias.data._formats.head import Head
from dpmbias.data._formats.open_images import display_names, with_verified_classes
from dpmbias.data._formats.record import LARGEST_PERCENT, Box, Record, Source, with_data
from dpmbias.data._geometry import ATTRIBUTES, ROTATED_BOX
from dpmbias.data._parsers import flag, label_or_none, read_text, size_or_none
from dpmbias.data._repairs import Notes

NumberedRows = list[tuple[int, list[str]]]

_LARGEST_FRACTION = 1.1
_NO_VALUE = frozenset({"", "na", "n/a", "null", "none", "-", "[]"})
_GROUPED = {mark: re.compile(rf"[1-9]\d?\{mark}\d{{3}}") for mark in ",."}
_LIST_OF_ONE = re.compile(r"""\[['"]([^'"]*)['"]\]""")
_BOTH_MARKS = re.compile(r"(\d{1,2})([,.])(\d{3}(?!\2)[,.]\d+)")


def sniff(head: Head) -> bool:
    table = find_table(head.text)
    return table is not None and not table.holds_fixes


def read(source: Source, files: list[str]) -> list[Record]:
    names, records = display_names(source), []
    tables = {path: read_table(path) for path in files}
    masks = {path for path, (table, _) in tables.items() if "maskpath" in table.names}
    for path, (table, rows) in tables.items():
        if path in masks and len(masks) < len(files):
            source.notes.notice("Open Images' tables of masks, which repeat boxes, skipped", path)
            continue
        _note_unused_text(path, table, rows, source.notes)
        _note_rotations(path, table, rows, source.notes)
        records += _records(path, table, rows, names, source.notes)
        if "isgroupof" in table.names or path in masks:
            # Open Images publishes boxes apart from images: no row does not mean no object.
            source.never_background.update(source.images)
    _reserve_images_of_other_tables(source, files)
    return with_verified_classes(records, source, names)


def _other_columns(table: Columns) -> dict[int, str]:
    used = {*table.box, *table.columns.values()}
    return {at: name for at, name in enumerate(table.names) if at not in used}


def _note_unused_text(path: str, table: Columns, rows: NumberedRows, notes: Notes) -> None:
    """With no class column every box takes the requested class, which is wrong if we missed it."""
    if "label" in table.columns:
        return
    for at, name in _other_columns(table).items():
        if any(row[at][:1].isalpha() for _, row in rows if at < len(row)):
            notes.repair(
                "text columns left unread in a table with no class column (name that one 'class')",
                f"{path}: {name}",
            )


def _note_rotations(path: str, table: Columns, rows: NumberedRows, notes: Notes) -> None:
    if "rotation" in table.names:
        at = table.names.index("rotation")
        for line, row in rows:
            if at < len(row) and re.search("[1-9]", row[at]):
                notes.notice("boxes with a rotation, read as if unrotated", f"{path}, line {line}")


def _reserve_images_of_other_tables(source: Source, files: list[str]) -> None:
    """An image that an unread table names, such as test.csv beside train.csv, is no background."""
    named: set[str] = set()
    for path in set(source.others).difference(files):
        if suffix_of(path) in (".csv", ".tsv"):
            with suppress(InputError):
                named.update(map(image_stem, set(re.split(r'[,;|"\t\r\n/\\]', read_text(path)))))
    if named:
        source.never_background.update(
            image for image in source.images if image_stem(os.path.basename(image)) in named
        )


def cell_of(table: Columns, row: list[str], role: str) -> str:
    at = table.columns.get(role, len(row))
    return row[at] if at < len(row) else ""


def box_cells(table: Columns, row: list[str]) -> list[str]:
    cells = [row[at] if at < len(row) else "" for at in table.box]
    return re.split(r"[\s,;]+", cells[0].strip("[]() ")) if len(cells) == 1 else cells


def is_blank(table: Columns, row: list[str]) -> bool:
    """Whether the row is whole and has no box."""
    cells = box_cells(table, row)
    return len(row) > max(table.box) and all(cell.lower() in _NO_VALUE for cell in cells)


def _records(
    path: str, table: Columns, rows: NumberedRows, names: dict[str, str], notes: Notes
) -> list[Record]:
    plain = number_cleaner(path, table, rows)
    file_split = split_word(os.path.basename(path))
    records: dict[tuple[str, str], Record] = {}
    record, blank = None, []
    others = [(at, name) for at, name in _other_columns(table).items() if name]
    # Rows with the same flags share one dict.
    attributes: Callable[[tuple], dict] = lru_cache(maxsize=1024)(dict)
    for line, row in rows:
        name, split = image_name(table, row), cell_of(table, row, "split").lower()
        cells, label = box_cells(table, row), _label(table, row)
        label = names.get(label or "", label)
        if not name:
            notes.repair("rows with no image name, skipped", f"{path}, line {line}")
            if record and all(cells):  # Merged cells in a spreadsheet name the image only once.
                record.lost.append(label)
            continue
        record = records.get((name, split))
        if record is None:
            size = size_or_none(*(plain(cell_of(table, row, side)) for side in ("width", "height")))
            record = records[name, split] = Record(path, [name], size, split=split or file_split)
        if is_blank(table, row):
            blank.append((record, line, label))
            continue
        try:
            box = _box(table, row, list(map(plain, cells)), label)
            stated = tuple((key, row[at]) for at, key in others if at < len(row) and row[at])
            record.boxes.append(with_data(box, ATTRIBUTES, attributes(stated)))
        except ValueError as error:
            record.lose_box(
                notes, f", line {line}", error, label if len(row) == table.width else None
            )
    _lose_blank_boxes(blank, records.values(), notes)
    _convert(path, table, list(records.values()), notes)
    return list(records.values())


def _label(table: Columns, row: list[str]) -> str | None:
    """Label Studio's column holds a list of one name."""
    cell = cell_of(table, row, "label")
    listed = "rectanglelabels" in table.names and _LIST_OF_ONE.fullmatch(cell)
    return label_or_none(listed[1] if listed else cell)


def image_name(table: Columns, row: list[str]) -> str:
    name, folder = cell_of(table, row, "image"), cell_of(table, row, "folder")
    return f"{folder}/{name}" if folder and name and not re.search(r"[/\\]", name) else name


def _box(table: Columns, row: list[str], cells: list[str], label: str | None) -> Box:
    if any(row[table.width :]):
        raise ValueError(f"the row has {len(row)} fields and the header {table.width}")
    flags = flag(cell_of(table, row, "difficult")), flag(cell_of(table, row, "crowd"))
    if len(table.box) <= 4:
        return Box(corners(cells), label, *flags)
    rotated = points(cells)
    return Box(extent(rotated), label, *flags, data={ROTATED_BOX: rotated})


def _lose_blank_boxes(
    blank: list[tuple[Record, int, str | None]], records: Iterable[Record], notes: Notes
) -> None:
    """A row with no box marks an empty image, unless it names a class that has boxes elsewhere."""
    boxed = {box.label for record in records for box in record.boxes} if blank else set()
    for record, line, label in blank:
        if label is not None and label in boxed:
            record.lose_box(notes, f", line {line}", f"{label:.40} has no coordinates", label)


def number_cleaner(path: str, table: Columns, rows: NumberedRows) -> Callable[[str], str]:
    """A function that removes this file's thousands separators."""
    cells = [(line, cell) for line, row in rows for cell in box_cells(table, row)]
    marked = {mark: [(line, cell) for line, cell in cells if mark in cell] for mark in ",."}
    decimal = {
        mark
        for mark, its in marked.items()
        for _, cell in its
        if not _GROUPED[mark].fullmatch(cell) and cell.rfind(mark) == max(map(cell.rfind, ",."))
    }
    if not decimal and (doubtful := marked[","] or marked["."]):
        line, cell = doubtful[0]
        if len(doubtful) < len(cells) and not any(text.startswith("0") for _, text in doubtful):
            raise InputError(
                f"{path}, line {line}: {cell} may be a decimal or have a thousands separator; "
                "save the numbers without separators, or with other than three decimals"
            )
    thousands = {",": ".", ".": ","}[decimal.pop()] if len(decimal) == 1 else None

    def plain(cell: str) -> str:
        if thousands and (_GROUPED[thousands].fullmatch(cell) or _BOTH_MARKS.fullmatch(cell)):
            return cell.replace(thousands, "")
        return cell if cell.isascii() and " " not in cell else "".join(cell.split())

    return plain


def _convert(path: str, table: Columns, records: list[Record], notes: Notes) -> None:
    """Turn the four numbers of every box, so far as written, into corners."""
    values = [box.corners for record in records for box in record.boxes]
    label_studio = _is_label_studio(table, values)
    if label_studio:
        notes.notice("tables with Label Studio's columns, read in percent", path)
    if in_percent := label_studio or table.in_percent:
        for record in records:
            record.boxes = list(map(_in_hundredths, record.boxes))
        values = [box.corners for record in records for box in record.boxes]
    # Rows such as 0,0,0,0 or 0,0,1,1 stand for "no object" in either unit, and have no say.
    small = [box for box in values if max(box) <= _LARGEST_FRACTION]
    fractions = sum(any(value % 1 for value in box) for box in small)
    relative = in_percent or fractions > len(values) - len(small) or 0 < len(small) == len(values)
    style = "size" if label_studio else _settle_style(path, table.style, values, relative=relative)
    if table.style == "no header":
        notes.notice("tables with no header, read as image, x0, y0, x1, y1, class", path)
    convert = {"size": from_size, "centre": from_centre}.get(style)
    for record in records:
        record.relative = relative
        if convert:
            record.boxes = [box._replace(corners=convert(box.corners)) for box in record.boxes]
    if all(map(_declares_its_box, filter(lambda record: record.boxes, records))):
        for record in records:
            record.size = None


def _is_label_studio(table: Columns, values: list[Corners]) -> bool:
    """Its rectangles, one a row: x, y, width and height in percent, beside the original size."""
    return (
        table.style == "size or centre"
        and {"originalwidth", "originalheight"} <= set(table.names)
        and all(max(x + w, y + h) <= LARGEST_PERCENT for x, y, w, h in values)
        and any(max(box) > _LARGEST_FRACTION for box in values)
    )


def _in_hundredths(box: Box) -> Box:
    if box.data and ROTATED_BOX in box.data:
        box = with_data(box, ROTATED_BOX, box.data[ROTATED_BOX] / 100)
    return box._replace(corners=corners(value / 100 for value in box.corners))


def _declares_its_box(record: Record) -> bool:
    """Whether the columns width and height gave the size of the first box, not of the image."""
    x0, y0, x1, y1 = record.boxes[0].corners
    return record.size is not None and math.dist(record.size, (x1 - x0, y1 - y0)) < 1.5


def _settle_style(path: str, style: str, values: list[Corners], *, relative: bool) -> str:
    """Where the header leaves it open, the numbers must rule out all readings but one."""
    ordered = all(a <= c and b <= d for a, b, c, d in values)
    if style == "no header" and ordered:
        return "corners"
    if style == "size or corners" and not (ordered and values):
        return "size"
    if style == "size or centre":
        if not relative:
            return "size"
        as_size = all(x + w <= 1.01 and y + h <= 1.01 for x, y, w, h in values)
        as_centre = all(x - w / 2 >= -0.01 and y - h / 2 >= -0.01 for x, y, w, h in values)
        if as_size != as_centre:
            return "size" if as_size else "centre"
    if style in ("corners", "size", "centre"):
        return style
    raise InputError(
        f"{path}: its box columns can be read in two ways. Name them xmin,ymin,xmax,ymax or "
        "xmin,ymin,w,h or cx,cy,w,h"
    )
