"""Choosing a mixture's components from the boxes of all datasets pooled."""

import numpy as np

from dpmbias.detection._feature_maps import FeatureMap
from dpmbias.detection._mixture import MAX_TEMPLATE_SIDE, Mixture, overhangs_for
from dpmbias.detection._settings import Settings

MIN_BOXES_PER_COMPONENT = 5
MIN_SIDE = 2  # cells
USUAL_AREA = 5000  # of a HOG template, in pixels
_LEAST_AREA_WITH_PARTS = 3000
_SMALLEST_CELLS = 20
_NETWORK_CELLS = 20  # within the ring of context


def choose_mixture(
    sizes: np.ndarray, features: FeatureMap, settings: Settings
) -> tuple[Mixture, np.ndarray]:
    """Shape a template for each of equal groups of the boxes, sorted by aspect ratio.

    `sizes` (n × 2) are their widths and heights at the working size. Also gives each box's group.
    Groups whose shapes come out equal are joined.
    """
    aspects, cell_area = np.log(sizes[:, 1] / sizes[:, 0]), features.stride**2
    thinnest = MIN_SIDE
    if settings.template_area is not None:
        cells = settings.template_area / cell_area
    elif features.context:
        cells = _NETWORK_CELLS
    else:
        # A pyramid ends at five cells, so a thinner template would miss a large, long object.
        thinnest = min(5, int(0.8 * np.median(sizes.min(axis=1)) / features.stride))
        # Most boxes must be at least as large as the template, at the finest scale searched.
        usual = np.median(sizes.prod(axis=1)) / features.finest_cell**2
        cells = float(min(max(0.8 * usual, _SMALLEST_CELLS), USUAL_AREA / cell_area))
        if settings.parts:  # They hold the detail, so a root may shrink to reach 80% of the boxes.
            small = np.quantile(sizes.prod(axis=1), 0.2) / features.finest_cell**2
            cells = min(cells, max(float(small), _LEAST_AREA_WITH_PARTS / cell_area))

    count = int(np.clip(len(sizes) // MIN_BOXES_PER_COMPONENT, 1, settings.components))
    parts = np.array_split(np.argsort(aspects, kind="stable"), count)
    wanted = [_shape(np.median(aspects[part]), cells, thinnest) for part in parts]
    shapes = list(dict.fromkeys(wanted))
    groups = np.empty(len(sizes), np.int64)
    for part, shape in zip(parts, wanted, strict=True):
        groups[part] = shapes.index(shape)
    whole = np.minimum(np.array(shapes, np.int64) + 2 * features.context, MAX_TEMPLATE_SIDE)
    return Mixture(whole, overhangs_for(whole), features), groups


def _shape(log_aspect: float, cells: float, thinnest: int) -> tuple[int, int]:
    """Rows and columns. The short side is rounded first, so that the ratio survives rounding."""
    ratio = float(np.exp(abs(log_aspect)))
    short = max(round((cells / ratio) ** 0.5), thinnest)
    short = max(min(short, int(MAX_TEMPLATE_SIDE / ratio)), MIN_SIDE)
    long = min(round(short * ratio), MAX_TEMPLATE_SIDE)
    return (long, short) if log_aspect > 0 else (short, long)
