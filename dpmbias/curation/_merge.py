"""`merge`: several datasets as one, with no leak, and an account of every image."""

import logging
import os
import shlex
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dpmbias._errors import InputError, worded
from dpmbias._files import PathLike, atomic_folder, check_new_folder
from dpmbias._parallel import worker_count
from dpmbias._params import check_choice, check_seed
from dpmbias._table import Table
from dpmbias.curation._fixes import Fix, read_fixes
from dpmbias.curation._label_map import LabelMap
from dpmbias.curation._manifest import KeptImage, manifest
from dpmbias.curation._measure import Measurements, measure
from dpmbias.curation._merge_categories import MergedCategories
from dpmbias.curation._merge_labels import MergedLabels
from dpmbias.curation._merge_plan import SPLITS, Entry, parse_group, parse_split, settle
from dpmbias.data import (
    NO_LABEL,
    WRITERS,
    ClassSpec,
    Dataset,
    Datasets,
    LoadReport,
    Sample,
    as_background,
    as_datasets,
    check_outside,
    parse_classes,
    write_files,
)

_LEAST_YOLO_SIDE = 10
_log = logging.getLogger(__name__)


class Merged(NamedTuple):
    """What `merge` wrote.

    Attributes
    ----------
    classes : list of str
        Their names, in the order of their ids.
    manifest : Table
        That of manifest.csv, with a row for every input image.
    class_ids : list of int
        Each class's number in the written files.
    """

    classes: list[str]
    manifest: Table
    class_ids: list[int]


def merge(
    datasets: Datasets,
    classes: str | Sequence[str] | None = None,
    *,
    out: PathLike,
    to: str = "yolo",
    prefer: str | Sequence[str] = (),
    group: str | None = None,
    split: str | Sequence[float] | None = None,
    fixes: PathLike | None = None,
    link: bool = False,
    seed: int = 0,
    n_jobs: int | None = -1,
) -> Merged:
    """Write one dataset, in which a picture comes from one source and is in one split.

    Parameters
    ----------
    datasets : Dataset, path, or a list of them
        One or more datasets with boxes.
    classes : str or list of str, optional
        Such as ["WBC", "Platelets,PC"], in the order of their ids. By default every class, in
        the order of the alphabet.
    out : path
        A new or empty folder, which appears once it is complete.
    to : {"yolo", "coco", "voc"}, default "yolo"
        The format to write.
    prefer : str or list of str, optional
        The datasets whose copy of a picture is kept. Otherwise, the one with most boxes.
    group : str, optional
        A regular expression. Images in whose names it finds the same stay in one split.
    split : str or sequence of float, optional
        The shares of train, val and test, such as "80:10:10", for images that have no split.
        By default 80:20, or 70:20:10 if some dataset has a test split.
    fixes : path, optional
        A CSV file of changes, as `check` and `audit` propose them.
    link : bool, default False
        Make symbolic links to the images, in place of copies.
    seed : int, default 0
        Splits a dataset that has no splits.
    n_jobs : int, default -1
        Threads, which change no result.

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
    check_seed(seed)
    worker_count(n_jobs)
    check_new_folder(out)
    specs = parse_classes(classes, exclusive=True) if classes else []
    loaded, prefer = as_datasets(datasets), [prefer] if isinstance(prefer, str) else list(prefer)
    specs = _checked(loaded, specs, prefer, out)
    changes = _fixes_by_image(fixes, loaded, specs)
    shares = parse_split(split)
    named = parse_group(group, [sample for dataset in loaded for sample in dataset])
    record = measure(loaded, specs, n_jobs=n_jobs)
    label_map = record.as_labelled
    _warn_of_classes(record)
    entries = _entries(record, changes, to)
    settle(entries, loaded, record.duplicates, prefer=prefer, group=named, split=shares, seed=seed)
    categories, kept, applied = MergedCategories(loaded, label_map), {}, 0
    for entry in entries:
        if entry.is_kept:
            labels = MergedLabels(entry.sample, label_map, categories)
            labels.apply(changes[entry.sample.dataset, entry.sample])
            kept[entry] = _kept_image(entry.sample, labels, keep_ids=len(loaded) == 1)
            applied += labels.fixes_applied
    if fixes is not None:
        applied += sum(fix.action == "drop" for its in changes.values() for fix in its)
        total = sum(map(len, changes.values()))
        rest = "; the rest are of other classes, repeats, or images that were dropped"
        _log.info("applied %d of %d fixes%s", applied, total, rest if applied < total else "")
    merged, names = _as_dataset(kept, loaded), [each.name for each in categories.categories]
    if not merged.has_boxes:
        raise InputError(f"no box of {', '.join(names)} is left to write")
    with atomic_folder(out) as draft:
        written = write_files(merged, draft, to, categories.categories, link=link)
        table = manifest(entries, kept, dict(zip(kept, written.paths, strict=True)), loaded)
        (draft / "manifest.csv").write_bytes(table.to_csv().encode(errors="backslashreplace"))
    return Merged(names, table, [written.class_ids[name] for name in names])


def _kept_image(sample: Sample, labels: MergedLabels, *, keep_ids: bool) -> KeptImage:
    objects, from_model = labels.finished(keep_ids=keep_ids)
    name = f"{sample.dataset}_{os.path.basename(sample.name)}".replace("/", "_")
    renamed = sample.replace(
        objects, name=name, id=sample.id if keep_ids else None, image_labels=()
    )
    return KeptImage(renamed, labels.changes, (np.flatnonzero(from_model) + 1).tolist())


def _as_dataset(kept: dict[Entry, KeptImage], sources: Sequence[Dataset]) -> Dataset:
    splits = {name: [i for i, entry in enumerate(kept) if entry.split == name] for name in SPLITS}
    samples = [image.sample for image in kept.values()]
    merged = Dataset(samples, name="merged", splits={n: its for n, its in splits.items() if its})
    merged.load_report = LoadReport(
        licences=[licence for source in sources for licence in source.load_report.licences],
        info=sources[0].load_report.info if len(sources) == 1 else {},
    )
    return merged


def _checked(
    datasets: Sequence[Dataset], classes: list[ClassSpec], prefer: Sequence[str], out: PathLike
) -> list[ClassSpec]:
    """Refuse what can't be merged. Boxes with no labels anywhere become the class "object"."""
    names = [dataset.name for dataset in datasets]
    if unknown := [name for name in prefer if name not in names]:
        raise InputError(f"can't prefer {unknown[0]!r}; the datasets are named {', '.join(names)}")
    for dataset in datasets:
        check_outside(out, dataset)
        if not dataset.has_boxes and not dataset.background:
            raise InputError(
                f"{dataset.name}: has no boxes; if its images show none of the classes, "
                f"say so with {as_background(dataset)}"
            )
    labels = {dataset.name: dataset.classes.keys() for dataset in datasets}
    if not classes and all(its <= {NO_LABEL} for its in labels.values()):
        return [ClassSpec(("object",))]
    if len(classes) != 1 and (
        nameless := [name for name, its in labels.items() if NO_LABEL in its]
    ):
        one = worded("class", "--class")
        raise InputError(f"{nameless[0]}: its boxes have no labels, so give exactly one {one}")
    return classes


