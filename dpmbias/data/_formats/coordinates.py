"""The ways that formats give a box, as corners x0, y0, x1, y1."""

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


def around(xs: Iterable[object], ys: Iterable[object]) -> Corners:
    """The extent of a polygon's points."""
    x, y = list(map(number, xs)), list(map(number, ys))
    if not x or len(x) != len(y):
        raise ValueError("the shape has no points, or half of one")
    return min(x), min(y), max(x), max(y)
