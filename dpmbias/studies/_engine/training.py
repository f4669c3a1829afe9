"""Tuning and training the models of a study, each once, in batches that share their images."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dpmbias.classification import is_transformer
from dpmbias.data import ClassSpec, Dataset
from dpmbias.studies._engine.checkpoints import Checkpoints, digest
from dpmbias.studies._engine.cluster import Runner
from dpmbias.studies._engine.recipes import RECIPE_REVISIONS
from dpmbias.studies._engine.records import FitJob
from dpmbias.studies._engine.search import Setting, best, search, search_published
from dpmbias.studies._engine.task import task_named
from dpmbias.studies._engine.tuning import validate

MODELS_AT_ONCE = 8
"""Each holds a cache of examples, and a study that is killed loses the batch under way."""
_UNKEPT_MODELS_AT_ONCE = 12

_WITHOUT_EFFECT = ("n_jobs", "cache", "device")
_NOT_STORED = (*_WITHOUT_EFFECT, "cascade")
_PUBLISHED_MIDDLE = 1000.0
_log = logging.getLogger(__name__)


class Training(NamedTuple):
    classes: tuple[ClassSpec, ...]
    sources: tuple[str, ...]
    method: str


class ModelPool:
    """Fits `Training`s on the named `datasets`. It is never given a test set.

    `tune` is None to keep the settings, "unseen" to tune for new datasets, "seen" to tune for the
    sources themselves, or "sources" for Tommasi et al.'s protocol and grid. With `ranking_only`,
    for models that are not kept, detectors are not calibrated.
    """

    def __init__(
        self,
        task: str,
        datasets: Mapping[str, Dataset],
        settings: Mapping[str, Any],
        *,
        tune: str | None,
        checkpoints: Checkpoints,
        runner: Runner,
        ranking_only: bool = False,
    ) -> None:
        self._task_name, self._task = task, task_named(task)
        self._datasets, self._settings, self._tune = datasets, settings, tune
        self._checkpoints, self._runner = checkpoints, runner
        self._ranking_only = ranking_only
        self._fingerprints = {n: self._task.fingerprint(d, settings) for n, d in datasets.items()}

    def train(self, trainings: Iterable[Training]) -> dict[Training, str]:
        """Fit what the checkpoints lack, and return each model's key in them."""
        order = {name: place for place, name in enumerate(self._datasets)}
        trainings = sorted(dict.fromkeys(trainings), key=lambda t: [order[s] for s in t.sources])
        if self._tune:
            self._run_searches([_searched(training) for training in trainings], self._tune)
        jobs = {training: self.job(training) for training in trainings}
        keys = {training: self._key(job, training) for training, job in jobs.items()}
        wanted = {keys[training]: job for training, job in jobs.items()}
        missing = [key for key in wanted if self._checkpoints.model(key) is None]
        if finished := len(wanted) - len(missing):
            _log.info("%d of %d models are already trained", finished, len(wanted))
        most = _UNKEPT_MODELS_AT_ONCE if self._ranking_only else MODELS_AT_ONCE
        batches = self._runner.batches(missing, most)
        fit = partial(
            self._task.fit, n_jobs=self._settings["n_jobs"], ranking_only=self._ranking_only
        )
        calls = [partial(fit, [wanted[key] for key in batch]) for batch in batches]
        for place, models in self._runner.run(calls):
            for key, model in zip(batches[place], models, strict=True):
                self._checkpoints.put_model(key, model)
            finished += len(models)
            _log.info("trained %d of %d models", finished, len(wanted))
        for key in wanted:
            self._resume(self._checkpoints.model(key))
        return keys

    def _resume(self, model: Any) -> None:
        """Give a stored model what its file does not hold."""
        model.set_params(**{k: v for k, v in self._settings.items() if k in _NOT_STORED})
        features = self._settings.get("features")
        if callable(features) and not is_transformer(features) and model.features is not features:
            model.relocate_features(features)

    def job(self, training: Training) -> FitJob:
        """The model as it is fitted. Under tuning, its search must have run."""
        job = self._as_given(training)
        measured = self._tune and np.isfinite(self.tried(training)[:, 3]).any()
        setting = best(self.tried(training)) if measured else _given(job.model)
        total = setting.C1 + setting.C2
        changes = {
            "unbias": setting._asdict(),
            "multitask": {"C1": 0.0, "C2": total, "lam": setting.lam},
            "pooled": {"method": "pooled", "C1": total, "C2": 0.0},
            "pooled-C1": {"method": "pooled", "C1": setting.C1, "C2": 0.0},
        }
        job.model.set_params(**changes[training.method])
        return job

    def tried(self, training: Training) -> np.ndarray:
        """A row for each setting that was tried for it: C1, C2, λ and the validation AP."""
        found = self._checkpoints.arrays("search", self._search_key(_searched(training)))
        assert found is not None
        return found["tried"]

    def given_settings(self, training: Training) -> dict[str, Any]:
        """Every setting of the models before tuning, defaults included."""
        params = _effective(self._as_given(training).model)
        return {name: value for name, value in params.items() if name not in ("classes", "method")}

    def _run_searches(self, trainings: Sequence[Training], protocol: str) -> None:
        """Methods with the same classes and sources are tuned on the very same examples."""
        rivals: dict[Training, list[str]] = {}
        for training in trainings:
            own = rivals.setdefault(training._replace(method="unbias"), self._rivals(training))
            own += [training.method] if training.method not in own else []
        methods = {t: own for t, own in rivals.items() if not self._has_searched(t, own)}
        batches = self._runner.batches(list(methods), MODELS_AT_ONCE)
        call = partial(_search, self._task_name, protocol)
        calls = [partial(call, [(self._as_given(t), methods[t]) for t in b]) for b in batches]
        if methods:
            _log.info("tuning on %d sets of training examples", len(methods))
        for place, results in self._runner.run(calls):
            for training, (searches, model) in zip(batches[place], results, strict=True):
                if model is not None:
                    self._checkpoints.put_model(
                        self._key(self._as_given(training), training), model
                    )
                for method, tried in searches.items():
                    key = self._search_key(training._replace(method=method))
                    self._checkpoints.put_arrays("search", key, {"tried": tried})

    def _rivals(self, training: Training) -> list[str]:
        """The methods whose searches widen together, whichever of them a study asks for."""
        if self._tune == "unseen":
            return ["unbias", "pooled", "multitask"]
        return ["unbias", "pooled"] if self._tune == "seen" and len(training.sources) > 1 else []

    def _has_searched(self, training: Training, methods: Sequence[str]) -> bool:
        keys = (self._search_key(training._replace(method=method)) for method in methods)
        return all(self._checkpoints.arrays("search", key) is not None for key in keys)

    def _as_given(self, training: Training) -> FitJob:
        model = self._task.new_model(training.classes, self._settings)
        return FitJob(model, tuple(self._datasets[name] for name in training.sources))

    def _key(self, job: FitJob, training: Training) -> str:
        sources = [
            (d.name, self._fingerprints[d.name], [d.labels_class(c) for c in training.classes])
            for d in job.datasets
        ]
        recipe = self._task_name, RECIPE_REVISIONS[self._task_name]
        return digest(recipe, _effective(job.model), sources)

    def _search_key(self, training: Training) -> str:
        given = self._key(self._as_given(training), training)
        return digest(given, training.method, self._tune, self._task.COST_FACTORS)


def _effective(model: Any) -> dict[str, Any]:
    """A user's features go by their name; the datasets' fingerprints hold a function's digest."""
    return {
        name: getattr(value, "__qualname__", type(value).__qualname__)
        if callable(value) or is_transformer(value)
        else value
        for name, value in model.get_params(deep=False).items()
        if name not in _WITHOUT_EFFECT
    }


def _given(model: Any) -> Setting:
    return Setting(model.C1, model.C2, model.lam)


def _searched(training: Training) -> Training:
    """The training whose search settles this one: "pooled-C1" takes its C from Unbias."""
    return training._replace(method="unbias") if training.method == "pooled-C1" else training


def _search(
    task_name: str, protocol: str, asked: Sequence[tuple[FitJob, list[str]]]
) -> list[tuple[dict[str, np.ndarray], Any]]:
    """Per job: each method's search, and the model if one was fitted."""
    seed, n_jobs = asked[0][0].model.seed, asked[0][0].model.n_jobs
    task = task_named(task_name)
    found = task.examples([job for job, _ in asked], n_jobs)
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
