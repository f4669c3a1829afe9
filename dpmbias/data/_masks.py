"""Masks as COCO's run lengths, which are decoded only to be moved or outlined."""

from array import array
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from dpmbias.data._images.header import MAX_PIXELS

_FIRST_CHARACTER = 48  # COCO writes each six bits as a character from "0" on.
_OUTLINE_TOLERANCE = 0.3  # pixels


class Mask(NamedTuple):
    """Runs of background and object by turns, down each column of an image of this size.

    `counts` are the runs' lengths, or the text into which pycocotools compresses them.
    """

    counts: str | Sequence[int]
    width: int
    height: int

    @classmethod
    def from_coco(cls, rle: dict[str, Any]) -> Self:
        """From COCO's "counts" and "size". A damaged one raises `ValueError` or `TypeError`."""
        height, width = map(int, rle["size"])
        counts = rle["counts"]
        if not isinstance(counts, str):
            try:
                counts = array("i", counts)
            except TypeError:  # They are floats, or texts.
                counts = array("i", list(map(int, counts)))
        mask = cls(counts, width, height)
        runs = np.asarray(mask.runs())
        if min(width, height) <= 0 or width * height > MAX_PIXELS:
            raise ValueError(f"a mask of {width}x{height} pixels")
        if runs.sum() != width * height or runs.min() < 0 or runs.max() > MAX_PIXELS:
            raise ValueError("a mask's runs don't add up to its size")
        return mask

    @classmethod
    def from_pixels(cls, pixels: np.ndarray, left: int = 0, top: int = 0) -> Self:
        """From a boolean array, whose first pixel is at `left`, `top` of the image."""
        if pixels.ndim != 2:
            raise ValueError(f"a mask must have the shape (height, width), not {pixels.shape}")
        width, height = left + pixels.shape[1], top + pixels.shape[0]
        if width * height > MAX_PIXELS:
            raise ValueError(f"a mask of {width}x{height} pixels")
        flat = np.pad(pixels.astype(bool), ((top, 0), (left, 0))).ravel(order="F")
        changes = np.flatnonzero(np.diff(flat, prepend=False))
        runs = np.diff(changes, prepend=0, append=flat.size)
        return cls(array("i", runs.tolist()), width, height)

    def runs(self) -> Sequence[int]:
        return _decompressed(self.counts) if isinstance(self.counts, str) else self.counts

    def pixels(self) -> np.ndarray:
        """A boolean array of shape (height, width)."""
        runs = self.runs()
        return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(self.width, self.height).T

    def area(self) -> int:
        return sum(self.runs()[1::2])

    def extent(self) -> tuple[float, float, float, float]:
        pixels = self.pixels()
        columns, rows = np.flatnonzero(pixels.any(axis=0)), np.flatnonzero(pixels.any(axis=1))
        if not len(rows):
            raise ValueError("the mask is empty")
        return float(columns[0]), float(rows[0]), columns[-1] + 1.0, rows[-1] + 1.0

    def outlines(self) -> list[np.ndarray]:
        """The polygon (k, 2) of each piece, and of each hole."""
        from skimage.measure import approximate_polygon, find_contours

        if not self.area():
            return []
        x0, y0, x1, y1 = map(int, self.extent())
        contours = find_contours(np.pad(self.pixels()[y0:y1, x0:x1], 1), 0.5)
        origin = np.array([x0, y0]) - 0.5  # A pixel's centre, less the padding.
        return [approximate_polygon(it, _OUTLINE_TOLERANCE)[:-1, ::-1] + origin for it in contours]

    def transformed(self, affine: np.ndarray, size: tuple[int, int]) -> Self:
        """In an image of `size`, to whose coordinates `affine` (3, 3) takes this one's."""
        from PIL import Image

        image, back = Image.fromarray(self.pixels()), np.linalg.inv(affine)[:2].ravel().tolist()
        return self.from_pixels(np.asarray(image.transform(size, Image.Transform.AFFINE, back)))


def _decompressed(text: str) -> list[int]:
    """Five bits a character, lowest first. From the fourth on, runs are given as differences."""
    runs: list[int] = []
    value = shift = 0
    for character in text.encode("ascii"):
        bits = character - _FIRST_CHARACTER
        value |= (bits & 0x1F) << shift
        shift += 5
        if shift > 64:
            raise ValueError("a mask's runs are damaged")
        if not bits & 0x20:
            if bits & 0x10:
                value -= 1 << shift
            runs.append(value + runs[-2] if len(runs) > 2 else value)
            value = shift = 0
    return runs
