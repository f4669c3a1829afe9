"""The tables and charts of docs/results.md, from grids of AP by class and dataset."""

from collections.abc import Sequence
from pathlib import Path

from dpmbias._table import MEAN
from dpmbias.metrics import Estimate
from dpmbias.plots import save_figure
from dpmbias.plots._page import Page
from dpmbias.plots._studies.charts import plot_gains
from dpmbias.studies._kinds import grids

Pairs = Sequence[tuple[str, str]]
"""Columns whose difference is wanted: the first less the second."""

_PAGE = Page(width=6.9)


def with_class_means(grid: grids.Grid) -> grids.Grid:
    """Each class's mean, and theirs. A dataset gets none, as not all hold every class."""
    rows = grids.with_means(grid).items()
    return {key: row for key, row in rows if key[0] != MEAN or key[1] == MEAN}


def markdown(grid: grids.Grid, columns: Sequence[str], pairs: Pairs) -> str:
    """AP in points and paired gains, with their means; and then the cases won."""
    named = {f"{one} over {other}": (one, other) for one, other in pairs}
    gains = with_class_means(grids.differences(grid, named))
    rows = [["class", "tested on", *columns, *named]]
    rows.append(["---"] * len(rows[0]))
    for key, aps in with_class_means(grid).items():
        cells = [f"{100 * aps[column].value:.1f}" if column in aps else "" for column in columns]
        cells += [points(gains[key][name]) if name in gains[key] else "" for name in named]
        rows.append([*key, *cells])
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    return f"{table}\n{grids.cases_table(gains, list(named)).to_markdown()}" if pairs else table


def points(gain: Estimate) -> str:
    value, low, high = (100 * each for each in gain.interval)
    return f"{value:+z.1f} [{low:+z.1f}, {high:+z.1f}]".replace("-", "−").replace("+0.0", "0.0")


def draw_gains(grid: grids.Grid, path: Path, *, tuned: bool) -> None:
    """Draw w_vw's gain over the pooled SVM, as in the paper's Figs. 2 and 3."""
    pairs = {"over pooled": ("w_vw", "pooled")}
    gains = with_class_means(grids.differences(grid, pairs))
    table = grids.grid_table("", "held out", gains, list(pairs), intervals=True)
    save_figure(plot_gains(table, pooled="tuned" if tuned else "same C", page=_PAGE), path)
