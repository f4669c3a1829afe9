"""Images in the layout that the HOG kernels read: channels × rows × (columns + slack)."""

import math

import numpy as np
from numpy.typing import ArrayLike

from dpmbias._errors import InputError
from dpmbias.features._hog import _hog
from dpmbias.features._simd import path_index

MAX_SIDE = 1 << 24


def to_planes(image: ArrayLike, *, keep_fractions: bool = False) -> np.ndarray:
    """Planes of a grey or RGB array, as uint8 or, if asked and needed, float32 in 0..255."""
    pixels = _checked(image)
    if pixels.dtype != np.uint8:
        pixels = _on_byte_scale(pixels)
        if not keep_fractions:
            pixels = np.rint(pixels.clip(0, 255)).astype(np.uint8)
    height, width, channels = pixels.shape
    if pixels.dtype == np.uint8 and channels == 3:
        planes = _empty(3, height, width)
        _hog.split(path_index(), np.ascontiguousarray(pixels), planes)
    else:
        planes = np.zeros((channels, height, width + _hog.SLACK), pixels.dtype)
        planes[:, :, :width] = pixels.transpose(2, 0, 1)
    return planes


def size_of(planes: np.ndarray) -> tuple[int, int]:
    """Height and width in pixels."""
    return planes.shape[1], planes.shape[2] - _hog.SLACK


class PlanarImage:
    """An image's planes and `size` (width, height), from which boxes are cut at any size."""

    def __init__(self, pixels: ArrayLike) -> None:
        self.planes = to_planes(pixels)
        self.size = size_of(self.planes)[::-1]
        self._octaves = [self.planes]

    def warp(self, box: ArrayLike, height: int, width: int) -> np.ndarray:
        """Planes that show `box` (x0, y0, x1, y1), without aliasing. Borders are replicated."""
        left, top, right, bottom = np.asarray(box, float).tolist()
        place = [left, top, (right - left) / width, (bottom - top) / height]
        if not (all(map(math.isfinite, place)) and min(place[2:]) > 0):
            raise InputError(f"the box {box!r} has no area")
        octave = 0
        while max(place[2:]) > 2:
            place, octave = [value / 2 for value in place], octave + 1
            if octave == len(self._octaves):
                self._octaves.append(_halve(self._octaves[-1]))
        out = _empty(len(self._octaves[0]), height, width)
        _hog.resize(path_index(), self._octaves[octave], *place, out)  # type: ignore[call-arg]
        return out


def _halve(planes: np.ndarray) -> np.ndarray:
    height, width = size_of(planes)
    out = _empty(len(planes), (height + 1) // 2, (width + 1) // 2)
    _hog.resize(path_index(), planes, 0, 0, 2, 2, out)
    return out


def _empty(channels: int, height: int, width: int) -> np.ndarray:
    return np.empty((channels, height, width + _hog.SLACK), np.uint8)


def _checked(image: ArrayLike) -> np.ndarray:
    pixels = np.asarray(image)
    if pixels.dtype.kind not in "buif":
        raise InputError(f"an image must be an array of numbers, not {type(image).__name__}")
    if pixels.ndim == 2:
        pixels = pixels[:, :, None]
    if pixels.ndim != 3 or pixels.shape[2] not in (1, 3):
        raise InputError(
            f"an image must be rows × columns (grey) or rows × columns × 3 (RGB), "
            f"not of shape {pixels.shape}"
        )
    if pixels.size == 0 or max(pixels.shape) > MAX_SIDE:
        raise InputError(f"an image's sides must be 1 to {MAX_SIDE} pixels, not {pixels.shape[:2]}")
    return pixels


def _on_byte_scale(pixels: np.ndarray) -> np.ndarray:
    """16-bit images, and floats within 0..1, are stretched to 0..255."""
    low, high = float(pixels.min()), float(pixels.max())
    if pixels.dtype.kind == "u" and pixels.dtype.itemsize == 2 and high > 255:
        return pixels.astype(np.float32) / 257
    if not (low > -1 and high < 256):
        raise InputError(f"pixels must lie in 0..255 or 0..1, but these run from {low} to {high}")
    if pixels.dtype.kind in "bf" and high < 1.01:
        return (pixels.astype(np.float64) * 255).astype(np.float32)
    return pixels.astype(np.float32)
