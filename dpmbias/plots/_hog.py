"""HOG weights or features as strokes, which stay sharp in a PDF.

Each orientation is a stroke along the edge, at right angles to its gradient, as bright as the
positive weights of its three channels (two signed, one unsigned) are together.
"""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.colors import Colormap, LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.path import Path
from numpy.typing import ArrayLike

from dpmbias._errors import InputError
from dpmbias.plots._sheet import Slot
from dpmbias.plots._style import new_figure

SHADES = {
    sign: LinearSegmentedColormap.from_list(sign, ["#000000", *colours])
    for sign, colours in {
        "w": ["#969696", "#FFFFFF"],
        "+": ["#B87A00", "#FFE9A8"],
        "-": ["#2A82C4", "#D2F0FF"],
    }.items()
}
"""White for weights; amber and blue for the two signs of a bias."""

_ORIENTATIONS = 9
_LEVELS = 32  # of brightness
_STROKE = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * (0.045, 0.49)  # in cells
_FULL_BRIGHTNESS = 0.99  # the quantile, so that a few outliers don't dim the rest


def draw_hog(template: ArrayLike, *, ax: Axes | None = None) -> Figure:
    """Draw the positive weights of a HOG template, or an image's HOG features, on their own scale.

    Parameters
    ----------
    template : array_like of shape (rows, columns, 31 or 32)
        As from `hog` or `Detector.templates`. Negate it to see its negative weights.
    ax : Axes, optional
        Where to draw, one unit to a cell; by default in a new figure.

    Returns
    -------
    Figure
        The one that holds the drawing.

    Examples
    --------
    >>> figure = db.plots.draw_hog(db.hog(np.eye(64)))
    """
    cells = _checked(template)
    rows, columns = cells.shape[:2]
    if ax is None:
        inches = min(0.3, 10 / max(rows, columns))
        ax = new_figure(columns * inches + 0.1, rows * inches + 0.1).subplots()
    elif not isinstance(ax, Axes):
        raise InputError(f"ax must be one Matplotlib Axes, not {type(ax).__name__}")
    draw_strokes(ax, Slot(0, 0, columns, rows), cells, SHADES["w"])
    ax.set(xlim=(0, columns), ylim=(rows, 0), aspect="equal", xticks=[], yticks=[], frame_on=False)
    return ax.figure.figure  # That of a subfigure too.


def _checked(template: ArrayLike) -> np.ndarray:
    wanted = "a HOG template is one array of numbers, of the shape (rows, columns, 31 or 32)"
    try:
        cells = np.asarray(template, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(wanted) from error
    if cells.shape[2:] not in ((31,), (32,)) or not cells.size:
        raise InputError(f"{wanted}, not {cells.shape}")
    if not np.isfinite(cells).all():
        raise InputError("the template holds NaN or infinity")
    return cells


def _strengths(template: np.ndarray) -> np.ndarray:
    """Rows × columns × orientations: the positive weights of each one's three channels."""
    positive = np.maximum(template[..., : 3 * _ORIENTATIONS], 0)
    return positive.reshape(*template.shape[:2], 3, _ORIENTATIONS).sum(axis=2)


def full_strength(template: np.ndarray) -> float:
    """The strength of the strokes that are brightest on the template's own scale; 0 if none."""
    strength = _strengths(template)
    return float(np.quantile(strength[strength > 0], _FULL_BRIGHTNESS)) if strength.any() else 0.0


def draw_strokes(
    axes: Axes, slot: Slot, template: np.ndarray, shades: Colormap, full: float | None = None
) -> None:
    """Fill `slot` with black and then a path for each level of brightness, the brightest last.

    Templates that are given one `full` strength share a scale.
    """
    rows, columns = template.shape[:2]
    strength = _strengths(template)
    full = full or full_strength(template) or 1.0
    levels = np.rint(_LEVELS * np.minimum(strength / full, 1) ** 1.25)
    angles = np.pi * np.arange(_ORIENTATIONS) / _ORIENTATIONS
    rotations = np.array([[np.cos(angles), np.sin(angles)], [-np.sin(angles), np.cos(angles)]])
    strokes = _STROKE @ rotations.transpose(2, 0, 1)
    polygons = {0.0: np.sign(_STROKE)[None].clip(0) * (columns, rows)}
    for level in np.unique(levels[levels > 0]):
        y, x, orientation = np.nonzero(levels == level)
        polygons[level / _LEVELS] = strokes[orientation] + np.c_[x, y][:, None] + 0.5
    cell = slot.width / columns, slot.height / rows
    paths = [Path.make_compound_path_from_polys(p * cell + slot[:2]) for p in polygons.values()]
    drawing = PathCollection(paths, facecolors=shades(list(polygons)), linewidths=0, snap=False)
    axes.add_collection(drawing, autolim=False)
