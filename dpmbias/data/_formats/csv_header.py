"""Finding a table of boxes in delimited text: its delimiter, its header, and what columns mean."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from dpmbias._errors import InputError
from dpmbias.data._filenames import is_image
from dpmbias.data._parsers import MAX_ANNOTATION_BYTES, read_text

_HEADER_ROWS = 30
_HEAD_CHARACTERS = 2**15
_NAMES = {
    "image": "filename imagename imagefilename imagefile imagepath filepath imgname imgpath image "
    "file path img imageid imgid fname frame",
    "label": "classname labelname categoryname class label category classes labels objectclass "
    "object objectname name type tag annotationtag classid categoryid labelid rectanglelabels",
    "folder": "folder directory dir",
    "difficult": "difficult ignore",
    "crowd": "iscrowd crowd isgroupof",
    "split": "split subset set",
    "width": "imagewidth imgwidth imgw width",
    "height": "imageheight imgheight imgh height",
}
# A bare width and height come last: beside any of the others, they are the image's.
_BOX_SIZES = (
    *(
        f"{prefix}{width} {prefix}{height}"
        for prefix in ("bbox", "box", "bb", "roi", "obj", "object", "rect")
        for width, height in (("w", "h"), ("width", "height"))
    ),
    "w h",
    "width height",
)
_BOX_NAMES = (
    ("corners", "xmin ymin xmax ymax"),
    ("corners", "minx miny maxx maxy"),
    ("corners", "x0 y0 x1 y1 x2 y2 x3 y3"),
    ("corners", "x1 y1 x2 y2 x3 y3 x4 y4"),
    ("corners", "x0 y0 x1 y1"),
    ("corners", "x1 y1 x2 y2"),
    ("corners", "left top right bottom"),
    ("corners", "startx starty endx endy"),
    ("corners", "xtl ytl xbr ybr"),
    ("corners", "upperleftcornerx upperleftcornery lowerrightcornerx lowerrightcornery"),
    *(("corners", f"x y x{end} y{end}") for end in ("2", "1", "max")),
    *(
        (style, f"{point} {size}")
        for style, point in (
            ("centre", "xcenter ycenter"),
            ("centre", "centerx centery"),
            ("centre", "xcentre ycentre"),
            ("centre", "cx cy"),
            ("centre", "xc yc"),
            ("size", "xmin ymin"),
            ("size", "left top"),
            ("size", "x1 y1"),
            ("size or centre", "x y"),
        )
        for size in _BOX_SIZES
    ),
    ("size or corners", "bbox"),
)


@dataclass
class Columns:
    """Positions of the columns. `style` says how the `box` columns give a box."""

    delimiter: str
    header_rows: int
    width: int
    style: str
    box: list[int]
    columns: dict[str, int]
    names: list[str]
    in_percent: bool = False

    @property
    def holds_fixes(self) -> bool:
        """Whether this is the table of proposed changes that `check` and `merge` write."""
        return {"action", "dataset", "image"}.issubset(self.names)


def _rows(text: str, delimiter: str) -> Any:
    return csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)


@contextmanager
def _long_cells(path: str, reader: Any) -> Iterator[None]:
    """A mask in a cell passes the csv module's limit, which is one for the whole process."""
    limit = csv.field_size_limit(MAX_ANNOTATION_BYTES)
    try:
        yield
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: is not valid CSV: {error}") from error
    finally:
        csv.field_size_limit(limit)


def read_records(
    path: str, column: str, *, plain: bool = False
) -> Iterator[tuple[int, dict[str, str]]]:
    """The rows under the header that has `column`, each with its line number.

    A row is a dict by the columns' names; with `plain`, by their `plain_name`.
    """
    text, wanted = read_text(path), plain_name(column)
    lines = text[:_HEAD_CHARACTERS].splitlines()
    first = next((line for line in lines if wanted in re.sub(r"[\W_]", "", line.casefold())), "")
    reader = _rows(text, max(",;\t", key=first.count))
    with _long_cells(path, reader):
        headers = (row for row in reader if not first or wanted in map(plain_name, row))
        header = [plain_name(cell) if plain else cell.strip() for cell in next(headers, [])]
        for row in reader:
            if any(row):
                yield reader.line_num, dict(zip(header, row, strict=False))


def find_table(text: str) -> Columns | None:
    """The first row that names an image column and a box, under any delimiter."""
    head = text[:_HEAD_CHARACTERS]
    for delimiter in [mark for mark in ",;\t|" if mark in head]:
        try:
            for index, row in zip(range(_HEADER_ROWS), _rows(head, delimiter), strict=False):
                if table := _from_header(row, delimiter, index + 1):
                    return table
                if index == 0 and _is_bare_row(row):
                    columns = {"image": 0, "label": 5}
                    return Columns(delimiter, 0, 6, "no header", [1, 2, 3, 4], columns, [])
        except csv.Error:
            continue
    return None


def holds_fixes(text: str) -> bool:
    """Whether a file that starts so is a table of proposed changes."""
    table = find_table(text)
    return table is not None and table.holds_fixes


