"""HOG templates as strokes: w_vw and, per dataset, w_i, Δ⁺ and Δ⁻ (the paper's Fig. 7)."""

from functools import cache

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from dpmbias._errors import InputError
from dpmbias.detection import Detector
from dpmbias.plots._style import INK, MUTED, new_figure, plain_text

_ORIENTATIONS = 9
_CELL_PIXELS = 21
_CELL_INCHES = 0.17
_LARGEST_INCHES = 60.0
_STROKE_COLOURS = {"w": "#FFFFFF", "+": "#FFC14D", "-": "#6FCBFF"}
_TITLES = ("$w_i = w_{vw} + Δ_i$", "$Δ_i^+$: favours", "$Δ_i^-$: penalises")


def glyphs(template: np.ndarray) -> np.ndarray:
    """Draw the positive weights of a (rows, columns, 32) template, 21 pixels to a cell.

    Each orientation is a stroke along the edge, at right angles to its gradient, as bright
    as its three channels (two signed, one unsigned) are together.
    """
    rows, columns = template.shape[:2]
    positive = np.maximum(template[..., : 3 * _ORIENTATIONS], 0)
    strength = positive.reshape(rows, columns, 3, _ORIENTATIONS).sum(axis=2)
    cells = (strength[..., None, None] * _strokes()).max(axis=2)
    return cells.transpose(0, 2, 1, 3).reshape(rows * _CELL_PIXELS, columns * _CELL_PIXELS)


@cache
def _strokes() -> np.ndarray:
    """(orientation, y, x): a soft-edged line through the centre of a cell, with y down."""
    radius = _CELL_PIXELS // 2
    y, x = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    angles = np.pi * np.arange(_ORIENTATIONS)[:, None, None] / _ORIENTATIONS
    along_gradient = np.abs(x * np.cos(angles) + y * np.sin(angles))
    return np.clip(1.4 - along_gradient, 0, 1) * np.clip(radius + 0.5 - np.hypot(x, y), 0, 1)


def plot_templates(detector: Detector) -> Figure:
    """Draw w_vw and, for each dataset, w_i and the two signs of its bias, each on its own scale.

    Parameters
    ----------
    detector : a fitted one. If it has no biases, only its templates are drawn.

    Returns
    -------
    Figure : a row's label gives the length of its bias beside that of w_vw.
    """
    if getattr(detector, "task", None) != "detect" or not hasattr(detector, "weights_"):
        raise InputError("templates can only be drawn for a fitted Detector")
    world, biases = detector.weights_.world, detector.weights_.biases
    biases = biases if any(bias.any() for bias in biases.values()) else {}
    parts, columns = detector.templates(world), len(_TITLES) if biases else 1
    figure, axes = _grid(parts, rows=1 + len(biases), columns=columns)
    blocks = axes.reshape(len(axes), len(parts), columns)
    _show(blocks[0, :, :1], {"w": parts})
    _label(axes[0, 0], "visual world" if biases else "all datasets")
    for row, (name, bias) in zip(blocks[1:], biases.items(), strict=True):
        _show(row[:, :1], {"w": detector.templates(world + bias)})
        _show(row[:, 1:], {"+": detector.templates(bias), "-": detector.templates(-bias)})
        share = _length(detector.templates(bias)) / (_length(parts) or np.inf)
        _label(row[0, 0], f"{plain_text(name, limit=20)}\n$|Δ_i|$ = {share:.2f} $|w_{{vw}}|$")
    _entitle(blocks)
    figure.supxlabel("A stroke is an edge; brighter weighs more.", fontsize=9, color=MUTED)
    return figure


def _grid(templates: list[np.ndarray], *, rows: int, columns: int) -> tuple[Figure, np.ndarray]:
    widths = np.repeat([template.shape[1] for template in templates], columns)
    height = max(template.shape[0] for template in templates)
    wanted = np.array([widths.sum(), rows * height]) * _CELL_INCHES
    width, tall = wanted * min(1.0, _LARGEST_INCHES / wanted.max())
    figure = new_figure(max(4.0, width + 0.1 * len(widths) + 1.5), tall + 0.08 * rows + 0.9)
    return figure, figure.subplots(rows, len(widths), squeeze=False, width_ratios=list(widths))


def _show(panels: np.ndarray, templates: dict[str, list[np.ndarray]]) -> None:
    """Fill `panels` (components, kinds) with each kind's templates, on one scale."""
    pictures = {kind: [glyphs(part) for part in parts] for kind, parts in templates.items()}
    brightest = full_brightness([picture for drawn in pictures.values() for picture in drawn])
    for column, (kind, drawn) in zip(panels.T, pictures.items(), strict=True):
        for panel, picture in zip(column, drawn, strict=True):
            show_glyphs(panel, picture, brightest, kind)


def _length(templates: list[np.ndarray]) -> float:
    return float(np.linalg.norm([np.linalg.norm(template) for template in templates]))


def _label(panel: Axes, text: str) -> None:
    panel.set_ylabel(text, rotation=0, ha="right", va="center", color=INK, linespacing=1.5)


def _entitle(blocks: np.ndarray) -> None:
    """Name the columns of `blocks` (rows, components, kinds), and hide the unused panels."""
    for component, (first, *unused) in enumerate(blocks[0]):
        suffix = f", component {component + 1}" if len(blocks[0]) > 1 else ""
        first.set_title(f"$w_{{vw}}${suffix}", fontsize=11, color=INK)
        for panel in unused:
            panel.set_axis_off()
    for panels in blocks[1] if len(blocks) > 1 else ():
        for panel, title in zip(panels, _TITLES, strict=True):
            panel.set_title(title, fontsize=11, color=INK)


def full_brightness(pictures: list[np.ndarray]) -> float:
    """The weight to draw brightest, so that a few outliers don't dim all of `pictures`."""
    values = np.concatenate([picture.ravel() for picture in pictures])
    return float(np.quantile(values[values > 0], 0.995)) if values.any() else 1.0


def show_glyphs(axes: Axes, picture: np.ndarray, brightest: float, kind: str = "w") -> None:
    """Show the result of `glyphs` in white ("w"), amber ("+") or blue ("-") on black."""
    colours = LinearSegmentedColormap.from_list(kind, ["#0B0E14", _STROKE_COLOURS[kind]])
    axes.imshow((picture / brightest) ** 1.25, cmap=colours, vmin=0, vmax=1)
    axes.set(xticks=[], yticks=[], frame_on=False)
