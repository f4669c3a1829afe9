"""w_vw and, per dataset, w_i, Δ⁺ and Δ⁻ (the paper's Fig. 7).

HOG's templates are drawn as strokes, and a network's as the training boxes that they reward most.
"""

from functools import cache
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure, SubFigure
from PIL import Image

from dpmbias._errors import InputError
from dpmbias.detection import PATCHES, Detector, class_models, network_of
from dpmbias.plots._parts import at_anchors, cost_pictures
from dpmbias.plots._style import INK, MUTED, new_figure, plain_text
from dpmbias.svm import WORLD

STROKE_NOTE = "A stroke is an edge; brighter weighs more."
PATCH_NOTE = "The training boxes that each vector rewards most (Δ⁻: least), best first."
_DEFORMATION_NOTE = "\nDeformation: brighter is a costlier move of the part from its centre."
_ORIENTATIONS = 9
_CELL_PIXELS = 21
_CELL_INCHES = 0.17
_PATCH_PIXELS, _PATCH_GAP, _PATCH_INCHES = 64, 3, 0.7
_PATCH_GRID = PATCHES // 2, 2  # across, down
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
    detector : a fitted one. If it has no biases, only its templates are drawn. Classes are drawn
        one above the other; `select` takes fewer.

    Returns
    -------
    Figure : a row's label gives the length of its bias beside that of w_vw.
    """
    if getattr(detector, "task", None) != "detect" or not hasattr(detector, "weights_"):
        raise InputError("templates can only be drawn for a fitted Detector")
    models = [detector.select(name) for name in detector.classes_]
    sizes = np.array([_size(model) for model in models])
    sizes *= min(1.0, _LARGEST_INCHES / max(sizes[:, 0].max(), sizes[:, 1].sum()))
    several = len(models) > 1
    figure = new_figure(max(4.5, sizes[:, 0].max()), (sizes[:, 1] + 0.4 * several).sum() + 0.4)
    if several:
        parts: Any = figure.subfigures(len(models), height_ratios=list(sizes[:, 1] + 0.4))
        for part, model in zip(parts, models, strict=True):
            part.suptitle(plain_text(model.classes_[0]), fontsize=14, weight="bold", color=INK)
            _draw_class(part, model)
    else:
        _draw_class(figure, detector)
    note = PATCH_NOTE if network_of(detector) else STROKE_NOTE
    note += _DEFORMATION_NOTE if detector.mixture_.parts else ""
    figure.supxlabel(note, fontsize=9, color=MUTED)
    return figure


def patch_grid(model: Detector, key: str, component: int) -> np.ndarray:
    """The boxes that a network's template rewards most, in two rows, each of the template's shape.

    `key` is "w:NAME" for w_vw or a w_i, and "+:NAME" or "-:NAME" for a sign of a bias.
    """
    (only,) = class_models(model)
    width, height = _patch_size(model)[component]
    steps = np.array([width, height]) + _PATCH_GAP
    grid = Image.new("RGB", tuple((steps * _PATCH_GRID - _PATCH_GAP).tolist()), "white")
    for place, patch in enumerate(only.patches[key][component] if key in only.patches else ()):
        x, y = (steps * divmod(place, _PATCH_GRID[0])[::-1]).tolist()
        grid.paste(Image.fromarray(patch).resize((width, height)), (x, y))
    return np.asarray(grid)


def _patch_size(model: Detector) -> list[tuple[int, int]]:
    """Each component's width and height in pixels, all of one area."""
    stretches = np.sqrt(np.divide(*model.mixture_.box_shapes.T[::-1]))
    return [(round(_PATCH_PIXELS * k), round(_PATCH_PIXELS / k)) for k in stretches]


def _biases(model: Detector) -> dict[str, np.ndarray]:
    return {name: bias for name, bias in model.weights_.biases.items() if bias.any()}


def _panel_inches(model: Detector) -> np.ndarray:
    """Components × (width, height)."""
    if network_of(model):
        return np.array(_patch_size(model)) * _PATCH_GRID * _PATCH_INCHES / _PATCH_PIXELS
    return model.mixture_.shapes[:, ::-1] * _CELL_INCHES * (1.6 if model.mixture_.parts else 1)


