"""One image and what is known to be in it."""

import dataclasses
import hashlib
import logging
import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dpmbias._errors import InputError
from dpmbias.data._annotations import Annotations, box_column
from dpmbias.data._classes import CheckedClasses, ClassSpec, is_dont_care
from dpmbias.data._geometry import with_array_shapes
from dpmbias.data._image_info import ImageInfo, Licence
from dpmbias.data._images.decode import Pixels, as_rgb, decode_image
from dpmbias.data._images.header import Header, read_content, read_header

_NO_OBJECTS = Annotations()
_log = logging.getLogger(__name__)


class Sample:
    """An image file, or an array, with its boxes. A file's pixels are read only on request.

    It is an immutable view of some rows of its dataset's annotations. Two views of the same
    image of the same loaded dataset are equal.

    Parameters
    ----------
    image : path or array_like
        A file, or pixels.
    boxes : array_like of shape (n, 4) or Annotations, optional
        x0, y0, x1, y1 in pixels, 0-based, with x1 and y1 exclusive.
    labels : str or sequence of str, optional
        One label a box, or one for all. Without `boxes`, the labels of the whole image.
    ignore : array_like of bool, optional
        Difficult, crowd and don't-care regions, which are neither positives nor background.
    name : str, optional
        Identifies the sample within its dataset. By default, the file's name.
    """

    __slots__ = ("__weakref__", "_columns", "_dataset", "_info", "_splits", "_start", "_stop")

    _info: ImageInfo
    _columns: Annotations
    _start: int
    _stop: int
    _dataset: str
    _splits: tuple[str, ...]

    def __init__(
        self,
        image: Any,
        boxes: ArrayLike | Annotations | None = None,
        labels: str | Sequence[str | None] | None = None,
        *,
        ignore: ArrayLike | None = None,
        name: str | None = None,
    ) -> None:
        if isinstance(image, str | os.PathLike):
            path = Path(image)
            info = ImageInfo(name or path.name, path=str(path))
        else:
            info = ImageInfo(name or "array", pixels=as_rgb(image))
        try:
            if boxes is None:
                annotations = _NO_OBJECTS
                if labels is not None:
                    names = _as_labels(labels, 1)
                    flags = _ignore_flags(ignore, names).tolist()
                    info.image_labels = tuple(zip(names, flags, strict=True))
            else:
                annotations = _checked_annotations(boxes, labels, ignore)
        except (TypeError, ValueError) as error:
            raise InputError(f"{info.name}: {error}") from error
        self._bind(info, annotations, 0, len(annotations))

    def _bind(self, info: ImageInfo, columns: Annotations, start: int, stop: int) -> Self:
        self._info, self._columns, self._start, self._stop = info, columns, start, stop
        self._dataset, self._splits = "", ()
        return self

    @classmethod
    def _view(cls, info: ImageInfo, columns: Annotations, start: int, stop: int) -> Self:
        return object.__new__(cls)._bind(info, columns, start, stop)

    def _in_dataset(self, dataset: str, splits: tuple[str, ...]) -> Self:
        view = self._view(self._info, self._columns, self._start, self._stop)
        view._dataset, view._splits = dataset, splits
        if type(self) is not Sample:
            vars(view).update(vars(self))
        return view

    def replace(self, annotations: Annotations | None = None, **info: Any) -> Self:
        """A changed copy, which shows the same pixels.

        Parameters
        ----------
        annotations : Annotations, optional
            Its objects. By default, the same.
        **info
            A new `name`, `id` or `licence`.

        Returns
        -------
        Sample
            Not equal to this one.
        """
        changed = self._in_dataset(self._dataset, self._splits)
        changed._info = dataclasses.replace(self._info, **info)
        if annotations is not None:
            changed._columns, changed._start, changed._stop = annotations, 0, len(annotations)
        return changed

    def __for_worker__(self) -> tuple[Self, str | None]:
        """A copy for a cluster, and its file. Its annotations would bring the whole dataset's."""
        copy = self._in_dataset(self._dataset, self._splits)
        path = self._info.path and os.path.abspath(self._info.path)
        copy._info = dataclasses.replace(self._info, path=path, fields=None, checked=None)
        del copy._columns
        return copy, path

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sample) and self._info is other._info

    def __hash__(self) -> int:
        return hash(self._info)

    def __repr__(self) -> str:
        return f"<Sample {self.name!r}: {len(self.boxes)} boxes>"

    @property
    def name(self) -> str:
        """What identifies the sample within its dataset."""
        return self._info.name

    @property
    def path(self) -> Path | None:
        """The image's file; None for an array."""
        return None if self._info.path is None else Path(self._info.path)

    @property
    def dataset(self) -> str:
        """The name of the dataset that it was taken from."""
        return self._dataset

    @property
    def splits(self) -> tuple[str, ...]:
        """Its split there. It has two if it is listed for training, and held out too."""
        return self._splits

    @property
    def annotations(self) -> Annotations:
        """Its objects, with their outlines, keypoints and attributes."""
        return self._columns[self._start : self._stop]

    @property
    def boxes(self) -> NDArray[np.float64]:
        """x0, y0, x1, y1 of each object, of shape (n, 4)."""
        return self._columns.boxes[self._start : self._stop]

    @property
    def labels(self) -> tuple[str | None, ...]:
        """Each box's label as written, or None. An image from a class folder has one and no box."""
        if self._info.image_labels:
            return tuple(label for label, _ in self._info.image_labels)
        return tuple(self._columns.labels[self._start : self._stop].tolist())

    @property
    def ignore(self) -> NDArray[np.bool_]:
        """For each label, whether it is neither a positive nor background."""
        if self._info.image_labels:
            return np.array([ignore for _, ignore in self._info.image_labels])
        return self._columns.ignore[self._start : self._stop]

    @property
    def id(self) -> str | None:
        """The image's id in its COCO file."""
        return self._info.id

    @property
    def licence(self) -> Licence | None:
        """The `name` and `url` of the image's licence, if its annotations state one."""
        return self._info.licence

    @property
    def fields(self) -> Mapping[str, Any]:
        """Whatever else its annotation file says of the image."""
        return self._info.fields or {}

    @property
    def dialect(self) -> str | None:
        """The format whose conventions its labels follow, if they are more than plain names."""
        return self._info.dialect

    @property
    def upright(self) -> bool:
        """Whether its boxes were drawn after the EXIF orientation was applied."""
        return self._info.upright

    @property
    def header(self) -> Header:
        """The header of its image file, which is read once."""
        info = self._info
        info.header = info.header or read_header(str(info.path))
        return info.header

    @property
    def size(self) -> tuple[int, int]:
        """Width and height of the array that `read` gives."""
        if (pixels := self._info.pixels) is not None:
            return pixels.shape[1], pixels.shape[0]
        return self.header.size(upright=self._info.upright)

    @property
    def key(self) -> str:
        """A digest of the image's file name and content, which survives moving the dataset."""
        info = self._info
        if info.key is None:
            try:
                content = read_content(str(info.path)) if info.pixels is None else info.pixels.data
            except InputError:
                content = os.fsencode(str(info.path))
            info.key = self._digest(content)
        return info.key

    def _digest(self, content: bytes | memoryview) -> str:
        name = os.path.basename(self._info.path) if self._info.path else str(self.size)
        digest = hashlib.sha1(os.fsencode(f"{name}/{self.upright}/"), usedforsecurity=False)
        digest.update(content)
        return digest.hexdigest()[:20]

    def read(self) -> Pixels:
        """The image as uint8 (height, width, 3) RGB, turned as the boxes expect."""
        return self._read_file(None) if self._info.pixels is None else self._info.pixels

    def _read_file(self, room: Pixels | None) -> Pixels:
        info = self._info
        content = read_content(path := str(info.path))
        info.key = info.key or self._digest(content)
        may_turn = info.header is None or info.header.orientation != 1
        return decode_image(content, path, upright=info.upright and may_turn, room=room)

    def read_or_skip(self) -> Pixels | None:
        """As `read`, but an unreadable file gives None and, the first time, a warning."""
        try:
            return self.read()
        except InputError as error:
            if not self._info.was_reported_unreadable:
                self._info.was_reported_unreadable = True
                _log.warning("skipped %s", error)
            return None

    def objects(self, spec: ClassSpec | str) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """A class's boxes, with the regions that may hide it.

        Parameters
        ----------
        spec : str
            The class, such as "car,car_side".

        Returns
        -------
        boxes : ndarray of shape (m, 4)
            x0, y0, x1, y1.
        ignore : ndarray of shape (m,)
            Which of them are neither positives nor background.
        """
        found = self._find(spec) if self._stop > self._start else {}
        boxes = self._with_unboxed(list(found), spec)
        return boxes, np.array([*found.values(), True][: len(boxes)], dtype=bool)

    def regions(self, spec: ClassSpec | str) -> NDArray[np.float64]:
        """Those of the ignored `objects` that may hold many: crowds and don't-care areas.

        Parameters
        ----------
        spec : str
            The class, such as "car,car_side".

        Returns
        -------
        ndarray of shape (k, 4)
            x0, y0, x1, y1.
        """
        columns, rows, chosen = self._columns, slice(self._start, self._stop), []
        if any(columns.ignore[rows].tolist()):
            crowd, labels = columns.crowd[rows], columns.labels[rows]
            chosen = [row for row in self._find(spec) if crowd[row] or is_dont_care(labels[row])]
        return self._with_unboxed(chosen, spec)

    def _with_unboxed(self, chosen: list[int], spec: ClassSpec | str) -> NDArray[np.float64]:
        """These boxes, and a region around the whole image if the class may be anywhere in it."""
        if not self.may_hide(spec):
            return self.boxes.take(chosen, axis=0) if chosen else np.empty((0, 4))
        # Far larger than the image, so that no detection overlaps it more than a true box.
        width, height = self.size
        return np.vstack([self.boxes[chosen], (-width, -height, 2 * width, 2 * height)])

    @property
    def checked_classes(self) -> CheckedClasses | None:
        """The `labels` that the image was searched for, if not all of its dataset's."""
        return self._info.checked

    @property
    def is_fully_labelled(self) -> bool:
        """False if it has an object with no readable box, or was not searched for some class."""
        checked = self._info.checked
        return not self._info.unboxed and (checked is None or checked.labels == checked.among)

    def may_hide(self, spec: ClassSpec | str) -> bool:
        """Whether the annotations leave open that an object of the class has no box.

        Parameters
        ----------
        spec : str
            The class, such as "car,car_side".

        Returns
        -------
        bool
            True if its box was unreadable, or the image was not searched for the class.
        """
        info = self._info
        if not (info.checked or info.unboxed):
            return False
        spec = ClassSpec.parse(spec)
        return bool(info.checked and not info.checked.covers(spec)) or any(
            _bearing(spec, label, info.dialect) is not None for label in info.unboxed
        )

    def has(self, spec: ClassSpec | str) -> bool | None:
        """Whether a class is in the image.

        Parameters
        ----------
        spec : str
            The class, such as "car,car_side".

        Returns
        -------
        bool or None
            None if it has only ignored or unboxed instances, or was not searched for the class.
        """
        found = self._find(spec)
        if not all(found.values()):
            return True
        return None if found or self.may_hide(spec) else False

    def _label_key(self) -> Hashable:
        """Everything that `has` depends on."""
        info = self._info
        return self.labels, self.ignore.tobytes(), info.dialect, info.unboxed, info.checked

    def _find(self, spec: ClassSpec | str) -> dict[int, bool]:
        """Whether to ignore each label that bears on the class, by its position."""
        spec, dialect, found = ClassSpec.parse(spec), self._info.dialect, {}
        for row, label in enumerate(self.labels):
            if (is_object := _bearing(spec, label, dialect)) is not None:
                found[row] = not is_object or self._is_ignored(row)
        return found

    def _is_ignored(self, row: int) -> bool:
        labels = self._info.image_labels
        return labels[row][1] if labels else self._columns.ignore.item(self._start + row)


