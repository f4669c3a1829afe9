"""COCO JSON, with the fields that LVIS, CVAT and Detectron2 add.

This is the file as a whole. Its annotations are streamed into coco_objects.py.
"""

import os
import re
from collections.abc import Iterator
from functools import partial

from dpmbias._errors import InputError
from dpmbias.data._classes import CheckedClasses
from dpmbias.data._filenames import split_word
from dpmbias.data._formats.box_table import labels_of
from dpmbias.data._formats.coco_objects import Objects, other_keys, plain_id
from dpmbias.data._formats.head import Head
from dpmbias.data._formats.record import Record, Source
from dpmbias.data._image_info import Licence
from dpmbias.data._json_stream import read_json_in_parts
from dpmbias.data._parsers import is_list_of_objects, label_or_none, size_or_none

_OTHER_TASKS = ("captions_", "person_keypoints_", "stuff_", "panoptic_", "image_info_")
_IMAGE_KEYS = frozenset({"id", "file_name", "filename", "width", "height", "license"})
_IMAGE_KEYS |= {"neg_category_ids", "not_exhaustive_category_ids"}
_KEY = re.compile(r'"(images|annotations|categories|file_name|category_id)"\s*:')


def sniff(head: Head) -> bool:
    keys = set(_KEY.findall(head.text)) if head.text.startswith("{") else set()
    if head.is_whole:
        return keys > {"images"}
    if keys == {"categories"}:  # Label Studio writes such a list beside its YOLO files.
        return head.file_contains(b'"images"')
    return bool(keys)


def read(source: Source, files: list[str]) -> Iterator[Record]:
    wanted = {file for file in files if not os.path.basename(file).startswith(_OTHER_TASKS)}
    for path in files:
        if wanted and path not in wanted:
            source.notes.notice("COCO files of other tasks, skipped", path)
            continue
        document, objects = read_json_in_parts(path, "annotations", partial(Objects, path))
        if isinstance(document, dict) and {"images", "annotations"} <= document.keys():
            yield from _records(path, document, objects, source)
        elif len(files) > 1:
            source.notes.repair("JSON files without images and annotations, skipped", path)
        else:
            raise InputError(f"{path}: a COCO file needs the lists 'images' and 'annotations'")


def _objects(path: str, document: dict, key: str) -> list[dict]:
    items = document.get(key, [])
    if not is_list_of_objects(items):
        raise InputError(f"{path}: '{key}' must be a list of objects")
    return items


def _by_id(path: str, document: dict, key: str) -> dict[str, dict]:
    items: dict[str, dict] = {}
    for item in _objects(path, document, key):
        if items.setdefault(plain_id(item.get("id")), item) != item:
            raise InputError(
                f"{path}: two different {key} have the id {plain_id(item.get('id')):.40}"
            )
    return items


def _labels(path: str, document: dict) -> dict[str, str | None]:
    """Each category's name, in order of id. If none has a name, the ids serve."""
    categories = _by_id(path, document, "categories")
    ids = sorted(categories, key=lambda key: key.zfill(20) if key.isdecimal() else "")
    names = {key: label_or_none(categories[key].get("name")) for key in ids}
    return names if any(names.values()) else {}


def _licences(document: dict) -> dict[str, Licence]:
    """By id. CVAT lists a blank one."""
    found, listed = {}, document.get("licenses")
    for item in listed if is_list_of_objects(listed) else []:
        key = plain_id(item.get("id"))
        name, url = (label_or_none(item.get(field)) or "" for field in ("name", "url"))
        if name or url:
            found[key] = Licence(name, url, int(key) if key.isdecimal() else None)
    return found


def _declare(
    source: Source, document: dict, labels: dict[str, str | None], licences: dict[str, Licence]
) -> None:
    """Hand on what the file says of the whole dataset."""
    source.classes += filter(None, labels.values())
    source.licences += licences.values()
    if isinstance(document.get("info"), dict):
        source.info |= document["info"]
    for category in document.get("categories", []):
        key = plain_id(category.get("id"))
        if (name := labels.get(key)) is None:
            continue
        if key.isdecimal():
            source.category_ids.append((int(key), name))
        if fields := other_keys(category, frozenset({"id", "name"})):
            source.category_fields[name] = fields


def _records(path: str, document: dict, objects: Objects, source: Source) -> list[Record]:
    notes, split = source.notes, split_word(os.path.basename(path))
    labels, images, records = _labels(path, document), _by_id(path, document, "images"), {}
    licences = _licences(document)
    _declare(source, document, labels, licences)
    only_licence = next(iter(licences.values())) if len(licences) == 1 else None
    is_lvis = any("neg_category_ids" in item for item in images.values())
    document["images"].clear()
    for key, item in images.items() if is_lvis else _popped(images):
        name = item.get("file_name") or item.get("filename") or item.get("coco_url") or key
        records[key] = Record(
            path,
            [str(name)],
            size_or_none(item.get("width"), item.get("height")),
            split=split,
            id=key,
            licence=licences.get(plain_id(item.get("license")), only_licence),
            fields=other_keys(item, _IMAGE_KEYS),
        )
    if not labels:
        notes.notice("files with no category names, whose ids serve as labels", path)
    if not _objects(path, document, "annotations") and not objects.count:
        notes.notice("files with no boxes, whose images are taken as background", path)
    objects.deal(records, labels, notes)
    if is_lvis:
        notes.notice("LVIS files, whose images count only for the classes checked in them", path)
        every = frozenset(filter(None, labels.values()))
        for key, record in records.items():
            absent = _listed(images[key], "neg_category_ids", labels)
            partial = _listed(images[key], "not_exhaustive_category_ids", labels)
            present = set(labels_of(record))
            record.checked = CheckedClasses(every & ((absent | present) - partial), every)
    return list(records.values())


def _popped(items: dict[str, dict]) -> Iterator[tuple[str, dict]]:
    """Each item in turn, whose memory then serves its record."""
    for key in list(items):
        yield key, items.pop(key)


def _listed(image: dict, key: str, labels: dict[str, str | None]) -> set[str | None]:
    ids = image.get(key)
    return {labels.get(plain_id(value)) for value in ids} if isinstance(ids, list) else set()
