"""A study's charts: gains over the baselines, precision against recall, and confusion."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dpmbias._table import Table
from dpmbias.metrics import Ranking
from dpmbias.plots._studies.matrices import draw_matrix
from dpmbias.plots._style import GRID, INK, MUTED, PALETTE, colour, new_figure, plain_text
from dpmbias.studies import Naming

_PANELS_ACROSS = 4
_LEGEND_INSIDE, _LEGEND_ROWS = 6, 12  # entries
_DASHES = ("-", "--", ":", "-.")
_HATCHES = ("", "///", "...")


def plot_gains(table: Table, *, pooled: str = "pooled") -> Figure:
    """Draw the "gain" table of an unseen study: a panel per class, bars per held-out dataset."""
    by_class: dict[str, list[Any]] = {}
    for class_name, *row in table.rows:
        by_class.setdefault(str(class_name), []).append(row)
    names = {"over pooled": pooled, "over pooled-C1": "pooled, C = C1"}
    labels = [names.get(column, column.removeprefix("over ")) for column in table.columns[2:]]
    widest = max(map(len, by_class.values()))
    figure, panels = _panels(len(by_class), max(3.0, 0.7 * widest), 3.0)
    for axes, (class_name, rows) in zip(panels, by_class.items(), strict=True):
        _draw_bars(axes, rows, labels)
        axes.set_title("all classes" if class_name == "(mean)" else plain_text(class_name))
    figure.suptitle(
        "Gain of $w_{vw}$ on a held-out dataset, with paired 95% intervals", fontsize=11
    )
    figure.supylabel("points of AP", fontsize=10)
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=3, frameon=False, fontsize=9)
    return figure


def _draw_bars(axes: Axes, rows: list[Any], labels: list[str]) -> None:
    width = 0.8 / len(labels)
    for index, label in enumerate(labels):
        value, low, high = 100 * np.array([row[1 + index] for row in rows]).T
        x = np.arange(len(rows)) + (index - (len(labels) - 1) / 2) * width
        style = {"color": colour(index), "hatch": _HATCHES[index], "edgecolor": "white"}
        axes.bar(x, value, width, label=f"over {label}", **style)  # type: ignore[arg-type]
        axes.vlines(x, low, high, color=INK, linewidth=1)
    names = ["mean" if row[0] == "(mean)" else plain_text(row[0], limit=18) for row in rows]
    axes.set_xticks(range(len(rows)), names, rotation=30, ha="right", rotation_mode="anchor")
    axes.axhline(0, color=INK, linewidth=0.8)
    axes.axvline(len(rows) - 1.5, color=MUTED, linewidth=0.6, linestyle=":")


def plot_precision_recall(
    curves: Mapping[str, Mapping[str, Ranking]], *, title: str, metric: str
) -> Figure:
    """Draw a panel per test set, with a curve per model. The models' names are drawn as given."""
    labels = list(dict.fromkeys(label for rankings in curves.values() for label in rankings))
    # A long legend would hide the curves, so it stands in columns beside its panel.
    columns = -(-len(labels) // _LEGEND_ROWS) if len(labels) > _LEGEND_INSIDE else 0
    beside: dict[str, Any] = {
        "loc": "upper left",
        "bbox_to_anchor": (1, 1),
        "ncols": columns,
        "frameon": False,
    }
    column_width = 0.9 + 0.075 * max(map(len, labels), default=0)  # inches
    figure, panels = _panels(len(curves), 3.1 + columns * column_width, 3.1)
    for axes, (dataset, rankings) in zip(panels, curves.items(), strict=True):
        for label, ranking in rankings.items():
            recall, precision = ranking.curve()
            index, ap = labels.index(label), ranking.ap(metric)
            axes.step(
                np.r_[0, recall],
                np.r_[precision[:1].sum(), precision],
                color=colour(index),
                linestyle=_DASHES[(index + index // len(PALETTE)) % len(_DASHES)],
                linewidth=1.4,
                label=f"{label}  {ap:.3f}",
            )
        axes.set(title=plain_text(dataset, limit=28), xlim=(0, 1), ylim=(0, 1.02), xlabel="recall")
        texts = [str(line.get_label()) for line in axes.lines]
        axes.legend(axes.lines, texts, fontsize=7.5, title="AP", **(beside if columns else {}))
    figure.suptitle(title, fontsize=11)
    figure.supylabel("precision", fontsize=10)
    return figure


def plot_confusion(namings: Mapping[str, Naming]) -> Figure:
    """Draw the dataset classifier's confusion matrix for each kind of features, in percent."""
    side = 1.8 + 0.55 * max(len(naming.names) for naming in namings.values())
    figure = new_figure(side * len(namings) + 0.3, side)
    panels = figure.subplots(1, len(namings), squeeze=False)[0]
    for axes, (kind, naming) in zip(panels, namings.items(), strict=True):
        shares = naming.confusion / naming.confusion.sum(axis=1, keepdims=True)
        texts = [[f"{share:.0%}" for share in row] for row in shares]
        draw_matrix(axes, shares, naming.names, naming.names, texts=texts)
        accuracy = f"{naming.accuracy.value:.0%} right, chance {naming.chance:.0%}"
        axes.set_title(f"{plain_text(kind, limit=24)}\n{accuracy}", fontsize=10)
        axes.set(xlabel="named as", ylabel="true dataset")
    return figure


def _panels(count: int, width: float, height: float) -> tuple[Figure, list[Axes]]:
    across = min(count, _PANELS_ACROSS)
    down = -(-count // across)
    figure = new_figure(max(6.5, across * width + 0.4), down * height + 0.6)
    panels = [figure.add_subplot(down, across, place + 1) for place in range(count)]
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", color=GRID, linewidth=0.6)
        axes.set_axisbelow(True)
        axes.tick_params(labelsize=8.5)
    return figure, panels