@lru_cache(maxsize=2**16)
def _bearing(spec: ClassSpec, label: str | None, dialect: str | None) -> bool | None:
    """True if the label is of the class, False if its box may only hold one, and else None."""
    if spec.matches(label, dialect=dialect):
        return True
    return False if spec.may_cover(label, dialect=dialect) else None


def sample_of(info: ImageInfo, columns: Annotations, start: int, stop: int) -> Sample:
    """A view of some rows of a dataset's columns, which from now on can't be changed."""
    if columns.boxes.flags.writeable:
        for column in (columns.boxes, columns.labels, columns.ignore, columns.crowd):
            column.flags.writeable = False
    return Sample._view(info, columns, start, stop)


def with_shared_columns(samples: Sequence[Sample]) -> list[Sample]:
    """The samples as views of one set of columns. Each one's own would take over a kilobyte."""
    annotations = [sample.annotations for sample in samples]
    columns, views, start = Annotations.concatenate(annotations), [], 0
    for sample, own in zip(samples, annotations, strict=True):
        view = sample._in_dataset(sample.dataset, sample.splits)
        view._columns, view._start, view._stop = columns, start, start + len(own)
        views.append(view)
        start += len(own)
    return views


def image_ids(samples: Iterable[Sample]) -> NDArray[np.uint64]:
    """Each sample's key as a number, by which a model knows the images it trained on."""
    return np.array([int(sample.key[:16], 16) for sample in samples], np.uint64)


