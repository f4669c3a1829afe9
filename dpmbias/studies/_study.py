"""`study`: one call for each experiment of the paper."""

import copy
import os
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from dpmbias import data
from dpmbias._errors import InputError, worded
from dpmbias._files import PathLike, check_writable_folder
from dpmbias._parallel import worker_count
from dpmbias._params import check_choice, check_integer, check_keywords, check_path
from dpmbias.classification import all_classes, is_transformer
from dpmbias.detection import log_unreachable
from dpmbias.metrics import METRICS
from dpmbias.studies._engine.checkpoints import Checkpoints
from dpmbias.studies._engine.cluster import open_runner
from dpmbias.studies._engine.experiment import Experiment
from dpmbias.studies._engine.seeds import consecutive_seeds
from dpmbias.studies._engine.splits import split_datasets
from dpmbias.studies._engine.task import task_named
from dpmbias.studies._kinds.cross import cross
from dpmbias.studies._kinds.name_that_dataset import GIVEN_FEATURES, name
from dpmbias.studies._kinds.seen import seen
from dpmbias.studies._kinds.unseen import unseen
from dpmbias.studies._results import StudyResult, check_results_folder

KINDS = ("seen", "unseen", "cross", "name", "adapt")
_PROTOCOLS = {"seen": "seen", "unseen": "unseen", "name": "seen"}  # What each kind tunes for.

Given = PathLike | Iterable[data.Dataset | PathLike] | Mapping[str, Any]


