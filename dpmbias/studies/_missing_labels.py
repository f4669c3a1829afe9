"""The search for missing labels with the audit's own detectors."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from dpmbias.curation import LabelIssues, confidence, find_missing_labels, second_model_agrees
from dpmbias.data import Detections, Sample
from dpmbias.detection import HOG, Detector, detect_together
from dpmbias.studies._comparison import DatasetComparison
from dpmbias.studies._engine.records import Outcome, without
from dpmbias.studies._engine.splits import Split
from dpmbias.svm import WORLD

_LEAST_SHARE = 0.1  # of the confident detections that lack a label, for a dataset to be doubted,
_LEAST_ISSUES = 3  # and how many they must be
_LEAST_RATE = 0.5  # issues an image where nothing is labelled, over detections an image elsewhere
_PER_IMAGE = 200  # detections
_HOG_INTERVAL = 5  # levels an octave: enough for confident detections, which give no AP


class LabelSearch(NamedTuple):
    """One class's missing labels, by dataset."""

    searched: dict[str, LabelIssues]  # wherever a detector is good enough to search
    doubted: dict[str, LabelIssues]  # where many confident detections have no label
    trusted: dict[str, LabelIssues]  # where few have none, and the detector is good


def search_missing_labels(
    comparison: DatasetComparison, splits: Mapping[str, Split]
) -> LabelSearch:
    result = LabelSearch({}, {}, {})
    for name, split in splits.items():
        search = _search if name in comparison.names else _search_unlabelled
        if found := search(comparison, name, split):
            result.searched[name] = found
            if len(found.issues) >= _LEAST_ISSUES and found.share >= _LEAST_SHARE:
                result.doubted[name] = found
            elif found.confidence.is_good:
                result.trusted[name] = found
    return result


def _search(comparison: DatasetComparison, name: str, split: Split) -> LabelIssues | None:
    """Search with the merged model, and with the best of the other datasets' own.

    The first was taught that this dataset's unlabelled objects are background, and misses most of
    those. The second may fire on lookalikes that only this dataset holds. So its issues count
    only if the first agrees on the test images, which neither has seen.
    """
    if name not in comparison.strong:
        return None
    spec, names = comparison.classes[0], comparison.names
    others = sorted(without(names, name), key=lambda other: -comparison.ap([other], name).value)
    outcomes = [comparison.outcome(sources, name) for sources in (names, others[:1]) if sources]
    on_training = _detect([outcome.model for outcome in outcomes], split.train)
    merged, *outside = (
        find_missing_labels(name, _tested(outcome) | found, spec, _LEAST_SHARE)
        for outcome, found in zip(outcomes, on_training, strict=True)
    )
    usable = [s for s in outside if second_model_agrees(s.issues, _tested(outcomes[0]), spec)]
    if not merged.confidence.is_weak:
        usable.append(merged)
    return max(usable, key=lambda search: (search.is_clear, len(search.issues)), default=None)


def _search_unlabelled(
    comparison: DatasetComparison, name: str, split: Split
) -> LabelIssues | None:
    """Search a dataset with too few labels, where the model must fire about as often as at home."""
    spec, names = comparison.classes[0], comparison.names
    outcomes = [comparison.outcome(names, other) for other in names]
    home = {sample: its for outcome in outcomes for sample, its in _tested(outcome).items()}
    if not comparison.strong or (known := confidence(home, spec)).is_weak:
        return None
    (found,) = _detect([outcomes[0].model], [*split.train, *split.test])
    search = find_missing_labels(name, found, spec, _LEAST_SHARE, known)
    rate = sum((its.scores >= known.threshold).sum() for its in home.values()) / len(home)
    is_often = len(search.issues) >= _LEAST_RATE * rate * len(found)
    return replace(search, is_clear=bool(search.is_clear and is_often and known.is_good))


def _detect(models: list[Detector], samples: Sequence[Sample]) -> list[dict[Sample, Detections]]:
    """Each model's detections in the readable samples."""
    asked = [(model, WORLD) for model in models]
    interval = _HOG_INTERVAL if models[0].features == HOG else None
    found = list(detect_together(asked, samples, n_jobs=models[0].n_jobs, interval=interval))
    return [_best(samples, [its[k] if its else None for its in found]) for k in range(len(models))]


def _tested(outcome: Outcome) -> dict[Sample, Detections]:
    return _best(outcome.dataset, outcome.detections)


def _best(samples: Iterable[Sample], found: Sequence) -> dict[Sample, Detections]:
    pairs = zip(samples, found, strict=True)
    return {sample: its[:_PER_IMAGE] for sample, its in pairs if its is not None}
