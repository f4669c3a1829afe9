"""The audit's last word: which datasets to keep for one model, and the command that merges them."""

import shlex
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

from dpmbias.data import Dataset
from dpmbias.metrics import Estimate
from dpmbias.report._checks.classes import class_options
from dpmbias.report._command_line import dataset_arguments
from dpmbias.report._findings import Finding, LabelGap, listed, points, quoted, some, span
from dpmbias.report._models import Comparison, clear
from dpmbias.report._plan import Plan

_MUCH_MISSING, _MOST_MISSING = 0.25, 0.95
_LEAST_GAIN = 0.02


class Recommendation(NamedTuple):
    finding: Finding
    keep: list[str]
    command: str


def recommend(
    plan: Plan, comparisons: Sequence[Comparison], gaps: Sequence[LabelGap]
) -> Recommendation:
    """Keep every dataset, but for those that lack many labels or that clearly lower the score."""
    names = [dataset.name for dataset in plan.sources]
    keep = [d.name for d in plan.sources if _share_missing(d, plan, gaps) < _MUCH_MISSING]
    labelled = [d for d in plan.sources if d.name in keep]
    if not keep or not all(any(d.labels_class(words) for d in labelled) for words in plan.wanted):
        keep = names
    sentences = []
    if left := [name for name in names if name not in keep]:
        sentences.append(
            f"Leave out {listed(left)} until {'their' if left[1:] else 'its'} missing labels "
            "are drawn."
        )
    judged = [comparison for comparison in comparisons if comparison.strong]
    if not plan.one_source and len(keep) > 1:
        keep, reason = _best_subset(keep, judged)
        sentences.insert(0, reason)
    kept = [dataset for dataset in plan.sources if dataset.name in keep]
    for dataset in kept:
        if never := [quoted(words) for words in plan.wanted if not dataset.labels_class(words)]:
            sentences.append(
                f"{dataset.name} never labels {some(never)}: if its images show any, "
                "label them first, or leave it out."
            )
    subject = some(map(quoted, plan.wanted)) if plan.wanted else "all classes"
    verb = "merge" if keep[1:] else "use only" if names[1:] else "take the copies out of"
    text = " ".join([f"For one model of {subject}, {verb} {listed(keep)}.", *sentences])
    arguments = [*dataset_arguments(kept), *class_options(plan.wanted), "--to", "yolo"]
    command = shlex.join(["dpmbias", "merge", *arguments, "-o", "merged"])
    figure = f"{len(keep)} of {len(names)}"
    finding = Finding("recommendation", "note", text, len(keep), figure, "datasets", tuple(keep))
    return Recommendation(finding, keep, command)


def _share_missing(dataset: Dataset, plan: Plan, gaps: Sequence[LabelGap]) -> float:
    """Of its objects of all the classes: gaps in one rare class don't outweigh the rest."""
    labelled = missing = 0.0
    for words in plan.wanted:
        boxes = sum(int((~sample.objects(words)[1]).sum()) for sample in dataset)
        its = (g for g in gaps if g.dataset == dataset.name and words.matches(g.words.name))
        share = min(max((gap.share for gap in its), default=0.0), _MOST_MISSING)
        labelled, missing = labelled + boxes, missing + boxes * share / (1 - share)
    return missing / max(1.0, labelled + missing)


def _best_subset(names: list[str], comparisons: Sequence[Comparison]) -> tuple[list[str], str]:
    """All the datasets, unless one or two of them clearly score better on all their test images."""
    whole = _mean_ap(names, names, comparisons)
    subsets = [list(part) for size in (2, 1) for part in combinations(names, size)]
    scores = [
        (part, score)
        for part in subsets
        if part != names and (score := _mean_ap(part, names, comparisons)) is not None
    ]
    if whole is None or not scores:
        return names, "No model could measure what that merge gains or costs."
    part, best = max(scores, key=lambda pair: pair[1].value)
    gain = best - whole
    if clear(gain) > 0 and gain.value >= _LEAST_GAIN:
        return part, (
            f"Averaged over the test images of {listed(names)}, that scores {points(best.value)}, "
            f"and merging them all {points(whole.value)} (a gain of {span(gain.interval)})."
        )
    return names, (
        f"Averaged over their test images that scores {points(whole.value)}, and no smaller "
        "choice that was tried does clearly better."
    )


def _mean_ap(
    sources: Sequence[str], tests: Sequence[str], comparisons: Sequence[Comparison]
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