def _checked_annotations(boxes: Any, labels: Any, ignore: ArrayLike | None) -> Annotations:
    """A user's boxes, copied."""
    given = boxes if isinstance(boxes, Annotations) else None
    corners = box_column(np.array(boxes if given is None else given.boxes, np.float64, ndmin=2))
    if not (np.isfinite(corners).all() and (corners[:, :2] < corners[:, 2:]).all()):
        raise ValueError("boxes must be finite x0, y0, x1, y1, with x0 < x1 and y0 < y1")
    corners.flags.writeable = False
    if given is not None:
        labels = given.labels.tolist() if labels is None else labels
        ignore = given.ignore if ignore is None else ignore
    names = _as_labels(labels, len(corners))
    if len(names) != len(corners):
        raise ValueError(f"there are {len(corners)} boxes but {len(names)} labels")
    return Annotations(
        corners,
        names,
        ignore=_ignore_flags(ignore, names),
        crowd=False if given is None else given.crowd,
        data=None if given is None else with_array_shapes(given.data),
    )


def _as_labels(labels: Any, count: int) -> tuple[str | None, ...]:
    if labels is None or isinstance(labels, str | int | float | np.generic):
        labels = [labels] * count
    return tuple(None if label is None else str(label) for label in labels)


def _ignore_flags(ignore: ArrayLike | None, labels: Sequence[str | None]) -> NDArray[np.bool_]:
    """Don't-care regions are ignored, whatever `ignore` says."""
    regions = np.array([is_dont_care(label) for label in labels], dtype=bool)
    flags = regions if ignore is None else np.asarray(ignore, dtype=bool)
    if flags.shape != regions.shape:
        raise ValueError(f"there are {len(labels)} labels but ignore has the shape {flags.shape}")
    return flags | regions