def study(
    kind: str,
    datasets: Given,
    classes: str | Sequence[str] | None = None,
    *,
    task: str | None = None,
    out: PathLike | None = None,
    tune: bool = True,
    tuning: str = "auto",
    compare: str | Sequence[str] | None = None,
    metric: str = "all-point",
    max_images: int | None = None,
    seed: int = 0,
    seeds: int = 1,
    n_jobs: int | None = -1,
    scheduler: str | None = None,
    **settings: Any,
) -> StudyResult:
    """Run one experiment of the paper on your datasets. docs/studies.md describes each.

    Parameters
    ----------
    kind : {"seen", "unseen", "cross", "name", "adapt"}
        The experiment.
    datasets : list, path or dict
        Two or more datasets or their paths, or one .toml file that names them; or a dict from a
        name to a dataset, its path, or features and their labels as `(X, y)`.
    classes : str or list of str, optional
        The words of a class, such as "car,car_side", or a list of classes. The default is the .toml
        file's, or else, for classification, every class that two datasets share.
    task : {"detect", "classify"}, optional
        The default is "detect" if every dataset that has labels has boxes.
    out : str or Path, optional
        A folder for the tables and for finished work, from which a second call resumes.
    tune : bool, default True
        In "seen", "unseen" and "name", let each method choose its C1, C2 and λ.
    tuning : {"auto", "sources"}, default "auto"
        Search around the values given, or use Tommasi et al.'s protocol and grid.
    compare : str or list of str, optional
        In "name", one or two kinds of features: "hog", "colour", or any that `Classifier` takes.
    metric : {"all-point", "11-point", "coco"}, default "all-point"
        The rule of average precision.
    max_images : int, optional
        Use a seeded sample of at most so many images of each training and test split.
    seed : int, default 0
        Seeds the splits, tuning and training.
    seeds : int, default 1
        Repeat the study under so many seeds, from `seed` up. Figures are their means, and the
        intervals cover their spread.
    n_jobs : int or None, default -1
        The number of threads; -1 is all cores. It never changes a result.
    scheduler : str, optional
        The address of a Dask scheduler whose workers see the images at the same paths.
    **settings : dict
        Arguments of `Detector` or `Classifier`, which every model gets, baselines too. For "adapt",
        those of `compare_adaptation`.

    Returns
    -------
    StudyResult
        The tables and findings.

    Examples
    --------
    >>> folders = ["dpmbias-demo/datasets/tilted", "dpmbias-demo/datasets/marked"]
    >>> list(db.study("cross", folders, "car", rounds=1).tables)
    ['ap', 'drop']
    """
    check_choice("kind", kind, KINDS)
    check_choice("metric", metric, METRICS)
    every_seed = consecutive_seeds(seed, seeds)
    if max_images is not None:
        check_integer("max_images", max_images, 2)
    worker_count(n_jobs)
    protocol = _choose_protocol(kind, tune, tuning)
    if out is not None:
        check_path("out", out)
        check_writable_folder(Path(out, "work"))
        check_results_folder(out, kind)
    loaded, listed = _open(datasets)
    if len(loaded) < 2:
        raise InputError("a study needs two datasets or more")
    named = _as_names(classes) or listed
    if kind == "adapt":
        foreign = {
            "task": task not in (None, "classify"),
            "tune": not tune,
            "compare": compare,
            "metric": metric != METRICS[0],
            "max_images": max_images,
            "scheduler": scheduler,
        }
        if wrong := [argument for argument, is_given in foreign.items() if is_given]:
            raise InputError(f"the study 'adapt' has no choice of {', '.join(wrong)}")
        from dpmbias.studies._kinds.adaptation import compare_adaptation  # It loads scikit-learn.

        settings |= {"seed": seed, "seeds": seeds, "n_jobs": n_jobs}
        check_keywords(compare_adaptation, settings)
        result = compare_adaptation(loaded, named or None, **settings)
        if out is not None:
            result.save(out)
        return result
    task = data.choose_task(task, loaded, "study")
    specs = _choose_classes(named, loaded, task)
    model = _check_settings(kind, task, specs, settings, tuned=protocol is not None)
    features = _choose_features(compare, kind, model, loaded)
    # A model's file can't hold a fitted transformer, so such work is not kept.
    keeps_work = out is not None and not is_transformer(model.features)
    checkpoints = Checkpoints(Path(out or "", "work") if keeps_work else None)
    checkpoints.note_recipe(task)
    files = [sample.path for dataset in loaded for sample in dataset if sample.path]
    parts: dict[str, Any] = {"whole": kind == "unseen", "max_images": max_images, "n_jobs": n_jobs}
    with open_runner(scheduler, files) as runner:
        experiments = [
            Experiment(
                split_datasets(loaded, specs, seed=its_seed, **parts),
                specs,
                task,
                settings=settings,
                metric=metric,
                seed=its_seed,
                n_jobs=n_jobs,
                tune=protocol,
                checkpoints=checkpoints,
                runner=runner,
            )
            for its_seed in every_seed
        ]
        kinds = {"seen": seen, "unseen": unseen, "cross": cross}
        result = name(experiments, features) if kind == "name" else kinds[kind](experiments)
        if task == "detect":
            widest = max(experiments[0].trained, key=lambda training: len(training.sources))
            log_unreachable(*experiments[0].fit([widest])[widest].unreachable_.values())
    result.record["max_images"] = max_images
    if out is not None:
        result.save(out)
    return result


def _choose_protocol(kind: str, tune: bool, tuning: str) -> str | None:
    if not isinstance(tune, bool | np.bool_ | Integral):
        raise InputError(f"tune must be True or False, not {tune!r}; tuning= chooses the protocol")
    check_choice("tuning", tuning, ("auto", "sources"))
    if tuning == "auto":
        return _PROTOCOLS.get(kind) if tune else None
    if kind not in _PROTOCOLS:
        raise InputError(f"the study {kind!r} has no choice of tuning")
    if not tune:
        both = worded("tuning='sources' or tune=False", "--tuning sources or --no-tune")
        raise InputError(f"give {both}, not both")
    return tuning


