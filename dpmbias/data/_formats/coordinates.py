"""The ways that formats give a box, as corners x0, y0, x1, y1, and an outline, as points."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from dpmbias.data._parsers import number

Corners = tuple[float, float, float, float]

# What reading a box's values raises when they are missing or no numbers.
BAD_VALUES = (ValueError, TypeError, LookupError, OverflowError)

_ELLIPSE_VERTICES = 48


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


def points(values: Any, *, width: int = 2) -> np.ndarray:
    """An array (k, `width`) from a list of points, or from their numbers one after another."""
    try:
        array = np.array(values, np.float64)
    except ValueError:  # Numbers as a spreadsheet writes them, or no numbers.
        array = np.vectorize(number, otypes=[float])(np.array(values, object))
    if not array.size or array.size % width or array.shape[1:] not in ((), (width,)):
        raise ValueError("the shape has no points, or half of one")
    if not math.isfinite(array.sum()):
        raise ValueError("a point is not a finite number")
    array.resize(array.size // width, width, refcheck=False)
    return array


def extent(outline: np.ndarray) -> Corners:
    xs, ys = outline.T.tolist()
    return min(xs), min(ys), max(xs), max(ys)


def rotated_box(
    box: Corners, degrees: object, pivot: tuple[float, float] | None = None
) -> np.ndarray:
    """The corners (4, 2) of a box that is rotated clockwise, by default about its centre."""
    x0, y0, x1, y1 = box
    pivot = pivot or ((x0 + x1) / 2, (y0 + y1) / 2)
    return _rotated(np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1)]) - pivot, degrees) + pivot


def ellipse(values: Iterable[object], degrees: object) -> tuple[Corners, np.ndarray]:
    """The extent and the outline, from the centre and two radii, rotated about the centre."""
    x, y, a, b = corners(values)
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_VERTICES, endpoint=False)
    outline = _rotated(np.column_stack([a * np.cos(angles), b * np.sin(angles)]), degrees)
    width, height = 2 * np.hypot(*_rotated(np.diag([a, b]), degrees))
    return from_centre((x, y, width, height)), outline + np.array([x, y])


def _rotated(offsets: np.ndarray, degrees: object) -> np.ndarray:
    """Exact at right angles."""
    angle = math.radians(number(degrees))
    cos, sin = round(math.cos(angle), 12), round(math.sin(angle), 12)
    return offsets @ np.array([(cos, sin), (-sin, cos)])
