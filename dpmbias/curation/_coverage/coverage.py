"""What one model's detections say of one dataset's labels of one class."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from dpmbias.curation._coverage.convention import rescaled
from dpmbias.curation._coverage.label_test import LabelTest
from dpmbias.curation._coverage.probabilities import CONFIDENT, SURE
from dpmbias.curation._fixes import MODEL, Fix, Label
from dpmbias.data import ClassSpec, Sample
from dpmbias.metrics import Interval

MISSING_LABEL = "missing label"
DOUBTFUL_OBJECT = "doubtful object"


class Labelling(StrEnum):
    """How a dataset labels a class."""

    FULL = "full"
    PARTIAL = "partial"
    NEVER = "never"  # though its objects are in the pictures
    ABSENT = "absent"  # from the pictures, and so from the labels
    UNKNOWN = "unknown"


class Candidate(NamedTuple):
    """A detection where nothing is labelled, drawn in its dataset's convention.

    `score` is the one to show: the probability, or the model's own score if it gives no other.
    """

    probability: float
    score: float
    sample: Sample
    box: np.ndarray


@dataclass(frozen=True, eq=False)
class Coverage:
    """The share of a class's objects that a dataset labels, and the objects that it lacks."""

    dataset: str
    spec: ClassSpec
    images: int  # that were searched
    labelling: Labelling
    share: Interval  # errs upward: what labellers skip, such as small objects, a model misses too
    test: LabelTest  # on this class's labels
    is_trusted: bool  # the model has passed its test, on this class or on others, and may write
    evidence: str  # that test in words, such as "finds 9 of 10 labels, and chance 1"
    candidates: list[Candidate]  # from the probability `DOUBTFUL`, best first
    box_scale: np.ndarray  # a label's width and height over a detection's; NaN if unknown
    is_recalibrated: bool  # only the labels, and not the model, make most of its hits confident
    sure_score: float  # the model's score at the probability `SURE`

    @property
    def missing(self) -> list[Candidate]:
        """The candidates that get a box. The fuller the labels, the more it takes to doubt them."""
        if not self.is_trusted or self.labelling is Labelling.ABSENT:
            return []
        least = CONFIDENT + (SURE - CONFIDENT) * np.fmax(self.share.value, 0)
        return [candidate for candidate in self.candidates if candidate.probability >= least]

    def fixes(self, *, doubtful: bool = False, scale: np.ndarray | None = None) -> Iterator[Fix]:
        """Boxes to add, and ignore regions for the `doubtful` rest; each times any `scale`."""
        missing = self.missing
        may_ignore = doubtful and self.is_trusted and self.labelling is not Labelling.ABSENT
        for action, reason, candidates in (
            ("add", MISSING_LABEL, missing),
            ("ignore", DOUBTFUL_OBJECT, self.candidates[len(missing) :] if may_ignore else []),
        ):
            for _, score, sample, box in candidates:
                drawn = box if scale is None else rescaled(box, scale, sample.size)
                new = Label(self.spec.name, drawn.clip(0, sample.size * 2))
                if (new.box[:2] + 1 <= new.box[2:]).all():
                    yield Fix(action, self.dataset, sample, reason, MODEL, score, new)
