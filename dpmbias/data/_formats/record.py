"""What a format's reader is given, and what it hands over: each image's boxes, as written."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from dpmbias._errors import InputError
from dpmbias.data._classes import CheckedClasses
from dpmbias.data._filenames import image_stem
from dpmbias.data._formats.coordinates import Corners, extent
from dpmbias.data._geometry import POLYGONS
from dpmbias.data._image_info import Licence
from dpmbias.data._repairs import Notes, StrictError

DONT_CARE = "DontCare"
LARGEST_PERCENT = 101
BAD_BOX = "unreadable boxes, skipped; their images give no negatives"
BAD_SHAPE = "unreadable outlines and keypoints, skipped; their boxes are kept"
NOT_AN_AREA = "points and lines, which are no objects, skipped"


@dataclass
class Source:
    """A dataset's files, as absolute paths. Samples are named from `root`.

    `candidates` may be read as annotations; `others` are all files but images, among them
    class names and split lists. `whole` is false if the user named only a part of `root`.
    `never_background` are images whose annotations may be somewhere unread, and `unread` are the
    files that may hold such annotations. `classes` are the labels in the order of their ids.
    `category_fields`, `licences` and `info` go into the `LoadReport`.
    """

    root: str
    notes: Notes
    images: list[str]
    candidates: list[str]
    others: list[str]
    whole: bool
    is_one_file: bool
    settings_file: str = ""
    declared_splits: dict[str, set[str]] = field(default_factory=dict)
    never_background: set[str] = field(default_factory=set)
    unread: list[str] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    category_ids: list[tuple[int, str]] = field(default_factory=list)
    category_fields: dict[str, Mapping[str, Any]] = field(default_factory=dict)
    licences: list[Licence] = field(default_factory=list)
    info: dict[str, Any] = field(default_factory=dict)

    def relative(self, path: str) -> str:
        """The path from the root, with forward slashes."""
        return path.removeprefix(self.root.rstrip(os.sep) + os.sep).replace(os.sep, "/")


class Box(NamedTuple):
    """Corners are x0, y0, x1, y1, 0-based and half-open, not yet checked against the image.

    A crowd is a region of many objects, and is ignored whatever `ignore` says. `data` is the
    object's row of `Annotations.data`, in the units of the corners.
    """

    corners: Corners
    label: str | None
    ignore: bool = False
    crowd: bool = False
    data: Mapping[str, Any] | None = None


def outlined_box(pieces: Sequence[np.ndarray], label: str | None, ignore: bool = False) -> Box:
    """The box around an object's polygons. Two points only span a box."""
    polygons = tuple(piece for piece in pieces if len(piece) > 2)
    corners = extent(pieces[0] if len(pieces) == 1 else np.vstack(pieces))
    return Box(corners, label, ignore, data={POLYGONS: polygons} if polygons else None)


def with_data(box: Box, name: str, value: Any) -> Box:
    """The box with one more column, unless `value` is empty."""
    return box._replace(data={**(box.data or {}), name: value}) if len(value) else box


@dataclass(slots=True)
class Record:
    """One image's annotation.

    `image_names` are the names or paths that the annotation gives. With `sidecar`, the
    annotation file describes this image alone and is usually named after it. With `relative`,
    corners are fractions of the image's size. `image` is set once the file is known.

    `lost` has the label of each object whose box can't be read, or None if that is unknown too.
    `marked` has the labels of points, lines and tags. `embeds_image`: the file holds the pixels.
    `checked` is set if the image was searched for only some of the dataset's classes.
    """

    source: str
    image_names: Sequence[str] = ()
    size: tuple[int, int] | None = None
    boxes: list[Box] = field(default_factory=list)
    sidecar: bool = False
    relative: bool = False
    split: str | None = None
    image: str | None = None
    image_label: str | None = None
    lost: list[str | None] = field(default_factory=list)
    marked: list[str] = field(default_factory=list)
    embeds_image: bool = False
    checked: CheckedClasses | None = None
    id: str | None = None
    licence: Licence | None = None
    fields: Mapping[str, Any] | None = None

    @property
    def where(self) -> str:
        """Where to tell the user to look."""
        if self.sidecar or not self.image_names:
            return self.source
        return f"{self.source}, {self.image_names[0]}"

    @property
    def own_name(self) -> str:
        """The annotation file's name, less its extension if it has one."""
        name = self.source.rpartition(os.sep)[2]
        return name.rpartition(".")[0] or name

    @property
    def own_stem(self) -> str:
        """The stem of the image that a sidecar is named after: "a" for a.xml and a.jpg.xml."""
        return image_stem(self.own_name)

    def lose_box(self, notes: Notes, where: str, cause: object, label: str | None = None) -> None:
        self.lost.append(label)
        notes.repair(BAD_BOX, f"{self.source}{where}: {cause}")

    def unboxed(self) -> frozenset[str | None]:
        """The labels of objects that are somewhere in the image, but in none of its boxes."""
        return frozenset(self.marked).difference(box.label for box in self.boxes).union(self.lost)


def read_each(
    files: Iterable[str], read: Callable[[str, Notes], Record], notes: Notes
) -> Iterator[Record]:
    """Read one annotation file per image. A file that can't be read costs only its own image."""
    for path in files:
        try:
            yield read(path, notes)
        except StrictError:
            raise
        except InputError as error:
            notes.repair("unreadable annotation files, left out with their images", str(error))
            yield Record(path, sidecar=True, lost=[None])
