"""`study`: one call for each experiment of the paper."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from dpmbias import data
from dpmbias._errors import InputError
from dpmbias._files import PathLike, check_writable, check_writable_folder
from dpmbias._parallel import worker_count
from dpmbias._params import check_choice, check_seed
from dpmbias.classification import all_classes
from dpmbias.detection import log_unreachable
from dpmbias.metrics import METRICS
from dpmbias.studies._engine.checkpoints import Checkpoints
from dpmbias.studies._engine.cluster import open_runner
from dpmbias.studies._engine.experiment import Experiment
from dpmbias.studies._engine.splits import split_datasets
from dpmbias.studies._engine.task import task_named
from dpmbias.studies._kinds.cross import cross
from dpmbias.studies._kinds.name_that_dataset import name
from dpmbias.studies._kinds.seen import seen
from dpmbias.studies._kinds.unseen import unseen
from dpmbias.studies._results import StudyResult

KINDS = ("seen", "unseen", "cross", "name")
_COMPARISONS = ("seen", "unseen")


def study(
    kind: str,
    datasets: PathLike | Iterable[data.Dataset | PathLike],
    classes: str | Sequence[str] | None = None,
    *,
    task: str | None = None,
    out: PathLike | None = None,
    tune: bool = True,
    compare: str | Sequence[str] | None = None,
    metric: str = "all-point",
    seed: int = 0,
    n_jobs: int | None = -1,
    scheduler: str | None = None,
    **settings: Any,
) -> StudyResult:
    """Run one experiment of the paper on your datasets. docs/studies.md describes each.

    Parameters
    ----------
    kind : "seen", "unseen", "cross" or "name".
    datasets : two or more datasets or their paths, or one .toml file that names them.
    classes : the words of a class, such as "car,car_side", or a list of classes. The default
        is the .toml file's, or else, for classification, every class that two datasets share.
    task : "detect" or "classify". The default is "detect" if every dataset that has labels has
        boxes.
    out : a folder for the tables and for finished work, from which a second call resumes.
    tune : in "seen" and "unseen", let each method choose its C1, C2 and λ around those given.
    compare : for "name", one or two kinds of features for the dataset classifier: "hog",
        "colour", or any that `Classifier` takes.
    metric, seed, n_jobs : the rule of AP; the seed of splits and training; threads.
    scheduler : the address of a Dask scheduler whose workers see the images at the same paths.
    settings : arguments of `Detector` or `Classifier`. Every model gets them, baselines too.

    Returns
    -------
    StudyResult

    Examples
    --------
    >>> folders = ["dpmbias-demo/datasets/tilted", "dpmbias-demo/datasets/marked"]
    >>> list(db.study("cross", folders, "car", rounds=1).tables)
    ['ap', 'drop']
    """
    check_choice("kind", kind, KINDS)
    check_choice("metric", metric, METRICS)
    check_seed(seed)
    worker_count(n_jobs)
    loaded, listed = _open(datasets)
    if len(loaded) < 2:
        raise InputError("a study needs two datasets or more")
    task = data.choose_task(task, loaded, "study")
    words = _choose_classes(classes or listed, loaded, task)
    model = _check_settings(kind, task, words, settings)
    features = _choose_features(compare, kind, model, loaded)
    if out is not None:
        check_writable_folder(Path(out, "work"))
        check_writable(Path(out, "results.json"))
    files = [sample.path for dataset in loaded for sample in dataset if sample.path]
    with open_runner(scheduler, files) as runner:
        experiment = Experiment(
            split_datasets(loaded, words, seed=seed, n_jobs=n_jobs, whole=kind == "unseen"),
            words,
            task,
            settings=settings,
            metric=metric,
            seed=seed,
            n_jobs=n_jobs,
            tune=kind if tune and kind in _COMPARISONS else None,
            checkpoints=Checkpoints(None if out is None else Path(out, "work")),
            runner=runner,
        )
        kinds = {"seen": seen, "unseen": unseen, "cross": cross}
        result = name(experiment, features) if kind == "name" else kinds[kind](experiment)
        if task == "detect":
            widest = max(experiment.trained, key=lambda training: len(training.sources))
            log_unreachable(experiment.fit([widest])[widest].unreachable_)
    if out is not None:
        result.save(out)
    return result


def _open(
    datasets: PathLike | Iterable[data.Dataset | PathLike],
) -> tuple[list[data.Dataset], list[str]]:
    """The datasets, and the classes that a .toml file lists."""
    specs = [datasets] if isinstance(datasets, str | os.PathLike | data.Dataset) else list(datasets)
    if (
        len(specs) == 1
        and not isinstance(specs[0], data.Dataset)
        and str(specs[0]).endswith(".toml")
    ):
        config = data.read_config(specs[0])
        return data.as_datasets(config.load()), config.classes
    return data.as_datasets(specs, features=True), []


def _choose_classes(
    classes: str | Sequence[str] | None, datasets: Sequence[data.Dataset], task: str
) -> list[data.ClassWords]:
    if classes:
        chosen = data.parse_classes(classes, exclusive=task == "classify")
    elif task == "detect":
        raise InputError("name the class to detect, for example with --class car")
    else:
        known = all_classes(datasets)
        chosen = [c for c in known if sum(data.knows(dataset, c) for dataset in datasets) > 1]
        if not chosen:
            raise InputError("the datasets share no label; join their words, as in --class a,b")
    data.check_classes(datasets, chosen)
    return chosen


def _check_settings(
    kind: str, task: str, classes: Sequence[data.ClassWords], settings: dict[str, Any]
) -> Any:
    """A model with these settings, if a study can use them."""
    if "method" in settings:
        raise InputError("a study trains every method itself, so it takes no method")
    model = task_named(task).new_model(classes, settings)
    if kind in _COMPARISONS and not model.C1 > 0:
        raise InputError("C1 must be above 0: one baseline is the pooled SVM with C = C1")
    if kind != "cross" and not model.C2 > 0:
        raise InputError("C2 must be above 0, or there are no biases to study")
    return model


def _choose_features(
    compare: str | Sequence[str] | None, kind: str, model: Any, datasets: Sequence[data.Dataset]
) -> list[str]:
    if compare and kind != "name":
        raise InputError("only the study 'name' compares features")
    if any(map(data.holds_features, datasets)) and not compare:
        return [str(model.features)]
    if not compare:
        return ["hog" if callable(model.features) else str(model.features), "colour"]
    features = [compare] if isinstance(compare, str) else list(dict.fromkeys(compare))
    if len(features) > 2:
        raise InputError(f"compare one or two kinds of features, not {len(features)}")
    return features
