"""A detector's templates: w_vw with each w_i, Δ⁺ and Δ⁻ (Fig. 7), and two models' (Fig. 4b).

HOG's templates are drawn as strokes, and a network's as the training boxes that they reward most.
"""

from collections.abc import Mapping
from itertools import product, zip_longest
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from dpmbias._errors import InputError
from dpmbias.data import Datasets
from dpmbias.detection import Detector, class_models, network_of
from dpmbias.plots._hog import SHADES, draw_strokes
from dpmbias.plots._parts import REACH, costs_at_anchors, filters_at_anchors, part_slots
from dpmbias.plots._patches import grid_aspects, has_patches, patch_grid, with_patches
from dpmbias.plots._sheet import Sheet, Slot
from dpmbias.plots._style import MUTED, column_label, plain_text, symbol
from dpmbias.svm import WORLD

_SCALE_NOTE = (
    "A stroke is an edge; brighter weighs more. Each panel has its own scale, so compare norms."
)
_SIGNS_NOTE = " A dataset favours Δ⁺ and penalises Δ⁻."
_PATCH_NOTE = "The training boxes that each vector rewards most (Δ⁻: least), best first."
_NORM_NOTE = "Brighter cells weigh more. Give the training datasets to see what they reward."
_DEFORMATION_NOTE = f" Deformation: what a part's move of up to {REACH} cells costs (Δ⁺: saves)."
_CELL_INCHES = 0.15
_PART_CELL_INCHES = 0.085
_PATCH_ROW_INCHES = 1.2
_GAP = 0.12  # inches, as are the next four
_GROUP_GAP = 0.25
_CAPTION = 0.27
_HEADING = 0.26
_NARROWEST_COLUMN = 1.0
_TITLES = {
    "w": r"$\mathbf{w}_i = \mathbf{w}_{\text{vw}} + \Delta_i$",
    "+": r"$\Delta_i^+$",
    "-": r"$\Delta_i^-$",
}


class Panel(NamedTuple):
    """One component of w_vw or a w_i (the sign "w"), or of one sign ("+", "-") of a bias."""

    model: Detector
    weights: str
    sign: str
    component: int
    layer: str = "root"


def plot_templates(detector: Detector, datasets: Datasets | None = None) -> Figure:
    """Draw w_vw and, for each dataset, w_i and the two signs of its bias.

    Parameters
    ----------
    detector : Detector
        A fitted one. If it has no biases, only its templates are drawn. Classes are drawn one
        above the other; `select` takes fewer.
    datasets : Dataset, path or a sequence of them, optional
        Its training datasets. A network's templates are shown by their boxes that it rewards most;
        without them, by the norm of each cell's weights. HOG's templates need none.

    Returns
    -------
    Figure
        Each panel is scaled so that it can be read, and has its norm below it.
    """
    if getattr(detector, "task", None) != "detect" or not hasattr(detector, "weights_"):
        raise InputError("templates can only be drawn for a fitted Detector")
    sheet, top = Sheet(), 0.0
    models = with_patches([detector.select(name) for name in detector.classes_], datasets)
    for model in models:
        name = plain_text(model.classes_[0])
        sheet.text(0, top, name, ha="left", va="top", size=12, weight="bold")
        top = _draw_class(sheet, model, top + _HEADING) + _GROUP_GAP
    note = _note(models)
    if _biased(detector) and not network_of(detector):
        note += _SIGNS_NOTE
    if class_models(detector)[0].mixture.parts:
        note += _DEFORMATION_NOTE
    return sheet.finish(note=note)


def plot_template_pairs(
    pairs: Mapping[str, tuple[Detector, Detector]], datasets: Datasets, *, title: str
) -> Figure:
    """Draw w_vw's root templates beside the pooled SVM's, in a row per held-out dataset."""
    models = with_patches([model for pair in pairs.values() for model in pair], datasets)
    sheet, height = Sheet(), max(map(_row_height, models))
    aspects = zip_longest(*map(_aspects, models), fillvalue=0.0)
    starts = np.cumsum([0.0, *(height * max(each) + _GAP for each in aspects)])
    lefts = 0.0, starts[-1] + _GROUP_GAP
    for left, method in zip(lefts, ("w_vw", "pooled"), strict=True):
        sheet.text(left, -0.06, column_label(method), ha="left", va="bottom", size=12)
    for row, name in enumerate(pairs):
        top = row * (height + _CAPTION)
        sheet.row_label(top, height, f"without\n{plain_text(name, limit=20)}")
        for left, model in zip(lefts, models[2 * row : 2 * row + 2], strict=True):
            for component, aspect in enumerate(_aspects(model)):
                slot = Slot(left + starts[component], top, aspect * height, height)
                _draw_panel(sheet, slot, Panel(model, WORLD, "w", component))
    return sheet.finish(title=title, note=_note(models))


