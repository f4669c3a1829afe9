"""Text, numbers, XML, JSON and YAML as people save them, within the limits of docs/formats.md."""

import codecs
import json
import math
import os
import re
import stat
import unicodedata
from collections.abc import Callable, Iterable
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from dpmbias._errors import InputError

MAX_PIXELS = 250_000_000
MAX_IMAGE_BYTES = 2**30
MAX_ANNOTATION_BYTES = 2**30
MAX_SETTINGS_BYTES = 2**20
MAX_MAT_BYTES = 2**29
MAX_NESTING = 100
MAX_YAML_NODES = 200_000
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_TRUE = frozenset({"1", "1.0", "1,0", "true", "yes", "y", "t"})
_XML_ENCODING = re.compile(rb"""<\?xml[^>]{0,100}encoding=["']([\w.-]{1,40})""")
_BARE_AMPERSAND = re.compile(r"&(?!#?\w{1,10};)")
NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_AS_SQUARE = bytes.maketrans(b"{}", b"[]")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_CHUNK = 2**16
_TOO_DEEP = f"is nested deeper than the limit of {MAX_NESTING} levels"


def read_bytes(path: str, *, limit: int = MAX_ANNOTATION_BYTES) -> bytes:
    """A regular file's content, unless it is over `limit` bytes."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise InputError(f"{path}: is not a regular file")
        if status.st_size > limit:
            raise InputError(f"{path}: is over the limit of {limit >> 20} MB")
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError as error:
        raise InputError(f"{path}: can't be read: {error.strerror}") from error


def decode(data: bytes, *, declared: str | None = None) -> str:
    """UTF-16 or -32 if it looks so, else UTF-8, else the declared encoding or Windows-1252."""
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return data.decode(encoding, errors="replace")
    if len(data) >= 4 and (data[0] == data[2] == 0) != (data[1] == data[3] == 0):
        return data.decode("utf-16-le" if data[0] else "utf-16-be", errors="replace")
    for encoding in ("utf-8-sig", declared or "cp1252", "cp1252"):
        try:
            return data.decode(encoding)
        except (ValueError, LookupError):
            continue
    return data.decode("latin-1")


def read_text(path: str, *, limit: int = MAX_ANNOTATION_BYTES) -> str:
    """A file's text, without the end-of-file mark that DOS tools append."""
    return decode(read_bytes(path, limit=limit)).removesuffix("\x1a")


def number(value: Any) -> float:
    """A finite float from a number or its text, with a decimal point or comma."""
    try:
        result = float(value)
    except (TypeError, ValueError, OverflowError):
        result = _as_typed(value) if isinstance(value, str) else math.nan
    if not math.isfinite(result):
        shown = "a missing value" if value in (None, "") else f"{value!r:.40}"
        raise ValueError(f"{shown} is not a finite number")
    return result


def _as_typed(text: str) -> float:
    try:
        return float(unicodedata.normalize("NFKC", text).replace(",", ".").replace("−", "-"))
    except ValueError:
        return math.nan


def size_or_none(width: object, height: object) -> tuple[int, int] | None:
    """A declared image size. One that is there but is no number counts as zero."""
    if width in (None, "") and height in (None, ""):
        return None
    try:
        return round(number(width)), round(number(height))
    except ValueError:
        return 0, 0


def flag(value: object) -> bool:
    """Whether a field says yes, in any of the usual ways."""
    return bool(value) and str(value).strip().lower() in _TRUE


def label_or_none(value: object) -> str | None:
    """A label as written, less the space around it."""
    text = "" if value is None else str(value).strip()
    if not text.isascii():
        text = text.encode("utf-8", errors="replace").decode()
    return text or None


