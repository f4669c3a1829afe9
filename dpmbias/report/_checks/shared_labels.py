"""Where two datasets hold the same picture: boxes that one lacks, other classes, looser boxes."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np

from dpmbias._table import Cell, Table
from dpmbias.curation import Difference, LabelComparison, Measurements
from dpmbias.data import ClassSpec
from dpmbias.plots import AMBER, SKY
from dpmbias.report._findings import (
    Content,
    Evidence,
    Finding,
    Gallery,
    Level,
    counted,
    photo,
    quoted,
    some,
)

_NAME = "shared-labels"
_LEAST_RENAMED_COUNT = 5  # objects given another class, for a warning
_LEAST_RENAMED_SHARE = 0.05
_LEAST_BOXES = 8  # that both datasets have, to compare their sizes
_LEAST_LOOSENESS = 0.1  # share by which one dataset's sides are longer
_SHOWN = 4


def shared_labels(record: Measurements) -> Content:
    order = {dataset.name: number for number, dataset in enumerate(record.datasets)}
    every = record.wanted_comparisons()
    if not every:
        return
    # A class that a dataset never labels is reported with the classes.
    both = [c for c in every if record.label_map.images[c.other][c.number]]
    lacking = [comparison for comparison in both if comparison.unmatched]
    many = record.label_gaps()
    one_way = [c for c in every if order[c.own] < order[c.other]]
    yield _evidence(record, one_way, many or lacking)
    findings = [
        *(_many_missing(record, comparison) for comparison in many),
        *_few_missing(record, [c for c in lacking if not c.lacks_many]),
        *_other_classes(record, one_way),
        *_looser(record, every),
    ]
    yield from findings
    if not findings and both == every:
        text = "Where two datasets hold the same picture, their labels agree."
        yield Finding("shared labels", "fine", text, 0, "0", _NAME)


def _reverse(record: Measurements, comparison: LabelComparison) -> LabelComparison:
    return record.comparisons[comparison.other, comparison.own, comparison.number]


def _many_missing(record: Measurements, found: LabelComparison) -> Finding:
    count, subject = len(found.unmatched), quoted(record.label_map.classes[found.number])
    return Finding(
        kind="missing labels",
        level="warning",
        text=(
            f"{found.other} lacks {count:,} boxes of {subject} that {found.own} has. On the "
            f"{counted(found.pictures, 'picture')} that both hold, it has "
            f"{_reverse(record, found).boxes:,} and {found.own} has {found.boxes:,}."
        ),
        value=count,
        figure=f"{count:,}",
        evidence=_NAME,
        datasets=(found.other,),
        summary=True,
        headline=f"{found.other} lacks many labels that {found.own} has.",
        extent=count / found.boxes,
    )


def _few_missing(record: Measurements, lacking: Sequence[LabelComparison]) -> list[Finding]:
    by_pair = defaultdict(list)
    for comparison in sorted(lacking, key=lambda c: -len(c.unmatched)):
        by_pair[comparison.other, comparison.own].append(comparison)
    findings = []
    for (name, other), its in by_pair.items():
        count, classes = sum(len(c.unmatched) for c in its), record.label_map.classes
        which = some(
            f"{len(c.unmatched):,} of {c.boxes:,} {quoted(classes[c.number])}" for c in its
        )
        text = (
            f"On the pictures that both hold, {name} lacks a few of the boxes of {other}: {which}."
        )
        findings.append(
            Finding("missing labels", "note", text, count, f"{count:,}", _NAME, (name,))
        )
    return findings


def _other_classes(record: Measurements, one_way: Sequence[LabelComparison]) -> list[Finding]:
    changes: dict[tuple[str, str], Counter[tuple[int, int]]] = defaultdict(Counter)
    totals: Counter[tuple[str, str]] = Counter()
    for comparison in one_way:
        totals[comparison.own, comparison.other] += comparison.boxes - len(comparison.unmatched)
        for own, opposite, index in comparison.renamed:
            theirs = int(record.label_map.of(opposite.sample)[own.partners[index]])
            changes[comparison.own, comparison.other][comparison.number, theirs] += 1
    findings = []
    for (name, other), counts in changes.items():
        count, ((numbers, most),) = counts.total(), counts.most_common(1)
        first, second = (quoted(record.label_map.classes[number]) for number in numbers)
        share = count / totals[name, other]
        is_common = count >= _LEAST_RENAMED_COUNT and share >= _LEAST_RENAMED_SHARE
        level: Level = "warning" if is_common else "note"
        text = (
            f"{name} and {other} give {count:,} of the {totals[name, other]:,} objects that both "
            f"box another class. For {most:,} it is {first} in {name} and {second} in {other}."
        )
        headline = f"{name} and {other} disagree on the classes of the same objects."
        finding = partial(Finding, "wrong classes", level, text, count, f"{count:,}", _NAME)
        findings.append(finding((name, other), level == "warning", headline, share))
    return findings


def _larger_by(comparison: LabelComparison) -> float | None:
    sizes = comparison.log_sizes
    return math.expm1(float(np.median(sizes))) if len(sizes) >= _LEAST_BOXES else None


def compared_directly(record: Measurements, spec: ClassSpec) -> set[tuple[str, str]]:
    """The pairs of datasets whose boxes of a class were measured on the same objects."""
    (number,) = record.label_map.named([spec.name])
    found = record.comparisons.values()
    return {(c.own, c.other) for c in found if c.number == number and _larger_by(c) is not None}


def _looser(record: Measurements, every: Sequence[LabelComparison]) -> list[Finding]:
    findings = []
    for found in every:
        if (larger := _larger_by(found) or 0) >= _LEAST_LOOSENESS:
            subject = quoted(record.label_map.classes[found.number])
            text = (
                f"{found.own} draws its boxes around {subject} "
                f"{larger:.0%} larger than {found.other} does, on the same "
                f"{len(found.log_sizes):,} objects. A merged model has to compromise."
            )
            headline = f"{found.own} draws looser boxes than {found.other}."
            finding = partial(
                Finding, "loose boxes", "warning", text, larger, f"{larger:.0%}", _NAME
            )
            findings.append(finding((found.own, found.other), True, headline))
    return findings


def _evidence(
    record: Measurements, one_way: Sequence[LabelComparison], lacking: Sequence[LabelComparison]
) -> Evidence:
    rows: list[list[Cell]] = []
    for found in one_way:
        back, name = _reverse(record, found), record.label_map.classes[found.number].name
        counts = found.boxes, back.boxes, len(found.unmatched), len(back.unmatched)
        rest = len(found.renamed), _larger_by(found)
        rows.append([name, found.own, found.other, found.pictures, *counts, *rest])
    columns = ["class", "first", "second", "pictures", "boxes in first", "boxes in second"]
    columns += ["only in first", "only in second", "other class", "first larger by"]
    shown = [_worst(found.unmatched) for found in lacking[:_SHOWN]]
    shown += [found.renamed[0] for found in one_way if found.renamed][:2]
    return Evidence(
        _NAME,
        5,
        "The same picture, labelled twice",
        "Boxes on the pictures that two datasets share. In the images, amber boxes have no match "
        "of their class in the other dataset, and blue ones do.",
        Table("Labels on shared pictures", columns, rows),
        galleries=lambda: [_gallery(record, difference) for difference in shown],
    )


def _worst(differences: Sequence[Difference]) -> Difference:
    counts = Counter(difference.own.sample for difference in differences)
    return max(differences, key=lambda difference: counts[difference.own.sample])


def _gallery(record: Measurements, difference: Difference) -> Gallery:
    own, other, index = difference
    number, pictures = record.label_map.of(own.sample)[index], []
    for side, opposite in ((own, other), (other, own)):
        sample = side.sample
        theirs = np.append(record.label_map.of(opposite.sample), -1)[side.partners]
        mine = record.label_map.of(sample) == number
        agreed = theirs == number
        boxes = [(sample.boxes[mine & agreed], SKY), (sample.boxes[mine & ~agreed], AMBER)]
        caption = f"{side.sample.dataset}, {counted(mine.sum(), 'box', 'boxes')}: {sample.name}"
        pictures.append(photo(sample, caption, boxes=boxes, line=3))
    return Gallery(quoted(record.label_map.classes[number]), pictures)
