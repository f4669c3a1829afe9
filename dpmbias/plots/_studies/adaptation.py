"""The figures of an adaptation study, drawn from its tables."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from dpmbias._table import Table
from dpmbias.adaptation import BASELINE
from dpmbias.plots._page import SCREEN, Page
from dpmbias.plots._studies.charts import tidy
from dpmbias.plots._style import INK, MUTED, colour, plain_text, signed
from dpmbias.studies import EVERY_RUN, StudyResult

Row = dict[str, Any]
FigureCalls = Iterator[tuple[tuple[str, ...], Callable[..., Figure]]]
"""The words of each figure's name, and the call that draws it on a `page`."""

_GAIN = "gain over the SVM, points of accuracy"
_GROUPS = {"pairs": "one source", "several_sources": "several sources"}
_MOST_PAIRS = 60  # More would not be read on a page; runs.csv has them.
_MARKERS = "osD^v<>PX"
_COLOURS = 6  # The palette's last two are the baseline's grey, and a yellow too faint for lines.


def adaptation_figures(result: StudyResult) -> FigureCalls:
    means = {title: _rows(result.tables[n]) for n, title in _GROUPS.items() if n in result.tables}
    runs = [row for row in _rows(result.tables[EVERY_RUN]) if row.get("per class", "all") == "all"]
    if any(row["method"] != BASELINE for row in runs):
        yield ("gains",), partial(plot_mean_gains, means)
        if 1 < sum(row["method"] == BASELINE for row in runs) <= _MOST_PAIRS:
            yield ("pairs",), partial(plot_pairs, runs)
    if "source_size" in result.tables:
        yield ("source_size",), partial(plot_source_size, _rows(result.tables["source_size"]))


def plot_mean_gains(means: Mapping[str, Sequence[Row]], *, page: Page = SCREEN) -> Figure:
    """A point and its interval for each method, in a panel for each kind of source."""
    methods = _methods([row for rows in means.values() for row in rows])
    width = max(5.5, 1.6 + 3.2 * len(means))
    figure = page.figure(width, 1.5 + 0.26 * len(methods), least=1.2 + 1.6 * len(means))
    panels = figure.subplots(1, len(means), sharex=True, sharey=True, squeeze=False)[0]
    for axes, (title, rows) in zip(panels, means.items(), strict=True):
        for row in (row for row in rows if row["method"] != BASELINE):
            y = methods.index(row["method"])
            value, low, high = 100 * np.array(row["gain"])
            if np.isnan(value):
                axes.text(0, y, " refused", va="center", color=MUTED, fontsize=8)
            face = "white" if "oracle" in row["method"] else colour(0)
            axes.hlines(y, low, high, color=colour(0), linewidth=1.3)
            axes.plot(value, y, "o", color=colour(0), markerfacecolor=face, markersize=5)
        axes.axvline(0, color=INK, linewidth=0.8)
        axes.set_title(f"{title}; SVM {100 * rows[0]['svm']:.1f}%", fontsize=10)
        tidy(axes, grid="both")
    panels[0].set_yticks(range(len(methods)), methods)
    panels[0].set_ylim(len(methods) - 0.5, -0.5)
    figure.supxlabel(_GAIN, fontsize=10)
    return page.finish(figure, title="Mean gain, with paired 95% intervals")


