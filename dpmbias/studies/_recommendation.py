"""Which datasets to keep for one model of some classes."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

from dpmbias.curation import Measurements, labelled_boxes
from dpmbias.data import ClassSpec, Dataset
from dpmbias.metrics import Estimate
from dpmbias.studies._comparison import DatasetComparison, clear

_MUCH_MISSING = 0.25  # share of its objects without a label, from which a dataset is left out
_MOST_MISSING = 0.95  # a cap on that share in one class, so that the objects can be estimated
_LEAST_GAIN = 0.02  # of AP, for which datasets are left out


class LabelGap(NamedTuple):
    """The share of a class's objects that a dataset clearly leaves unlabelled."""

    dataset: str
    spec: ClassSpec
    share: float


class Recommendation(NamedTuple):
    """The datasets to `keep`, of those that are `labelled` well enough to be candidates."""

    keep: list[str]
    labelled: list[str]
    merged_ap: Estimate | None = None  # of all the candidates; None if nothing was compared
    kept_ap: Estimate | None = None  # on the same test images, if fewer are kept


def label_gaps(record: Measurements) -> list[LabelGap]:
    """By shared pictures, and by a user's model."""
    gaps = [
        LabelGap(c.other, record.label_map.classes[c.number], len(c.unmatched) / c.boxes)
        for c in record.label_gaps()
    ]
    return gaps


def recommend(
    datasets: Sequence[Dataset],
    specs: Sequence[ClassSpec],
    comparisons: Sequence[DatasetComparison],
    gaps: Sequence[LabelGap],
) -> Recommendation:
    """Keep every dataset, but for those that lack many labels or that clearly lower the score."""
    labelled = [d for d in datasets if _share_missing(d, specs, gaps) < _MUCH_MISSING]
    if not labelled or not all(any(d.labels_class(spec) for d in labelled) for spec in specs):
        labelled = list(datasets)
    names = [dataset.name for dataset in labelled]
    useful = [comparison for comparison in comparisons if comparison.strong]
    merged = _mean_ap(names, names, useful)
    subsets = [list(part) for size in (2, 1) for part in combinations(names, size)]
    scores = [(part, ap) for part in subsets if (ap := _mean_ap(part, names, useful))]
    scores = [(part, ap) for part, ap in scores if part != names]
    if merged is None or not scores:
        return Recommendation(names, names)
    part, best = max(scores, key=lambda pair: pair[1].value)
    gain = best - merged
    if clear(gain) > 0 and gain.value >= _LEAST_GAIN:
        return Recommendation(part, names, merged, best)
    return Recommendation(names, names, merged)


def _share_missing(dataset: Dataset, specs: Sequence[ClassSpec], gaps: Sequence[LabelGap]) -> float:
    """The unlabelled share of all its objects, so that one rare class doesn't outweigh the rest."""
    labelled = missing = 0.0
    for spec in specs:
        boxes = len(labelled_boxes(dataset, [spec]))
        its = (g.share for g in gaps if g.dataset == dataset.name and spec.matches(g.spec.name))
        share = min(max(its, default=0.0), _MOST_MISSING)
        labelled += boxes
        missing += boxes * share / (1 - share)
    return missing / max(1.0, labelled + missing)


def _mean_ap(
    sources: Sequence[str], tests: Sequence[str], comparisons: Sequence[DatasetComparison]
) -> Estimate | None:
    """Over the classes, and the datasets that hold each; None if such a model wasn't trained."""
    scores = []
    for comparison in comparisons:
        teachers = [name for name in sources if name in comparison.names]
        for test in (name for name in tests if name in comparison.names):
            if not comparison.has(teachers, test):
                return None
            scores.append(comparison.ap(teachers, test))
    return Estimate.mean(scores) if scores else None
