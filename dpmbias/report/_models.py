"""Training the audit's models."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from dpmbias._errors import InputError
from dpmbias.data import ClassSpec
from dpmbias.report._findings import counted, listed, quoted
from dpmbias.report._plan import Plan
from dpmbias.studies import DatasetComparison, Experiment, Split

LEAST_TRAINING = 5  # images of a class, for a dataset to be compared on it
LEAST_TESTING = 3
_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Comparison(DatasetComparison):
    """A comparison, with the `suffix` that keeps the names of its tables apart from others'."""

    suffix: str = ""
    features: str | None = None  # None for a classifier's default

    @property
    def subject(self) -> str:
        """The classes, for use in a sentence."""
        if len(self.classes) > 3:
            return f"the {len(self.classes)} classes"
        return listed(map(quoted, self.classes))


def run_comparisons(
    plan: Plan, settings: Mapping[str, Any], features: Callable[[ClassSpec], str | None]
) -> tuple[list[Comparison], dict[ClassSpec, str]]:
    """The comparisons, and the reason for each class that no detector could be trained for."""
    comparisons: list[Comparison] = []
    failures = {}
    for names, classes in _groups(plan):
        suffix = f"-{len(comparisons) + 1}" if comparisons else ""
        its_features = features(classes[0])
        with_pairs = plan.task == "classify"  # Classifiers share their features, and cost little.
        planned = Comparison(tuple(classes), names, {}, with_pairs, suffix, its_features)
        trials, splits = planned.trials(), {name: plan.splits[name] for name in names}
        experiment = Experiment(
            splits,
            classes,
            plan.task,
            settings={**settings, "features": its_features} if its_features else settings,
            seed=plan.seed,
            n_jobs=plan.n_jobs,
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
    """The datasets that can serve each class. Classified classes share one entry where they can."""
    holders = {
        spec: tuple(n for n, split in plan.splits.items() if _serves(split, spec, plan.task))
        for spec in plan.classes
    }
    if plan.task == "detect":
        return [(names, [spec]) for spec, names in holders.items() if len(names) > 1]
    return [
        (names, [spec for spec in holders if holders[spec] == names])
        for names in dict.fromkeys(holders.values())
        if len(names) > 1
    ]


def _serves(split: Split, spec: ClassSpec, task: str) -> bool:
    for part, least in ((split.train, LEAST_TRAINING), (split.test, LEAST_TESTING)):
        held = [sample.has(spec) for sample in part]
        if held.count(True) < least or (task == "classify" and held.count(False) < least):
            return False
    return True
