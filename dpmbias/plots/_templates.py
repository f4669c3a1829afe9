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
from dpmbias.features import Star
from dpmbias.plots._hog import SHADES, draw_strokes, full_strength
from dpmbias.plots._page import SCREEN, Page
from dpmbias.plots._parts import REACH, costs_at_anchors, filters_at_anchors, part_slots
from dpmbias.plots._patches import grid_aspects, has_patches, patch_grid, with_patches
from dpmbias.plots._sheet import MARGIN, Sheet, Slot
from dpmbias.plots._style import MUTED, column_label, plain_text, symbol
from dpmbias.svm import WORLD

_STROKE_NOTE = "A stroke is an edge; brighter weighs more."
_SIGNS_NOTE = " A dataset favours Δ⁺ and penalises Δ⁻."
_SHARED_NOTE = " A class's biases share one scale. Every other panel has its own."
_OWN_NOTE = " Each panel has its own scale, so compare norms."
_PATCH_NOTE = "The training boxes that each vector rewards most (Δ⁻: least), best first."
_NORM_NOTE = "Brighter cells weigh more. Give the training datasets to see what they reward."
_DEFORMATION_NOTE = f" Deformation: what a part's move of up to {REACH} cells costs (Δ⁺: saves)."
_CELL_INCHES = 0.15
_PART_CELL_INCHES = 0.085
_PATCH_ROW_INCHES = 1.2
_GAP = 0.1  # inches between panels
_GROUP_GAP = 0.25  # inches between components, and between classes
_CAPTION = 0.27  # inches under a panel
_HEADING = 0.26  # inches above a row
_NARROWEST_COLUMN = 1.0  # inches, which a column's title takes
_NARROWEST_IN_PRINT = 0.7  # inches
_ROW_LABEL = 0.8  # inches left of a row, in print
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


Scales = Mapping[str, float]
"""By layer, the value that is drawn brightest in all the biases of a class."""


def plot_templates(
    detector: Detector,
    datasets: Datasets | None = None,
    *,
    width: float | None = None,
    titles: bool = True,
) -> Figure:
    """Draw w_vw and, for each dataset, w_i and the two signs of its bias.

    Parameters
    ----------
    detector : Detector
        A fitted one. If it has no biases, only its templates are drawn. Classes are drawn one
        above the other; `select` takes fewer.
    datasets : Dataset, path or a sequence of them, optional
        Its training datasets. A network's templates are shown by their boxes that it rewards most;
        without them, by the norm of each cell's weights. HOG's templates need none.
    width : float, optional
        The width of a column in print, in inches. The figure is laid out for it.
    titles : bool, default True
        Draw the note under the figure. Either way, it is in the figure's `caption`.

    Returns
    -------
    Figure
        Each panel has its norm below it. The biases of a class share one scale.
    """
    return draw_templates(detector, datasets, page=Page(width, titles))


def draw_templates(detector: Detector, datasets: Datasets | None, *, page: Page) -> Figure:
    if getattr(detector, "task", None) != "detect" or not hasattr(detector, "weights_"):
        raise InputError("templates can only be drawn for a fitted Detector")
    sheet, top = Sheet(page), 0.0
    models = with_patches([detector.select(name) for name in detector.classes_], datasets)
    for model in models:
        name = plain_text(model.classes_[0])
        sheet.text(0, top, name, ha="left", va="top", size=12, weight="bold")
        top = _draw_class(sheet, model, top + _HEADING) + _GROUP_GAP
    note = _note(models, _SHARED_NOTE if _biased(detector) else _OWN_NOTE)
    if _biased(detector) and not network_of(detector):
        note += _SIGNS_NOTE
    if class_models(detector)[0].mixture.parts:
        note += _DEFORMATION_NOTE
    return sheet.finish(note=note)


