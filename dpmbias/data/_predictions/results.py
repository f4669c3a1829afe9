"""What a file of detections states, before it is laid on a dataset."""

import re
from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, Literal

import numpy as np

from dpmbias._errors import InputError
from dpmbias.data._parsers import number
from dpmbias.data._predictions.evidence import Option, Rank

LARGEST_FRACTION = 1.5  # a coordinate above this is in pixels
NO_CLASS = ""  # the class of every row of a table that has no such column
NUMERIC = re.compile(r"[-+−]?[\d.,]+(e[-+]?\d+)?", re.I)
STYLES = {
    "xyxy": "left, top, right, bottom",
    "xywh": "left, top, width, height",
    "cxcywh": "centre x, centre y, width, height",
    "yxyx": "top, left, bottom, right",
}

_MARGIN = 0.05  # share of an image's side by which a box may reach outside it
_MOST_FAULTY = 0.25  # share of impossible boxes above which the columns must mean something else
_ROWS_TRIED = 2000  # enough to measure that share
_FEW_BOXES = 2  # so many outside their images say nothing of the columns


@dataclass(eq=False, kw_only=True)
class Layout(Option):
    """Which numbers of a row are its score and its box.

    `style` is a key of `STYLES`. With `may_be_tracks`, nothing states that `scores` are scores.
    """

    scores: np.ndarray
    values: np.ndarray
    style: str
    may_be_tracks: bool = False
    in_fractions: bool = field(init=False)

    def __post_init__(self) -> None:
        small = np.count_nonzero(reduce(np.maximum, self.values.T) <= LARGEST_FRACTION)
        self.in_fractions = bool(2 * small > len(self.values))

    def corners(self, rows: np.ndarray | slice) -> np.ndarray:
        """x0, y0, x1, y1 of these rows, in the file's unit."""
        values = self.values[rows]
        first, second = values[:, :2], values[:, 2:]
        if self.style == "xywh":
            return np.concatenate([first, first + second], axis=1)
        if self.style == "cxcywh":
            return np.concatenate([first - second / 2, first + second / 2], axis=1)
        return values[:, [1, 0, 3, 2]] if self.style == "yxyx" else values

    def has_track_ids(self) -> bool:
        """Whether the supposed scores are whole numbers, as a tracker's ids are."""
        return bool(self.may_be_tracks and self.scores.max() > 1 and not (self.scores % 1).any())

    def faults(self) -> dict[str, np.ndarray]:
        """By cause, the rows whose box is impossible."""
        boxes = self.corners(slice(None))
        faults = {"has a negative width or height": (boxes[:, 2:] < boxes[:, :2]).any(axis=1)}
        if self.in_fractions:
            in_pixels = self.values.max(axis=1) > LARGEST_FRACTION
            faults["is not in fractions of the image's size, as the others are"] = in_pixels
        return {cause: np.flatnonzero(rows) for cause, rows in faults.items() if rows.any()}

    def objection(self) -> str | None:
        """Why the numbers alone rule this layout out, if they do."""
        boxes = self.corners(slice(None, None, 1 + len(self.values) // _ROWS_TRIED))
        most = _MOST_FAULTY * len(boxes)
        if (boxes[:, 2:] < boxes[:, :2]).any(axis=1).sum() > most:
            return f"as {self.description}, its boxes have a negative width or height"
        outside = ((boxes < -_MARGIN) | (boxes > 1 + _MARGIN)).any(axis=1)
        if self.in_fractions and outside.sum() > most + _FEW_BOXES:
            return f"as {self.description}, many boxes reach outside their images"
        return None


def box_layouts(scores: np.ndarray, values: np.ndarray, ranks: Mapping[str, Rank]) -> list[Layout]:
    """A layout for each style, the likeliest first. Those not in `ranks` are far-fetched."""
    layouts = [
        Layout(
            description=description,
            words=(style,),
            rank=ranks.get(style, Rank.FAR_FETCHED),
            scores=scores,
            values=values,
            style=style,
        )
        for style, description in STYLES.items()
    ]
    return sorted(layouts, key=lambda layout: layout.rank)


@dataclass
class Results:
    """A file's detections, as rows.

    `images` and `classes` are as written, each once; a class is a name or a number.
    `image_of` and `class_of` give each row's position in them. `layouts` are the ways to read a
    row's numbers. `naming` says what the images are: "ids" may be COCO ids or file stems.
    `first_number` is that of the first class, where the format fixes it. `sizes` are the width and
    height that the file declares for an image. `name_lists` are class names by number, under the
    path of the file beside the results that has them.
    """

    path: str
    images: list[str]
    classes: list[str | int]
    image_of: np.ndarray
    class_of: np.ndarray
    layouts: list[Layout]
    naming: Literal["paths", "names", "ids"]
    first_number: int | None = None
    sizes: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    name_lists: Mapping[str, Mapping[int, str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._order = np.argsort(self.image_of, kind="stable")
        self._starts = np.searchsorted(self.image_of[self._order], range(len(self.images) + 1))

    def rows(self, image: int) -> np.ndarray:
        """The rows of an image, in the file's order."""
        return self._order[self._starts[image] : self._starts[image + 1]]


class Rows:
    """Gathers detections compactly, each as an image, a class and five numbers."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.images: dict[str, int] = {}
        self.classes: dict[str | int, int] = {}
        self._image_of = array("i")
        self._class_of = array("i")
        self._numbers = array("d")

    def mention(self, image: str) -> int:
        """Note an image that the model was run on, whether or not it found anything."""
        return self.images.setdefault(image, len(self.images))

    def add(self, image: str, label: str | int, numbers: Sequence[float]) -> None:
        self._image_of.append(self.mention(image))
        self._class_of.append(self.classes.setdefault(label, len(self.classes)))
        self._numbers.extend(numbers)

    def add_columns(
        self, images: Sequence[str], labels: Sequence[str | int], numbers: np.ndarray
    ) -> None:
        """Add many rows at once. `numbers` are float64, of shape (n, 5)."""
        for image in dict.fromkeys(images):
            self.mention(image)
        for label in dict.fromkeys(labels):
            self.classes.setdefault(label, len(self.classes))
        self._image_of.fromlist(list(map(self.images.__getitem__, images)))
        self._class_of.fromlist(list(map(self.classes.__getitem__, labels)))
        self._numbers.frombytes(numbers.tobytes())

    def add_each(self, where: str, items: Iterable[tuple[int, Any]], parse: Callable) -> None:
        """Add what `parse` makes of numbered lines or objects. An error gives the number."""
        for position, item in items:
            try:
                self.add(*parse(item))
            except KeyError as error:
                raise InputError(f"{where} {position}: has no {error}") from None
            except ValueError as error:
                raise InputError(f"{where} {position}: {error}") from error

    def numbers(self) -> np.ndarray:
        """All rows' numbers, of shape (n, 5)."""
        if not self._numbers:
            raise InputError(f"{self.path}: holds no detections")
        return np.frombuffer(self._numbers).reshape(-1, 5)

    def score_and_box(self, ranks: Mapping[str, Rank]) -> list[Layout]:
        """The layouts of rows whose first number is known to be the score."""
        numbers = self.numbers()
        return box_layouts(numbers[:, 0], numbers[:, 1:], ranks)

    def results(self, layouts: list[Layout], **stated: Any) -> Results:
        image_of, class_of = np.asarray(self._image_of), np.asarray(self._class_of)
        images, classes = list(self.images), list(self.classes)
        return Results(self.path, images, classes, image_of, class_of, layouts, **stated)


def number_or_name(text: str) -> str | int:
    """A class as a file gives it. 3, 3.0 and 3e+00 are the number 3."""
    if not text:
        raise ValueError("has no class")
    if NUMERIC.fullmatch(text):
        with suppress(ValueError):
            if (value := number(text)).is_integer():
                return int(value)
    return text
