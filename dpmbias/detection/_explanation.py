"""From one detection back to the cells of its window."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dpmbias._errors import InputError
from dpmbias.data import Detections
from dpmbias.detection._feature_maps.image import LazyImage
from dpmbias.detection._image_pass import run_on_image
from dpmbias.detection._inference import ClassSearch
from dpmbias.detection._parts import displacement_terms
from dpmbias.features import COMPONENT, CORNER, LEVEL, Pyramid, mirror_hog


@dataclass(frozen=True, eq=False)
class Explanation:
    """A detection's score, split over the cells of its window: `cells.sum() + intercept`.

    Attributes
    ----------
    window : ndarray of shape (4,)
        x0, y0, x1, y1 of the cells, before box regression. It may reach outside the image.
    cells : ndarray of shape (rows, columns)
        Each cell's share, as the window lies in the image. With parts, the cells are half as
        large, and also hold each part's shares less its cost.
    intercept : float
        The share that belongs to no cell, with what the refinement of the box added.
    """

    window: np.ndarray
    cells: np.ndarray
    intercept: float

    @property
    def score(self) -> float:
        return float(self.cells.sum() + self.intercept)


def explain(searches: Sequence[ClassSearch], image: Any, found: Detections) -> list[Explanation]:
    """Explain each detection by the search of its class, on one pyramid."""
    by_label, requests = {search.label: search for search in searches}, []
    bonuses = found.column("bonus")
    try:
        for k, min_size in enumerate(found.column("min_size")):
            search = by_label[found.labels[k] or searches[0].label]
            location = found.data["locations"][k]
            finer = [0, search.interval] if search.mixture.parts else [0]
            use = partial(_explain, search, location, found.parts[k], bonuses[k] or 0)
            requests.append(search.pyramid_request(use, min_size, location[LEVEL] - finer))
        return run_on_image(LazyImage.of(image), requests)
    except InputError:
        raise
    except (LookupError, ValueError) as error:
        raise InputError("these detections are not this model's, on this image") from error


def _explain(
    search: ClassSearch,
    location: np.ndarray,
    parts: np.ndarray,
    bonus: float,
    _: LazyImage,
    pyramid: Pyramid,
) -> Explanation:
    """The shares of the reported score: the raw ones and the refinement's bonus, rescaled."""
    raw, factor, term = _raw_shares(search, location, parts, pyramid), 1.0, 0.0
    if search.calibration:
        factor, term = (float(each[location[COMPONENT]]) for each in search.calibration.rescaling)
    weight = search.window_weight
    intercept = factor * (weight * raw.intercept + bonus) + term
    return Explanation(raw.window, factor * weight * raw.cells, float(intercept))


def _raw_shares(
    search: ClassSearch, location: np.ndarray, parts: np.ndarray, pyramid: Pyramid
) -> Explanation:
    level, _row, _column, component, mirrored = location.tolist()
    star, mirror = search.mixture.stars(search.vector)[component], search.features.mirror
    root = mirror(star.root) if mirrored and mirror else star.root
    top, left = location[CORNER] + pyramid.padding
    cells = (pyramid[level][top : top + len(root), left : left + root.shape[1]] * root).sum(axis=2)
    cell = pyramid.cell_size / pyramid.scales[level]
    window = search.mixture.windows(location[None], pyramid.scales)[0]
    window += search.features.context * cell * np.array([-1, -1, 1, 1])
    if not search.mixture.parts:
        return Explanation(window, cells, float(star.intercept))

    corners = np.rint((parts[:, :2] - window[:2]) / (cell / 2)).astype(int)[:, ::-1]
    terms = displacement_terms((corners - star.anchors[mirrored])[None], np.array([mirrored]))
    costs = (terms[0, :, :4] * star.costs).sum(axis=1)
    cells = np.kron(cells, np.full((2, 2), 0.25))
    top, left = 2 * location[CORNER] + 1 + pyramid.padding
    for corner, part, cost in zip(corners, star.parts, costs, strict=True):
        rows, columns = np.indices(part.shape[:2]) + corner[:, None, None]
        features = pyramid[level - search.interval][top + rows, left + columns]
        shares = (features * (mirror_hog(part) if mirrored else part)).sum(axis=2)
        # A part's cell that lies outside the window gives its share to the nearest inside.
        nearest = rows.clip(0, len(cells) - 1), columns.clip(0, cells.shape[1] - 1)
        np.add.at(cells, nearest, shares - cost / shares.size)
    offset = star.finest_offset if level < 2 * search.interval else 0
    return Explanation(window, cells, float(star.intercept + offset))
