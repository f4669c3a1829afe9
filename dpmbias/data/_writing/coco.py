"""Annotations as COCO JSON, which holds nearly all that a dataset can have."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np

from dpmbias._files import json_values
from dpmbias.data import _geometry as geometry
from dpmbias.data._formats.record import Box
from dpmbias.data._image_info import Licence
from dpmbias.data._writing.items import Category, Contents, Item, Layout, Losses, write_lists

_ITEMS_AT_ONCE = 256
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def write(contents: Contents, folder: Path, losses: Losses) -> Layout:
    items = contents.items
    category_ids = dict(
        zip(
            (category.name for category in contents.categories),
            _distinct_ids([category.id for category in contents.categories]),
            strict=True,
        )
    )
    licence_ids = _licence_ids([*contents.licences, *(item.sample.licence for item in items)])
    by_split = defaultdict(list)
    for item in items:
        by_split[item.split].append(item)
    keypoints = _keypoint_counts(items)
    shared = {
        "info": contents.info,
        "licenses": [
            {"id": id, "name": name, "url": url} for (name, url), id in licence_ids.items()
        ],
        "categories": [
            _category(each, category_ids[each.name], keypoints[each.name])
            for each in contents.categories
        ],
    }

    def objects(
        members: list[Item], image_ids: Sequence[Any], ids: Iterator[Any]
    ) -> Iterator[dict]:
        for item, image_id in zip(members, image_ids, strict=True):
            for box in item.boxes():
                label = str(box.label)
                losses.add_object(box, written=(box.data or {}).keys() - {geometry.PARTS})
                entry = _object(box, image_id, category_ids[label], keypoints[label])
                yield entry | {"id": next(ids)}

    first_image = first_object = 1  # pycocotools takes the id 0 for "not matched".
    for split, members in by_split.items():
        image_ids = _distinct_ids([_as_id(item.sample.id) for item in members], first_image)
        own_ids = [id for item in members for id in item.sample.annotations.column(geometry.ID)]
        object_ids = _distinct_ids(own_ids, first_object)
        first_image, first_object = first_image + len(image_ids), first_object + len(object_ids)
        lists = {
            "images": (
                _image(item, image_id, licence_ids, category_ids)
                for item, image_id in zip(members, image_ids, strict=True)
            ),
            "annotations": objects(members, image_ids, iter(object_ids)),
        }
        name = f"instances_{split}.json" if split else "instances.json"
        _write_streamed(folder / "annotations" / name, shared, lists)
    write_lists(items, (f"./images/{item.file_name}" for item in items), folder, all_splits=False)
    return Layout([folder / "images"] * len(items), category_ids)


def _write_streamed(path: Path, fields: dict[str, Any], lists: dict[str, Iterator[dict]]) -> None:
    """One JSON object of the `fields` and then the `lists`, which are encoded a batch at a time."""
    encode = json.JSONEncoder(default=json_values).encode
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "w", encoding="ascii", newline="") as file:
        file.write(encode(fields).removesuffix("}"))
        for key, items in lists.items():
            file.write(f", {encode(key)}: [")
            separator = ""
            while batch := list(islice(items, _ITEMS_AT_ONCE)):
                file.write(separator + encode(batch)[1:-1])
                separator = ", "
            file.write("]")
        file.write("}\n")


def _as_id(text: str | None) -> int | str | None:
    return int(text) if text and _WHOLE_NUMBER.fullmatch(text) else text


def _distinct_ids(wanted: Sequence[Any], first: int = 1) -> Sequence[Any]:
    """The source's ids. One that is missing or taken becomes a number past them all."""
    are_numbers = all(type(id) is int and 0 <= id < 2**63 for id in wanted)
    if are_numbers and np.diff(np.sort(np.array(wanted, np.int64))).all():
        return wanted  # A dict of millions would take ten times the memory of the list.
    if all(id is None for id in wanted):
        return range(first, first + len(wanted))
    fresh = count(max([first, *(id + 1 for id in wanted if isinstance(id, int))]))
    ids: dict[Any, None] = {}
    for id in wanted:
        ids[id if isinstance(id, int | str) and id not in ids else next(fresh)] = None
    return list(ids)