def _size(model: Detector) -> tuple[float, float]:
    panels, rows = _panel_inches(model), 1 + len(_biases(model))
    columns = len(_TITLES) if rows > 1 else 1
    rows *= len(_layers(model))
    return (panels[:, 0] + 0.1).sum() * columns + 1.5, rows * (panels[:, 1].max() + 0.08) + 0.5


def _layers(model: Detector) -> tuple[str, ...]:
    return ("root", "parts", "deformation") if model.mixture_.parts else ("root",)


def _draw_class(figure: Figure | SubFigure, model: Detector) -> None:
    biases, layers, components = _biases(model), _layers(model), len(model.templates())
    columns = len(_TITLES) if biases else 1
    widths = list(_panel_inches(model)[:, 0].repeat(columns))
    rows = (1 + len(biases)) * len(layers)
    axes = figure.subplots(rows, len(widths), squeeze=False, width_ratios=widths)
    blocks = axes.reshape(-1, len(layers), components, columns)
    for block, name in zip(blocks, (WORLD, *biases), strict=True):
        for row, layer in zip(block, layers, strict=True):
            if network_of(model):
                _show_patches(row, model, name)
                continue
            _show(row[:, :1], {"w": _pictures(model, model.weights_[name], layer)})
            if name != WORLD:
                # A bias favours the moves whose cost it lowers.
                bias = -biases[name] if layer == "deformation" else biases[name]
                signs = {"+": _pictures(model, bias, layer), "-": _pictures(model, -bias, layer)}
                _show(row[:, 1:], signs)
            if layer != "root":
                _label(row[0, 0], layer)
    _label(axes[0, 0], "visual world" if biases else "all datasets")
    for block, (name, bias) in zip(blocks[1:], biases.items(), strict=True):
        share = _length(model.templates(bias)) / (_length(model.templates()) or np.inf)
        _label(block[0, 0, 0], f"{plain_text(name, limit=20)}\n$|Δ_i|$ = {share:.2f} $|w_{{vw}}|$")
    for panel in blocks[0, :, :, 1:].flat:
        panel.set_axis_off()
    _entitle(blocks[:, 0], narrow=not biases and min(widths) < 1.5)


def _show_patches(panels: np.ndarray, model: Detector, name: str) -> None:
    for (component, column), panel in np.ndenumerate(panels[:, : 1 if name == WORLD else None]):
        panel.imshow(patch_grid(model, f"{'w+-'[column]}:{name}", component))
        panel.set(xticks=[], yticks=[], frame_on=False)


def _pictures(model: Detector, vector: np.ndarray, layer: str) -> list[np.ndarray]:
    """One for each component."""
    if layer == "root":
        return [glyphs(root) for root in model.templates(vector)]
    stars = model.mixture_.stars(vector)
    if layer == "parts":
        return [at_anchors(star, [glyphs(part) for part in star.parts]) for star in stars]
    return [at_anchors(star, cost_pictures(star, _CELL_PIXELS)) for star in stars]


def _show(panels: np.ndarray, pictures: dict[str, list[np.ndarray]]) -> None:
    """Fill `panels` (components, kinds) with each kind's pictures, on one scale."""
    brightest = full_brightness([np.nan_to_num(p) for drawn in pictures.values() for p in drawn])
    for column, (kind, drawn) in zip(panels.T, pictures.items(), strict=True):
        for panel, picture in zip(column, drawn, strict=True):
            show_glyphs(panel, picture, brightest, kind)


def _length(templates: list[np.ndarray]) -> float:
    return float(np.linalg.norm([np.linalg.norm(template) for template in templates]))


def _label(panel: Axes, text: str) -> None:
    panel.set_ylabel(text, rotation=0, ha="right", va="center", color=INK, linespacing=1.5)


def _entitle(blocks: np.ndarray, narrow: bool) -> None:
    """Name the columns of `blocks` (rows, components, kinds)."""
    for component, (first, *_) in enumerate(blocks[0]):
        suffix = f", component {component + 1}" if len(blocks[0]) > 1 else ""
        suffix = suffix.replace(", ", ",\n") if narrow else suffix
        first.set_title(f"$w_{{vw}}${suffix}", fontsize=11, color=INK)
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
