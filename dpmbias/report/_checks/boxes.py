"""How the datasets' boxes differ: in size, shape, position and number."""

from statistics import NormalDist

import numpy as np

from dpmbias._table import Cell, Table
from dpmbias.data import Sample
from dpmbias.metrics import Interval
from dpmbias.report._findings import Content, Evidence, Finding, Level
from dpmbias.report._models import Comparison
from dpmbias.report._plan import Plan

BOX_MEASURES = ("size", "aspect", "across", "down", "count")

_LEAST_IMAGES = 8  # of a dataset, for its boxes to be measured
_FALSE_ALARMS = 0.01  # chance of reporting any gap between datasets that don't differ
_LEAST_SEPARATION = 0.65  # share of pairs of images that a measure puts in the datasets' order
_LEAST_RATIO = 1.1  # of the two datasets' typical values
_MANY_UNREACHABLE = 0.25  # share of the training boxes, for a note

_COLUMNS = ("size", "width ÷ height", "from the left", "from the top", "per image")
_SENTENCES = {
    "size": ("Objects are larger", "typically {:.0%} of the image's span, against {:.0%}"),
    "aspect": ("Boxes are wider", "width is typically {:.1f} times height, against {:.1f}"),
    "across": ("Objects sit further right", "typically {:.0%} of the way across, against {:.0%}"),
    "down": ("Objects sit lower", "typically {:.0%} of the way down, against {:.0%}"),
    "count": ("An image holds more objects", "{:.1f} on average, against {:.1f}"),
}


def box_statistics(plan: Plan) -> Content:
    measures = {}
    for dataset in plan.datasets:
        rows = [box_measures(s, boxes) for s in dataset if len(boxes := plan.boxes(s))]
        if len(rows) >= _LEAST_IMAGES:
            measures[dataset.name] = np.array(rows)
    if len(measures) < 2:
        return
    table: list[list[Cell]] = [
        [name, *(Interval(*np.quantile(column, [0.5, 0.1, 0.9]).tolist()) for column in values.T)]
        for name, values in measures.items()
    ]
    yield Evidence(
        "boxes",
        2,
        "Where the objects are",
        "The dot is the median image and the band holds the middle 80% of images. Size is the "
        "box's share of the image's width and height; places run from 0 to 1.",
        Table("Boxes: median, 10th and 90th percentile", ["dataset", *_COLUMNS], table),
        "ranges",
    )
    for index, measure in enumerate(BOX_MEASURES):
        columns = {name: values[:, index] for name, values in measures.items()}
        yield from _widest_gap(measure, columns)


def _widest_gap(measure: str, values: dict[str, np.ndarray]) -> Content:
    """The two datasets furthest apart, if a Bonferroni-corrected rank test confirms it."""
    middle = np.mean if measure == "count" else np.median
    typical = {name: float(middle(column)) for name, column in values.items()}
    low, *_, high = sorted(typical, key=typical.__getitem__)
    separation, p_value = _rank_test(values[high], values[low])
    comparisons = len(BOX_MEASURES) * len(values) * (len(values) - 1)
    claim, numbers = _SENTENCES[measure]
    ratio = typical[high] / typical[low]
    sentence = numbers.format(typical[high], typical[low])
    # Thousands of boxes can confirm a gap that is too small to matter, or even to print.
    shows = ratio >= _LEAST_RATIO and sentence != numbers.format(typical[low], typical[high])
    if shows and p_value < _FALSE_ALARMS / comparisons and separation >= _LEAST_SEPARATION:
        text = f"{claim} in {high} than in {low}: {sentence}."
        yield Finding(f"box {measure}", "note", text, ratio, f"{ratio:.1f}×", "boxes", (high, low))


def _rank_test(high: np.ndarray, low: np.ndarray) -> tuple[float, float]:
    """Mann and Whitney's U as a share of all pairs, and its one-sided p by the normal curve.

    SciPy's takes over a second to import.
    """
    _, which, ties = np.unique(np.r_[high, low], return_inverse=True, return_counts=True)
    ranks, count, pairs = ties.cumsum() - (ties - 1) / 2, len(which), len(high) * len(low)
    u = ranks[which[: len(high)]].sum() - len(high) * (len(high) + 1) / 2
    variance = pairs / 12 * (count + 1 - (ties**3.0 - ties).sum() / count / (count - 1))
    p_value = NormalDist(u - 0.5, variance**0.5).cdf(pairs / 2) if len(ties) > 1 else 1
    return u / pairs, p_value


def unreachable(comparison: Comparison) -> Content:
    name = f"reach{comparison.suffix}"
    model = comparison.outcome(comparison.names, comparison.names[0]).model
    (counts,) = model.unreachable_.values()
    shares = {
        dataset: (count["too small"] + count["wrong shape"]) / max(1, count["boxes"])
        for dataset, count in counts.items()
    }
    kinds = ["boxes", "too small", "wrong shape"]
    rows: list[list[Cell]] = [[dataset, *(counts[dataset][k] for k in kinds)] for dataset in counts]
    yield Evidence(
        name,
        5,
        f"Boxes that the detector can't reach: {comparison.subject}",
        "Training boxes that are smaller than the merged model's window, or too unlike it in "
        "shape. They are left out of training, and cap the score that it can get.",
        Table("Training boxes out of reach", ["dataset", *kinds], rows),
    )
    worst = max(shares, key=shares.__getitem__)
    share, count = shares[worst], counts[worst]
    text = f"Every training box of {comparison.subject} is within the detector's reach."
    if share:
        text = (
            f"{share:.0%} of the {comparison.subject} boxes in {worst} are out of the detector's "
            f"reach: {count['too small']} too small and {count['wrong shape']} the wrong shape."
        )
    level: Level = "note" if share >= _MANY_UNREACHABLE else "fine"
    if level != "fine" or comparison.strong:
        where = (worst,) if share else ()
        yield Finding("unreachable boxes", level, text, share, f"{share:.0%}", name, where)


def box_measures(sample: Sample, boxes: np.ndarray) -> np.ndarray:
    """`BOX_MEASURES` of an image's median box; size and position are shares of the image's."""
    extent = boxes[:, 2:] - boxes[:, :2]
    size = np.sqrt(np.prod(extent / sample.size, axis=1))
    centre = (boxes[:, :2] + extent / 2) / sample.size
    medians = np.median([size, extent[:, 0] / extent[:, 1], *centre.T], axis=1)
    return np.append(medians, len(boxes))
