"""Likely missing labels, by the audit's own detectors."""

from collections.abc import Sequence
from dataclasses import replace

from dpmbias.curation import Found, MissingLabels, confidence, find_missing_labels, is_backed
from dpmbias.data import Sample
from dpmbias.detection import HOG, Detections, Detector, detect_together
from dpmbias.report._checks.suspects import SuspectList, suspect_evidence
from dpmbias.report._findings import Content, Finding, LabelGap, Level, counted, listed
from dpmbias.report._models import Comparison
from dpmbias.report._plan import Plan
from dpmbias.studies import Outcome, without
from dpmbias.svm import WORLD

_LEAST_SHARE = 0.1
_LEAST_COUNT = 3
_LEAST_RATE = 0.5
_PER_IMAGE = 200
_HOG_INTERVAL = 5  # levels an octave: enough for confident detections, which give no AP
_FEW = 100
"""Added to the confident detections, so that a handful of cases does not lead the report."""


def missing_labels(plan: Plan, comparison: Comparison) -> Content:
    name, words = f"missing-labels{comparison.suffix}", comparison.classes[0]
    searches = {n: search for n in plan.splits if (search := _search(plan, comparison, n))}
    lists = {n: SuspectList(n, words, search.suspects) for n, search in searches.items()}
    unsearched = [dataset for dataset in plan.names if dataset not in searches]
    explanation = (
        "Amber marks a place where a detector is as sure as it is of its better labelled "
        "objects, but nothing is annotated; blue boxes are existing labels."
    )
    if unsearched:
        explanation += f" The detector is too weak to search {listed(unsearched)}."
    title = f"Likely missing labels: {comparison.subject}"
    yield suspect_evidence(name, title, explanation, list(lists.values()))
    alarming = {
        dataset: search
        for dataset, search in searches.items()
        if len(search.suspects) >= _LEAST_COUNT and search.share >= _LEAST_SHARE
    }
    for dataset, search in alarming.items():
        yield _alarm(dataset, search, comparison.subject, name)
        if search.is_clear and search.labelled:
            yield LabelGap(dataset, words, search.share)
        yield from lists[dataset].fixes("missing label")
    good = {n: search for n, search in searches.items() if search.confidence.is_good}
    if good and not alarming:
        count = sum(len(search.suspects) for search in good.values())
        confident = sum(search.confident for search in good.values())
        text = (
            f"No sign of many missing labels for {comparison.subject} in {listed(good)}: {count} "
            f"of {counted(confident, 'confident detection')} have no box. Hard objects may still "
            "be unlabelled."
        )
        yield Finding("missing labels", "fine", text, count, str(count), name)
    if weak := [n for n in comparison.strong if n not in good and n not in alarming]:
        text = (
            f"The detector of {comparison.subject} finds too few of the objects in {listed(weak)} "
            f"to rule out missing labels. {plan.stronger}"
        )
        yield Finding("weak model", "unclear", text, len(weak), "?", name, tuple(weak))


def _alarm(dataset: str, search: MissingLabels, subject: str, evidence: str) -> Finding:
    count = len(search.suspects)
    text = (
        f"{dataset} may be missing labels for {subject}: {count:,} of "
        f"{counted(search.confident, 'confident detection')} in {search.images:,} of its "
        "images have no box."
    )
    if not search.is_clear:
        text += " The detector's own mistakes could explain that many, so look at the pictures."
    level: Level = "warning" if search.is_clear else "unclear"
    return Finding(
        kind="missing labels",
        level=level,
        text=text,
        value=count,
        figure=f"{count:,}",
        evidence=evidence,
        datasets=(dataset,),
        summary=search.is_clear,
        headline=f"{dataset} seems to be missing labels.",
        extent=count / (search.confident + _FEW) if search.labelled else 0.0,
    )


def _search(plan: Plan, comparison: Comparison, name: str) -> MissingLabels | None:
    """With the merged model, and with the best of the other datasets' own.

    The first was taught that this dataset's unlabelled objects are background, and misses most of
    those. The second may fire on lookalikes that only this dataset holds. So its suspects count
    only if the first agrees on the test images, which neither has seen.
    """
    words, names = comparison.classes[0], comparison.names
    if name not in names:
        return _search_unlabelled(plan, comparison, name) if comparison.strong else None
    if name not in comparison.strong:
        return None
    others = sorted(without(names, name), key=lambda other: -comparison.ap([other], name).value)
    outcomes = [comparison.outcome(sources, name) for sources in (names, others[:1]) if sources]
    unseen = _detect(plan, [outcome.model for outcome in outcomes], plan.splits[name].train)
    searches = [
        find_missing_labels({**_tested(outcome), **found}, words, least_share=_LEAST_SHARE)
        for outcome, found in zip(outcomes, unseen, strict=True)
    ]
    merged, *outside = searches
    usable = [s for s in outside if is_backed(s.suspects, _tested(outcomes[0]), words)]
    usable += [] if merged.confidence.is_weak else [merged]
    return max(usable, key=lambda search: (search.is_clear, len(search.suspects)), default=None)


def _search_unlabelled(plan: Plan, comparison: Comparison, name: str) -> MissingLabels | None:
    """With no labels to measure the model by, it must fire about as often as where it is right."""
    words, names, split = comparison.classes[0], comparison.names, plan.splits[name]
    outcomes = [comparison.outcome(names, other) for other in names]
    home = {sample: its for outcome in outcomes for sample, its in _tested(outcome).items()}
    if (sure := confidence(home, words)).is_weak:
        return None
    (found,) = _detect(plan, [outcomes[0].model], [*split.train, *split.test])
    search = find_missing_labels(found, words, least_share=_LEAST_SHARE, known=sure)
    rate = sum((scores >= sure.threshold).sum() for _, scores in home.values()) / len(home)
    is_often = len(search.suspects) >= _LEAST_RATE * rate * len(found)
    return replace(search, is_clear=bool(search.is_clear and is_often and sure.is_good))


def _detect(plan: Plan, models: list[Detector], samples: Sequence[Sample]) -> list[Found]:
    asked = [(model, WORLD) for model in models]
    interval = _HOG_INTERVAL if models[0].features == HOG else None
    answers = detect_together(asked, samples, n_jobs=plan.n_jobs, interval=interval)
    read = {sample: answer for sample, answer in zip(samples, answers, strict=True) if answer}
    return [_best({sample: its[k] for sample, its in read.items()}) for k in range(len(models))]


def _tested(outcome: Outcome) -> Found:
    return _best(dict(zip(outcome.dataset, outcome.detections, strict=True)))


def _best(detections: dict[Sample, Detections | None]) -> Found:
    return {
        sample: (found.boxes[:_PER_IMAGE], found.scores[:_PER_IMAGE])
        for sample, found in detections.items()
        if found is not None
    }
