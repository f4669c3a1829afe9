"""A JSON object with one list that is too long to hold, such as COCO's annotations."""

import codecs
import os
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, BinaryIO, Protocol, TypeVar

from dpmbias._errors import InputError
from dpmbias.data._parsers import MAX_ANNOTATION_BYTES, MAX_NESTING, read_json

MAX_STREAMED_BYTES = 2**35

_LEAST_STREAMED_BYTES = 2**20
_CHUNK_BYTES = 4096  # few, since nesting is checked only between chunks
_BATCH = 256  # items
_RUN_BYTES = 2**16  # of the list, which msgspec decodes at once
_MOST_RUN_BYTES = 2**22
_KEY_BYTES = 64  # in which a key and its bracket fit
_STRUCTURE = re.compile(rb"[,[{\0]")
_TO_LAST_COMMA = re.compile(rb"(?s).*\}\s*,(?=\s*\{)")  # that lies between two objects


class Collector(Protocol):
    def extend(self, items: list[Any], /) -> None: ...


C = TypeVar("C", bound=Collector)


def read_json_in_parts(path: str, key: str, new_collector: Callable[[], C]) -> tuple[Any, C]:
    """The document with its list `key` emptied, and a collector that was given the list's items.

    A large file is streamed. One that is not strict JSON in UTF-8, such as one with a NaN, is
    parsed whole instead, up to the limit of other annotation files.
    """
    size = 0
    with suppress(OSError):  # `read_json` names the cause.
        size = os.path.getsize(path)
    if size > MAX_STREAMED_BYTES:
        raise InputError(f"{path}: is over the limit of {MAX_STREAMED_BYTES >> 30} GB")
    if size >= _LEAST_STREAMED_BYTES:
        import ijson

        try:
            return _streamed(path, key, new_collector())
        except OSError as error:
            raise InputError(f"{path}: can't be read: {error.strerror}") from error
        except (ijson.JSONError, UnicodeError) as error:
            if size > MAX_ANNOTATION_BYTES:
                cause = str(error).partition("\n")[0]
                raise InputError(f"{path}: is not valid JSON in UTF-8: {cause}") from error
    document, collector = read_json(path), new_collector()
    _hand_over(document, key, collector, spared=0)
    return document, collector


def _streamed(path: str, key: str, collector: C) -> tuple[Any, C]:
    import ijson

    with open(path, "rb") as file:
        if file.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:
            file.seek(0)
        if not file.peek().lstrip().startswith(b"{"):
            raise ijson.JSONError("it does not start with an object")
        reader = _DrainingReader(file, key, collector)
        (document,) = ijson.items(reader, "", map_type=reader.new_object, use_float=True)
    _hand_over(document, key, collector, spared=0)
    return document, collector


class _DrainingReader:
    """Gives ijson the file's bytes, and between chunks takes the list's finished items from it.

    ijson adds to the document as it reads. Asking it for each of the document's lists in turn
    would take a pass over the file for each.
    """

    def __init__(self, file: BinaryIO, key: str, collector: Collector) -> None:
        self._file = file
        self._key = key
        self._collector = collector
        self._document: dict | None = None
        self._opening = re.compile(rb'"%s"\s*:\s*\[' % key.encode())
        self._may_have_opened = False

    def new_object(self) -> dict:
        if self._document is None:
            self._document = {}
            return self._document
        return {}

    def read(self, size: int) -> bytes:
        if self._document:
            _check_nesting(self._document, self._file.name)
            items = self._document.get(self._key)
            if self._may_have_opened and next(reversed(self._document.items())) == (self._key, []):
                self._take_runs()
            elif isinstance(items, list) and len(items) > _BATCH:
                _hand_over(self._document, self._key, self._collector, spared=1)
        # A long text comes as one chunk, since the parser would scan all of it again for each.
        parts = [self._file.read(min(size, _CHUNK_BYTES))]
        while parts[-1] and not _STRUCTURE.search(parts[-1]):
            parts.append(self._file.read(_CHUNK_BYTES))
        return self._up_to_opening(b"".join(parts))

    def _up_to_opening(self, chunk: bytes) -> bytes:
        """End a chunk where the list seems to open. ijson's document then shows if it did."""
        self._may_have_opened = False
        if self._key in (self._document or ()):
            return chunk
        text = chunk + self._file.read(_KEY_BYTES)
        if (opening := self._opening.search(text)) and opening.start() < len(chunk):
            chunk, self._may_have_opened = text[: opening.end()], True
        self._file.seek(len(chunk) - len(text), os.SEEK_CUR)
        return chunk

    def _take_runs(self) -> None:
        """Decode the list's items by msgspec, which can't stream but is four times as fast.

        A run that is cut anywhere but between two items does not decode. ijson goes on from there.
        """
        from msgspec import DecodeError, json

        text = b""
        while len(text) < _MOST_RUN_BYTES and (more := self._file.read(_RUN_BYTES)):
            text += more
            if run := _TO_LAST_COMMA.match(text):
                try:
                    items = json.decode(b"[%s]" % run[0][:-1])
                except (DecodeError, UnicodeError, RecursionError):
                    break
                self._collector.extend(items)
                text = text[run.end() :]
                del items  # The next run reuses their memory, which is in the processor's cache.
        self._file.seek(-len(text), os.SEEK_CUR)


def _check_nesting(value: Any, path: str) -> None:
    """Follow the last value of each list and object, which is the one being read."""
    for _ in range(MAX_NESTING):
        if not value or not isinstance(value, dict | list):
            return
        value = next(reversed(value.values())) if isinstance(value, dict) else value[-1]
    raise InputError(f"{path}: is nested deeper than the limit of {MAX_NESTING} levels")


def _hand_over(document: Any, key: str, collector: Collector, *, spared: int) -> None:
    """Move the list's items to the collector, but for the last `spared` ones."""
    items = document.get(key) if isinstance(document, dict) else None
    if isinstance(items, list):
        count = len(items) - spared
        step = count if spared else _BATCH
        for start in range(0, count, step):
            collector.extend(items[start : start + step])
        del items[:count]
