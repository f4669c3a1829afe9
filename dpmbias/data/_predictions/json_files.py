"""Detections in JSON: COCO's list of results, a whole COCO file with scores, and our own."""

import codecs
import math
import os
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import islice
from operator import itemgetter
from typing import Any, BinaryIO

import numpy as np

from dpmbias._errors import InputError
from dpmbias.data._json_columns import rows_of_numbers
from dpmbias.data._json_stream import MAX_STREAMED_BYTES
from dpmbias.data._parsers import (
    MAX_ANNOTATION_BYTES,
    MAX_NESTING,
    label_or_none,
    number,
    read_head,
    read_json,
    size_or_none,
)
from dpmbias.data._predictions.evidence import Rank
from dpmbias.data._predictions.results import Results, Rows, number_or_name

_STREAMED_BYTES = 2**26  # a larger file is read one detection at a time
_CHUNK_BYTES = 4096  # few, since nesting is checked only between chunks
_BATCH = 4096  # detections that become columns at once
_TOP_LEVEL = ""


def read_json_results(path: str) -> Results:
    size = os.path.getsize(path)
    if size > MAX_STREAMED_BYTES:
        raise InputError(f"{path}: is over the limit of {MAX_STREAMED_BYTES >> 30} GB")
    if size > _STREAMED_BYTES:
        import ijson

        try:
            return _results(path, partial(_streamed, path))
        except OSError as error:
            raise InputError(f"{path}: can't be read: {error.strerror}") from error
        except (ijson.JSONError, UnicodeError) as error:
            if size > MAX_ANNOTATION_BYTES:  # A smaller file may have NaN, or another encoding.
                cause = str(error).partition("\n")[0]
                raise InputError(f"{path}: is not valid JSON in UTF-8: {cause}") from error
    return _results(path, partial(_listed, read_json(path)))


def _results(path: str, items: Callable[[str], Iterable[Any]]) -> Results:
    """`items` gives those of the list under a key; none if there is no such list."""

    def objects(key: str) -> Iterator[dict]:
        for position, item in enumerate(items(key), 1):
            if not isinstance(item, dict):
                raise InputError(f"{path}: item {position} of {key or 'its list'} is no object")
            yield item

    if read_head(path).lstrip().startswith("["):
        return _coco(path, objects(_TOP_LEVEL), {}, {})
    if next(objects("predictions"), None):
        rows = Rows(path)
        rows.add_each(f"{path}, detection", enumerate(objects("predictions"), 1), _our_row)
        return rows.results(rows.score_and_box({"xyxy": Rank.CONVENTION}), naming="paths")
    images = {_plain(str(item.get("id"))): item for item in objects("images")}
    names = {_plain(str(item.get("id"))): item.get("name") for item in objects("categories")}
    if not next(objects("annotations"), None):
        raise InputError(
            f"{path}: holds no detections. Give COCO's list of results, a COCO file with scores, "
            "or the JSON that `predict` prints"
        )
    return _coco(path, objects("annotations"), images, names)


def _listed(document: Any, key: str) -> list:
    items = document.get(key) if isinstance(document, dict) else document
    return items if isinstance(items, list) else []


def _streamed(path: str, key: str) -> Iterator[Any]:
    import ijson

    with open(path, "rb") as file:
        if file.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:
            file.seek(0)
        prefix = f"{key}.item" if key else "item"
        yield from ijson.items(_ShallowFile(file), prefix, use_float=True, buf_size=_CHUNK_BYTES)


