"""One image and what is known to be in it."""

import copy
import hashlib
import io
import logging
import os
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from math import inf
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dpmbias._errors import InputError
from dpmbias.data._classes import CheckedClasses, ClassSpec, is_dont_care
from dpmbias.data._images.decode import Pixels, as_rgb, decode_image, decode_reduced_grey
from dpmbias.data._images.header import Header, read_content, read_header

_log = logging.getLogger(__name__)


class Sample:
    """An image file, or an array, with its boxes. A file's pixels are read only on request.

    Parameters
    ----------
    image : a file, which becomes the attribute `path`, or an array. The rest are attributes too.
    name : identifies the sample within its dataset.
    boxes : (n, 4) floats x0, y0, x1, y1; 0-based, with x1 and y1 exclusive.
    labels : n labels as written, None for a box without one. An image from a class folder has
        one label and no box.
    ignore : one bool per label: difficult, crowd and don't-care regions.
    """

    def __init__(
        self,
        image: Any,
        boxes: ArrayLike | None = None,
        labels: str | Sequence[str | None] | None = None,
        *,
        ignore: ArrayLike | None = None,
        name: str | None = None,
    ) -> None:
        is_file = isinstance(image, str | os.PathLike)
        self.path = Path(image) if is_file else None
        self._pixels = None if is_file else as_rgb(image)
        self.name = name or (self.path.name if self.path else "array")
        try:
            self.boxes = _as_boxes(boxes)
            self.labels = _as_labels(labels, len(self.boxes), whole_image=boxes is None)
            self.ignore = _as_ignore(ignore, self.labels)
        except (TypeError, ValueError) as error:
            raise InputError(f"{self.name}: {error}") from error

    # What a reader may add: the header it read, how the boxes relate to the EXIF orientation,
    # the conventions of its labels, which boxes are crowds, the labels of objects with no box,
    # the classes that the image was searched for, if not all, and its id in a COCO file.
    _header: Header | None = None
    upright = True
    dialect: str | None = None
    _crowds: frozenset[int] = frozenset()
    _unboxed: frozenset[str | None] = frozenset()
    _checked: CheckedClasses | None = None
    id: str | None = None
    _key: str | None = None
    _reported = False

    def __repr__(self) -> str:
        return f"<Sample {self.name!r}: {len(self.boxes)} boxes>"

    @property
    def size(self) -> tuple[int, int]:
        """Width and height of the array that `read` gives."""
        if self._pixels is not None:
            return self._pixels.shape[1], self._pixels.shape[0]
        return self.header.size(upright=self.upright)

    @property
    def header(self) -> Header:
        """The header of the sample's image file, which is read once."""
        self._header = self._header or read_header(str(self.path))
        return self._header

    @property
    def key(self) -> str:
        """A digest of the image's file name and content, which survives moving the dataset."""
        if self._key is None:
            try:
                content = (
                    read_content(str(self.path)) if self._pixels is None else self._pixels.data
                )
            except InputError:
                content = os.fsencode(str(self.path))
            self._key = self._digest(content)
        return self._key

    def _digest(self, content: bytes | memoryview) -> str:
        name = self.path.name if self.path else str(self.size)
        digest = hashlib.sha1(os.fsencode(f"{name}/{self.upright}/"), usedforsecurity=False)
        digest.update(content)
        return digest.hexdigest()[:20]

    def read(self) -> Pixels:
        """The image as uint8 (height, width, 3) RGB, turned as the boxes expect."""
        return self._read_file(None) if self._pixels is None else self._pixels

    def _read_file(self, room: Pixels | None) -> Pixels:
        content = read_content(path := str(self.path))
        self._key = self._key or self._digest(content)
        may_turn = self._header is None or self._header.orientation != 1
        return decode_image(content, path, upright=self.upright and may_turn, room=room)

    def read_or_skip(self) -> Pixels | None:
        """As `read`, but an unreadable file gives None and, the first time, a warning."""
        try:
            return self.read()
        except InputError as error:
            if not self._reported:
                self._reported = True
                _log.warning("skipped %s", error)
            return None

    def objects(self, words: ClassSpec | str) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """The class's boxes (m, 4) with the regions that may hide it, and which to ignore (m,)."""
        found = self._find(words) if len(self.boxes) else {}
        boxes = self._with_unboxed(list(found), words)
        return boxes, np.array([*found.values(), True][: len(boxes)], dtype=bool)

    def regions(self, words: ClassSpec | str) -> NDArray[np.float64]:
        """Those of the ignored `objects` (k, 4) that may hold many: crowds and don't-care areas."""
        found = self._find(words) if len(self.boxes) else {}
        chosen = [i for i in found if i in self._crowds or is_dont_care(self.labels[i])]
        return self._with_unboxed(chosen, words)

    def _with_unboxed(self, chosen: list[int], words: ClassSpec | str) -> NDArray[np.float64]:
        """These boxes, and a region around the whole image if the class may be anywhere in it."""
        if not self._may_hide(words):
            return self.boxes.take(chosen, axis=0) if chosen else np.empty((0, 4))
        # Far larger than the image, so that no detection overlaps it more than a true box.
        width, height = self.size
        return np.vstack([self.boxes[chosen], (-width, -height, 2 * width, 2 * height)])

    def _may_hide(self, words: ClassSpec | str) -> bool:
        if self._checked and not self._checked.covers(ClassSpec.parse(words)):
            return True
        return any(
            bears_on(label, dialect=self.dialect)
            for label in self._unboxed
            for bears_on in (ClassSpec.parse(words).matches, ClassSpec.parse(words).may_cover)
        )

    def has(self, words: ClassSpec | str) -> bool | None:
        """Whether the class is in the image.

        None if it has only ignored or unboxed instances, or was not searched for the class.
        """
        found = self._find(words)
        if not all(found.values()):
            return True
        return None if found or self._may_hide(words) else False

    def _label_key(self) -> Hashable:
        """Everything that `has` depends on."""
        return self.labels, self.ignore.tobytes(), self.dialect, self._unboxed, self._checked

    def _find(self, words: ClassSpec | str) -> dict[int, bool]:
        """Whether to ignore each label that bears on the class, by its position."""
        words, found = ClassSpec.parse(words), {}
        for index, label in enumerate(self.labels):
            if words.matches(label, dialect=self.dialect):
                found[index] = bool(self.ignore[index])
            elif words.may_cover(label, dialect=self.dialect):
                found[index] = True
        return found


