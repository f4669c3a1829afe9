"""The ways that formats give a box, as corners x0, y0, x1, y1."""

import math
from collections.abc import Iterable

from dpmbias.data._parsers import number

Corners = tuple[float, float, float, float]

# What reading a box's values raises when they are missing or no numbers.
BAD_VALUES = (ValueError, TypeError, LookupError)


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


def rotated(box: Corners, degrees: object) -> Corners:
    """The extent of a box that is rotated about its centre."""
    if not degrees or not number(degrees):
        return box
    (x0, y0, x1, y1), (cos, sin) = box, _cos_and_sin(degrees)
    w, h = x1 - x0, y1 - y0
    return from_centre((x0 + w / 2, y0 + h / 2, w * cos + h * sin, w * sin + h * cos))


def from_ellipse(values: Iterable[object], degrees: object) -> Corners:
    """From the centre and the two radii, rotated about the centre."""
    (x, y, a, b), (cos, sin) = corners(values), _cos_and_sin(degrees)
    return from_centre((x, y, 2 * math.hypot(a * cos, b * sin), 2 * math.hypot(a * sin, b * cos)))


def _cos_and_sin(degrees: object) -> tuple[float, float]:
    """Without their signs, and exact at right angles."""
    angle = math.radians(number(degrees))
    return round(abs(math.cos(angle)), 12), round(abs(math.sin(angle)), 12)


def around(xs: Iterable[object], ys: Iterable[object]) -> Corners:
    """The extent of a polygon's points."""
    x, y = list(map(number, xs)), list(map(number, ys))
    if not x or len(x) != len(y):
        raise ValueError("the shape has no points, or half of one")
    return min(x), min(y), max(x), max(y)
