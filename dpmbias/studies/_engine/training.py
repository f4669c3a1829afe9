"""Tuning and training the models of a study, each once, in batches that share their images."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dpmbias._recipes import RECIPE_REVISIONS
from dpmbias.classification import is_transformer
from dpmbias.data import ClassSpec, Dataset
from dpmbias.studies._engine.checkpoints import Checkpoints, digest
from dpmbias.studies._engine.cluster import Runner
from dpmbias.studies._engine.records import FitJob
from dpmbias.studies._engine.search import best, search, search_published
from dpmbias.studies._engine.task import task_named
from dpmbias.studies._engine.tuning import validate
from dpmbias.svm import Costs

MODELS_AT_ONCE = 8
"""Each holds a cache of examples, and a study that is killed loses the batch under way."""

TAKES_COSTS_OF = {"pooled-C1": "unbias", "weighted": "pooled"}
"""The methods that have no search of their own."""

_WITHOUT_EFFECT = ("n_jobs", "cache", "device")
_NOT_STORED = (*_WITHOUT_EFFECT, "cascade")
_PUBLISHED_MIDDLE = 1000.0  # the middle C1 of Tommasi et al.'s grid
_log = logging.getLogger(__name__)


class Training(NamedTuple):
    """One model of a study. `target` is the source that the method "weighted" weighs up."""

    classes: tuple[ClassSpec, ...]
    sources: tuple[str, ...]
    method: str
    target: str | None = None


@dataclass(eq=False)
class ModelPool:
    """Fits `Training`s on the named `datasets`. It is never given a test set.

    `tune` is None to keep the settings, "unseen" to tune for new datasets, "seen" to tune for the
    sources themselves, or "sources" for Tommasi et al.'s protocol and grid.
    """

    task: str
    datasets: Mapping[str, Dataset]
    settings: Mapping[str, Any]
    tune: str | None
    checkpoints: Checkpoints
    runner: Runner

    def __post_init__(self) -> None:
        self._task = task_named(self.task)
        self._fingerprints = {
            name: self._task.fingerprint(dataset, self.settings)
            for name, dataset in self.datasets.items()
        }

    def train(self, trainings: Iterable[Training]) -> dict[Training, str]:
        """Fit what the checkpoints lack, and return each model's key in them."""
        order = {name: index for index, name in enumerate(self.datasets)}
        trainings = sorted(dict.fromkeys(trainings), key=lambda t: [order[s] for s in t.sources])
        if self.tune:
            self._run_searches([_searched(training) for training in trainings], self.tune)
        jobs = {training: self.job(training) for training in trainings}
        keys = {training: self._key(job, training) for training, job in jobs.items()}
        wanted = {keys[training]: job for training, job in jobs.items()}
        missing = [key for key in wanted if self.checkpoints.model(key) is None]
        if finished := len(wanted) - len(missing):
            _log.info("%d of %d models are already trained", finished, len(wanted))
        batches = self.runner.batches(missing, MODELS_AT_ONCE)
        calls = [partial(self._task.fit, [wanted[key] for key in batch]) for batch in batches]
        for index, models in self.runner.run(calls):
            for key, model in zip(batches[index], models, strict=True):
                self.checkpoints.put_model(key, model)
            finished += len(models)
            _log.info("trained %d of %d models", finished, len(wanted))
        for key in wanted:
            self._resume(self.checkpoints.model(key))
        return keys

    def _resume(self, model: Any) -> None:
        """Give a stored model what its file does not hold."""
        model.set_params(**{k: v for k, v in self.settings.items() if k in _NOT_STORED})
        features = self.settings.get("features")
        if callable(features) and not is_transformer(features) and model.features is not features:
            model.relocate_features(features)

    def job(self, training: Training) -> FitJob:
        """The model as it is fitted. Under tuning, its search must have run."""
        job = self._as_given(training)
        measured = self.tune and np.isfinite(self.tried(training)[:, 3]).any()
        costs = best(self.tried(training)) if measured else _given(job.model)
        if training.method in ("pooled", "pooled-C1", "weighted"):
            C = costs.C1 if training.method == "pooled-C1" else costs.C1 + costs.C2
            job.model.set_params(method="pooled", C1=C, C2=0.0)
        else:
            job.model.set_params(**costs.for_method(training.method)._asdict())
        if training.target is not None and (weight := self._target_weight(training)) > 1:
            job.model.set_params(dataset_weights={training.target: weight})
        return job

    def _target_weight(self, training: Training) -> float:
        """What makes the target's positive images count as much as all the other sources'."""
        positives = {
            name: int((self.datasets[name].presence(training.classes) == 1).any(axis=1).sum())
            for name in training.sources
        }
        own = positives.pop(str(training.target))
        return sum(positives.values()) / own if own else 1.0

    def tried(self, training: Training) -> np.ndarray:
        """A row for each setting that was tried for it: C1, C2, λ and the validation AP."""
        found = self.checkpoints.arrays("search", self._search_key(_searched(training)))
        assert found is not None
        return found["tried"]

    def given_settings(self, training: Training) -> dict[str, Any]:
        """Every setting of the models before tuning, defaults included."""
        params = _effective(self._as_given(training).model)
        return {name: value for name, value in params.items() if name not in ("classes", "method")}

    def _run_searches(self, trainings: Sequence[Training], protocol: str) -> None:
        """Methods with the same classes and sources are tuned on the very same examples."""
        compared: dict[Training, list[str]] = {}
        for training in trainings:
            own = compared.setdefault(training._replace(method="unbias"), self._compared(training))
            if training.method not in own:
                own.append(training.method)
        methods = {t: own for t, own in compared.items() if not self._has_searched(t, own)}
        batches = self.runner.batches(list(methods), MODELS_AT_ONCE)
        call = partial(_search, self.task, protocol)
        calls = [partial(call, [(self._as_given(t), methods[t]) for t in b]) for b in batches]
        if methods:
            _log.info("tuning on %d sets of training examples", len(methods))
        for index, results in self.runner.run(calls):
            for training, (searches, model) in zip(batches[index], results, strict=True):
                if model is not None:
                    key = self._key(self._as_given(training), training)
                    self.checkpoints.put_model(key, model)
                for method, tried in searches.items():
                    key = self._search_key(training._replace(method=method))
                    self.checkpoints.put_arrays("search", key, {"tried": tried})

    def _compared(self, training: Training) -> list[str]:
        """The methods whose searches widen together, whichever of them a study asks for."""
        if self.tune == "unseen":
            return ["unbias", "pooled", "multitask"]
        return ["unbias", "pooled"] if self.tune == "seen" and len(training.sources) > 1 else []

    def _has_searched(self, training: Training, methods: Sequence[str]) -> bool:
        keys = (self._search_key(training._replace(method=method)) for method in methods)
        return all(self.checkpoints.arrays("search", key) is not None for key in keys)

    def _as_given(self, training: Training) -> FitJob:
        model = self._task.new_model(training.classes, self.settings)
        return FitJob(model, tuple(self.datasets[name] for name in training.sources))

    def _key(self, job: FitJob, training: Training) -> str:
        sources = [
            (d.name, self._fingerprints[d.name], [d.labels_class(c) for c in training.classes])
            for d in job.datasets
        ]
        recipe = self.task, RECIPE_REVISIONS[self.task]
        return digest(recipe, _effective(job.model), sources)

    def _search_key(self, training: Training) -> str:
        given = self._key(self._as_given(training), training)
        return digest(given, training.method, self.tune, self._task.COST_FACTORS)


