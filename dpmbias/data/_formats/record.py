"""What a format's reader is given, and what it hands over: each image's boxes, as written."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from dpmbias._errors import InputError
from dpmbias.data._filenames import image_stem
from dpmbias.data._parsers import number
from dpmbias.data._repairs import Notes, StrictError

Corners = tuple[float, float, float, float]

# What reading a box's values raises when they are missing or no numbers.
BAD_VALUES = (ValueError, TypeError, LookupError)
DONT_CARE = "DontCare"
LARGEST_PERCENT = 101
BAD_BOX = "unreadable boxes, skipped; their images give no negatives"
NOT_AN_AREA = "points and lines, which are no objects, skipped"


@dataclass
class Source:
    """A dataset's files, as absolute paths. Samples are named from `root`.

    `candidates` may be read as annotations; `others` are all files but images, among them
    class names and split lists. `whole` is false if the user named only a part of `root`.
    """

    root: str
    notes: Notes
    images: list[str]
    candidates: list[str]
    others: list[str]
    whole: bool
    is_one_file: bool
    settings_file: str | None = None
    declared_splits: dict[str, set[str]] = field(default_factory=dict)
    images_in_doubt: set[str] = field(default_factory=set)

    def relative(self, path: str) -> str:
        """The path from the root, with forward slashes."""
        return path.removeprefix(self.root.rstrip(os.sep) + os.sep).replace(os.sep, "/")


class Box(NamedTuple):
    """Corners are x0, y0, x1, y1, 0-based and half-open, not yet checked against the image.

    A crowd is a region of many objects, and is ignored whatever `ignore` says.
    """

    corners: Corners
    label: str | None
    ignore: bool = False
    crowd: bool = False


@dataclass(slots=True)
class Record:
    """One image's annotation.

    `image_names` are the names or paths that the annotation gives. With `sidecar`, the
    annotation file describes this image alone and is usually named after it. With `relative`,
    corners are fractions of the image's size. `image` is set once the file is known.

    `lost` has the label of each object whose box can't be read, or None if that is unknown too.
    `marked` has the labels of points, lines and tags. `embeds_image`: the file holds the pixels.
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

    @property
    def place(self) -> str:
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


def corners(values: Iterable[object]) -> Corners:
    """Four numbers as they are."""
    x0, y0, x1, y1 = map(number, values)
    return x0, y0, x1, y1


def from_inclusive(values: Iterable[object], *, origin: int = 1) -> Corners:
    """From the first and last pixel of each side, counted from `origin`."""
    x0, y0, x1, y1 = corners(values)
    # A side given backwards stays so, to be noticed and put right with all the others.
    left, right = (x0 - origin, x1 - origin + 1) if x0 < x1 + 1 else (x0 - origin + 1, x1 - origin)
    top, bottom = (y0 - origin, y1 - origin + 1) if y0 < y1 + 1 else (y0 - origin + 1, y1 - origin)
    return left, top, right, bottom


def from_size(values: Iterable[object]) -> Corners:
    """From left, top, width and height."""
    x, y, width, height = map(number, values)
    return x, y, x + width, y + height


def from_centre(values: Iterable[object]) -> Corners:
    """From the centre, width and height."""
    x, y, width, height = map(number, values)
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def around(xs: Iterable[object], ys: Iterable[object]) -> Corners:
    """The extent of a polygon's points."""
    x, y = list(map(number, xs)), list(map(number, ys))
    if not x or len(x) != len(y):
        raise ValueError("the shape has no points, or half of one")
    return min(x), min(y), max(x), max(y)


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
