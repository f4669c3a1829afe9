"""Confident detections that contradict the labels, and the fixes that they propose."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from dpmbias.curation._coverage.coverage import MISSING_LABEL, Coverage, Labelling
from dpmbias.curation._fixes import MODEL, Fix, Label
from dpmbias.data import Sample

_LEAST_ISSUES = 5  # fewer are never clear
_LEAST_MISSING = 0.05  # share of the confident detections from which missing labels are clear
_LEAST_WRONG = 0.03  # the same for wrong classes and misplaced boxes
_FALSE_PER_MISS = 0.5  # share of confident detections taken to be false, per share of misses


class IssueKind(StrEnum):
    MISSING = MISSING_LABEL
    WRONG_CLASS = "wrong class"
    MISPLACED = "misplaced box"


class LabelIssue(NamedTuple):
    """A detection that contradicts the labels, and the row of the label, if there is one."""

    score: float
    sample: Sample
    box: np.ndarray
    label: int | None = None


@dataclass(frozen=True, eq=False)
class LabelIssues:
    """The issues of one kind, best first, in the dataset and class of a `coverage`."""

    kind: IssueKind
    coverage: Coverage
    issues: list[LabelIssue]

    @property
    def confident(self) -> int:
        return self.coverage.test.hits + len(self.issues)

    @property
    def is_clear(self) -> bool:
        """Whether the issues exceed the model's own mistakes by a Poisson standard deviation."""
        is_missing, count = self.kind is IssueKind.MISSING, len(self.issues)
        if is_missing and self.coverage.labelling in (Labelling.PARTIAL, Labelling.NEVER):
            return True
        if is_missing and self.coverage.labelling is not Labelling.FULL:
            return False
        mistakes = _FALSE_PER_MISS * (1 - self.coverage.test.recall)
        share = max(_LEAST_MISSING if is_missing else _LEAST_WRONG, mistakes)
        return count >= _LEAST_ISSUES and count - math.sqrt(count) >= share * self.confident

    def fixes(self) -> Iterator[Fix]:
        if self.kind is IssueKind.MISSING:
            yield from self.coverage.fixes()
            return
        name = self.coverage.spec.name
        for score, sample, box, row in self.issues:
            assert row is not None
            old = Label(sample.labels[row] or name, sample.boxes[row])
            new = Label(name, old.box if self.kind is IssueKind.WRONG_CLASS else box)
            yield Fix("change", self.coverage.dataset, sample, self.kind, MODEL, score, new, old)
