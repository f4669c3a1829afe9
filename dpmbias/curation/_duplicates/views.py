"""The small grey square on which an image is compared with others.

Every image is squeezed into a square, as many exports are, so that stretching changes nothing.
"""

from typing import NamedTuple

import cv2
import numpy as np

SIDE = 96  # pixels

_FLAT = 6  # grey levels by which a painted border may vary
_LEAST_DARK_RIM = 0.08  # share of the rim that a dark fill takes
_LEAST_RIM = 0.5  # share of the rim that a fill of another grey takes
_LEAST_BAR = 0.04  # share of the image's side, for each bar of a letterbox
_LEAST_CONTENT = 0.35  # share of the image that is left inside bars or filled corners


class View(NamedTuple):
    """An image as a grey square.

    `content` is 0 in the corners that a rotation filled in, and 1 elsewhere. `window` (3, 3) maps
    the view's unit square into the image's: the bars of a letterbox are left out.
    """

    grey: np.ndarray
    content: np.ndarray
    window: np.ndarray


def view_of(image: np.ndarray, side: int = SIDE) -> View:
    """The view of a grey or RGB image."""
    grey = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    height, width = grey.shape
    top, left = _bar(grey), _bar(grey.T)
    inner = grey[top : height - top, left : width - left]
    window = np.array([[inner.shape[1], 0, left], [0, inner.shape[0], top], [0, 0, 1]])
    method = cv2.INTER_AREA if max(inner.shape) > side else cv2.INTER_LINEAR
    square = cv2.resize(inner, (side, side), interpolation=method)
    return View(square, _content(square), window / [[width], [height], [1]])


def to_pixels(side: int) -> np.ndarray:
    """The map (3, 3) from the unit square to OpenCV's coordinates, which count from a centre."""
    return np.array([[side, 0, -0.5], [0, side, -0.5], [0, 0, 1]])


def _bar(grey: np.ndarray) -> int:
    """The height in pixels of two equal plain bars at the top and bottom, or 0."""
    level = int(grey[0, 0])
    if np.ptp(grey[[0, -1]]) > 2 * _FLAT:
        return 0
    is_picture = np.abs(grey.astype(np.int16) - level).mean(axis=1) > _FLAT / 2
    top, bottom = int(is_picture.argmax()), int(is_picture[::-1].argmax())
    if abs(top - bottom) > 2 or not _LEAST_BAR < top / len(grey) < (1 - _LEAST_CONTENT) / 2:
        return 0
    return max(top, bottom)


def _content(grey: np.ndarray) -> np.ndarray:
    """The convex hull of what is left without a plain grey that runs along the rim."""
    smooth = cv2.medianBlur(grey, 3)
    rim = np.concatenate([smooth[0], smooth[-1], smooth[:, 0], smooth[:, -1]])
    counts = np.convolve(np.bincount(rim, minlength=256), np.ones(_FLAT + 1), "same") / len(rim)
    # Black stays the darkest grey of an image, however much that is brightened.
    darkest = int(smooth.min())
    level = darkest + int(counts[darkest : darkest + 2 * _FLAT].argmax())
    if counts[level] < _LEAST_DARK_RIM:
        level = int(counts.argmax())
        if counts[level] < _LEAST_RIM:
            return np.ones_like(grey)
    tolerance = min(2 * _FLAT, 2 + cv2.meanStdDev(smooth)[1].item() / 4)
    rest = np.abs(smooth.astype(np.int16) - level) > tolerance
    solid = cv2.medianBlur(rest.view(np.uint8), 5)
    outlines, _ = cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    hull = np.zeros_like(grey)
    if outlines:
        cv2.fillConvexPoly(hull, cv2.convexHull(np.concatenate(outlines)), (1,))
    return hull if hull.mean() >= _LEAST_CONTENT else np.ones_like(grey)
