"""What a format's writer is given, and the count of what it had to leave out."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dpmbias.data import _geometry as geometry
from dpmbias.data._formats.coco_objects import FLAG_KEYS, OBJECT_KEYS
from dpmbias.data._formats.record import Box
from dpmbias.data._image_info import Licence
from dpmbias.data._sample import Sample

_COLUMN_NAMES = {
    geometry.POLYGONS: "polygons",
    geometry.MASK: "masks",
    geometry.ROTATED_BOX: "rotated boxes",
    geometry.KEYPOINTS: "objects' keypoints",
    geometry.PARTS: "objects' part boxes",
    geometry.ATTRIBUTES: "objects' attributes",
    geometry.FIELDS: "objects' other fields",
    geometry.ID: "object ids",
}
_BLANK: tuple = (None, "", "0", "false", "False", 0, [], {})


class Category(NamedTuple):
    """A class. `id` is its number in a COCO source, and `fields` what else is known of it."""

    name: str
    id: int | None = None
    fields: Mapping[str, Any] = {}


class Item(NamedTuple):
    """A sample with its new file's name, its labels, and its splits from the smallest up.

    Unless `is_copy`, the image is encoded anew.
    """

    sample: Sample
    stem: str
    suffix: str
    is_copy: bool
    labels: list[str]
    splits: Sequence[str]

    @property
    def file_name(self) -> str:
        return self.stem + self.suffix

    @property
    def split(self) -> str:
        """Its one split, for formats in which splits don't overlap."""
        return self.splits[0] if self.splits else ""

    def boxes(self) -> Iterator[Box]:
        """Its objects, each with a dict as its `data`."""
        objects = self.sample.annotations
        flags = objects.ignore.tolist(), objects.crowd.tolist()
        rows = map(_without_reserved_names, geometry.rows_of(objects))
        return map(Box, objects.boxes.tolist(), self.labels, *flags, rows)


def _without_reserved_names(row: dict[str, Any]) -> dict[str, Any]:
    """A table's column "rotation" turned no box, but in COCO or VOC a reader would act on it."""
    for column, reserved in (geometry.ATTRIBUTES, FLAG_KEYS), (geometry.FIELDS, OBJECT_KEYS):
        if not reserved.isdisjoint(row.get(column, ())):
            row[column] = {f"source_{k}" if k in reserved else k: v for k, v in row[column].items()}
    return row


class Contents(NamedTuple):
    """All that is to be written. `licences` may hold some that no image has."""

    items: Sequence[Item]
    categories: Sequence[Category]
    licences: Sequence[Licence]
    info: Mapping[str, Any]


class Layout(NamedTuple):
    """The folder that each image goes in, and each class's number in the written files."""

    image_folders: list[Path]
    class_ids: dict[str, int]


class Losses(Counter[str]):
    """How many of each kind of annotation a format could not hold."""

    def add_object(self, box: Box, *, written: Collection[str]) -> None:
        for column, value in (box.data or {}).items():
            if column in written or column == geometry.AREA:
                continue
            if not isinstance(value, dict) or any(it not in _BLANK for it in value.values()):
                self[_COLUMN_NAMES.get(column, f"values of {column!r}")] += 1

    def add_image(self, sample: Sample, *, written: Collection[str]) -> None:
        """`written` may hold "licence", and keys of the sample's fields."""
        if sample.licence and "licence" not in written:
            self["image licences"] += 1
        if sample.id is not None:
            self["image ids"] += 1
        if any(key not in written and it not in _BLANK for key, it in sample.fields.items()):
            self["images' other fields"] += 1

    def add_categories(self, categories: Sequence[Category], *, written: Collection[str]) -> None:
        for category in categories:
            if any(key not in written and it not in _BLANK for key, it in category.fields.items()):
                self["classes' other fields"] += 1

    def __str__(self) -> str:
        return ", ".join(f"{count:,} {kind}" for kind, count in self.items())


def write_file(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode("utf-8", errors="replace"))


def write_lists(
    items: Sequence[Item], lines: Iterable[str], folder: Path, *, all_splits: bool
) -> None:
    """A list for every split, or only for those, like trainval, that overlap smaller ones."""
    overlapping = {split for item in items for split in item.splits[1:]}
    lists = defaultdict(list)
    for item, line in zip(items, lines, strict=True):
        for split in item.splits:
            if all_splits or split in overlapping:
                lists[split].append(line + "\n")
    for split, its_lines in lists.items():
        write_file(folder / f"{split}.txt", "".join(its_lines))