def _fixes_by_image(
    path: PathLike | None, datasets: Sequence[Dataset], classes: Sequence[ClassSpec]
) -> dict[tuple[str, Sample], list[Fix]]:
    by_image = defaultdict(list)
    if path is not None:
        fixes, others = read_fixes(path, datasets)
        if others:
            _log.warning("%s: the fixes of %s are skipped", path, ", ".join(sorted(others)))
        names = sorted({fix.new.name for fix in fixes if fix.new})
        for name, number in zip(names, LabelMap(datasets, classes).named(names), strict=True):
            if number is None:
                _log.warning("%s: no dataset has the class %r; its fixes are skipped", path, name)
        for fix in fixes:
            by_image[fix.dataset, fix.sample].append(fix)
    return by_image


def _warn_of_classes(record: Measurements) -> None:
    label_map = record.as_labelled
    for spec in record.classes:
        if spec not in label_map.classes:
            text = "these are probably one class, but are not merged as one; give %s"
            _log.warning(
                text, worded(f"the class {str(spec)!r}", f"--class {shlex.quote(str(spec))}")
            )
    for dataset in record.datasets:
        never = [n for n in label_map.wanted if not label_map.images[dataset.name][n]]
        if never and not dataset.background:
            names = ", ".join(repr(label_map.classes[number].name) for number in never[:5])
            effect = "a model will take any such objects there for background"
            if not _labels_any(dataset, label_map):
                effect = f"its images are left out, unless you give {as_background(dataset)}"
            more = f" and {len(never) - 5} more" if never[5:] else ""
            _log.warning("%s never labels %s%s: %s", dataset.name, names, more, effect)


def _labels_any(dataset: Dataset, label_map: LabelMap) -> bool:
    return any(dataset.labels_class(label_map.classes[number]) for number in label_map.wanted)


def _entries(
    record: Measurements, fixes: dict[tuple[str, Sample], list[Fix]], format: str
) -> list[Entry]:
    label_map, entries = record.as_labelled, []
    useful = {dataset.name for dataset in record.datasets if _labels_any(dataset, label_map)}
    for sample, is_readable in zip(record.samples, record.duplicates.readable, strict=True):
        numbers = label_map.of(sample)[: len(sample.boxes)].tolist()
        entries.append(entry := Entry(sample, [n for n in numbers if n in label_map.wanted]))
        if not is_readable:
            entry.drop("can't be decoded")
        elif sample.dataset not in useful:
            entry.drop("its dataset labels none of the classes")
        elif format == "yolo" and min(sample.size) < _LEAST_YOLO_SIDE:
            entry.drop(f"under {_LEAST_YOLO_SIDE} pixels, which Ultralytics refuses")
        elif drops := [fix for fix in fixes[sample.dataset, sample] if fix.action == "drop"]:
            entry.drop(f"dropped by a fix: {drops[0].reason or 'no reason given'}")
    return entries
