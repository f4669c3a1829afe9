"""Estimates by class and dataset: their means, their tables, and sentences about differences."""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal

import numpy as np

from dpmbias._table import MEAN, Cell, Table
from dpmbias.metrics import CONFIDENCE, Estimate, Interval

_MOST_NAMED = 6  # cases that go against a mean

Grid = dict[tuple[str, str], dict[str, Estimate]]
"""Estimates by row, which is a class and a dataset, and by column."""


def with_means(grid: Grid) -> Grid:
    """Add each class's mean over datasets; for several classes, the means over them too."""
    classes = list(dict.fromkeys(class_name for class_name, _ in grid))
    result: Grid = {}
    for class_name in classes:
        own = {key: row for key, row in grid.items() if key[0] == class_name}
        result |= {**own, (class_name, MEAN): _mean_row(list(own.values()))}
    if len(classes) > 1:
        for name in (*dict.fromkeys(name for _, name in grid), MEAN):
            rows = [result[key] for c in classes if (key := (c, name)) in result]
            result[MEAN, name] = _mean_row(rows)
    return result


def _mean_row(rows: Sequence[Mapping[str, Estimate]]) -> dict[str, Estimate]:
    columns = dict.fromkeys(column for row in rows for column in row)
    return {c: Estimate.mean([row[c] for row in rows if c in row]) for c in columns}


def overall(grid: Grid) -> dict[str, Estimate]:
    """The mean over everything, of a grid that has its means."""
    return next(reversed(grid.values()), {})


def differences(grid: Grid, pairs: Mapping[str, tuple[str, str]]) -> Grid:
    """For each named pair of columns, the first less the second, where a row has both."""
    return {
        key: {name: row[a] - row[b] for name, (a, b) in pairs.items() if a in row and b in row}
        for key, row in grid.items()
    }


def grid_table(
    title: str,
    second: str,
    grid: Grid,
    columns: Collection[str],
    *,
    intervals: bool = False,
    shares: Collection[str] = (),
    best: Literal["row", "column"] | None = None,
) -> Table:
    """A table whose first columns are "class" and `second`. `shares` are columns from 0 to 1."""

    def cell(estimate: Estimate | None, column: str) -> Cell:
        if estimate is None:
            return None
        if not intervals:
            return estimate.value
        return share_interval(estimate) if column in shares else estimate.interval

    used = [column for column in columns if any(column in row for row in grid.values())]
    rows = [[*key, *(cell(row.get(name), name) for name in used)] for key, row in grid.items()]
    return Table(title, ["class", second, *used], rows, best=best)


def share_interval(estimate: Estimate) -> Interval:
    """Within 0 and 1, which the error over a few seeds can reach past."""
    return Interval(*np.clip(estimate.interval, 0, 1).tolist())


def _cases(gains: Grid, column: str, *, means: bool = False) -> dict[tuple[str, str], Estimate]:
    """The defined cells of a class and a dataset; with `means`, each class's mean too."""
    return {
        key: row[column]
        for key, row in gains.items()
        if key[0] != MEAN and (means or key[1] != MEAN)
        if column in row and not np.isnan(row[column].value)
    }


def _signs(cases: Mapping[tuple[str, str], Estimate]) -> np.ndarray:
    """Equal APs may differ in their last digits."""
    return np.sign(np.round([case.value for case in cases.values()], 12))


def cases_table(gains: Grid, columns: Collection[str]) -> Table:
    """How often each gain is above zero, in a grid that has its means."""
    rows: list[list[Cell]] = []
    for column in columns:
        cases, with_means = _cases(gains, column), _signs(_cases(gains, column, means=True))
        intervals = [case.interval for case in cases.values()]
        tally = [int(sum(_signs(cases) == sign)) for sign in (1, 0, -1)]
        clear = sum(each.low > 0 for each in intervals), sum(each.high < 0 for each in intervals)
        rows.append([column, *tally, *clear, f"{sum(with_means > 0)} of {len(with_means)}"])
    title = "Cases won, one for each class and dataset; a clear one's 95% interval excludes zero"
    counts = ["won", "tied", "lost", "clearly won", "clearly lost", "won, with each class's mean"]
    return Table(title, ["gain", *counts], rows)


def finding(subject: str, other: str, gains: Grid, column: str) -> str:
    """The mean of a column of differences, how many cases agree, and those that go against it."""
    mean, cases = overall(gains).get(column), _cases(gains, column)
    sentence = compare(subject, other, mean)
    if mean is None or len(cases) < 2:
        return sentence
    side, against = (1, "lower") if mean.value >= 0 else (-1, "higher")
    signs = dict(zip(cases, _signs(cases).tolist(), strict=True))
    won, tied = (list(signs.values()).count(sign) for sign in (1, 0))
    agreeing = won if side > 0 else len(cases) - won - tied
    sentence += f" It is {'higher' if side > 0 else 'lower'} in {agreeing} of {len(cases)} cases"
    sentence += f", and equal in {tied}." if tied else "."
    contrary = sorted((k for k in cases if signs[k] == -side), key=lambda k: side * cases[k].value)
    several = len({class_name for class_name, _ in cases}) > 1
    named = [
        f"{f'for {key[0]} ' if several else ''}on {key[1]} by {_points(cases[key].value)} points"
        for key in contrary[:_MOST_NAMED]
    ]
    if more := len(contrary) - len(named):
        named.append(f"and in {more} more")
    if named:
        sentence += f" It is {against} {', '.join(named)}."
    return sentence


def _points(difference: float) -> str:
    """Its size in points, to one decimal unless that would read as zero."""
    size = 100 * abs(difference)
    return format(size, ".1f" if size >= 0.05 else ".1g")


def compare(subject: str, other: str, difference: Estimate | None, *, unit: str = "AP") -> str:
    """A sentence on `subject` less `other`, and another if the interval includes zero."""
    if difference is None or np.isnan(difference.value):
        return f"{subject} can't be compared with {other}: {unit} is undefined."
    value, low, high = interval = difference.interval
    side = "above" if value >= 0 else "below"
    sentence = (
        f"{subject} is {100 * abs(value):.1f} points of {unit} {side} {other} "
        f"({CONFIDENCE:.0%} interval {100 * low:+.1f} to {100 * high:+.1f} points)."
    )
    if interval.includes_zero:
        sentence += " That interval includes zero, so the data can't tell them apart."
    return sentence