def plot_template_pairs(
    pairs: Mapping[str, tuple[Detector, Detector]],
    datasets: Datasets,
    *,
    title: str,
    page: Page = SCREEN,
) -> Figure:
    """Draw w_vw's root templates beside the pooled SVM's, or above them in a narrow column."""
    models = with_patches([model for pair in pairs.values() for model in pair], datasets)
    widest = [max(each) for each in zip_longest(*map(_aspects, models), fillvalue=0.0)]
    across = 2 if _room(page) >= 2 * len(widest) * (_NARROWEST_IN_PRINT + _GAP) else 1
    room = (_room(page) - _GROUP_GAP * (across - 1)) / across - _GAP * len(widest)
    fitting = max(room / sum(widest), _NARROWEST_IN_PRINT / max(widest))
    height = min(max(map(_row_height, models)), fitting)
    widths = np.maximum(height * np.array(widest), _NARROWEST_IN_PRINT)
    starts = np.cumsum([0.0, *(widths + _GAP)])
    sheet, pitch = Sheet(page), height + _CAPTION
    for index, method in enumerate(("w_vw", "pooled")):
        below, beside = divmod(index, across)
        left, first = beside * (starts[-1] + _GROUP_GAP), below * (len(pairs) * pitch + _HEADING)
        sheet.text(left, first - 0.06, column_label(method), ha="left", va="bottom", size=12)
        for row, (name, model) in enumerate(zip(pairs, models[index::2], strict=True)):
            top = first + row * pitch
            if not beside:
                sheet.row_label(top, height, f"without\n{plain_text(name, limit=20)}")
            for component, aspect in enumerate(_aspects(model)):
                slot = Slot(left + starts[component], top, aspect * height, height)
                _draw_panel(sheet, slot, Panel(model, WORLD, "w", component), {})
    return sheet.finish(title=title, note=_note(models, _OWN_NOTE))


def _note(models: list[Detector], on_scales: str) -> str:
    if not network_of(models[0]):
        return _STROKE_NOTE + on_scales
    return _PATCH_NOTE if any(map(has_patches, models)) else _NORM_NOTE + on_scales


def _room(page: Page) -> float:
    """The inches that a row's panels may take."""
    return np.inf if page.width is None else page.width - 2 * MARGIN - _ROW_LABEL


def _biased(model: Detector) -> list[str]:
    return [name for name, bias in model.weights_.biases.items() if bias.any()]


def _layers(model: Detector) -> tuple[str, ...]:
    return ("root", "parts", "deformation") if class_models(model)[0].mixture.parts else ("root",)


