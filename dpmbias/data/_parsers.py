"""Text, numbers, XML, JSON and YAML as people save them, within the limits of docs/formats.md."""

import gc
import json
import math
import os
import re
import stat
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeGuard
from xml.etree.ElementTree import Element

from dpmbias._errors import InputError

MAX_ANNOTATION_BYTES = 2**30
MAX_SETTINGS_BYTES = 2**20
MAX_MAT_BYTES = 2**29
HEAD_BYTES = 8192
MAX_NESTING = 100
MAX_YAML_NODES = 200_000
_TRUE = frozenset({"1", "1.0", "1,0", "true", "yes", "y", "t"})
_BARE_AMPERSAND = re.compile(r"&(?!#?\w{1,10};)")
NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_TOO_DEEP = "is nested deeper than the limit"


@contextmanager
def collector_paused() -> Iterator[None]:
    """Reading makes millions of objects and no cycles; the collector would only rescan them."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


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


def decode(data: bytes) -> str:
    """UTF-8, -16 or -32, else the encoding that an XML file declares, else Windows-1252."""
    if data.isascii() and b"\0" not in data[:4]:
        return data.decode()
    from bs4.dammit import EncodingDetector, UnicodeDammit

    if not data.strip(b"\xef\xbb\xbf\xfe\xff"):  # The library warns of a file with no text.
        return ""
    declared = EncodingDetector.find_declared_encoding(data) or "cp1252"
    encodings = [json.detect_encoding(data), declared, "cp1252", "latin-1"]
    return UnicodeDammit(data, user_encodings=encodings).unicode_markup or ""


def read_text(path: str, *, limit: int = MAX_ANNOTATION_BYTES) -> str:
    """A file's text, without the end-of-file mark that DOS tools append."""
    return decode(read_bytes(path, limit=limit)).removesuffix("\x1a")


def read_head(path: str) -> str:
    """The start of a file's text, or nothing if it can't be read."""
    try:
        with open(path, "rb", buffering=0) as file:
            return decode(file.read(HEAD_BYTES))
    except OSError:
        return ""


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
    from lxml import etree

    text = NOT_IN_XML.sub("\ufffd", read_text(path).strip("\0\t\n\r "))
    if "<!ENTITY" in text or "<!ATTLIST" in text:
        raise InputError(
            f"{path}: defines XML entities or default attributes, which is not allowed"
        )
    # Annotation tools write bare ampersands. lxml's recovery would drop them, and hide a cut file.
    if "&" in text and "<![CDATA[" not in text:
        text = _BARE_AMPERSAND.sub("&amp;", text)
    try:
        return etree.fromstring(text.encode(), _xml_parser())
    except etree.XMLSyntaxError as error:
        cause = _TOO_DEEP if "depth" in error.msg else f"is not valid XML: {error.msg}"
        raise InputError(f"{path}: {cause}") from error


@cache
def _xml_parser() -> Any:
    """Making one takes as long as parsing a small file."""
    from lxml import etree

    return etree.XMLParser(encoding="utf-8", remove_comments=True, remove_pis=True)


def read_json(path: str) -> Any:
    return parse_json(read_text(path), path)


def parse_json(text: str, where: str) -> Any:
    try:
        return json.loads(text, strict=False)
    except RecursionError:
        raise InputError(f"{where}: {_TOO_DEEP}") from None
    except ValueError as error:
        raise InputError(f"{where}: is not valid JSON: {error}") from error


def is_list_of_objects(value: object) -> TypeGuard[list[dict]]:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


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
            raise InputError(f"{path}: {_TOO_DEEP} of {MAX_NESTING} levels")
        if nodes > MAX_YAML_NODES:
            raise InputError(
                f"{path}: with its aliases, is over the limit of {MAX_YAML_NODES} nodes"
            )
