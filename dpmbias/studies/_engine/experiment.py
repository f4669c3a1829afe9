"""Runs trials: trains each model once, scores it once, and keeps the bootstrap paired."""

import logging
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from dpmbias.data import ClassSpec
from dpmbias.metrics import Resampler
from dpmbias.studies._engine.checkpoints import Checkpoints, digest
from dpmbias.studies._engine.cluster import Runner
from dpmbias.studies._engine.records import Outcome, Trial
from dpmbias.studies._engine.seeds import shared_resamplers
from dpmbias.studies._engine.splits import Split
from dpmbias.studies._engine.task import task_named
from dpmbias.studies._engine.training import ModelPool, Training

_VECTORS_AT_ONCE = 32  # weight vectors that share one pass over a test set
_log = logging.getLogger(__name__)


class Experiment:
    """The datasets, classes and settings of one study, and all that has been measured on them.

    `settings` go to every model, baselines included. `tune` is as for `ModelPool`.
    One experiment has one seed; `share_draws` prepares several for a mean over them.
    """

    def __init__(
        self,
        splits: Mapping[str, Split],
        classes: Sequence[ClassSpec],
        task: str,
        *,
        settings: Mapping[str, Any] | None = None,
        metric: str = "all-point",
        seed: int = 0,
        n_jobs: int | None = -1,
        tune: str | None = None,
        checkpoints: Checkpoints | None = None,
        runner: Runner | None = None,
    ) -> None:
        self.splits = splits
        self.classes = {spec.name: spec for spec in classes}
        self.task, self.metric, self.tune = task, metric, tune
        self.seed, self.n_jobs = seed, n_jobs
        self.settings = {**(settings or {}), "seed": seed, "n_jobs": n_jobs}
        self.trained: dict[Training, str] = {}
        self._checkpoints, self._runner = checkpoints or Checkpoints(), runner or Runner()
        parts = {name: split.train for name, split in splits.items()}
        self.models = ModelPool(task, parts, self.settings, tune, self._checkpoints, self._runner)
        self._task = task_named(task)
        self._labelling = {
            spec.name: tuple(name for name, part in parts.items() if part.labels_class(spec))
            for spec in classes
        }
        self._holds = {
            (name, spec.name, role): set(column.tolist())
            for name, split in splits.items()
            for role, part in (("train", split.train), ("test", split.test))
            for spec, column in zip(classes, part.presence(classes).T, strict=True)
        }
        self._resamplers: dict[str, Resampler] = {}
        self._outcomes: dict[Trial, Outcome] = {}

    def sources(self, class_name: str) -> tuple[str, ...]:
        """The datasets that can be trained on for the class, if only for negatives."""
        return self._labelling[class_name]

    def tests(self, class_name: str) -> tuple[str, ...]:
        """The datasets whose test part holds the class."""
        return tuple(n for n in self.splits if 1 in self._holds[n, class_name, "test"])

    def can_train(self, class_name: str, sources: Sequence[str]) -> bool:
        """Whether the sources hold the class and, for a classifier, images without it."""
        needed = (1,) if self.task == "detect" else (1, -1)
        return all(
            any(has in self._holds[n, class_name, "train"] for n in sources) for has in needed
        )

    def training(
        self, class_name: str, sources: tuple[str, ...], method: str, target: str | None = None
    ) -> Training:
        """A classifier takes on every class that the same sources can teach."""
        names = [class_name]
        if not self._task.ONE_CLASS:
            labelled = [name for name in self.classes if set(sources) <= set(self.sources(name))]
            if class_name in labelled:
                names = [name for name in labelled if self.can_train(name, sources)]
        return Training(tuple(self.classes[name] for name in names), sources, method, target)

    def fit(self, trainings: Iterable[Training]) -> dict[Training, Any]:
        """The fitted model of each training."""
        trainings = list(trainings)
        self.trained |= self.models.train(t for t in trainings if t not in self.trained)
        return {training: self._checkpoints.model(self.trained[training]) for training in trainings}

    def run(self, trials: Iterable[Trial]) -> dict[Trial, Outcome]:
        """The outcome of each trial. The more are given at once, the more work they share."""
        trials = list(trials)
        fresh = [trial for trial in dict.fromkeys(trials) if trial not in self._outcomes]
        trainings = {t: self.training(t.class_name, t.sources, t.method, t.target) for t in fresh}
        models = self.fit(trainings.values())
        predictions = self._predictions({t: self.trained[trainings[t]] for t in fresh})
        for trial in fresh:
            if trial.test not in self._resamplers:
                self.share_draws(trial.test, [self])
            outcome = self._task.match(
                models[trainings[trial]],
                predictions[trial],
                self.splits[trial.test].test,
                self.classes[trial.class_name],
                self.metric,
                self._resamplers[trial.test],
            )
            training = [self.splits[name].train for name in trial.sources]
            self._outcomes[trial] = replace(outcome, training=training)
        return {trial: self._outcomes[trial] for trial in trials}

    def _predictions(self, model_keys: Mapping[Trial, str]) -> dict[Trial, Any]:
        tests = {trial.test: self.splits[trial.test].test for trial in model_keys}
        marks = {name: self._task.fingerprint(d, self.settings) for name, d in tests.items()}
        keys = {t: digest(key, t.weights, marks[t.test]) for t, key in model_keys.items()}
        missing: dict[str, dict[str, tuple[Any, str]]] = {name: {} for name in tests}
        for trial, key in keys.items():
            if self._checkpoints.arrays("predictions", key) is None:
                missing[trial.test][key] = self._checkpoints.model(model_keys[trial]), trial.weights
        batches, jobs = [], []
        for name, asked in missing.items():
            for start in range(0, len(asked), _VECTORS_AT_ONCE):
                batches.append(list(asked)[start : start + _VECTORS_AT_ONCE])
                vectors = [asked[key] for key in batches[-1]]
                jobs.append(partial(self._task.predict, vectors, tests[name]))
        for done, (index, results) in enumerate(self._runner.run(jobs), 1):
            for key, arrays in zip(batches[index], results, strict=True):
                self._checkpoints.put_arrays("predictions", key, arrays)
            _log.info("scored %d of %d test sets", done, len(jobs))
        return {trial: self._checkpoints.arrays("predictions", key) for trial, key in keys.items()}

    def share_draws(self, name: str, experiments: Sequence["Experiment"]) -> None:
        """Give all `experiments` this one's bootstrap draws of the images of that dataset."""
        seed = [self.seed, zlib.crc32(ascii(name).encode())]
        tests = [each.splits[name].test for each in experiments]
        for each, resampler in zip(experiments, shared_resamplers(tests, seed), strict=True):
            each._resamplers[name] = resampler  # noqa: SLF001