def _effective(model: Any) -> dict[str, Any]:
    """A user's features go by their name; the datasets' fingerprints hold a function's digest."""
    return {
        name: getattr(value, "__qualname__", type(value).__qualname__)
        if callable(value) or is_transformer(value)
        else value
        for name, value in model.get_params(deep=False).items()
        if name not in _WITHOUT_EFFECT
        if name != "dataset_weights" or value  # Without any, earlier releases' keys still hold.
    }


def _given(model: Any) -> Costs:
    return Costs(model.C1, model.C2, model.lam)


def _searched(training: Training) -> Training:
    """The training whose search settles this one's costs."""
    return training._replace(
        method=TAKES_COSTS_OF.get(training.method, training.method), target=None
    )


def _search(
    task_name: str, protocol: str, asked: Sequence[tuple[FitJob, list[str]]]
) -> list[tuple[dict[str, np.ndarray], Any]]:
    """Per job: each method's search, and the model if one was fitted."""
    seed, n_jobs = asked[0][0].model.seed, asked[0][0].model.n_jobs
    task = task_named(task_name)
    found = task.examples([job for job, _ in asked])
    results = []
    for (job, methods), (examples, model) in zip(asked, found, strict=True):
        score = partial(validate, examples, protocol=protocol, seed=seed, n_jobs=n_jobs)
        given = _given(job.model)
        if protocol == "sources":
            # The grid is for classifiers. A detector's costs are some 100,000 times smaller.
            scale = (given.C1 + given.C2) / _PUBLISHED_MIDDLE if task_name == "detect" else 1.0
            results.append((search_published(methods, scale, score), model))
        else:
            results.append((search(methods, given, task.COST_FACTORS, score), model))
    return results
