"""The test that a model must pass before its detections count against a dataset's labels."""

import math
from typing import NamedTuple, Self

import numpy as np

from dpmbias.curation._coverage.matching import CONFUSION, FRAGMENT, LabelMatches
from dpmbias.curation._coverage.probabilities import CONFIDENT, FEWEST_LABELS, ScoreCalibration

_LEAST_GAIN = 0.4  # share of the labels that chance misses, which a model must find
_DEVIATIONS = 3  # standard deviations by which it must beat chance
_MORE_FRAGMENTS = 0.1  # for each hit, that it may have here beyond those that it has elsewhere


class LabelTest(NamedTuple):
    """How a model's confident detections of a class fare on some `labels`.

    `by_chance` is how many are hit by its detections in other images, put at random.
    """

    labels: int
    hits: int
    by_chance: int
    fragments: int  # detections of a part of a labelled object
    confusions: int  # detections on a label of another class

    @classmethod
    def of(cls, matches: LabelMatches, calibration: ScoreCalibration) -> Self:
        is_confident = calibration(matches.detections) >= CONFIDENT
        least_score = matches.detections["score"][is_confident].min(initial=np.inf)
        mistakes = matches.mistakes["outcome"][calibration(matches.mistakes) >= CONFIDENT].tolist()
        return cls(
            labels=len(matches.labels),
            hits=int(matches.hits[is_confident].sum()),
            by_chance=int(np.count_nonzero(matches.labels["by_chance"] >= least_score)),
            fragments=mistakes.count(FRAGMENT),
            confusions=mistakes.count(CONFUSION),
        )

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

    @property
    def merit(self) -> float:
        """From 0 to 1. Unlike AP, it does not punish a model for finding what is not labelled."""
        return self.gain * self.hits / max(1, self.hits + self.fragments)

    def has_more_fragments(self, elsewhere: Self) -> bool:
        """Clearly more: the model is then misled by these pictures, also where it can't be seen."""
        if not (self.hits and elsewhere.hits):
            return False
        rates = [test.fragments / test.hits for test in (self, elsewhere)]
        deviation = math.sqrt(rates[0] / self.hits + rates[1] / elsewhere.hits)
        return rates[0] - rates[1] - 2 * deviation > _MORE_FRAGMENTS

    def describe(self, which: str) -> str:
        return f"finds {self.hits:,} of {self.labels:,} {which}, and chance {self.by_chance:,}"