def _note(models: list[Detector]) -> str:
    if not network_of(models[0]):
        return _SCALE_NOTE
    return _PATCH_NOTE if any(map(has_patches, models)) else _NORM_NOTE


def _biased(model: Detector) -> list[str]:
    return [name for name, bias in model.weights_.biases.items() if bias.any()]


def _draw_class(sheet: Sheet, model: Detector, top: float) -> float:
    """Draw w_vw's layers in one row, then a row for each dataset and layer. Give their bottom."""
    biased, height = _biased(model), _row_height(model)
    layers = ("root", "parts", "deformation") if class_models(model)[0].mixture.parts else ("root",)
    columns = _columns(_aspects(model) * height, len(_TITLES if biased else layers), height)
    top += _HEADING
    sheet.row_label(top, height, "visual world" if biased else "")
    for component, slots in enumerate(columns):
        world = symbol("w", "vw") if biased else r"$\mathbf{w}$"
        world += f", component {component + 1}" if columns[1:] else ""
        for slot, layer in zip(slots, layers, strict=False):
            sheet.text(slot.centre, top - 0.04, world if layer == "root" else layer, va="bottom")
            _draw_panel(sheet, slot._replace(top=top), Panel(model, WORLD, "w", component, layer))
    top += height + _CAPTION + (_HEADING if biased else 0)
    for row, (name, layer) in enumerate(product(biased, layers)):
        label = plain_text(name, limit=20)
        sheet.row_label(top, height, f"{label}\n{layer}" if len(layers) > 1 else label)
        for component, slots in enumerate(columns):
            for slot, (sign, title) in zip(slots, _TITLES.items(), strict=True):
                if row == 0:
                    sheet.text(slot.centre, top - 0.04, title, va="bottom")
                panel = Panel(model, name, sign, component, layer)
                _draw_panel(sheet, slot._replace(top=top), panel)
        top += height + _CAPTION
    return top


def _columns(widths: np.ndarray, count: int, height: float) -> list[list[Slot]]:
    """For each component, `count` places in a row. Narrow panels leave room for their titles."""
    columns, left = [], 0.0
    for width in widths:
        step = max(width, _NARROWEST_COLUMN) + _GAP
        columns.append([Slot(left + place * step, 0, width, height) for place in range(count)])
        left += count * step + _GROUP_GAP
    return columns


def _row_height(model: Detector) -> float:
    """The height of every component's panel, in inches."""
    if network_of(model):
        return _PATCH_ROW_INCHES
    cell = 2 * _PART_CELL_INCHES if class_models(model)[0].mixture.parts else _CELL_INCHES
    return cell * float(class_models(model)[0].mixture.shapes[:, 0].mean())


def _aspects(model: Detector) -> np.ndarray:
    """Each component's width over its height."""
    if has_patches(model):
        return grid_aspects(model)
    return np.divide(*class_models(model)[0].mixture.shapes.T[::-1])


def _draw_panel(sheet: Sheet, slot: Slot, panel: Panel) -> None:
    model, name, sign, component, layer = panel
    vector = model.weights_[name] if sign == "w" else model.weights_.biases[name]
    # A bias favours the moves whose cost it lowers.
    if sign == ("+" if layer == "deformation" else "-"):
        vector = -vector
    weights = model.templates(vector)[component]
    if has_patches(model):
        sheet.picture(slot, patch_grid(model, f"{sign}:{name}", component))
    elif network_of(model):
        norms = np.linalg.norm(weights, axis=2)
        sheet.picture(slot, norms, cmap=SHADES[sign], vmin=0, interpolation="nearest")
    elif layer == "root":
        draw_strokes(sheet.axes, slot, weights, SHADES[sign])
    else:
        star = class_models(model)[0].mixture.stars(vector)[component]
        for part in part_slots(star, slot):
            sheet.frame(part, MUTED if layer == "deformation" else "#AAB2BD", width=0.8)
        if layer == "deformation":
            costs = costs_at_anchors(star)
            sheet.picture(slot, costs, cmap=SHADES[sign], vmin=0, vmax=costs.max() or 1.0)
            sheet.caption(slot, f"up to {costs.max():.2g}")
            return
        weights = star.parts
        draw_strokes(sheet.axes, slot, filters_at_anchors(star), SHADES[sign])
    sheet.reserve(slot)
    # A network's features have signs, so its two panels show one vector: the whole bias.
    drawn = weights if sign == "w" or network_of(model) else weights.clip(0)
    sheet.caption(slot, f"norm {np.linalg.norm(drawn):#.2g}")
