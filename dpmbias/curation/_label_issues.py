"""Confident detections that contradict the labels, and the fixes that they propose."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from dpmbias.curation._fixes import MODEL, Fix, Label
from dpmbias.data import ClassSpec, Sample, original, original_box

_GOOD_RECALL = 0.75  # from here, a model that finds no issue is evidence that there is none
_LEAST_RECALL = 0.5  # below this, a model says nothing about the labels
_LEAST_ISSUES = 5  # fewer are never clear
_FALSE_PER_MISS = 0.5  # share of confident detections taken to be false, per share of misses


class IssueKind(StrEnum):
    MISSING = "missing label"
    WRONG_CLASS = "wrong class"
    MISPLACED = "misplaced box"


class LabelIssue(NamedTuple):
    """A detection that contradicts the labels, and the row of the label, if there is one."""

    score: float
    sample: Sample
    box: np.ndarray
    label: int | None = None


class Confidence(NamedTuple):
    """A model's recall on the labels, and the score from which its detections are confident."""

    recall: float
    threshold: float

    @property
    def is_weak(self) -> bool:
        return self.recall < _LEAST_RECALL

    @property
    def is_good(self) -> bool:
        return self.recall >= _GOOD_RECALL

    def is_clear(self, issues: int, confident: int, least_share: float) -> bool:
        """Whether the issues exceed the model's own mistakes by a Poisson standard deviation."""
        share = max(least_share, _FALSE_PER_MISS * (1 - self.recall))
        return issues >= _LEAST_ISSUES and issues - issues**0.5 >= share * confident


@dataclass(frozen=True, eq=False)
class LabelIssues:
    """The issues of one kind that a model's detections of one class raise in one dataset."""

    kind: IssueKind
    dataset: str
    spec: ClassSpec
    issues: list[LabelIssue]  # best score first
    images: int  # how many were searched
    labelled: int  # how many confident detections have a label
    confidence: Confidence
    is_clear: bool  # there are more issues than the model's own mistakes would explain

    @property
    def confident(self) -> int:
        return self.labelled + len(self.issues)

    @property
    def share(self) -> float:
        return len(self.issues) / max(1, self.confident)

    def fixes(self) -> Iterator[Fix]:
        for score, sample, box, row in self.issues:
            new, old = Label(self.spec.name, original_box(sample, box)), None
            if row is not None:
                old = Label(sample.labels[row] or self.spec.name, sample.boxes[row])
                new = Label(new.name, old.box) if self.kind is IssueKind.WRONG_CLASS else new
            action = "add" if old is None else "change"
            yield Fix(action, self.dataset, original(sample), self.kind, MODEL, score, new, old)
