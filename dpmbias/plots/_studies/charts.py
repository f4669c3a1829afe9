"""A study's charts: gains over the baselines, and precision against recall."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import offset_copy

from dpmbias._table import MEAN, Table
from dpmbias.metrics import Ranking
from dpmbias.plots import _style
from dpmbias.plots._page import SCREEN, Page, text_inches
from dpmbias.plots._style import INK, PaperFigure, colour, column_label, plain_text, signed

_NARROWEST_INCHES = 6.0  # of a figure
_WIDEST_INCHES = 13.0
_GROUP_INCHES = 0.5  # the width of one dataset's bars
_CURVES_INCHES = 2.6  # the width of a panel of curves
_NARROW_PAGE = 4.5  # inches
_NARROW_CURVES_INCHES = 1.8  # the width of a panel of curves on such a page
_AXIS_INCHES = 0.7  # left of the panels
_PRINT_SHARE = 0.7  # of its width on screen, that a panel keeps at least in print
_OWN_LEGEND = 6  # entries, at most
_OUTLIER = 4  # times the size of most gains
_DASHES = ("-", "--", ":", "-.")
_HATCHES = ("", "////", "....")


def plot_gains(table: Table, *, pooled: str, page: Page = SCREEN) -> Figure:
    """Draw the "gain" table of an unseen study on one axis: a panel a class, bars by dataset.

    `pooled` describes that baseline, such as "tuned".
    """
    columns = [c for c, name in enumerate(table.columns) if name.startswith("over ")]
    notes = {"over pooled": f", {pooled}"}
    labels = [column_label(table.columns[c]) + notes.get(table.columns[c], "") for c in columns]
    by_class: dict[str, dict[str, np.ndarray]] = {}
    for row in table.rows:
        gains = [(np.nan,) * 3 if row[c] is None else row[c] for c in columns]
        by_class.setdefault(str(row[0]), {})[str(row[1])] = 100 * np.array(gains)
    limits = _gain_limits(np.array([g for rows in by_class.values() for g in rows.values()]))
    widths = [_GROUP_INCHES * max(len(rows), 2) for rows in by_class.values()]
    legend_columns = _legend_columns(labels, page.width or _figure_width(widths, page), page)
    figure, panels = _panels(widths, 2.5, 0.4 + 0.25 * -(-len(labels) // legend_columns), page)
    for axes, (class_name, rows) in zip(panels, by_class.items(), strict=True):
        _draw_bars(axes, rows, labels, limits)
        axes.set_title("all classes" if class_name == MEAN else plain_text(class_name), size=10)
    figure.supylabel("points of AP", size=10)
    _shared_legend(figure, dict(zip(labels, panels[0].containers, strict=True)), legend_columns)
    title = f"Gain of {column_label('w_vw')} on held-out data, with 95% intervals"
    return page.finish(figure, title=title)


def _gain_limits(gains: np.ndarray) -> tuple[float, float]:
    """Room for (rows, baselines, 3) gains. One far-off baseline must not flatten the first's."""
    sizes = np.nan_to_num(np.abs(gains).max(axis=2))
    usual = max(_OUTLIER * np.quantile(sizes, 0.75), sizes[:, 0].max())
    shown = np.nan_to_num(gains[sizes <= usual])
    low, high = shown.min(initial=0), shown.max(initial=0)
    room = 0.12 * max(high - low, 1.0)
    return low - room, high + room


def _draw_bars(
    axes: Axes, rows: Mapping[str, np.ndarray], labels: list[str], limits: tuple[float, float]
) -> None:
    width = 0.8 / len(labels)
    for index in range(len(labels)):
        value, low, high = np.array([gains[index] for gains in rows.values()]).T
        x = np.arange(len(rows)) + (index - (len(labels) - 1) / 2) * width
        hatch = _HATCHES[index % len(_HATCHES)]
        axes.bar(x, value, width, color=colour(index), hatch=hatch, edgecolor="white", linewidth=0)
        axes.vlines(x, low, high, color=INK, linewidth=1)
        for cut in np.flatnonzero((low < limits[0]) | (high > limits[1])):
            up = high[cut] > limits[1]
            text = axes.text(
                x[cut], limits[int(up)], signed(f"{value[cut]:+.1f}"), size=7, ha="center"
            )
            text.set(va="top" if up else "bottom", bbox={"fc": "white", "ec": "none", "pad": 1})
    names = ["mean" if name == MEAN else plain_text(name, limit=18) for name in rows]
    axes.set_xticks(range(len(rows)), names, rotation=30, ha="right", rotation_mode="anchor")
    middle, half = (len(rows) - 1) / 2, max(len(rows), 2) / 2
    axes.set(xlim=(middle - half, middle + half), ylim=limits)
    axes.axhline(0, color=INK, linewidth=0.8)
    if len(rows) > 1:
        axes.axvline(len(rows) - 1.5, color=_style.MUTED, linewidth=0.6, linestyle=":")


