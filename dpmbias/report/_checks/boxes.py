"""How the datasets' boxes differ: in size, shape, position, number and tightness."""

from collections.abc import Sequence
from itertools import combinations
from statistics import NormalDist

import numpy as np

from dpmbias._table import Cell, Table
from dpmbias.curation import labelled_boxes
from dpmbias.data import ClassSpec, Sample
from dpmbias.metrics import Estimate, Interval, Resampler, iou
from dpmbias.report._findings import Content, Evidence, Finding, Level, points, span
from dpmbias.report._models import Comparison
from dpmbias.report._plan import Plan
from dpmbias.studies import Outcome

BOX_MEASURES = ("size", "aspect", "across", "down", "count")

_LEAST_IMAGES = 8  # of a dataset, for its boxes to be measured
_FALSE_ALARMS = 0.01  # chance of reporting any gap between datasets that don't differ
_LEAST_SEPARATION = 0.65  # share of pairs of images that a measure puts in the datasets' order
_LEAST_RATIO = 1.1  # of the two datasets' typical values
_LEAST_LOOSENESS = 0.1  # how much longer one dataset's sides must be for a warning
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


def tightness(comparison: Comparison, seed: int, known: set[tuple[str, str]]) -> Content:
    """Whether two datasets draw boxes of different sizes around the same object.

    The pairs that are `known` from shared pictures are passed over.
    """
    name = f"tightness{comparison.suffix}"
    rows: list[tuple[str, str, Interval]] = []
    for pair in combinations(comparison.strong, 2):
        log = _log_size_gap(comparison, pair, seed)
        if np.isfinite(log.value) and pair not in known:
            side = 1 if log.value >= 0 else -1
            looser, tighter = pair[::side]
            larger = Estimate(np.expm1(side * log.value), np.expm1(side * log.draws))
            rows.append((looser, tighter, larger.interval))
    if not rows:
        return
    rows.sort(key=lambda row: -row[2].low)
    yield Evidence(
        name,
        5,
        f"How tightly the boxes fit: {comparison.subject}",
        "A detector is the ruler: where it finds the object, the labelled box is measured against "
        "its own. A gap means different labelling rules, or different objects. Two datasets are "
        "compared only if each one's detector finds the other's objects.",
        Table("How much larger one dataset's boxes are", ["looser", "tighter", "larger by"], rows),
        "shares",
    )
    looser, tighter, gap = rows[0]
    figure = f"{points(gap.value)}%"
    if gap.low >= _LEAST_LOOSENESS:
        text = (
            f"{looser} seems to draw its boxes around {comparison.subject} {figure} larger than "
            f"{tighter} does ({span(gap, '%')}). A merged model has to compromise between the two."
        )
        headline, pair = f"{looser} seems to draw looser boxes than {tighter}.", (looser, tighter)
        yield Finding("loose boxes", "warning", text, gap.value, figure, name, pair, True, headline)
    else:
        fit = "fit about equally tightly" if gap.value < _LEAST_LOOSENESS else "may differ a little"
        text = (
            f"Boxes around {comparison.subject} {fit}: the clearest gap "
            f"between two datasets is {figure} ({span(gap, '%')})."
        )
        yield Finding("loose boxes", "fine", text, gap.value, figure, name)


def _log_size_gap(comparison: Comparison, pair: Sequence[str], seed: int) -> Estimate:
    """Log of the first's box size over the second's, with each one's own detector as the ruler.

    Both rulers must serve: one alone may be finding only a part of the other's objects.
    """
    gaps = []
    for ruler in pair:
        first, second = (
            _log_size(comparison.outcome([ruler], test), comparison.classes[0], (seed, number))
            for number, test in enumerate(pair)
        )
        gaps.append(first - second)
    return Estimate.mean(gaps if all(np.isfinite(gap.value) for gap in gaps) else [])


def _log_size(outcome: Outcome, spec: ClassSpec, seed: Sequence[int]) -> Estimate:
    """Mean log of labelled over detected size, for images whose best detection is on an object."""
    ratios = []
    for sample, found in zip(outcome.dataset, outcome.detections, strict=True):
        boxes = labelled_boxes([sample], [spec])
        if found and (overlaps := iou(found.boxes[:1], boxes)).max(initial=0) >= 0.25:
            both = np.array([boxes[overlaps.argmax()], found.boxes[0]])
            labelled, detected = np.log(both[:, 2:] - both[:, :2]).mean(axis=1)
            ratios.append(labelled - detected)
    if len(ratios) < _LEAST_IMAGES:
        return Estimate.mean([])
    return Resampler(len(ratios), seed=seed).mean(ratios)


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