def _draw_class(sheet: Sheet, model: Detector, top: float) -> float:
    """Draw the components side by side, or as many at a time as fit. Give their bottom."""
    aspects, height = _aspects(model), _row_height(model)
    count = len(_TITLES if _biased(model) else _layers(model))
    room, narrowest = _room(sheet.page), _NARROWEST_COLUMN
    across = len(aspects)
    if sheet.page.width is not None:
        narrowest = _NARROWEST_IN_PRINT
        across = int(np.clip(room // (count * (narrowest + _GAP) + _GROUP_GAP), 1, across))
    scales = _bias_scales(model)
    for first in range(0, len(aspects), across):
        components = range(first, min(first + across, len(aspects)))
        column = (room - _GROUP_GAP * (across - 1)) / (across * count) - _GAP
        its_height = min(height, max(column, narrowest) / aspects[components].max())
        columns = _columns(aspects[components] * its_height, count, its_height, narrowest)
        top = _draw_components(
            sheet, model, dict(zip(components, columns, strict=True)), top, scales
        )
    return top


def _draw_components(
    sheet: Sheet, model: Detector, columns: Mapping[int, list[Slot]], top: float, scales: Scales
) -> float:
    """Draw w_vw's layers in one row, then a row for each dataset and layer. Give their bottom."""
    biased, layers = _biased(model), _layers(model)
    height = next(iter(columns.values()))[0].height
    letters = 20 if sheet.page.width is None else 12
    top += _HEADING
    sheet.row_label(top, height, "visual world" if biased else "")
    for component, slots in columns.items():
        world = symbol("w", "vw") if biased else r"$\mathbf{w}$"
        if len(_aspects(model)) > 1:
            world += f", {component + 1} of {len(_aspects(model))}"
        for slot, layer in zip(slots, layers, strict=False):
            sheet.text(slot.centre, top - 0.04, world if layer == "root" else layer, va="bottom")
            panel = Panel(model, WORLD, "w", component, layer)
            _draw_panel(sheet, slot._replace(top=top), panel, scales)
    top += height + _CAPTION + (_HEADING if biased else 0)
    for row, (name, layer) in enumerate(product(biased, layers)):
        label = plain_text(name, limit=letters)
        sheet.row_label(top, height, f"{label}\n{layer}" if len(layers) > 1 else label)
        for component, slots in columns.items():
            for slot, (sign, title) in zip(slots, _TITLES.items(), strict=True):
                if row == 0:
                    sheet.text(slot.centre, top - 0.04, title, va="bottom")
                panel = Panel(model, name, sign, component, layer)
                _draw_panel(sheet, slot._replace(top=top), panel, scales)
        top += height + _CAPTION
    return top


def _columns(widths: np.ndarray, count: int, height: float, narrowest: float) -> list[list[Slot]]:
    """For each component, `count` slots in a row. Narrow panels leave room for their titles."""
    columns, left = [], 0.0
    for width in widths:
        step = max(width, narrowest) + _GAP
        columns.append([Slot(left + index * step, 0, width, height) for index in range(count)])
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


def _vector(panel: Panel) -> np.ndarray:
    """The weights whose positive part a panel shows."""
    weights = panel.model.weights_
    vector = weights[panel.weights] if panel.sign == "w" else weights.biases[panel.weights]
    # A bias favours the moves whose cost it lowers.
    return -vector if panel.sign == ("+" if panel.layer == "deformation" else "-") else vector


def _star(panel: Panel) -> Star:
    return class_models(panel.model)[0].mixture.stars(_vector(panel))[panel.component]


def _values(panel: Panel) -> np.ndarray:
    """What a panel draws: a HOG template, or rows × columns of values to shade."""
    if panel.layer == "deformation":
        return costs_at_anchors(_star(panel))
    if panel.layer == "parts":
        return filters_at_anchors(_star(panel))
    root = panel.model.templates(_vector(panel))[panel.component]
    return np.linalg.norm(root, axis=2) if network_of(panel.model) else root


def _brightest(values: np.ndarray) -> float:
    return full_strength(values) if values.ndim == 3 else float(values.max())


def _bias_scales(model: Detector) -> Scales:
    panels = list(product(_biased(model), "+-", range(len(_aspects(model)))))
    return {
        layer: max((_brightest(_values(Panel(model, *its, layer))) for its in panels), default=0.0)
        for layer in _layers(model)
    }


def _draw_panel(sheet: Sheet, slot: Slot, panel: Panel, scales: Scales) -> None:
    model, name, sign, component, layer = panel
    values = _values(panel)
    full = (_brightest(values) if sign == "w" else scales[layer]) or 1.0
    if has_patches(model):
        sheet.picture(slot, patch_grid(model, f"{sign}:{name}", component))
    elif values.ndim == 3:
        draw_strokes(sheet.axes, slot, values, SHADES[sign], full)
    else:
        sheet.picture(slot, values, cmap=SHADES[sign], vmin=0, vmax=full, interpolation="nearest")
    sheet.reserve(slot)
    if layer != "root":
        for part in part_slots(_star(panel), slot):
            sheet.frame(part, MUTED if layer == "deformation" else "#AAB2BD", width=0.8)
    if layer == "deformation":
        sheet.caption(slot, f"up to {values.max():.2g}")
        return
    weights = _star(panel).parts if layer == "parts" else model.templates(_vector(panel))[component]
    # A network's features have signs, so its two panels show one vector: the whole bias.
    drawn = weights if sign == "w" or network_of(model) else weights.clip(0)
    sheet.caption(slot, f"norm {np.linalg.norm(drawn):#.2g}")