def plot_precision_recall(
    curves: Mapping[str, Mapping[str, Ranking]], *, title: str, metric: str, page: Page = SCREEN
) -> Figure:
    """Draw a panel per test set, with a curve per model. The models' names are drawn as given.

    A few models have a legend with their AP under each panel, and many have one for the figure.
    So have all on a narrow page.
    """
    labels = list(dict.fromkeys(label for rankings in curves.values() for label in rankings))
    narrow = page.width is not None and page.width < _NARROW_PAGE
    shared = narrow or len(labels) > _OWN_LEGEND
    widths = [_NARROW_CURVES_INCHES if narrow else _CURVES_INCHES] * len(curves)
    legend_columns = _legend_columns(labels, page.width or _figure_width(widths, page), page)
    if shared:
        figure, panels = _panels(
            widths, widths[0] + 0.1, 0.5 + 0.24 * -(-len(labels) // legend_columns), page
        )
    else:
        figure, panels = _panels(widths, 2.8 + 0.21 * len(labels), 0.3, page)
    lines = {}
    for axes, (dataset, rankings) in zip(panels, curves.items(), strict=True):
        for label, ranking in rankings.items():
            recall, precision = ranking.curve()
            index = labels.index(label)
            (lines[label],) = axes.step(
                np.r_[0, recall],
                np.r_[precision[:1].sum(), precision],
                color=colour(index),
                linestyle=_DASHES[(index + index // len(_style.PALETTE)) % len(_DASHES)],
                linewidth=1.3,
            )
        axes.set(xlim=(0, 1.01), ylim=(0, 1.02), xlabel="recall")
        axes.set_title(plain_text(dataset, limit=28), size=10)
        if not shared:
            texts = [f"AP {100 * r.ap(metric):.1f}  {label}" for label, r in rankings.items()]
            legend = axes.legend(axes.lines, texts, loc="upper left", fontsize=8, frameon=False)
            legend.set_bbox_to_anchor((0, 0), offset_copy(axes.transAxes, figure, y=-0.42))
    if shared:
        _shared_legend(figure, lines, legend_columns)
    figure.supylabel("precision", size=10)
    return page.finish(figure, title=title)


def _legend_columns(labels: Sequence[str], inches: float, page: Page) -> int:
    longest = max(text_inches(label, page.points(9)) for label in labels)
    return int(np.clip(inches // (0.7 + 1.4 * longest), 1, len(labels)))  # even in capitals


def _shared_legend(figure: Figure, handles: Mapping[str, Any], columns: int) -> None:
    layout: Any = {"loc": "outside lower center", "ncols": columns, "frameon": False}
    figure.legend(list(handles.values()), list(handles), fontsize=9, **layout)


def _column_widths(widths: Sequence[float], page: Page) -> list[float]:
    room = _WIDEST_INCHES if page.width is None else (page.width - _AXIS_INCHES) / _PRINT_SHARE
    down = -(-len(widths) // max(1, int(room / max(widths))))
    across = -(-len(widths) // down)
    return [max(widths[column::across]) for column in range(across)]


def _figure_width(widths: Sequence[float], page: Page) -> float:
    return max(_NARROWEST_INCHES, sum(_column_widths(widths, page)) + _AXIS_INCHES)


def _panels(
    widths: Sequence[float], height: float, extra: float, page: Page
) -> tuple[PaperFigure, list[Axes]]:
    """Panels of these inches, in rows of equal length, for charts that have the same y axis."""
    ratios = _column_widths(widths, page)
    across, down = len(ratios), -(-len(widths) // len(ratios))
    figure = page.figure(_figure_width(widths, page), down * height + extra)
    grid = figure.add_gridspec(down, across, width_ratios=ratios)
    panels = [figure.add_subplot(grid[index]) for index in range(len(widths))]
    for index, axes in enumerate(panels):
        tidy(axes, grid="y")
        axes.tick_params(labelleft=index % across == 0)
    return figure, panels


def tidy(axes: Axes, *, grid: Any) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis=grid, color=_style.GRID, linewidth=0.6)
    axes.set_axisbelow(True)
    axes.tick_params(labelsize=8.5)
