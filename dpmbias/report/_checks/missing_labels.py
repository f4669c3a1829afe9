"""Likely missing labels, by the audit's own detectors."""

from dpmbias.report._checks.label_issues import issue_evidence
from dpmbias.report._findings import Content, Finding, counted, listed
from dpmbias.report._models import Comparison
from dpmbias.report._plan import Plan
from dpmbias.studies import LabelSearch

_FEW = 100  # added to the confident detections, so that a handful of cases doesn't lead the report


def missing_labels(plan: Plan, comparison: Comparison, search: LabelSearch) -> Content:
    name, subject = f"missing-labels{comparison.suffix}", comparison.subject
    searched, doubted, trusted = search
    explanation = (
        "Amber marks a place where a detector is as sure as it is of its better labelled "
        "objects, but nothing is annotated; blue boxes are existing labels."
    )
    if unsearched := [dataset for dataset in plan.names if dataset not in searched]:
        explanation += f" The detector is too weak to search {listed(unsearched)}."
    yield issue_evidence(name, f"Likely missing labels: {subject}", explanation, searched.values())
    for dataset, found in doubted.items():
        count = len(found.issues)
        text = (
            f"{dataset} may be missing labels for {subject}: {count:,} of "
            f"{counted(found.confident, 'confident detection')} in {found.images:,} of its "
            "images have no box."
        )
        if not found.is_clear:
            text += " The detector's own mistakes could explain that many, so look at the pictures."
        yield Finding(
            kind="missing labels",
            level="warning" if found.is_clear else "unclear",
            text=text,
            value=count,
            figure=f"{count:,}",
            evidence=name,
            datasets=(dataset,),
            summary=found.is_clear,
            headline=f"{dataset} seems to be missing labels.",
            extent=count / (found.confident + _FEW) if found.labelled else 0.0,
        )
    if trusted and not doubted:
        count = sum(len(found.issues) for found in trusted.values())
        confident = sum(found.confident for found in trusted.values())
        text = (
            f"No sign of many missing labels for {subject} in {listed(trusted)}: {count} of "
            f"{counted(confident, 'confident detection')} have no box. Hard objects may still "
            "be unlabelled."
        )
        yield Finding("missing labels", "fine", text, count, str(count), name)
    if weak := [n for n in comparison.strong if n not in trusted and n not in doubted]:
        text = (
            f"The detector of {subject} finds too few of the objects in {listed(weak)} "
            f"to rule out missing labels. {plan.stronger}"
        )
        yield Finding("weak model", "unclear", text, len(weak), "?", name, tuple(weak))
