"""Annotations as COCO, VOC and YOLO. Each writer returns the folder that each image goes in."""

import json
import logging
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from dpmbias.data._filenames import split_kind
from dpmbias.data._formats.record import Box
from dpmbias.data._formats.voc import SIDES
from dpmbias.data._parsers import NOT_IN_XML
from dpmbias.data._sample import Sample

_log = logging.getLogger(__name__)


class Item(NamedTuple):
    """A sample with its new file's name, its labels, and its splits from the smallest up."""

    sample: Sample
    stem: str
    suffix: str
    labels: list[str]
    splits: list[str]

    @property
    def file_name(self) -> str:
        return self.stem + self.suffix

    @property
    def group(self) -> str:
        """Its one split, for formats in which splits don't overlap."""
        return self.splits[0] if self.splits else ""

    def boxes(self) -> Iterator[Box]:
        for index, (corners, label) in enumerate(
            zip(self.sample.boxes.tolist(), self.labels, strict=True)
        ):
            yield Box(corners, label, bool(self.sample.ignore[index]), index in self.sample._crowds)


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode("utf-8", errors="replace"))


def _class_ids(items: list[Item], *, start: int) -> dict[str | None, int]:
    labels = sorted({label for item in items for label in item.labels})
    return {label: index for index, label in enumerate(labels, start)}


def _write_lists(items: list[Item], lines: list[str], folder: Path, *, all_splits: bool) -> None:
    """A list for every split, or only for those, like trainval, that overlap smaller ones."""
    overlapping = {split for item in items for split in item.splits[1:]}
    lists = defaultdict(list)
    for item, line in zip(items, lines, strict=True):
        for split in item.splits:
            if all_splits or split in overlapping:
                lists[split].append(line + "\n")
    for split, its_lines in lists.items():
        _write(folder / f"{split}.txt", "".join(its_lines))


def _write_coco(items: list[Item], folder: Path) -> list[Path]:
    ids = _class_ids(items, start=1)
    categories = [{"id": index, "name": name} for name, index in ids.items()]
    documents: dict[str, dict[str, Any]] = defaultdict(
        lambda: {"info": {}, "images": [], "annotations": [], "categories": categories}
    )
    count = 0
    for image_id, item in enumerate(items, 1):
        width, height = item.sample.size
        document = documents[item.group]
        document["images"].append(
            {"id": image_id, "file_name": item.file_name, "width": width, "height": height}
        )
        for box in item.boxes():
            count += 1  # From 1: pycocotools takes the id 0 for "not matched".
            place = {"id": count, "image_id": image_id, "category_id": ids[box.label]}
            document["annotations"].append(place | _coco_box(box))
    for group, document in documents.items():
        name = f"instances_{group}.json" if group else "instances.json"
        _write(folder / "annotations" / name, json.dumps(document) + "\n")
    _write_lists(items, [f"./images/{item.file_name}" for item in items], folder, all_splits=False)
    return [folder / "images"] * len(items)


def _coco_box(box: Box) -> dict[str, Any]:
    """COCO's evaluator ignores only crowds, so a difficult box is one, with a mark of its own."""
    x0, y0, x1, y1 = box.corners
    return {
        "bbox": [round(value, 6) for value in (x0, y0, x1 - x0, y1 - y0)],
        "area": round((x1 - x0) * (y1 - y0), 6),
        "iscrowd": int(box.ignore),
    } | ({"difficult": 1} if box.ignore and not box.crowd else {})


def _write_voc(items: list[Item], folder: Path) -> list[Path]:
    for item in items:
        width, height = item.sample.size
        fields = [
            ("folder", "JPEGImages"),
            ("filename", item.file_name),
            ("size", [("width", width), ("height", height), ("depth", 3)]),
            *(("object", _voc_object(box)) for box in item.boxes()),
        ]
        root = _element("annotation", fields)
        ElementTree.indent(root)
        text = ElementTree.tostring(root, encoding="unicode")
        _write(folder / "Annotations" / f"{item.stem}.xml", text + "\n")
    _write_lists(items, [item.stem for item in items], folder / "ImageSets/Main", all_splits=True)
    return [folder / "JPEGImages"] * len(items)


def _voc_object(box: Box) -> list[tuple[str, Any]]:
    x0, y0, x1, y1 = box.corners
    sides = (f"{value:.6f}".rstrip("0").rstrip(".") for value in (x0 + 1, y0 + 1, x1, y1))
    return [
        ("name", box.label),
        ("difficult", int(box.ignore)),
        *([("iscrowd", 1)] if box.crowd else []),
        ("bndbox", list(zip(SIDES, sides, strict=True))),
    ]


def _element(tag: str, content: Any) -> ElementTree.Element:
    element = ElementTree.Element(tag)
    if isinstance(content, list):
        element.extend([_element(*child) for child in content])
    else:
        element.text = NOT_IN_XML.sub("\ufffd", str(content))
    return element


def _write_yolo(items: list[Item], folder: Path) -> list[Path]:
    import yaml

    ids = _class_ids(items, start=0)
    has_splits = any(item.splits for item in items)
    groups = [item.group or ("other" if has_splits else "") for item in items]
    for item, group in zip(items, groups, strict=True):
        rows = (f"{ids[box.label]} {_yolo_box(box, *item.sample.size)}\n" for box in item.boxes())
        _write(folder / "labels" / group / f"{item.stem}.txt", "".join(rows))
    paths = [Path("images", g, item.file_name) for item, g in zip(items, groups, strict=True)]
    _write_lists(items, [f"./{path.as_posix()}" for path in paths], folder, all_splits=False)
    splits = {split_kind(g): f"images/{g}" for g in sorted(set(groups))} if has_splits else {}
    settings = (splits or {"train": "images"}) | {"names": {i: name for name, i in ids.items()}}
    _write(folder / "data.yaml", yaml.safe_dump(settings, allow_unicode=True, sort_keys=False))
    if ignored := sum(int(item.sample.ignore.sum()) for item in items):
        _log.warning(
            "YOLO has no ignore flag: %d difficult, crowd or don't-care boxes are written "
            "as ordinary ones",
            ignored,
        )
    return [folder / path.parent for path in paths]


def _yolo_box(box: Box, width: int, height: int) -> str:
    x0, y0, x1, y1 = box.corners
    values = (x0 + x1) / 2 / width, (y0 + y1) / 2 / height, (x1 - x0) / width, (y1 - y0) / height
    return " ".join(f"{value:.9f}" for value in values)


WRITERS = {"coco": _write_coco, "voc": _write_voc, "yolo": _write_yolo}
