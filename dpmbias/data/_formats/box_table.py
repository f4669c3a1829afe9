"""Many images' boxes as columns. As `Box` tuples, a million images' would take gigabytes."""

import sys
from array import array
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from math import inf
from typing import Any

import numpy as np

from dpmbias.data._annotations import Annotations, object_column
from dpmbias.data._classes import is_dont_care
from dpmbias.data._formats.coordinates import Corners
from dpmbias.data._formats.record import Box, Record
from dpmbias.data._geometry import MASK, rows_of

_SAME_SUM = 0.05  # pixels between the sums of two boxes' corners, which may then be one box


class BoxTable:
    """Gathers boxes, row by row."""

    def __init__(self) -> None:
        self.labels: list[str | None] = []
        self._corners = array("d")
        self._ignore = array("B")
        self._crowd = array("B")
        self._data: dict[str, list[Any]] = {}  # A column ends with its last value.

    def __len__(self) -> int:
        return len(self.labels)

    def append(
        self,
        corners: Corners,
        label: str | None,
        ignore: bool,
        crowd: bool,
        data: Mapping[str, Any] | None,
    ) -> None:
        row = len(self.labels)
        self.labels.append(label and sys.intern(label))
        self._corners.extend(corners)
        self._ignore.append(ignore)
        self._crowd.append(crowd)
        for name, value in data.items() if data else ():
            if value is not None:
                column = self._data.get(name)
                if column is None or len(column) < row:
                    column = self._padded(name, row)
                column.append(value)

    def extend(self, corners: np.ndarray, labels: list[str], data: Mapping[str, list[Any]]) -> None:
        """Append boxes that are not ignored. `corners` are float64 (n, 4)."""
        for name, values in data.items():
            if values.count(None) < len(values):
                self._padded(name, len(self)).extend(values)
        self.labels += map(sys.intern, labels)
        self._corners.frombytes(corners.tobytes())
        for flags in self._ignore, self._crowd:
            flags.frombytes(bytes(len(labels)))

    def _padded(self, name: str, length: int) -> list[Any]:
        column = self._data.setdefault(name, [])
        column += [None] * (length - len(column))
        return column

    def finish(self) -> Annotations:
        """All rows, with don't-care regions ignored. The table can't be used after this."""
        data = {}
        for name in sorted(self._data):
            data[name] = object_column(self._padded(name, len(self)))
            del self._data[name]
        ignore = np.array(self._ignore, bool)
        if regions := set(filter(is_dont_care, set(self.labels))):
            ignore[[label in regions for label in self.labels]] = True
        boxes = np.frombuffer(self._corners).reshape(-1, 4)
        columns = Annotations(boxes, self.labels, ignore=ignore, crowd=self._crowd, data=data)
        vars(self).clear()
        return columns


class BoxRows(Sequence[Box]):
    """One image's rows of a table, which stand for a record's list of boxes once it is complete.

    They need no repair in an image of at least `width` and `height`: infinite, if some may.
    """

    __slots__ = ("columns", "height", "start", "stop", "width")

    def __init__(
        self, columns: Annotations, start: int, stop: int, width: float = inf, height: float = inf
    ) -> None:
        self.columns, self.start, self.stop = columns, start, stop
        self.width, self.height = width, height

    @property
    def labels(self) -> list[str | None]:
        return self.columns.labels[self.start : self.stop].tolist()

    def __len__(self) -> int:
        return self.stop - self.start

    def __iter__(self) -> Iterator[Box]:
        own = self.columns[self.start : self.stop]
        corners = map(tuple, own.boxes.tolist())
        return map(Box, corners, self.labels, own.ignore.tolist(), own.crowd.tolist(), rows_of(own))

    def __getitem__(self, index: Any) -> Any:
        return list(self)[index]


def labels_of(record: Record) -> list[str | None]:
    """The labels of its boxes, for which rows of a table need not be unpacked."""
    boxes = record.boxes
    return boxes.labels if isinstance(boxes, BoxRows) else [box.label for box in boxes]


def need_no_repair(boxes: Sequence[Box], width: int, height: int) -> bool:
    """Whether these are rows of a table that are known to fit such an image as they are."""
    if not isinstance(boxes, BoxRows) or boxes.width > width or boxes.height > height:
        return False
    data = boxes.columns.data
    masks = data[MASK][boxes.start : boxes.stop].tolist() if MASK in data else ()
    return all((mask.width, mask.height) == (width, height) for mask in filter(None, masks))


def put_row(columns: Annotations, row: int, box: Box) -> None:
    """Change a row of a finished table. Its further columns become those of the box."""
    columns.boxes[row] = box.corners
    columns.labels[row] = box.label
    columns.ignore[row] = box.ignore or box.crowd or is_dont_care(box.label)
    columns.crowd[row] = box.crowd
    data = box.data or {}
    for name in dict.fromkeys([*columns.data, *data]):
        columns.data.setdefault(name, columns.column(name))[row] = data.get(name)


def rows_by_image(columns: Annotations, images: np.ndarray, count: int) -> Iterator[BoxRows]:
    """Sort a table in place by its rows' `images`, and give the rows of each of `count` images.

    A row of the image -1 belongs to none.
    """
    order = np.argsort(images, kind="stable")
    flags = columns.ignore, columns.crowd
    for column in (*columns.boxes.T, columns.labels, *flags, *columns.data.values(), images):
        column[:] = column[order]
    del order
    reach = np.zeros((count + 1, 2))  # The last is that of the image -1.
    for axis in (0, 1):
        np.maximum.at(reach[:, axis], images, columns.boxes[:, 2 + axis])
    reach[images[_may_need_repair(columns, images)]] = np.inf
    edges = np.searchsorted(images, np.arange(count + 1)).tolist()
    return map(partial(BoxRows, columns), edges, edges[1:], *reach.T.tolist())


def _may_need_repair(columns: Annotations, images: np.ndarray) -> np.ndarray:
    """(n,) boxes that start outside their image, have no area, or may be repeats."""
    starts, ends = columns.boxes[:, :2], columns.boxes[:, 2:]
    is_odd = np.count_nonzero((starts < 0) | (starts >= ends), axis=1) > 0
    with np.errstate(over="ignore", invalid="ignore"):
        sums = columns.boxes.sum(axis=1)
        order = np.lexsort((sums, images))
        is_odd[order[1:]] |= (np.diff(sums[order]) < _SAME_SUM) & (images[1:] == images[:-1])
    return is_odd