def image_ids(samples: Iterable[Sample]) -> NDArray[np.uint64]:
    """Each sample's key as a number, by which a model knows the images it trained on."""
    return np.array([int(sample.key[:16], 16) for sample in samples], np.uint64)


def _as_boxes(boxes: ArrayLike | None) -> NDArray[np.float64]:
    array = np.array(() if boxes is None else boxes, dtype=np.float64, ndmin=2)
    if not array.size:
        return array.reshape(0, 4)
    if array.ndim != 2 or array.shape[1] != 4:
        raise ValueError(f"boxes must have the shape (n, 4), not {array.shape}")
    # On the few boxes of one image, plain Python is quicker than NumPy's reductions.
    if not all(-inf < x0 < x1 < inf and -inf < y0 < y1 < inf for x0, y0, x1, y1 in array.tolist()):
        raise ValueError("boxes must be finite x0, y0, x1, y1, with x0 < x1 and y0 < y1")
    return array


def _as_labels(labels: Any, count: int, *, whole_image: bool) -> tuple[str | None, ...]:
    if labels is None:
        return (None,) * count
    if isinstance(labels, str | int | float | np.generic):
        return (str(labels),) * (1 if whole_image else count)
    if not whole_image and len(labels) != count:
        raise ValueError(f"there are {count} boxes but {len(labels)} labels")
    return tuple(None if label is None else str(label) for label in labels)


