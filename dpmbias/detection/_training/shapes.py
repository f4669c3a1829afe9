"""Choosing a mixture's components from the boxes of all datasets pooled."""

import numpy as np

from dpmbias.detection._feature_maps import FeatureMap
from dpmbias.detection._mixture import MAX_TEMPLATE_SIDE, Mixture, overhangs_for
from dpmbias.detection._settings import Settings

MIN_BOXES_PER_COMPONENT = 5
MIN_SIDE = 2  # cells
USUAL_AREA = 5000  # of a HOG template, in pixels
_LEAST_AREA_WITH_PARTS = 3000  # of a root, in pixels
_SMALLEST_CELLS = 20  # the least area of a HOG template
_NETWORK_CELLS = 20  # the area of a network's template, within the ring of context


def choose_mixture(
    sizes: np.ndarray, features: FeatureMap, settings: Settings, datasets: np.ndarray | None = None
) -> tuple[Mixture, np.ndarray]:
    """Shape a template for each of equal groups of the boxes, sorted by aspect ratio.

    `sizes` (n × 2) are their widths and heights at the working size, and `datasets` (n,) says whose
    they are. Templates are as small as any one dataset would have them. Also gives each box's
    group. Groups whose shapes come out equal are joined.
    """
    each = [sizes] if datasets is None else [sizes[datasets == d] for d in np.unique(datasets)]
    cells = min(_template_cells(its, features, settings) for its in each)
    thinnest = min(_thinnest_side(its, features, settings) for its in each)
    aspects = np.log(sizes[:, 1] / sizes[:, 0])
    count = int(np.clip(len(sizes) // MIN_BOXES_PER_COMPONENT, 1, settings.components))
    parts = np.array_split(np.argsort(aspects, kind="stable"), count)
    wanted = [_shape(np.median(aspects[part]), cells, thinnest) for part in parts]
    shapes = list(dict.fromkeys(wanted))
    groups = np.empty(len(sizes), np.int64)
    for part, shape in zip(parts, wanted, strict=True):
        groups[part] = shapes.index(shape)
    whole = np.minimum(np.array(shapes, np.int64) + 2 * features.context, MAX_TEMPLATE_SIDE)
    return Mixture(whole, overhangs_for(whole), features), groups


def _template_cells(sizes: np.ndarray, features: FeatureMap, settings: Settings) -> float:
    """The area in cells of a template for these boxes, without its ring of context."""
    cell_area = features.stride**2
    if settings.template_area is not None:
        return settings.template_area / cell_area
    if features.context:
        return _NETWORK_CELLS
    # Most boxes must be at least as large as the template, at the finest scale searched.
    usual = np.median(sizes.prod(axis=1)) / features.finest_cell**2
    cells = float(min(max(0.8 * usual, _SMALLEST_CELLS), USUAL_AREA / cell_area))
    if settings.parts:  # They hold the detail, so a root may shrink to reach 80% of the boxes.
        small = np.quantile(sizes.prod(axis=1), 0.2) / features.finest_cell**2
        cells = min(cells, max(float(small), _LEAST_AREA_WITH_PARTS / cell_area))
    return cells


def _thinnest_side(sizes: np.ndarray, features: FeatureMap, settings: Settings) -> int:
    """The fewest cells on a template's shorter side."""
    if settings.template_area is not None or features.context:
        return MIN_SIDE
    # A pyramid ends at five cells, so a thinner template would miss a large, long object.
    return min(5, int(0.8 * np.median(sizes.min(axis=1)) / features.stride))


def _shape(log_aspect: float, cells: float, thinnest: int) -> tuple[int, int]:
    """Rows and columns. The short side is rounded first, so that the ratio survives rounding."""
    ratio = float(np.exp(abs(log_aspect)))
    short = max(round((cells / ratio) ** 0.5), thinnest)
    short = max(min(short, int(MAX_TEMPLATE_SIDE / ratio)), MIN_SIDE)
    long = min(round(short * ratio), MAX_TEMPLATE_SIDE)
    return (long, short) if log_aspect > 0 else (short, long)