def read_xml(path: str) -> Element:
    """The root element. A file that defines entities is refused, so nothing can expand."""
    data = read_bytes(path)
    declared = _XML_ENCODING.match(data)
    text = decode(data, declared=declared[1].decode() if declared else None).strip("\0\t\n\r ")
    if "<!ENTITY" in text or "<!ATTLIST" in text:
        raise InputError(
            f"{path}: defines XML entities or default attributes, which is not allowed"
        )
    text = NOT_IN_XML.sub("\ufffd", text)
    if "&" in text and "<![CDATA[" not in text:
        text = _BARE_AMPERSAND.sub("&amp;", text)
    try:
        if text.count("<") <= 2 * MAX_NESTING:
            return ElementTree.fromstring(text)
        return _parse_watching_depth(text, path)
    except (ElementTree.ParseError, UnicodeError) as error:
        raise InputError(f"{path}: is not valid XML: {error}") from error


def _parse_watching_depth(text: str, path: str) -> Element:
    parser: Any = ElementTree.XMLPullParser(["start", "end"])
    start = depth = 0
    step, element = _CHUNK, Element("")
    while start < len(text):
        parser.feed(text[start : start + step])
        start += step
        # Expat reads an unfinished token again at every feed; doubling keeps that linear.
        step *= 2
        for event, element in parser.read_events():  # noqa: B007
            step = _CHUNK
            depth += 1 if event == "start" else -1
            if depth > MAX_NESTING:
                raise InputError(f"{path}: {_TOO_DEEP}")
    parser.close()
    for _, element in parser.read_events():  # noqa: B007
        pass
    return element


def read_json(path: str, *, object_hook: Callable[[dict], Any] | None = None) -> Any:
    text = read_text(path)
    if _is_too_deep(text):
        raise InputError(f"{path}: {_TOO_DEEP}")
    try:
        return json.loads(text, object_hook=object_hook, strict=False)
    except ValueError as error:
        raise InputError(f"{path}: is not valid JSON: {error}") from error


def _is_too_deep(text: str) -> bool:
    """Whether the brackets of JSON text, outside its strings, nest past the limit."""
    data = text.encode(errors="replace")
    if b"\\" in data:
        data = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = data.translate(_AS_SQUARE, _NOT_STRUCTURE)
    if marks.count(b"[") <= MAX_NESTING:
        return False
    depth, in_string = 0, False
    for start in range(0, len(marks), _CHUNK):
        chunk = np.frombuffer(marks[start : start + _CHUNK], np.uint8)
        quoted = np.logical_xor.accumulate(chunk == ord('"')) ^ in_string
        brackets = chunk[~quoted & (chunk != ord('"'))]
        depths = depth + np.where(brackets == ord("["), 1, -1).cumsum()
        if depths.max(initial=0) > MAX_NESTING:
            return True
        depth, in_string = depths[-1] if len(depths) else depth, quoted[-1]
    return False


def read_yaml(path: str) -> Any:
    """The document with every scalar as text, so that a class named "no" stays one."""
    import yaml

    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    text = read_text(path, limit=MAX_SETTINGS_BYTES)
    try:
        _check_yaml_size(yaml.parse(text, Loader=loader), path)
        return yaml.load(text, Loader=loader)
    except (yaml.YAMLError, UnicodeError) as error:
        raise InputError(f"{path}: is not valid YAML: {' '.join(str(error).split())}") from error


def _check_yaml_size(events: Iterable[Any], path: str) -> None:
    """Count the nodes that the document would have with its aliases written out."""
    import yaml

    nodes = 0
    sizes: dict[str, int] = {}
    unclosed: list[tuple[str, int]] = []
    for event in events:
        if isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor or "", nodes))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = unclosed.pop()
            sizes[anchor] = nodes - before
        nodes += sizes.get(event.anchor or "", 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(unclosed) > MAX_NESTING:
            raise InputError(f"{path}: {_TOO_DEEP}")
        if nodes > MAX_YAML_NODES:
            raise InputError(
                f"{path}: with its aliases, is over the limit of {MAX_YAML_NODES} nodes"
            )