def plot_pairs(runs: Sequence[Row], *, page: Page = SCREEN) -> Figure:
    """Each method's gain on each pair. Bold type marks an interval that is clear of zero."""
    methods = _methods(runs)
    svm = {(row["source"], row["target"]): row["svm"] for row in runs}
    pairs, gains = list(svm), np.full((len(svm), len(methods)), np.nan)
    labels = [
        f"{plain_text(source, limit=32)} → {plain_text(target, limit=18)}  ({100 * accuracy:.1f})"
        for (source, target), accuracy in svm.items()
    ]
    width = 1.6 + 0.07 * max(map(len, labels)) + 0.5 * len(methods)
    figure = page.figure(max(6.0, width), 2.1 + 0.27 * len(pairs), least=0.75 * width)
    axes = figure.subplots()
    known = [r for r in runs if r["method"] != BASELINE and not np.isnan(r["gain"].value)]
    # One method that fails everywhere must not wash out the rest.
    sizes = [abs(100 * row["gain"].value) for row in known]
    limit = max(1.0, float(np.quantile(sizes or [0], 0.9)))
    for row in known:
        at = pairs.index((row["source"], row["target"])), methods.index(row["method"])
        gains[at] = value = 100 * row["gain"].value
        weight = "normal" if row["gain"].includes_zero else "bold"
        ink = "white" if abs(value) > 0.65 * limit else INK
        text = signed(f"{value:+.1f}")
        axes.text(*at[::-1], text, ha="center", va="center", color=ink, size=8, weight=weight)
    edges = [np.arange(count + 1) - 0.5 for count in gains.shape[::-1]]
    shades = axes.pcolormesh(*edges, gains, cmap="RdBu", vmin=-limit, vmax=limit)
    axes.set_xticks(range(len(methods)), methods, rotation=35, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(pairs)), labels)
    axes.set_ylabel("source → target  (the SVM's accuracy, %)", fontsize=9)
    axes.invert_yaxis()
    axes.tick_params(length=0, labelsize=8.5)
    axes.spines[:].set_visible(False)
    bar = figure.colorbar(shades, ax=axes, extend="both", aspect=30)
    bar.set_label("points of accuracy", fontsize=9)
    bar.ax.tick_params(labelsize=8.5)
    return page.finish(figure, title="Gain over the SVM; bold where the 95% interval excludes zero")


def plot_source_size(rows: Sequence[Row], *, page: Page = SCREEN) -> Figure:
    """Accuracy and gain against the size of the source, in a row for each kind of source."""
    methods, groups = _methods(rows), list(dict.fromkeys(row["sources"] for row in rows))
    sizes = list(dict.fromkeys(row["per class"] for row in rows))
    figure = page.figure(9.5, 0.8 + max(3.0 * len(groups), 0.23 * len(methods)), least=6.5)
    panels = figure.subplots(len(groups), 2, sharex=True, squeeze=False)
    lines = {}
    for (left, right), group in zip(panels, groups, strict=True):
        for index, method in enumerate([BASELINE, *methods], start=-1):
            own = [row for row in rows if (row["sources"], row["method"]) == (group, method)]
            if not own:
                continue
            x, style = np.arange(len(sizes)), _line_style(method, index)
            accuracy = [100 * row["accuracy"].value for row in own]
            (lines[method],) = left.plot(x, accuracy, **style)
            if method != BASELINE:
                value, low, high = 100 * np.array([row["gain"] for row in own]).T
                beside = x + 0.4 * ((index + 0.5) / len(methods) - 0.5)
                right.plot(beside, value, **style)
                right.vlines(beside, low, high, color=style["color"], linewidth=0.8)
        right.axhline(0, color=INK, linewidth=0.8)
        title = "one source" if group == "one" else "several sources"
        left.set_ylabel("accuracy, %", fontsize=9)
        right.set_ylabel("gain over the SVM, points", fontsize=9)
        for axes, text in ((left, title), (right, f"{title}, with paired 95% intervals")):
            axes.set_title(text, fontsize=10)
            axes.set_xticks(range(len(sizes)), list(map(str, sizes)))
            tidy(axes, grid="y")
    for axes in panels[-1]:
        axes.set_xlabel("images of each class in a source, at most", fontsize=9)
    figure.legend(lines.values(), lines, loc="outside right center", frameon=False, fontsize=8.5)
    return page.finish(figure, title="Accuracy against the size of the source")


def _line_style(method: str, index: int) -> dict[str, Any]:
    if method == BASELINE:
        return {"color": INK, "linewidth": 2.0, "zorder": 3}
    style = {"color": colour(index % _COLOURS), "marker": _MARKERS[index % len(_MARKERS)]}
    dashes = ":" if "oracle" in method else "-"
    return style | {"linestyle": dashes, "linewidth": 1.1, "markersize": 4}


def _rows(table: Table) -> list[Row]:
    return [dict(zip(table.columns, row, strict=True)) for row in table.rows]


def _methods(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(row["method"] for row in rows if row["method"] != BASELINE))