def _is_bare_row(row: list[str]) -> bool:
    """RetinaNet's layout: path, x1, y1, x2, y2, class."""
    is_number = [bool(re.fullmatch(r"[\d.]+", cell)) for cell in row[1:]]
    return (is_number == [True] * 4 + [False] or row[1:] == [""] * 5) and is_image(row[0])


def plain_name(cell: str) -> str:
    """A column's name without its case, spacing and unit."""
    return re.sub(r"\((px|pixels?|percent)\)|[\W_]", "", cell[:80].casefold())


def _from_header(row: list[str], delimiter: str, header_rows: int) -> Columns | None:
    names = list(map(plain_name, row))
    found = box_columns(names) if sum(name[:1].isalpha() for name in names) > 1 else None
    if found is None:
        return None
    style, box = found
    free = {name: at for at, name in reversed(list(enumerate(names))) if at not in box}
    columns = {}
    for role, words in _NAMES.items():
        if word := next((word for word in words.split() if word in free), None):
            columns[role] = free[word]
    if "image" not in columns:
        if "name" not in free:
            return None
        columns["image"] = free["name"]
        if columns.get("label") == free["name"]:
            del columns["label"]
    in_percent = all("%" in row[at] or "percent" in row[at].casefold() for at in box)
    return Columns(delimiter, header_rows, len(row), style, box, columns, names, in_percent)


def box_columns(names: list[str]) -> tuple[str, list[int]] | None:
    """How these columns give a box, and the positions of those that do."""
    positions = {name: at for at, name in reversed(list(enumerate(names)))}
    for prefix in ("bbox", "box", "bb", "roi", ""):
        for style, words in _BOX_NAMES:
            if all(prefix + word in positions for word in words.split()):
                return style, [positions[prefix + word] for word in words.split()]
    return None


def read_table(path: str) -> tuple[Columns, list[tuple[int, list[str]]]]:
    """A file's table, and its rows that are not blank, each with its line number."""
    text = read_text(path)
    table = find_table(text)
    if table is None:
        first = next((line for line in text[:1000].splitlines() if line.strip()), "")
        raise InputError(
            f"{path}: has no header that names the image and the box, such as "
            f"filename,class,xmin,ymin,xmax,ymax; it starts with {first[:100]!r}"
        )
    if table.holds_fixes:
        raise InputError(
            f"{path}: holds proposed fixes, not labels; give it to review, or to merge --fixes"
        )
    for at in (*table.box, *table.columns.values()):
        if table.names and table.names.count(table.names[at]) > 1:
            raise InputError(f"{path}: has two columns named {table.names[at]!r}")
    rows = list(_body(path, text, table))
    _prefer_names_to_ids(table, [row for _, row in rows if len(row) >= table.width])
    return table, rows


def _prefer_names_to_ids(table: Columns, rows: list[list[str]]) -> None:
    """Where an id has its file name or its class name in another column, take that one."""
    for role, is_name in (("image", is_image), ("label", _is_word)):
        at = table.columns.get(role)
        if at is None or not rows or any(is_name(row[at]) for row in rows):
            continue
        for other, name in enumerate(table.names):
            if name in (*_NAMES[role].split(), "name") and name not in ("type", "tag"):
                pairs = {(row[at], row[other]) for row in rows if row[at]}
                ids, names = {pair[0] for pair in pairs}, {pair[1] for pair in pairs}
                is_free = role == "image" or other != table.columns["image"]
                if (
                    is_free
                    and 0 < len(ids) == len(names) == len(pairs)
                    and all(map(is_name, names))
                ):
                    table.columns = {key: i for key, i in table.columns.items() if i != other}
                    table.columns[role] = other
                    break


def _is_word(cell: str) -> bool:
    return any(map(str.isalpha, cell))


def _body(path: str, text: str, table: Columns) -> Iterator[tuple[int, list[str]]]:
    reader = _rows(text, table.delimiter)
    header, line = None, 0
    with _long_cells(path, reader):
        for index, row in enumerate(reader, 1):
            if reader.line_num > line + 1 and _swallows_rows(row, table):
                raise InputError(
                    f"{path}, line {line + 1}: a quotation mark is not closed, "
                    "and hides the rows after it"
                )
            cells, line = [cell.strip() for cell in row], reader.line_num
            if index == table.header_rows:
                header = cells
            elif index > table.header_rows and any(cells) and cells != header:
                yield line, cells


def _swallows_rows(row: list[str], table: Columns) -> bool:
    """Whether a cell of several lines holds what looks like a row of the table, or part of one."""
    used = [row[at].strip() for at in (*table.box, *table.columns.values()) if at < len(row)]
    if len(table.box) > 1 and any("\n" in cell and table.delimiter in cell for cell in used):
        return True
    lines = (line.split(table.delimiter) for cell in row for line in cell.split("\n")[1:])
    image = table.columns["image"]
    return any(
        (len(cells) > max(image, 1) and is_image(cells[image].strip()))
        or (len(cells) == table.width and all(re.search(r"\d", cells[at]) for at in table.box))
        or (len(table.box) == 1 and len(cells) == table.width + 3)
        for cells in lines
    )
