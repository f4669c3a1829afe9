"""The models of an audit: each dataset alone, each pair, all merged, and the Unbias model."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from dpmbias._errors import InputError
from dpmbias.data import ClassSpec
from dpmbias.metrics import Estimate, Interval
from dpmbias.report._findings import counted, listed
from dpmbias.report._plan import Plan
from dpmbias.studies import Experiment, Outcome, Split, Trial
from dpmbias.svm import WORLD

LEAST_TRAINING, LEAST_TESTING = 5, 3
USEFUL_AP = 0.2

_MOST_FOR_PAIRS_ON_ALL = 4

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Comparison:
    """The outcomes on some `classes`, among the datasets `names` that hold enough of each.

    `suffix` keeps the names of its tables apart from those of other comparisons.
    """

    classes: tuple[ClassSpec, ...]
    names: tuple[str, ...]
    suffix: str
    outcomes: Mapping[Trial, Outcome]

    @property
    def subject(self) -> str:
        """The classes, for use in a sentence."""
        if len(self.classes) > 3:
            return f"the {len(self.classes)} classes"
        return listed(f"“{words.name}”" for words in self.classes)

    @cached_property
    def strong(self) -> list[str]:
        """The datasets on which their own model or the merged one is good enough to judge by."""
        return [
            name
            for name in self.names
            if max(self.ap(sources, name).value for sources in ([name], self.names)) >= USEFUL_AP
        ]

    @property
    def unbias_model(self) -> Any:
        return self.outcome(self.names, self.names[0], WORLD).model

    def outcome(self, sources: Sequence[str], test: str, weights: str | None = None) -> Outcome:
        """For the first class: the pooled model's outcome, or that of the Unbias `weights`."""
        return self.outcomes[self._trial(self.classes[0], sources, test, weights)]

    def ap(self, sources: Sequence[str], test: str, weights: str | None = None) -> Estimate:
        """As `outcome`, but the mean AP over the classes."""
        trials = [self._trial(words, sources, test, weights) for words in self.classes]
        return Estimate.mean([self.outcomes[trial].ap for trial in trials])

    def has(self, sources: Sequence[str], test: str) -> bool:
        """Whether a pooled model of `sources` was trained, and scored on `test`."""
        return self._trial(self.classes[0], sources, test, None) in self.outcomes

    def trials(self) -> list[Trial]:
        names = self.names
        asked: list[tuple[Sequence[str], str, str | None]] = []
        asked += [([source], test, None) for source in names for test in names]
        for pair in combinations(names, 2):
            tests = names if len(names) <= _MOST_FOR_PAIRS_ON_ALL else pair
            asked += [(pair, test, None) for test in tests]
        if len(names) > 1:
            asked += [(names, test, weights) for test in names for weights in (None, WORLD, test)]
        return [self._trial(words, *question) for words in self.classes for question in asked]

    def _trial(
        self, words: ClassSpec, sources: Sequence[str], test: str, weights: str | None
    ) -> Trial:
        ordered = tuple(name for name in self.names if name in sources)
        method = "pooled" if weights is None else "unbias"
        return Trial(words.name, ordered, method, weights or WORLD, test)


def run_comparisons(
    plan: Plan, settings: Mapping[str, Any]
) -> tuple[list[Comparison], dict[ClassSpec, str]]:
    """The comparisons, and the reason for each class that no detector could be trained for."""
    comparisons: list[Comparison] = []
    failures = {}
    for names, classes in _groups(plan):
        suffix = f"-{len(comparisons) + 1}" if comparisons else ""
        planned = Comparison(tuple(classes), names, suffix, {})
        trials, splits = planned.trials(), {name: plan.splits[name] for name in names}
        experiment = Experiment(
            splits,
            classes,
            plan.task,
            settings=settings,
            seed=plan.seed,
            n_jobs=plan.n_jobs,
            ranking_only=True,
        )
        models = counted(len({(trial.sources, trial.method) for trial in trials}), "model")
        images = sum(len(split.train) for split in splits.values())
        _log.info("training %s for %s on %d images", models, planned.subject, images)
        try:
            comparisons.append(replace(planned, outcomes=experiment.run(trials)))
        except InputError as error:
            if plan.task != "detect":
                raise
            failures[classes[0]] = str(error)
    return comparisons, failures


def _groups(plan: Plan) -> list[tuple[tuple[str, ...], list[ClassSpec]]]:
    """The datasets that can serve each class. Classified classes share one entry where they can.

    One dataset is enough for a detector, which can then search the others for missing labels.
    """
    holders = {
        words: tuple(n for n, split in plan.splits.items() if _serves(split, words, plan.task))
        for words in plan.classes
    }
    if plan.task == "detect":
        return [(names, [words]) for words, names in holders.items() if names]
    return [
        (names, [words for words in holders if holders[words] == names])
        for names in dict.fromkeys(holders.values())
        if len(names) > 1
    ]


def _serves(split: Split, words: ClassSpec, task: str) -> bool:
    for part, least in ((split.train, LEAST_TRAINING), (split.test, LEAST_TESTING)):
        held = [sample.has(words) for sample in part]
        if held.count(True) < least or (task == "classify" and held.count(False) < least):
            return False
    return True


def is_clear(difference: Interval) -> bool:
    """Whether a difference of AP is a point or more, and has one sign throughout its interval."""
    return not difference.includes_zero and abs(difference.value) >= 0.01


def clear(difference: Estimate) -> int:
    """The sign of a difference that `is_clear`, else 0."""
    return int(np.sign(difference.value)) if is_clear(difference.interval) else 0
