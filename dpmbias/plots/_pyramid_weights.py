"""Where in the image a classifier puts its weight, as in Fig. 8 of Khosla et al."""

import logging
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from dpmbias._errors import InputError
from dpmbias._model import check_fitted
from dpmbias._params import check_choice
from dpmbias.classification import Classifier, SiftFeatures
from dpmbias.features import split_levels
from dpmbias.plots._page import Page
from dpmbias.plots._style import GRID, INK, MUTED, new_figure, plain_text, symbol

_MAX_CLASSES = 20
_MAX_DATASETS = 12
_PANEL_INCHES = 1.15
_log = logging.getLogger(__name__)


def pyramid_heatmap(classifier: Classifier, vector: np.ndarray) -> np.ndarray:
    """The weights of one class (dimensions + 1,) summed over the words, on the finest grid.

    A coarser cell's sum is shared among the cells that it covers, so the total is kept.
    """
    if not isinstance(encoder := classifier.encoder_, SiftFeatures):
        raise InputError("only a classifier on SIFT features has a spatial pyramid to draw")
    grids = [grid.sum(axis=2) for grid in split_levels(vector[:-1], encoder.settings.levels)]
    spans = [len(grids[0]) // len(grid) for grid in grids]
    shares = [np.kron(g, np.full((s, s), 1 / s**2)) for g, s in zip(grids, spans, strict=True)]
    return np.sum(shares, axis=0)


def plot_pyramid_weights(
    classifier: Classifier,
    *,
    classes: Sequence[str] | None = None,
    width: float | None = None,
    titles: bool = True,
) -> Figure:
    """Draw where in the image w_vw, each w_i and each Δ_i put their weight, a row a class.

    A map shows how cells differ from its mean, since the mean acts much like an intercept.

    Parameters
    ----------
    classifier : Classifier
        A fitted one on SIFT features.
    classes : sequence of str, optional
        Which of its classes to draw, 20 at most.
    width, titles : optional
        As for `plot_templates`.

    Returns
    -------
    Figure
        A map for each class and vector.
    """
    check_fitted(classifier)
    names = _first(
        [classes] if isinstance(classes, str) else classes or classifier.classes_,
        _MAX_CLASSES,
        "classes",
    )
    for name in names:
        check_choice("a class to draw", name, classifier.classes_)
    groups = _column_groups(classifier)
    columns = [column for group in groups for column in group]
    page, inches = (
        Page(width, titles),
        max(_PANEL_INCHES * len(columns) + 0.6 * len(groups) + 0.7, 5.2),
    )
    figure = new_figure(inches, _PANEL_INCHES * len(names) + 1.1)
    grid = figure.subplots(len(names), len(columns), squeeze=False)
    rows = [classifier.classes_.index(name) for name in names]
    for group, panels in zip(groups, np.hsplit(grid, [len(groups[0])]), strict=False):
        maps = np.array([[pyramid_heatmap(classifier, w[row]) for _, w in group] for row in rows])
        _show_on_one_scale(panels, maps - maps.mean(axis=(2, 3), keepdims=True))
    for name, row in zip(names, grid, strict=True):
        row[0].set_ylabel(plain_text(name, limit=16), color=INK, fontsize=9)
    for axes, (title, _) in zip(grid[0], columns, strict=True):
        axes.set_title(title.replace(" of ", " of\n", 1), color=INK, fontsize=10)
    note = (
        "Sum of the weights over each region, less the map's mean. "
        "Red regions count more for the class, blue ones less."
    )
    return page.finish(figure, title="Where in the image the weight lies", note=note)


def _column_groups(classifier: Classifier) -> list[list[tuple[str, np.ndarray]]]:
    """Titles and weights. The biases are far smaller, so they are a group with its own scale."""
    weights = classifier.weights_
    if not any(bias.any() for bias in weights.biases.values()):
        return [[("$\\mathbf{w}$", weights.world)]]
    names = _first(classifier.datasets_, _MAX_DATASETS, "datasets")
    own = [(symbol("w", name), weights[name]) for name in names]
    biases = [(symbol("Δ", name), weights.biases[name]) for name in names]
    return [[(symbol("w", "vw"), weights.world), *own], biases]


def _first(names: Sequence[str], limit: int, what: str) -> Sequence[str]:
    if len(names) > limit:
        _log.warning("drawing the first %d of %d %s", limit, len(names), what)
    return names[:limit]


def _show_on_one_scale(panels: np.ndarray, maps: np.ndarray) -> None:
    """`maps` are (classes, vectors, side, side). Each row repeats the colour bar."""
    limit = float(np.abs(maps).max()) or 1.0
    for row, its_maps in zip(panels, maps, strict=True):
        for axes, heat in zip(row, its_maps, strict=True):
            axes.set(xticks=[], yticks=[])
            axes.spines[:].set_color(GRID)
            image = axes.imshow(heat, "RdBu_r", vmin=-limit, vmax=limit, interpolation="nearest")
        bar = axes.figure.colorbar(image, cax=axes.inset_axes((1.06, 0, 0.07, 1)))
        bar.ax.tick_params(labelsize=7, colors=MUTED)