def _licence_ids(licences: Iterable[Licence | None]) -> dict[tuple[str, str], int]:
    own_ids: dict[tuple[str, str], int | None] = {}
    for licence in filter(None, licences):
        own_ids.setdefault(licence[:2], licence.id)
    return dict(zip(own_ids, _distinct_ids(list(own_ids.values())), strict=True))


def _category(category: Category, id: int, keypoints: int) -> dict[str, Any]:
    """COCO's tools expect a class with keypoints to name them. Nameless ones are numbered."""
    names = list(map(str, range(keypoints)))
    defaults = {"keypoints": names, "skeleton": []} if names else {}
    return {"id": id, "name": category.name, **defaults, **category.fields}


def _keypoint_counts(items: Sequence[Item]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for item in items:
        column = item.sample.annotations.data.get(geometry.KEYPOINTS, ())
        for label, points in zip(item.labels, column, strict=False):
            if points is not None:
                counts[label] = max(counts[label], len(points))
    return counts


def _image(
    item: Item, id: Any, licence_ids: dict[tuple[str, str], int], category_ids: dict[str, int]
) -> dict[str, Any]:
    sample, (width, height) = item.sample, item.sample.size
    image = {**sample.fields, "id": id, "file_name": item.file_name}
    image |= {"width": width, "height": height}
    if sample.licence:
        image["license"] = licence_ids[sample.licence[:2]]
    if sample.checked_classes is not None:  # As LVIS has them.
        checked, present = sample.checked_classes.labels, set(item.labels)
        for key, names in (
            ("neg_category_ids", checked - present),
            ("not_exhaustive_category_ids", present - checked),
        ):
            image[key] = sorted(category_ids[name] for name in names if name in category_ids)
    return image


def _object(box: Box, image_id: Any, category_id: int, keypoints: int) -> dict[str, Any]:
    """COCO's evaluator ignores only crowds, so a difficult box is one, with a mark of its own."""
    x0, y0, x1, y1 = box.corners
    data = dict(box.data or {})
    segmentation, area = _segmentation(data)
    entry = {
        **data.pop(geometry.FIELDS, {}),
        "id": data.pop(geometry.ID, None),
        "image_id": image_id,
        "category_id": category_id,
        "bbox": [round(value, 6) for value in (x0, y0, x1 - x0, y1 - y0)],
        "area": data.pop(geometry.AREA, round(area or (x1 - x0) * (y1 - y0), 6)),
        "segmentation": segmentation,
        "iscrowd": int(box.ignore),
    }
    if box.ignore and not box.crowd:
        entry["difficult"] = 1
    if geometry.ROTATED_BOX in data:
        entry["rotated_box"] = np.ravel(data[geometry.ROTATED_BOX]).tolist()
    if keypoints:
        entry |= _keypoints(data.get(geometry.KEYPOINTS, np.zeros((keypoints, 3))))
    return {name: value for name, value in data.items() if name not in geometry.SHAPES} | entry


def _segmentation(data: dict[str, Any]) -> tuple[Any, float]:
    """With its area, unless that is known. An object with only a box gets [], as from CVAT."""
    if mask := data.get(geometry.MASK):
        return {"size": [mask.height, mask.width], "counts": mask.counts}, mask.area()
    pieces = data.get(geometry.POLYGONS, ())
    if not len(pieces) and geometry.ROTATED_BOX in data:
        pieces = [data[geometry.ROTATED_BOX]]
    area = 0 if geometry.AREA in data else sum(map(geometry.polygon_area, pieces))
    return [piece.ravel().tolist() for piece in pieces], area


def _keypoints(points: np.ndarray) -> dict[str, Any]:
    points = geometry.with_visibility(points)
    numbers = [int(value) if value.is_integer() else value for value in points.ravel().tolist()]
    return {"keypoints": numbers, "num_keypoints": int(np.count_nonzero(points[:, 2]))}