def _as_ignore(ignore: ArrayLike | None, labels: tuple[str | None, ...]) -> NDArray[np.bool_]:
    regions = np.array([is_dont_care(label) for label in labels], dtype=bool)
    if ignore is None:
        return regions
    flags = np.asarray(ignore, dtype=bool)
    if flags.shape != regions.shape:
        raise ValueError(f"there are {len(labels)} labels but ignore has the shape {flags.shape}")
    return flags | regions


class ResizedSample(Sample):
    """A stand-in for the `original`, `scale` times its size, held in memory as a JPEG."""

    def __init__(self, original: Sample, pixels: Pixels, scale: float) -> None:
        from PIL import Image

        vars(self).update(vars(original), _pixels=None, _key=f"{original.key}@{scale:.4f}")
        self.original, self.scale, self.boxes = original, scale, original.boxes * scale
        self._size = max(1, round(pixels.shape[1] * scale)), max(1, round(pixels.shape[0] * scale))
        file = io.BytesIO()
        small = Image.fromarray(pixels).resize(self._size, Image.Resampling.HAMMING, reducing_gap=2)
        small.save(file, "JPEG", quality=92)
        self._content = file.getvalue()

    @property
    def size(self) -> tuple[int, int]:
        return self._size

    def read(self) -> Pixels:
        return decode_image(self._content, self.name, upright=False)


def relabelled(
    sample: Sample, name: str, boxes: ArrayLike, labels: list[str], origins: Sequence[int | None]
) -> Sample:
    """The same image with other boxes. Each has the flags of the old box at its origin, if any."""
    new = copy.copy(sample)
    new.name, new.boxes, new.labels = name, _as_boxes(boxes), tuple(labels)
    new.ignore = np.array([at is not None and sample.ignore[at] for at in origins], bool)
    new._crowds = frozenset(index for index, at in enumerate(origins) if at in sample._crowds)
    return new


def _is_file(sample: Sample) -> bool:
    """Whether `read` gives the file's own pixels, which a subclass's may not."""
    return sample._pixels is None and type(sample) is Sample


def read_into(sample: Sample, room: Pixels) -> Pixels:
    """As `Sample.read`, but a JPEG file is decoded into the first bytes of `room`, if it fits."""
    return sample._read_file(room) if _is_file(sample) else sample.read()


def read_preview(sample: Sample, least_area: int) -> tuple[Pixels, bytes] | None:
    """The image, perhaps grey and reduced, and a digest of its bytes; None if unreadable."""
    if _is_file(sample):
        with suppress(InputError):
            content = read_content(str(sample.path))
            is_turned = sample.upright and sample.header.orientation != 1
            if not is_turned and (grey := decode_reduced_grey(content, least_area)) is not None:
                return grey, hashlib.sha1(content, usedforsecurity=False).digest()
    pixels = sample.read_or_skip()
    return None if pixels is None else (pixels, pixel_digest(pixels))


def pixel_digest(pixels: Pixels) -> bytes:
    digest = hashlib.sha1(repr(pixels.shape).encode(), usedforsecurity=False)
    digest.update(np.ascontiguousarray(pixels).data)
    return digest.digest()


def may_have_regions(sample: Sample) -> bool:
    """A quick test: if not, `regions` is empty for every class."""
    return bool(sample._unboxed or sample._checked or sample.ignore.any())


def original(sample: Sample) -> Sample:
    return sample.original if isinstance(sample, ResizedSample) else sample


def original_box(sample: Sample, box: np.ndarray) -> np.ndarray:
    return box / sample.scale if isinstance(sample, ResizedSample) else box


def file_digest(sample: Sample) -> tuple[str, bool] | None:
    """What decides a file's pixels: its SHA-256, and whether it is turned. None if unreadable."""
    try:
        return hashlib.sha256(read_content(str(sample.path))).hexdigest(), sample.upright
    except InputError:
        return None
