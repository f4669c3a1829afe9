"""Annotations as COCO, VOC and YOLO. Each writer returns the folder that each image goes in."""

import json
import logging
from collections import Counter, defaultdict
from collections.abc import Iterator
from copy import copy
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from dpmbias.data._classes import is_dont_care
from dpmbias.data._filenames import split_kind, unused_name
from dpmbias.data._formats.record import Box
from dpmbias.data._formats.voc import SIDES
from dpmbias.data._parsers import NOT_IN_XML
from dpmbias.data._sample import Sample

# Keys that mean something else to Ultralytics, which even runs the value of "download".
_YOLO_KEYS = ("path", "names", "nc", "download", "channels", "kpt_shape", "flip_idx", "masks_dir")
_log = logging.getLogger(__name__)


class Item(NamedTuple):
    """A sample with its new file's name, its labels, and its splits from the smallest up.

    Unless `is_copy`, the image is encoded anew.
    """

    sample: Sample
    stem: str
    suffix: str
    is_copy: bool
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


def _write_coco(items: list[Item], classes: list[str], folder: Path) -> list[Path]:
    ids: dict[str | None, int] = {name: index for index, name in enumerate(classes, 1)}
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


def _write_voc(items: list[Item], classes: list[str], folder: Path) -> list[Path]:
    for item in items:
        width, height = item.sample.size
        fields = [
            ("folder", "JPEGImages"),
            ("filename", item.file_name),
            ("source", [(tag, "Unknown") for tag in ("database", "annotation", "image")]),
            ("size", [("width", width), ("height", height), ("depth", 3)]),
            ("segmented", 0),
            *(("object", _voc_object(box)) for box in item.boxes()),
        ]
        root = _element("annotation", fields)
        ElementTree.indent(root)
        text = ElementTree.tostring(root, encoding="unicode")
        _write(folder / "Annotations" / f"{item.stem}.xml", text + "\n")
    _write_lists(items, [item.stem for item in items], folder / "ImageSets/Main", all_splits=True)
    if not all(item.splits for item in items):  # VOC's tools find images only through a list.
        _write(folder / "ImageSets/Main/all.txt", "".join(f"{item.stem}\n" for item in items))
    return [folder / "JPEGImages"] * len(items)


def _voc_object(box: Box) -> list[tuple[str, Any]]:
    x0, y0, x1, y1 = box.corners
    (left, right), (top, bottom) = _whole_pixels(x0, x1), _whole_pixels(y0, y1)
    return [
        ("name", box.label),
        ("pose", "Unspecified"),
        ("truncated", 0),
        ("difficult", int(box.ignore)),
        *([("iscrowd", 1)] if box.crowd else []),
        ("bndbox", list(zip(SIDES, (left, top, right, bottom), strict=True))),
    ]


def _whole_pixels(start: float, end: float) -> tuple[int, int]:
    """The first and last pixel, from 1. A side under a pixel long gets the pixel that it is in."""
    first, last, middle = round(start) + 1, round(end), int((start + end) / 2) + 1
    return (first, last) if first <= last else (middle, middle)


def _element(tag: str, content: Any) -> ElementTree.Element:
    element = ElementTree.Element(tag)
    if isinstance(content, list):
        element.extend([_element(*child) for child in content])
    else:
        element.text = NOT_IN_XML.sub("\ufffd", str(content))
    return element


def _write_yolo(items: list[Item], classes: list[str], folder: Path) -> list[Path]:
    import yaml

    names = [name for name in classes if not is_dont_care(name)]
    ids: dict[str | None, int] = {name: index for index, name in enumerate(names)}
    taken = dict.fromkeys((split.casefold() for item in items for split in item.splits), 1)
    rest = unused_name("other", taken) if taken else ""
    paths = [Path("images", item.group or rest, item.file_name) for item in items]
    for item in items:
        boxes = (box for box in item.boxes() if box.label in ids)
        rows = (f"{ids[box.label]} {_yolo_box(box, *item.sample.size)}\n" for box in boxes)
        _write(folder / "labels" / (item.group or rest) / f"{item.stem}.txt", "".join(rows))
    _write_lists(items, [f"./{path.as_posix()}" for path in paths], folder, all_splits=False)
    settings = _yolo_splits(items, rest) | {"names": dict(enumerate(names))}
    _write(folder / "data.yaml", yaml.safe_dump(settings, allow_unicode=True, sort_keys=False))
    ignored = Counter(box.label in ids for item in items for box in item.boxes() if box.ignore)
    for is_written, count in ignored.items():
        fate = "difficult or crowd boxes are written as ordinary ones"
        fate = fate if is_written else "don't-care regions are left out, and become background"
        _log.warning("YOLO has no ignore flag: %d %s", count, fate)
    return [folder / path.parent for path in paths]


def _yolo_splits(items: list[Item], rest: str) -> dict[str, Any]:
    """Each split's folders or lists. Others stand in for a missing `train` or `val`."""
    overlapping = {split for item in items for split in item.splits[1:]}
    paths = defaultdict(list)
    for split in sorted({split for item in items for split in item.splits or [rest]}):
        key = f"{split}_split" if split in _YOLO_KEYS else split_kind(split.lower())
        paths[key].append(f"{split}.txt" if split in overlapping else f"images/{split}".rstrip("/"))
    found = {key: its[0] if len(its) == 1 else its for key, its in paths.items()}
    held_out = [key for key in ("val", "test") if key in found]
    others = [path for key, its in paths.items() if key not in held_out for path in its]
    train = (
        found.get("train") or found.get("trainval") or (others[0] if len(others) == 1 else others)
    )
    train = train or found[held_out[0]]
    val = found[held_out[0]] if held_out else train
    for key, path in (("train", train), ("val", val)):
        if key not in found:
            _log.warning("data.yaml needs a %s split, and there is none; it names %s", key, path)
    found.pop("", None)
    return {"train": copy(train), "val": copy(val)} | found


def _yolo_box(box: Box, width: int, height: int) -> str:
    x0, y0, x1, y1 = box.corners
    values = (x0 + x1) / 2 / width, (y0 + y1) / 2 / height, (x1 - x0) / width, (y1 - y0) / height
    return " ".join(f"{value:.9f}" for value in values)


WRITERS = {"coco": _write_coco, "voc": _write_voc, "yolo": _write_yolo}
