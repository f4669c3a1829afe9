"""The models of an audit: each dataset alone, all merged, the Unbias model, and perhaps pairs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from dpmbias.data import ClassSpec
from dpmbias.metrics import Estimate, Interval
from dpmbias.studies._engine.records import Outcome, Trial
from dpmbias.svm import WORLD

USEFUL_AP = 0.2  # nothing is concluded from a model that scores less
_LEAST_DIFFERENCE = 0.01  # of AP, for a difference to be clear


@dataclass(frozen=True, eq=False)
class DatasetComparison:
    """The outcomes on some `classes`, among the datasets `names` that hold enough of each."""

    classes: tuple[ClassSpec, ...]
    names: tuple[str, ...]
    outcomes: Mapping[Trial, Outcome]
    with_pairs: bool = False

    @cached_property
    def strong(self) -> list[str]:
        """The datasets on which their own model or the merged one is useful."""
        return [
            name
            for name in self.names
            if max(self.ap(sources, name).value for sources in ([name], self.names)) >= USEFUL_AP
        ]

    def outcome(self, sources: Sequence[str], test: str, weights: str | None = None) -> Outcome:
        """For the first class: the pooled model's outcome, or that of the Unbias `weights`."""
        return self.outcomes[self._trial(self.classes[0], sources, test, weights)]

    def ap(self, sources: Sequence[str], test: str, weights: str | None = None) -> Estimate:
        """As `outcome`, but the mean AP over the classes."""
        trials = [self._trial(spec, sources, test, weights) for spec in self.classes]
        return Estimate.mean([self.outcomes[trial].ap for trial in trials])

    def trials(self) -> list[Trial]:
        names = self.names
        asked: list[tuple[Sequence[str], str, str | None]] = []
        asked += [([source], test, None) for source in names for test in names]
        if self.with_pairs:
            asked += [(pair, test, None) for pair in combinations(names, 2) for test in pair]
        asked += [(names, test, weights) for test in names for weights in (None, WORLD, test)]
        return [self._trial(spec, *question) for spec in self.classes for question in asked]

    def _trial(
        self, spec: ClassSpec, sources: Sequence[str], test: str, weights: str | None
    ) -> Trial:
        ordered = tuple(name for name in self.names if name in sources)
        method = "pooled" if weights is None else "unbias"
        return Trial(spec.name, ordered, method, weights or WORLD, test)


def is_clear(difference: Interval) -> bool:
    """Whether a difference of AP is a point or more, and has one sign throughout its interval."""
    return not difference.includes_zero and abs(difference.value) >= _LEAST_DIFFERENCE


def clear(difference: Estimate) -> int:
    """The sign of a difference that `is_clear`, else 0."""
    return int(np.sign(difference.value)) if is_clear(difference.interval) else 0