def _open(datasets: Any) -> tuple[list[data.Dataset], list[str]]:
    """The datasets, and the classes that a .toml file lists."""
    if isinstance(datasets, Mapping):
        return data.as_datasets([_named(*item) for item in datasets.items()]), []
    one = isinstance(datasets, str | data.Dataset) or not isinstance(datasets, Iterable)
    given = [datasets] if one else list(datasets)
    if any(isinstance(each, tuple) or hasattr(each, "ndim") for each in given):
        raise InputError("give features by their dataset's name, as in {'voc': (X, y), ...}")
    first = given[0] if len(given) == 1 else None
    if isinstance(first, str | os.PathLike) and os.fspath(first).endswith(".toml"):
        config = data.read_config(first)
        return data.as_datasets(config.load()), config.classes
    return data.as_datasets(given, features=True), []


def _named(name: Any, given: Any) -> data.Dataset:
    if not str(name).strip():
        raise InputError("a dataset's name is empty")
    if isinstance(given, tuple | list) and len(given) == 2:
        return data.array_dataset(str(name), *given)
    if not isinstance(given, data.Dataset | str | os.PathLike):
        raise InputError(
            f"{name}: expected (X, y), a Dataset or a path, not {type(given).__name__}"
        )
    opened = data.feature_datasets(given, divide=False) if data.is_feature_file(given) else [given]
    dataset = copy.copy(data.as_datasets(opened, distinct=False)[0])
    dataset.name = str(name)
    return dataset


def _as_names(classes: Any) -> Any:
    """The labels of features are often numbers, and a class may be named by one."""
    if isinstance(classes, Integral):
        return str(classes)
    if isinstance(classes, str) or not isinstance(classes, Iterable):
        return classes
    return [str(each) if isinstance(each, Integral) else each for each in classes]


def _choose_classes(
    classes: str | Sequence[str] | None, datasets: Sequence[data.Dataset], task: str
) -> list[data.ClassSpec]:
    if classes:
        chosen = data.parse_classes(classes, exclusive=task == "classify")
    elif task == "detect":
        example = worded("classes='car'", "--class car")
        raise InputError(f"name the class to detect, for example with {example}")
    else:
        known = all_classes(datasets)
        chosen = [c for c in known if sum(dataset.knows(c) for dataset in datasets) > 1]
        if not chosen:
            example = worded("classes='a,b'", "--class a,b")
            raise InputError(f"the datasets share no label; join their words, as in {example}")
    data.check_classes(datasets, chosen)
    return chosen


def _check_settings(
    kind: str,
    task: str,
    classes: Sequence[data.ClassSpec],
    settings: dict[str, Any],
    *,
    tuned: bool,
) -> Any:
    """A model with these settings, if a study can use them."""
    if "method" in settings:
        raise InputError("a study trains every method itself, so it takes no method")
    if "dataset_weights" in settings:
        raise InputError("a study weighs the datasets itself, so it takes no dataset_weights")
    model = task_named(task).new_model(classes, settings)
    if kind in ("seen", "unseen") and not model.C1 > 0:
        raise InputError("C1 must be above 0: one baseline is the pooled SVM with C = C1")
    if kind != "cross" and not model.C2 > 0:
        raise InputError("C2 must be above 0, or there are no biases to study")
    if (tuned or kind == "unseen") and not model.lam > 0:
        untuned = worded("tune=False", "--no-tune")
        raise InputError(
            "lam must be above 0, as tuning scales it and the multitask SVM shares nothing "
            f"without it; 'seen' and 'name' take 0 with {untuned}"
        )
    return model


def _choose_features(
    compare: str | Sequence[str] | None, kind: str, model: Any, datasets: Sequence[data.Dataset]
) -> list[str]:
    if compare and kind != "name":
        raise InputError("only the study 'name' compares features")
    if not compare:
        own = not isinstance(model.features, str | os.PathLike)
        if all(map(data.holds_features, datasets)):
            return [GIVEN_FEATURES]
        if any(map(data.holds_features, datasets)):
            return [str(model.features)]
        return ["hog" if own else str(model.features), "colour"]
    features = [compare] if isinstance(compare, str) else list(dict.fromkeys(compare))
    if len(features) > 2:
        raise InputError(f"compare one or two kinds of features, not {len(features)}")
    return features
