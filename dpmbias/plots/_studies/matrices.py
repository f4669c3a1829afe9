"""Tables as shaded matrices: train on one and test on each, confusion, AP per weight vector."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from dpmbias._table import Table
from dpmbias.plots._style import INK, new_figure, plain_text


def draw_matrix(
    axes: Axes,
    values: ArrayLike,
    rows: Sequence[str],
    columns: Sequence[str],
    *,
    texts: Sequence[Sequence[str]] | None = None,
) -> None:
    """Shade (rows, columns) values from 0 to 1, and write each, or its text, in its cell."""
    values = np.asarray(values, np.float64)
    axes.imshow(values, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), value in np.ndenumerate(values):
        text = texts[row][column] if texts else "–" if np.isnan(value) else f"{value:.2f}"
        ink = "white" if value > 0.6 else INK
        axes.text(column, row, text, ha="center", va="center", color=ink, fontsize=9)
    labels = [plain_text(name, limit=22) for name in columns]
    axes.set_xticks(range(len(columns)), labels, rotation=30, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(rows)), [plain_text(name, limit=22) for name in rows])
    axes.tick_params(length=0, labelsize=9)
    axes.spines[:].set_visible(False)


def plot_table(table: Table, *, rows: str, columns: str) -> Figure:
    """Draw a table of class, dataset and APs; of several classes, the mean over them."""
    by_dataset: dict[str, list[list[float]]] = {}
    for class_name, dataset, *values in table.rows:
        if "(mean)" not in (class_name, dataset):
            cells = [value if isinstance(value, float) else np.nan for value in values]
            by_dataset.setdefault(str(dataset), []).append(cells)
    means = [np.ma.masked_invalid(v).mean(axis=0).filled(np.nan) for v in by_dataset.values()]
    classes = list(dict.fromkeys(row[0] for row in table.rows if row[0] != "(mean)"))
    subject = plain_text(classes[0]) if len(classes) == 1 else f"mean of {len(classes)} classes"
    figure = new_figure(2.0 + 0.75 * len(means[0]), 1.6 + 0.5 * len(means))
    axes = figure.subplots()
    draw_matrix(axes, means, list(by_dataset), table.columns[2:])
    axes.set(title=f"Average precision: {subject}", ylabel=rows, xlabel=columns)
    return figure
