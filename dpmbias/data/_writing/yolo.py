"""Annotations as Ultralytics' text files. All rows of a dataset are of one kind."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dpmbias.data import _geometry as geometry
from dpmbias.data._classes import is_dont_care
from dpmbias.data._filenames import split_kind, unused_name
from dpmbias.data._formats.record import Box
from dpmbias.data._keypoints import mirror_order
from dpmbias.data._splits import split_role
from dpmbias.data._writing.items import (
    Category,
    Contents,
    Item,
    Layout,
    Losses,
    write_file,
    write_lists,
)

# Keys that mean something else to Ultralytics, which even runs the value of "download".
_RESERVED_KEYS = {"path", "names", "nc", "download", "channels", "masks_dir"}
_RESERVED_KEYS |= {"kpt_shape", "kpt_names", "flip_idx", "license", "license_url"}
_DECIMALS = 9
_log = logging.getLogger(__name__)


class RowKind(NamedTuple):
    """The `columns` that follow a row's class: none for a box, outlines, or keypoints."""

    columns: tuple[str, ...] = ()
    kpt_shape: tuple[int, int] | None = None


def write(contents: Contents, folder: Path, losses: Losses) -> Layout:
    import yaml

    items = contents.items
    categories = [category for category in contents.categories if not is_dont_care(category.name)]
    ids = {category.name: index for index, category in enumerate(categories)}
    kind = _row_kind(box for item in items for box in item.boxes() if not box.ignore)
    licences = {item.sample.licence and item.sample.licence[:2] for item in items}
    licence = next(iter(licences)) if len(licences) == 1 else None
    taken = dict.fromkeys((split.casefold() for item in items for split in item.splits), 1)
    rest = unused_name("other", taken) if taken else ""
    folders = {item.split: Path("images", item.split or rest) for item in items}
    for item in items:
        rows = []
        for box in item.boxes():
            if box.ignore:  # As a row, a crowd would be taught as one object.
                losses[_ignored_kind(box)] += 1
            else:
                rows.append(f"{ids[str(box.label)]} {_row(box, item.sample.size, kind)}\n")
                losses.add_object(box, written=kind.columns)
        losses.add_image(item.sample, written=["licence"] if licence else [])
        write_file(folder / "labels" / (item.split or rest) / f"{item.stem}.txt", "".join(rows))
    losses.add_categories(categories, written=("keypoints", "flip_idx") if kind.kpt_shape else ())
    lines = (f"./{folders[item.split].as_posix()}/{item.file_name}" for item in items)
    write_lists(items, lines, folder, all_splits=False)
    settings = _split_settings(items, rest) | {"names": {id: name for name, id in ids.items()}}
    if kind.kpt_shape:
        posed = {label for item in items for label in item.labels}
        settings |= _pose_settings(categories, posed, kind.kpt_shape)
    if licence:
        keys = zip(("license", "license_url"), licence, strict=True)
        settings |= {key: value for key, value in keys if value}
    write_file(folder / "data.yaml", yaml.safe_dump(settings, allow_unicode=True, sort_keys=False))
    whole = {split: folder / path for split, path in folders.items()}
    return Layout([whole[item.split] for item in items], ids)


def _ignored_kind(box: Box) -> str:
    if is_dont_care(box.label):
        return "don't-care regions"
    return "crowd regions" if box.crowd else "difficult boxes"


def _row_kind(boxes: Iterable[Box]) -> RowKind:
    """Keypoints if every object has them, else outlines if every object has one, else boxes.

    Among rotated boxes, a plain one is rotated by nothing.
    """
    outlines: set[str | None] = set()
    keypoints: set[tuple[int, int] | None] = set()
    for box in boxes:
        data = box.data or {}
        outlines.add(next((column for column in geometry.OUTLINES if column in data), None))
        keypoints.add(data[geometry.KEYPOINTS].shape if geometry.KEYPOINTS in data else None)
    if keypoints and None not in keypoints:
        count, width = np.max(list(filter(None, keypoints)), axis=0).tolist()
        return RowKind((geometry.KEYPOINTS,), (count, width))
    if outlines and (None not in outlines or outlines == {None, geometry.ROTATED_BOX}):
        return RowKind(geometry.OUTLINES)
    return RowKind()