class _ShallowFile:
    """Refuses deep nesting, for which ijson needs memory as the square of the depth."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._depth = 0
        self._quotes = 0

    def read(self, size: int) -> bytes:
        chunk = self._file.read(size)
        unescaped = chunk.replace(b"\\\\", b"")
        if unescaped.endswith(b"\\"):
            chunk += self._file.read(1)  # The escaped character.
        pieces = unescaped.replace(b'\\"', b"").split(b'"')
        outside_texts = b"".join(pieces[self._quotes % 2 :: 2])
        self._quotes += len(pieces) - 1
        self._depth += sum(map(outside_texts.count, b"[{")) - sum(map(outside_texts.count, b"]}"))
        if self._depth > MAX_NESTING:
            name = self._file.name
            raise InputError(f"{name}: is nested deeper than the limit of {MAX_NESTING} levels")
        return chunk


def _coco(
    path: str, items: Iterator[dict], images: dict[str, dict], names: dict[str, Any]
) -> Results:
    rows, sizes = Rows(path), {}
    files = {key: str(item["file_name"]) for key, item in images.items() if item.get("file_name")}
    for key, file in files.items():
        rows.mention(file)
        size = size_or_none(images[key].get("width"), images[key].get("height"))
        if size and min(size) > 0:
            sizes[file] = size
    parser = _CocoRows(files, names)
    start = 1
    while batch := list(islice(items, _BATCH)):
        try:
            rows.add_columns(*parser.columns(batch))
        except (KeyError, TypeError, ValueError, OverflowError):
            rows.add_each(f"{path}, detection", enumerate(batch, start), parser.parse)
        start += len(batch)
    layouts = rows.score_and_box({"xywh": Rank.CONVENTION})
    results = rows.results(layouts, naming="ids" if parser.has_bare_ids else "names", sizes=sizes)
    results.classes = [parser.named_in_rows.get(label, label) for label in results.classes]
    return results


class _CocoRows:
    """Parses detections, given the file names and class names that the file lists by id."""

    def __init__(self, files: dict[str, str], names: dict[str, Any]) -> None:
        self._files, self._names = files, names
        self._image_of = cache(self._listed_image)
        self._class_of = cache(self._listed_class)
        self.has_bare_ids = False
        self.named_in_rows: dict[str | int, str] = {}

    def columns(self, items: list[dict]) -> tuple[list[str], list[str | int], np.ndarray]:
        """What `parse` gives for each of the usual results, many times faster. Others raise."""
        keys = set().union(*items)
        if "category_name" in keys:
            raise KeyError("category_name")
        if "file_name" in keys:
            images = list(map(str.strip, map(itemgetter("file_name"), items)))
        else:
            images = _by_id(self._image_of, "image_id", items)
        labels = _by_id(self._class_of, "category_id", items)
        boxes, are_boxes = rows_of_numbers(list(map(itemgetter("bbox"), items)), 4, math.inf)
        scores, are_scores = rows_of_numbers(
            [list(map(itemgetter("score"), items))], len(items), math.inf
        )
        if not (are_boxes.all() and are_scores.all()):
            raise ValueError("not finite numbers")
        if not all(images):
            raise ValueError("an empty name")
        return images, labels, np.column_stack([scores[0], boxes])

    def parse(self, item: dict) -> tuple:
        image = _text(item.get("file_name"))
        name = _text(item.get("category_name"))
        if name and isinstance(item.get("category_id"), int):
            self.named_in_rows[item["category_id"]] = name
        return (
            image or self._image_of(str(item["image_id"])),
            name or self._class_of(str(item["category_id"])),
            _numbers(_score(item), item["bbox"]),
        )

    def _listed_image(self, text: str) -> str:
        key = _plain(text)
        if not self._files:
            self.has_bare_ids = True
        elif key not in self._files:
            raise ValueError(f"its image_id {key:.40} is not among the file's images")
        return self._files.get(key, key)

    def _listed_class(self, text: str) -> str | int:
        key = _plain(text)
        if self._names and key not in self._names:
            raise ValueError(f"its category_id {key:.40} is not among the file's categories")
        return label_or_none(self._names.get(key)) or number_or_name(key)


def _by_id(meaning: Callable[[str], Any], key: str, items: list[dict]) -> list[Any]:
    """What each item's id stands for. Most ids come many times."""
    ids = list(map(itemgetter(key), items))
    return list(map({each: meaning(str(each)) for each in dict.fromkeys(ids)}.__getitem__, ids))


def _plain(text: str) -> str:
    """7, 7.0 and "7" are one id."""
    return text.strip().removesuffix(".0")


def _text(value: Any) -> str | None:
    """None for what is no text, such as the NaN that pandas leaves for a missing name."""
    return label_or_none(value) if isinstance(value, str) else None


def _score(item: dict) -> Any:
    """Some tools call it a confidence, or keep it among an object's attributes."""
    for holder in (item, item.get("attributes")):
        for key in ("score", "confidence"):
            if isinstance(holder, dict) and key in holder:
                return holder[key]
    raise KeyError("score")


def _our_row(item: dict) -> tuple:
    return str(item["image"]), str(item["class"]), _numbers(item["score"], item["box"])


def _numbers(score: Any, box: Any) -> list[float]:
    if not isinstance(box, list) or len(box) != 4:
        raise ValueError("a box must be four numbers")
    return [number(score), *map(number, box)]
