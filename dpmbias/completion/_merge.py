"""`merge`: several datasets as one, with no leak, no lost label, and no object as background."""

from collections.abc import Mapping, Sequence

from dpmbias._errors import InputError, worded
from dpmbias._files import PathLike, check_new_folder
from dpmbias._parallel import on_scheduler, worker_count
from dpmbias._params import check_choice, check_seed
from dpmbias.completion._proposals import Proposals
from dpmbias.completion._teacher import check_features
from dpmbias.curation import Merged, MergeOptions, MergePlan, write_merged
from dpmbias.data import (
    WRITERS,
    Datasets,
    Predictions,
    as_datasets,
    parse_classes,
    predictions_by_dataset,
)


@on_scheduler
def merge(
    datasets: Datasets,
    classes: str | Sequence[str] | None = None,
    *,
    out: PathLike,
    to: str = "yolo",
    prefer: str | Sequence[str] = (),
    unlabelled: str | Sequence[str] | Mapping[str, str] = (),
    complete: bool = False,
    boxes_like: str | None = None,
    predictions: Predictions | None = None,
    features: str | None = None,
    group: str | None = None,
    split: str | Sequence[float] | None = None,
    fixes: PathLike | None = None,
    link: bool = False,
    seed: int = 0,
    n_jobs: int | None = -1,
    scheduler: str | None = None,
) -> Merged:
    """Write one dataset, in which each picture has all its labels and is in one split.

    Parameters
    ----------
    datasets : Dataset, path, or a list of them
        One or more datasets with boxes.
    classes : str or list of str, optional
        Such as ["WBC", "Platelets,PC"], in the order of their ids. By default every class, in
        the order that the sources declare if they agree, and else in that of the alphabet.
    out : path
        A new or empty folder, which appears once it is complete.
    to : {"yolo", "coco", "voc"}, default "yolo"
        The format to write.
    prefer : str or list of str, optional
        The datasets whose copy of a picture, and whose labels on it, are kept.
    unlabelled : {"complete", "leave-out", "background"}, or a dict of them by dataset, optional
        What to do with images that were not searched for some class. By default a teacher
        completes their labels, and the merge stops if none can be trusted.
    complete : bool, default False
        Also complete the classes of which a dataset labels under 80%.
    boxes_like : str, optional
        A dataset. The others' boxes are redrawn in its convention, where that differs by over 10%.
    predictions : dict, optional
        Your own model's detections, as for `check`. They take the place of a teacher's.
    features : str, optional
        The teacher's, as for `Detector`. By default the better of "hog" and "dinov2".
    group : str, optional
        A regular expression. Images in whose names it finds the same stay in one split.
    split : str or sequence of float, optional
        The shares of train, val and test, such as "80:10:10", for images that have no split.
        By default 80:20, or 70:20:10 if some dataset has a test split.
    fixes : path, optional
        A CSV file of changes, as `check`, `audit` and `merge` write them. Rejected ones stay out.
    link : bool, default False
        Make symbolic links to the images, in place of copies.
    seed : int, default 0
        Splits a dataset that has no splits, and seeds the teacher.
    n_jobs : int, default -1
        Threads, which change no result.
    scheduler : str, optional
        The address of a Dask scheduler whose workers see the images at the same paths.

    Returns
    -------
    Merged
        The classes and the manifest.

    Examples
    --------
    >>> folders = ["dpmbias-demo/datasets/tilted", "dpmbias-demo/datasets/fenced"]
    >>> db.merge(folders, out="merged").classes
    ['car']
    """
    check_choice("to", to, tuple(WRITERS))
    check_choice("complete", complete, (False, True))
    check_features(features)
    check_seed(seed)
    worker_count(n_jobs)
    check_new_folder(out)
    options = MergeOptions(
        classes=parse_classes(classes, exclusive=True, by_case=True) if classes else [],
        out=out,
        to=to,
        prefer=[prefer] if isinstance(prefer, str) else list(prefer),
        unlabelled=unlabelled,
        complete=complete,
        boxes_like=boxes_like,
        predictions=predictions or {},
        features=features,
        group=group,
        split=split,
        fixes=fixes,
        link=link,
        seed=seed,
        n_jobs=n_jobs,
    )
    loaded = as_datasets(datasets)
    names = [dataset.name for dataset in loaded]
    if boxes_like is not None and boxes_like not in names:
        option = worded("boxes_like", "--boxes-like")
        raise InputError(
            f"{option}: no dataset is named {boxes_like!r}; there are {', '.join(names)}"
        )
    predicted = predictions_by_dataset(options.predictions, loaded, options.classes)

    plan = MergePlan(loaded, options)
    proposals = Proposals(plan, predicted)
    return write_merged(plan, proposals.fixes, proposals.notes)
