"""The test that a model must pass before its detections count against a dataset's labels."""

import math
from typing import NamedTuple, Self

import numpy as np

from dpmbias.curation._coverage.matching import LabelMatches
from dpmbias.curation._coverage.probabilities import CONFIDENT, FEWEST_LABELS

_LEAST_GAIN = 0.4  # share of the labels that chance misses, which a model must find
_DEVIATIONS = 3  # standard deviations by which it must beat chance


class LabelTest(NamedTuple):
    """How many of some `labels` a model's confident detections hit, and as many random boxes."""

    labels: int
    hits: int
    by_chance: int

    @classmethod
    def of(cls, matches: LabelMatches, probabilities: np.ndarray) -> Self:
        is_confident = probabilities >= CONFIDENT
        least_score = matches.detections["score"][is_confident].min(initial=np.inf)
        by_chance = np.count_nonzero(matches.labels["by_chance"] >= least_score)
        return cls(len(matches.labels), int(matches.hits[is_confident].sum()), int(by_chance))

    @property
    def recall(self) -> float:
        return self.hits / self.labels if self.labels else math.nan

    @property
    def is_possible(self) -> bool:
        return self.labels >= FEWEST_LABELS

    @property
    def gain(self) -> float:
        """The share that it finds of the labels that chance misses."""
        return (self.hits - self.by_chance) / max(1, self.labels - self.by_chance)

    @property
    def is_passed(self) -> bool:
        deviation = math.sqrt(self.by_chance * (1 - self.by_chance / max(1, self.labels)))
        beats_chance = self.hits - self.by_chance >= _DEVIATIONS * deviation
        return self.is_possible and beats_chance and self.gain >= _LEAST_GAIN

    def describe(self, which: str) -> str:
        return f"finds {self.hits:,} of {self.labels:,} {which}, and chance {self.by_chance:,}"
