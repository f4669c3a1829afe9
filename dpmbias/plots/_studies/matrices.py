"""Tables as shaded matrices: AP by weight vector, by training set and by bias, and confusion."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from dpmbias._table import MEAN, Table
from dpmbias.plots._page import SCREEN, Page
from dpmbias.plots._style import INK, column_label, plain_text
from dpmbias.studies import DatasetClassification

_BLUES = ListedColormap(colormaps["Blues"](np.linspace(0.08, 0.9, 256)))
_SMALLEST_RANGE = 0.05  # of AP, so that a tie is not shaded as a difference
_OWN_COLUMNS = ("w[{}]", "bias[{}]", "on {}")


def plot_table(table: Table, *, title: str, rows: str, within: str, page: Page = SCREEN) -> Figure:
    """Draw a table of class, dataset and APs; of several classes, the mean over them.

    Datasets differ in difficulty, so the shades compare cells `within` a "row" or a "column".
    Means and baselines are left unshaded, as they would hide the diagonal. A table with a column
    "chance" is shaded by the lead over it.
    """
    names, columns, values = _mean_over_classes(table)
    classes = list(dict.fromkeys(row[0] for row in table.rows if row[0] != MEAN))
    subject = plain_text(classes[0]) if len(classes) == 1 else f"mean of {len(classes)} classes"
    own = [
        (row, columns.index(column))
        for row, name in enumerate(names)
        for column in (pattern.format(name) for pattern in _OWN_COLUMNS)
        if column in columns
    ]
    of_datasets = [column.startswith(("w[", "bias[", "on ")) for column in columns]
    block = np.where(np.outer([name != MEAN for name in names], of_datasets), values, np.nan)
    if "chance" in columns:
        shades = shades_over_chance(block, values[:, [columns.index("chance")]])
        ends, note = ["chance", "100"], "A cell that is no better than chance is white."
    else:
        shades = relative_shades(block) if within == "row" else relative_shades(block.T).T
        ends, note = ["lowest", "highest"], f"Shades compare the shaded cells of one {within}."
    width = max(5.5, 2.6 + 0.62 * len(columns))
    figure = page.figure(width, 2.2 + 0.34 * len(names), least=1.4 + 0.31 * len(columns))
    axes = figure.subplots()
    labels = [
        plain_text(name[3:], limit=22) if name.startswith("on ") else column_label(name)
        for name in columns
    ]
    texts = [["–" if np.isnan(value) else f"{100 * value:.1f}" for value in row] for row in values]
    shown = ["mean" if name == MEAN else plain_text(name, limit=22) for name in names]
    mesh = _draw_matrix(axes, shades, texts, shown, labels)
    for y, x in own:
        axes.add_artist(
            Rectangle((x, y), 1, 1, fill=False, ec=INK, lw=1.5, zorder=3, clip_on=False)
        )
    if within == "column":
        axes.set_xlabel("tested on")
    axes.set_ylabel(rows)
    bar = figure.colorbar(mesh, fraction=0.05, aspect=3 * len(names), pad=0.02)
    bar.set_ticks([0, 1], labels=ends, size=8, rotation=90)
    for label, end in zip(bar.ax.get_yticklabels(), ("bottom", "top"), strict=True):
        label.set(va=end)
    note += " A frame marks a dataset's own."
    return page.finish(figure, title=f"{subject}: {title}, in points", note=note)


def shades_over_chance(values: np.ndarray, chance: np.ndarray) -> np.ndarray:
    """From 0 at chance to 1 at an AP of 1. What is no better than chance has no shade."""
    return np.where(values > chance, (values - chance) / (1 - chance).clip(1e-9), np.nan)


def relative_shades(values: np.ndarray) -> np.ndarray:
    """Each row from 0 at its lowest to 1 at its highest; a row of near ties stays near 0.5."""
    known = np.ma.masked_invalid(values)
    low, high = known.min(axis=1, keepdims=True), known.max(axis=1, keepdims=True)
    shades = 0.5 + (known - (low + high) / 2) / np.maximum(high - low, _SMALLEST_RANGE)
    return shades.filled(np.nan)


def _mean_over_classes(table: Table) -> tuple[list[str], list[str], np.ndarray]:
    """The datasets, the columns that hold scores, and those scores."""
    rows = [row for row in table.rows if row[0] == MEAN] or table.rows
    kept = [c for c in range(2, len(table.columns)) if any(isinstance(r[c], float) for r in rows)]
    by_dataset: dict[str, list[list[float]]] = {}
    for row in rows:
        cells = [cell if isinstance(cell := row[c], float) else np.nan for c in kept]
        by_dataset.setdefault(str(row[1]), []).append(cells)
    means = [np.ma.masked_invalid(v).mean(axis=0).filled(np.nan) for v in by_dataset.values()]
    return list(by_dataset), [table.columns[c] for c in kept], np.array(means)


def plot_confusion(
    classifications: Mapping[str, DatasetClassification], *, page: Page = SCREEN
) -> Figure:
    """Draw the dataset classifier's confusion matrix for each kind of features, in percent."""
    side = 1.9 + 0.38 * max(len(classified.names) for classified in classifications.values())
    count = len(classifications)
    if page.width is not None and page.width < 0.7 * side * count:
        figure = page.figure(side + 0.8, side * count, least=0.8 * side)
        panels = figure.subplots(count, 1, squeeze=False)[:, 0]
    else:
        figure = page.figure(side * count + 0.8, side + 0.2)
        panels = figure.subplots(1, count, squeeze=False)[0]
    for axes, (kind, classified) in zip(panels, classifications.items(), strict=True):
        shares = classified.confusion / classified.confusion.sum(axis=1, keepdims=True)
        texts = [[f"{100 * share:.0f}" for share in row] for row in shares]
        names = [plain_text(name, limit=22) for name in classified.names]
        mesh = _draw_matrix(axes, shares, texts, names, names)
        accuracy = f"{classified.accuracy.value:.0%} right, chance {classified.chance:.0%}"
        axes.set_title(f"{plain_text(kind, limit=24)}\n{accuracy}", size=10)
        axes.set(xlabel="named as", ylabel="true dataset")
    bar = figure.colorbar(mesh, ax=panels, fraction=0.04, label="% of a dataset's images")
    bar.set_ticks([0, 0.5, 1], labels=["0", "50", "100"], size=8)
    return page.finish(figure, title="The dataset classifier's confusion, in percent")


def _draw_matrix(
    axes: Axes,
    shades: np.ndarray,
    texts: Sequence[Sequence[str]],
    rows: Sequence[str],
    columns: Sequence[str],
) -> QuadMesh:
    """Shade each cell from 0 to 1, and write its text in it. Labels are drawn as given."""
    mesh = axes.pcolormesh(shades, cmap=_BLUES, vmin=0, vmax=1, edgecolor="white", linewidth=1)
    for (row, column), shade in np.ndenumerate(shades):
        text = axes.text(column + 0.5, row + 0.5, texts[row][column], ha="center", va="center")
        text.set(color="white" if shade > 0.6 else INK, size=9, in_layout=False)
    slanted: Any = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(np.arange(len(columns)) + 0.5, columns, size=10, **slanted)
    axes.set_yticks(np.arange(len(rows)) + 0.5, rows, size=9)
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return mesh
