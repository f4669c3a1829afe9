"""Detections in JSON: COCO's list of results, a whole COCO file with scores, and our own."""

import codecs
import os
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from dpmbias._errors import InputError
from dpmbias.data._formats.coco_objects import plain_id
from dpmbias.data._parsers import label_or_none, number, read_head, read_json, size_or_none
from dpmbias.data._predictions.evidence import Rank
from dpmbias.data._predictions.results import Results, Rows, number_or_name

_STREAMED_BYTES = 2**26  # a larger file is read one detection at a time, and has no limit
_TOP_LEVEL = ""


def read_json_results(path: str) -> Results:
    objects = _lists(path)
    if read_head(path).lstrip().startswith("["):
        return _coco(path, objects(_TOP_LEVEL), {}, {})
    if next(objects("predictions"), None):
        rows = Rows(path)
        rows.add_each(f"{path}, detection", enumerate(objects("predictions"), 1), _our_row)
        return rows.results(rows.score_and_box({"xyxy": Rank.CONVENTION}), naming="paths")
    images = {plain_id(item.get("id")): item for item in objects("images")}
    names = {plain_id(item.get("id")): item.get("name") for item in objects("categories")}
    if not next(objects("annotations"), None):
        raise InputError(
            f"{path}: holds no detections. Give COCO's list of results, a COCO file with scores, "
            "or the JSON that `predict` prints"
        )
    return _coco(path, objects("annotations"), images, names)


def _lists(path: str) -> Callable[[str], Iterator[dict]]:
    """A function that gives the objects of the list under a key; none if there is no such list."""
    is_large = os.path.getsize(path) > _STREAMED_BYTES
    document = None if is_large else read_json(path)

    def objects(key: str) -> Iterator[dict]:
        items = document.get(key) if isinstance(document, dict) else document
        if is_large:
            items = _streamed(path, key)
        elif not isinstance(items, list):
            return
        for position, item in enumerate(items, 1):
            if not isinstance(item, dict):
                raise InputError(f"{path}: item {position} of {key or 'its list'} is no object")
            yield item

    return objects


def _streamed(path: str, key: str) -> Iterator[Any]:
    import ijson

    try:
        with open(path, "rb") as file:
            if file.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:
                file.seek(0)
            yield from ijson.items(file, f"{key}.item" if key else "item", use_float=True)
    except OSError as error:
        raise InputError(f"{path}: can't be read: {error.strerror}") from error
    except (ijson.JSONError, UnicodeError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path}: is not valid JSON in UTF-8: {cause}") from error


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
    rows.add_each(f"{path}, detection", enumerate(items, 1), parser.parse)
    layouts = rows.score_and_box({"xywh": Rank.CONVENTION})
    results = rows.results(layouts, naming="ids" if parser.has_bare_ids else "names", sizes=sizes)
    results.classes = [parser.named_in_rows.get(label, label) for label in results.classes]
    return results


class _CocoRows:
    """Parses detections, given the file names and class names that the file lists by id."""

    def __init__(self, files: dict[str, str], names: dict[str, Any]) -> None:
        self._files, self._names = files, names
        self._class_of = cache(self._listed_class)
        self.has_bare_ids = False
        self.named_in_rows: dict[str | int, str] = {}

    def parse(self, item: dict) -> tuple:
        image = _text(item.get("file_name")) or self._image(plain_id(item["image_id"]))
        name = _text(item.get("category_name"))
        if name and isinstance(item.get("category_id"), int):
            self.named_in_rows[item["category_id"]] = name
        label = name or self._class_of(plain_id(item["category_id"]))
        return image, label, _numbers(_score(item), item["bbox"])

    def _image(self, key: str) -> str:
        if not self._files:
            self.has_bare_ids = True
        elif key not in self._files:
            raise ValueError(f"its image_id {key:.40} is not among the file's images")
        return self._files.get(key, key)

    def _listed_class(self, key: str) -> str | int:
        if self._names and key not in self._names:
            raise ValueError(f"its category_id {key:.40} is not among the file's categories")
        return label_or_none(self._names.get(key)) or number_or_name(key)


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
