"""Choosing a mixture's components from the boxes of all datasets pooled."""

import numpy as np

from dpmbias.detection._feature_map import HogMap
from dpmbias.detection._mixture import MAX_TEMPLATE_SIDE, Mixture
from dpmbias.detection._settings import Settings

MIN_BOXES_PER_COMPONENT = 5
MIN_SIDE = 2
_USUAL_AREA = 5000
_SMALLEST_CELLS = 20
_SMALL_BOX_CELLS = 60  # below this, a finer octave gains 0.1 AP over a smaller template
_OVERHANG = 0.33  # the share of a window that may lie outside the image, for truncated objects


def choose_mixture(boxes: np.ndarray, settings: Settings) -> tuple[Mixture, np.ndarray]:
    """Shape a template for each of equal groups of the boxes (n × 4), sorted by aspect ratio.

    Also gives each box's group. Groups whose shapes come out equal are joined.
    """
    cell_size, template_area = settings.cell_size, settings.template_area
    finer_octave = settings.finer_octave
    width, height = (boxes[:, 2:] - boxes[:, :2]).T
    aspects, areas = np.log(height / width), width * height
    smallest = _SMALLEST_CELLS * cell_size**2
    if finer_octave is None:
        small = min(_SMALL_BOX_CELLS * cell_size**2, template_area or _USUAL_AREA)
        finer_octave = bool(np.median(areas) < small) and cell_size % 2 == 0
    thinnest = MIN_SIDE
    if template_area is None:
        # A pyramid ends at five cells, so a thinner template would miss a large, long object.
        thinnest = min(5, int(0.8 * np.median(np.minimum(width, height)) / cell_size))
        # Most boxes must be at least as large as the template, at the finest scale searched.
        usual = np.median(areas) * (4 if finer_octave else 1)
        template_area = float(np.clip(0.8 * usual, min(smallest, _USUAL_AREA), _USUAL_AREA))

    count = int(np.clip(len(boxes) // MIN_BOXES_PER_COMPONENT, 1, settings.components))
    parts = np.array_split(np.argsort(aspects, kind="stable"), count)
    wanted = [
        _shape(np.median(aspects[part]), template_area / cell_size**2, thinnest) for part in parts
    ]
    shapes = list(dict.fromkeys(wanted))
    groups = np.empty(len(boxes), np.int64)
    for part, shape in zip(parts, wanted, strict=True):
        groups[part] = shapes.index(shape)
    sizes = np.array(shapes, np.int64)
    overhangs = 1 + (sizes * _OVERHANG).astype(np.int64)
    return Mixture(sizes, overhangs, HogMap(cell_size, finer_octave)), groups


def _shape(log_aspect: float, cells: float, thinnest: int) -> tuple[int, int]:
    """Rows and columns. The short side is rounded first, so that the ratio survives rounding."""
    ratio = float(np.exp(abs(log_aspect)))
    short = max(round((cells / ratio) ** 0.5), thinnest)
    short = max(min(short, int(MAX_TEMPLATE_SIDE / ratio)), MIN_SIDE)
    long = min(round(short * ratio), MAX_TEMPLATE_SIDE)
    return (long, short) if log_aspect > 0 else (short, long)
