"""The cells of a fixes file: CSV that says the same after a spreadsheet has saved it."""

import csv
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from dpmbias._errors import InputError
from dpmbias.data import normalize_label, number, read_text

BYTE_ORDER_MARK = "\ufeff"  # Without it, a spreadsheet reads names in the wrong encoding.

_REQUIRED = {"action", "dataset", "image"}
_MOST_HEAD_ROWS = 100
_UNWRITABLE = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")
_FIRST_ESCAPED_BYTE = 0xDC80  # Python holds a byte of a name that is not UTF-8 as such a character.
_LAST_ESCAPED_BYTE = 0xDCFF
_FORMULA = re.compile(r"\s*[=+@'#-]")
_PLAIN_INTEGER = re.compile(r"0|[1-9][0-9]{0,10}")
_GROUPED_INTEGER = re.compile(r"[1-9][0-9]?[.,][0-9]{3}")
_GROUPED_DECIMAL = re.compile(r"[1-9][0-9]?(?P<mark>[.,'])[0-9]{3}(?!(?P=mark))[.,][0-9]+")
_SPACED = re.compile(r"[1-9][0-9]?\s[0-9]{3}([.,][0-9]+)?")
_VALUE_WORD = re.compile(r"true|false|wahr|falsch|vrai|faux|nan|inf|infinity|n/?a|null|none", re.I)
# The letters that a number, a time or a date may hold.
_NUMBER_WORD = re.compile(
    r"[etz]|[ap]m?|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}", re.I
)


class FixesFile(NamedTuple):
    """A fixes file as text.

    `head` is the header, after any rows that stand above it. `columns` is the header in our
    spelling, and `lines` numbers the `rows`.
    """

    delimiter: str
    head: list[list[str]]
    columns: list[str]
    rows: list[list[str]]
    lines: list[int]

    def record(self, index: int) -> defaultdict[str, str]:
        """One row by column. A cell that it lacks is empty."""
        return defaultdict(str, zip(self.columns, self.rows[index], strict=False))


def read_fixes_file(path: str) -> FixesFile:
    """The rows that are not blank, in any of a spreadsheet's delimiters and encodings."""
    text = read_text(path)
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, strict=True)
        if head := _head(reader):
            break
    else:
        raise InputError(f"{path}: is not a file of fixes, with the columns action, dataset, image")
    columns = list(map(_column, head[-1]))
    if repeated := [name for name in columns if name and columns.count(name) > 1]:
        raise InputError(f"{path}: has two columns named {repeated[0]!r}")
    rows, lines = [], []
    try:
        for row in reader:
            if len(row) > len(columns) and "".join(row[len(columns) :]).strip():
                raise csv.Error("has more cells than the header")
            if row and (row[0].strip() or "".join(row).strip()):
                del row[len(columns) :]
                rows.append(row)
                lines.append(reader.line_num)
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}") from error
    return FixesFile(delimiter, head, columns, rows, lines)


def _head(reader: Iterable[list[str]]) -> list[list[str]]:
    """The rows as far as the header, or none if there is no header."""
    rows = []
    with suppress(csv.Error):
        for row in islice(reader, _MOST_HEAD_ROWS):
            rows.append(row)
            if _REQUIRED.issubset(map(_column, row)):
                return rows
    return []


def _column(cell: str) -> str:
    return normalize_label(cell).replace(" ", "_")


def csv_bytes(rows: Sequence[Sequence[str]], delimiter: str = ",") -> bytes:
    """Rows as CSV. If no cell needs quotes they are only joined, which is six times as fast."""
    joined = "\r\n".join(map(delimiter.join, rows)) + "\r\n"
    is_plain = joined.count(delimiter) == sum(map(len, rows)) - len(rows) and '"' not in joined
    if is_plain and joined.count("\r") == joined.count("\n") == len(rows):
        return joined.encode()
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return text.getvalue().encode()


def spelled(name: str) -> str:
    r"""A name with its control characters, and its bytes that are not UTF-8, written as \xe9."""
    return _UNWRITABLE.sub(_escape, name)


def _escape(match: re.Match[str]) -> str:
    code = ord(match[0])
    if _FIRST_ESCAPED_BYTE <= code <= _LAST_ESCAPED_BYTE:
        code &= 0xFF
    return f"\\x{code:02x}"


def text_cell(text: str) -> str:
    """Text for a cell, behind an apostrophe if a spreadsheet would run it or read it as a value."""
    text = spelled(text)
    if _FORMULA.match(text) or _VALUE_WORD.fullmatch(text) or _looks_like_number(text):
        return "'" + text
    return text


def _looks_like_number(text: str) -> bool:
    """Such as 3.10, 007, 1e5, 50%, 1-2 or MAR1. A short whole number comes back as it was."""
    if not re.search(r"\d", text) or _PLAIN_INTEGER.fullmatch(text):
        return False
    return all(map(_NUMBER_WORD.fullmatch, re.findall(r"[^\W\d_]+", text)))


def cell_text(cell: str) -> str:
    """A cell's text, without the apostrophe of `text_cell`."""
    return cell.strip().removeprefix("'").strip()


def saved_number(text: str) -> str | None:
    """How a spreadsheet saves text that is a number."""
    try:
        return f"{number(text):.15g}"
    except ValueError:
        return None


def pixels(cell: str, most: float) -> float:
    """A coordinate, which a spreadsheet may show with its thousands grouped.

    1,234 may be either that or a decimal. It is refused unless `most` settles it.
    """
    text = "".join(cell.split())
    if mixed := _GROUPED_DECIMAL.fullmatch(text):
        return number(text.replace(mixed["mark"], ""))
    if _GROUPED_INTEGER.fullmatch(text) and int(re.sub(r"\D", "", text)) <= most:
        raise ValueError(f"{text} may or may not be in thousands; write it without that mark")
    return number(text if _SPACED.fullmatch(cell.strip()) else cell)


class Names:
    """Finds which of some known names a cell stands for."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = dict.fromkeys(names)
        self._by_spelling: dict[str, list[str]] | None = None
        self._by_number: dict[str | None, list[str]] = defaultdict(list)

    def find(self, cell: str, *, may_be_rounded: bool = False) -> str | None:
        """The name, or None if none fits. It is a ValueError if several do.

        With `may_be_rounded`, a bare 3.1 may also be what a spreadsheet has made of 3.10.
        """
        if cell in self._names and not cell.startswith("'") and not may_be_rounded:
            return cell
        text = cell_text(cell)
        found = self._spelled(text) or self._spelled(cell.strip())
        value = None if cell.lstrip().startswith("'") else saved_number(text)
        if value is not None and (not found or (may_be_rounded and value == text)):
            found = self._by_number.get(value, [])
        if len(found) > 1:
            raise ValueError(
                f"{text:.200} may stand for {found[0]!r:.200} or {found[1]!r:.200}; "
                "write the name in full, behind an apostrophe"
            )
        return found[0] if found else None

    def _spelled(self, text: str) -> list[str]:
        if self._by_spelling is None:
            self._by_spelling = defaultdict(list)
            for name in self._names:
                # Format 1 has a question mark for a byte that is not UTF-8.
                for spelling in {spelled(name), name.encode(errors="replace").decode()}:
                    self._by_spelling[_composed(spelling)].append(name)
                if not name[:1].isalpha():
                    self._by_number[saved_number(name)].append(name)
        return [text] if text in self._names else self._by_spelling.get(_composed(text), [])


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())
