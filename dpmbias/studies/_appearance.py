"""Pictures of a class, whole or cropped to the object, and two plain descriptions of them."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from dpmbias.data._sample import Sample
from dpmbias.features._hog.hog import hog

DESCRIPTIONS = ("hog", "colour")
_SIDE = 80
_COLOUR_LEVELS = 6


class Picture(NamedTuple):
    """An image of the dataset `source`, or the part of it in `box`."""

    source: str
    sample: Sample
    box: np.ndarray | None = None

    def read(self) -> np.ndarray:
        image = self.sample.read()
        return image if self.box is None else crop(image, self.box)


def crop(image: np.ndarray, box: np.ndarray) -> np.ndarray:
    """The part of the image in `box`: at least one pixel, wherever the box lies."""
    limit = np.array(image.shape[1::-1])
    low = np.clip(np.floor(box[:2]), 0, limit - 1).astype(int)
    high = np.clip(np.ceil(box[2:]), low + 1, limit).astype(int)
    return image[low[1] : high[1], low[0] : high[0]]


def describe(image: np.ndarray, kind: str) -> np.ndarray:
    """A vector for an RGB image, stretched to a square so that its size gives nothing away.

    "hog" is shape without colour, and "colour" the root of a histogram, without shape.
    """
    square = np.asarray(Image.fromarray(image).resize((_SIDE, _SIDE), Image.Resampling.BILINEAR))
    if kind == "hog":
        return hog(square).ravel()
    levels = square.reshape(-1, 3).astype(np.int64) * _COLOUR_LEVELS // 256
    counts = np.bincount(levels @ _COLOUR_LEVELS ** np.arange(3), minlength=_COLOUR_LEVELS**3)
    return np.sqrt(counts / counts.sum(), dtype=np.float32)