def _row(box: Box, size: geometry.Size, kind: RowKind) -> str:
    (x0, y0, x1, y1), (width, height) = box.corners, size
    values = [(x0 + x1) / 2 / width, (y0 + y1) / 2 / height, (x1 - x0) / width, (y1 - y0) / height]
    if kind.kpt_shape:
        assert box.data is not None
        values += _keypoints(box.data[geometry.KEYPOINTS], size, kind.kpt_shape).ravel().tolist()
    elif kind.columns:
        # A mask is drawn by rounding, so a vertex gets as many digits as lead back to it exactly.
        outline = _outline(box, size)
        short = (outline / size).round(_DECIMALS)
        exact = np.where(short * size == outline, short, outline / size)
        return " ".join(map(repr, exact.ravel().tolist()))
    return " ".join(f"{value:.{_DECIMALS}f}" for value in values)


def _outline(box: Box, size: geometry.Size) -> np.ndarray:
    """One polygon inside the image, since a row holds no more."""
    data, (x0, y0, x1, y1) = box.data or {}, box.corners
    if geometry.POLYGONS in data:
        pieces = data[geometry.POLYGONS]
    elif geometry.MASK in data:
        pieces = data[geometry.MASK].outlines()
    else:
        pieces = [data[geometry.ROTATED_BOX]] if geometry.ROTATED_BOX in data else []
    clipped = [geometry.clip_polygon(piece, size) for piece in pieces]
    if visible := [piece for piece in clipped if len(piece) > 2]:
        return geometry.join_polygons(visible)
    return np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1)])


def _keypoints(points: np.ndarray, size: geometry.Size, shape: tuple[int, int]) -> np.ndarray:
    """Those outside the image, and those that the object's class lacks, are unlabelled."""
    filled = np.zeros((shape[0], 3))
    filled[: len(points)] = geometry.with_visibility(points)
    filled[:, :2] /= size
    filled[((filled[:, :2] < 0) | (filled[:, :2] > 1)).any(axis=1)] = 0
    return filled[:, : shape[1]]


def _pose_settings(
    categories: Sequence[Category], posed: set[str], shape: tuple[int, int]
) -> dict[str, Any]:
    """Ultralytics mirrors images only if `flip_idx` says which keypoints then swap."""
    settings: dict[str, Any] = {"kpt_shape": list(shape)}
    orders = {mirror_order(category.fields) for category in categories if category.name in posed}
    if len(orders) == 1 and (order := orders.pop()) and len(order) == shape[0]:
        settings["flip_idx"] = list(order)
    names = {id: category.fields.get("keypoints") for id, category in enumerate(categories)}
    if named := {id: list(its) for id, its in names.items() if isinstance(its, list)}:
        settings["kpt_names"] = named
    return settings


def _split_settings(items: Sequence[Item], rest: str) -> dict[str, Any]:
    """Each split's folders or lists. Ultralytics needs the keys train and val, even if empty."""
    overlapping = {split for item in items for split in item.splits[1:]}
    paths = defaultdict(list)
    for split in sorted({split for item in items for split in item.splits or [rest]}):
        key = split_role(split) if split_role(split) != "train" else split_kind(split.lower())
        key = f"{key}_split" if key in _RESERVED_KEYS else key or "train"
        paths[key].append(f"{split}.txt" if split in overlapping else f"images/{split}".rstrip("/"))
    for key in ("train", "val"):
        if key not in paths:
            _log.warning("there are no images for %s, so data.yaml names none", key)
    found = {key: its[0] if len(its) == 1 else its for key, its in paths.items()}
    return {"train": None, "val": None} | found
