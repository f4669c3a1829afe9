"""Writing a dataset, with copies of its images, as COCO, VOC or YOLO."""

import logging
import os
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from dpmbias._errors import InputError
from dpmbias._files import PathLike, atomic_folder, check_new_folder
from dpmbias.data._classes import is_dont_care
from dpmbias.data._dataset import Dataset, class_order
from dpmbias.data._filenames import comparable, safe_file_name
from dpmbias.data._repairs import printable
from dpmbias.data._validation import as_datasets
from dpmbias.data._writing import coco, voc, yolo
from dpmbias.data._writing.images import output_suffix, write_images
from dpmbias.data._writing.items import Category, Contents, Item, Losses
from dpmbias.data._writing.validation_split import FindGroups, with_train_and_val

WRITERS = {"coco": coco.write, "voc": voc.write, "yolo": yolo.write}

_log = logging.getLogger(__name__)


class Written(NamedTuple):
    """Where each sample's image went, each class's number, and what the format could not hold."""

    paths: list[str]
    class_ids: dict[str, int]
    losses: Losses


def write_dataset(
    dataset: Dataset,
    folder: PathLike,
    *,
    format: str,
    label: str = "object",
    classes: Sequence[str] | None = None,
    link: bool = False,
    find_groups: FindGroups | None = None,
) -> list[Path]:
    """Write a dataset, with copies of its images.

    Outlines, keypoints, attributes, licences and ids are written as far as the format holds
    them. A warning counts the rest.

    Parameters
    ----------
    dataset : Dataset
        It must have boxes.
    folder : path
        New or empty. It appears only once it is complete.
    format : {"coco", "voc", "yolo"}
        The layout to write.
    label : str, default "object"
        The label for boxes that have none.
    classes : sequence of str, optional
        Labels in the order of their ids; any others follow. By default, the source's order.
    link : bool, default False
        Make symbolic links in place of copies, but for images that must be encoded anew.
    find_groups : callable, optional
        From a list of samples to a group number for each. Where YOLO needs a val split and there
        is none, whole groups of training images become it. By default, runs of neighbours do.

    Returns
    -------
    list of Path
        Where each sample's image is, from `folder`.
    """
    if format not in WRITERS:
        raise InputError(f"can't write the format {format!r}; choose from {', '.join(WRITERS)}")
    check_new_folder(folder)
    (dataset,) = as_datasets(dataset, distinct=False)
    if not dataset.has_boxes:
        raise InputError(f"{dataset.name}: has no boxes to convert")
    check_outside(folder, dataset)
    if any(None in sample.labels for sample in dataset):
        _log.info("%s: boxes with no label are written as %r", dataset.name, label)
    report, ids = dataset.load_report, {}
    if classes is None:
        classes = class_order(dataset)
        ids = {name: id for id, name in report.category_ids.items()}
    declared = [classes] if isinstance(classes, str) else classes
    categories = [
        Category(name, ids.get(name), report.category_fields.get(name, {}))
        for name in dict.fromkeys(declared)
    ]
    resplit = partial(with_train_and_val, find_groups=find_groups) if format == "yolo" else list
    with atomic_folder(folder) as draft:
        written = write_files(
            dataset, draft, format, categories, label=label, link=link, resplit=resplit
        )
    return list(map(Path, written.paths))


def write_files(
    dataset: Dataset,
    folder: Path,
    format: str,
    categories: Sequence[Category],
    *,
    label: str = "object",
    link: bool = False,
    resplit: Callable[[list[Item]], list[Item]] = list,
    n_jobs: int | None = 1,
) -> Written:
    """Fill an empty folder. Labels that are not among `categories` follow them."""
    if format != "coco":
        incomplete = [sample.name for sample in dataset if not sample.is_fully_labelled]
    else:  # It can say which classes an image was searched for.
        incomplete = [sample.name for sample in dataset if sample._info.unboxed]
    if incomplete:
        message = "%s: %d images, such as %s, hold objects with no readable box, or may; "
        message += "in the copy those objects are background"
        _log.warning(message, dataset.name, len(incomplete), printable(incomplete[0]))
    items = resplit(_items(dataset, label, format))
    if anew := [item for item in items if item.sample.path and not item.is_copy]:
        message = (
            "%s: %d images, such as %s, are saved as 8-bit %s files, for the tools that read %s"
        )
        first = anew[0]
        _log.warning(
            message, dataset.name, len(anew), printable(first.sample.name), first.suffix, format
        )
    others = {name for item in items for name in item.labels} - {each.name for each in categories}
    known = dataset.load_report.category_fields
    categories = [
        *categories,
        *(Category(name, None, known.get(name, {})) for name in sorted(others)),
    ]
    categories = sorted(categories, key=lambda category: is_dont_care(category.name))
    report, losses = dataset.load_report, Losses()
    contents = Contents(items, categories, report.licences, report.info)
    image_folders, class_ids = WRITERS[format](contents, folder, losses)
    if losses:
        _log.warning("the %s format can't hold, and so leaves out: %s", format, losses)
    write_images(items, image_folders, link=link, n_jobs=n_jobs)
    if located := sum(item.sample.header.has_position for item in items if item.sample.path):
        fate = "the links lead to them" if link else "the copies do not"
        _log.info("%d images hold a GPS position; %s", located, fate)
    relative = {parent: parent.relative_to(folder).as_posix() for parent in set(image_folders)}
    paths = [
        f"{relative[its]}/{item.file_name}" for item, its in zip(items, image_folders, strict=True)
    ]
    return Written(paths, class_ids, losses)


def check_outside(folder: PathLike, dataset: Dataset) -> None:
    root = dataset.load_report.root
    if root and Path(folder).resolve().is_relative_to(root.resolve()):
        raise InputError(f"{folder}: is inside the dataset, which would then hold its own copy")


def _items(dataset: Dataset, label: str, format: str) -> list[Item]:
    splits: list[tuple[str, ...]] = [()] * len(dataset)
    taken = {"images": 1, "all": 1}  # These would be mistaken for a part of the layout.
    for name, members in sorted(dataset._splits.items(), key=lambda split: len(split[1])):
        safe_name = safe_file_name(name, taken)
        longer = {its: (*its, safe_name) for its in set(splits)}  # Images share their tuples.
        for member in members:
            splits[member] = longer[splits[member]]
    stems = [Path(sample.name).stem if sample.path else sample.name for sample in dataset]
    repeated = {stem for stem, uses in Counter(map(comparable, stems)).items() if uses > 1}
    taken, items = {}, []
    for sample, stem, its_splits in zip(dataset, stems, splits, strict=True):
        long_stem = os.path.splitext(sample.name)[0] if comparable(stem) in repeated else stem
        if format == "voc":  # Its lists of ids are split at spaces.
            long_stem = "_".join(long_stem.split())
        labels = [label if name is None else name for name in sample.labels]
        suffix, is_copy = output_suffix(sample, format)
        name = safe_file_name(long_stem, taken)
        items.append(Item(sample, name, sys.intern(suffix), is_copy, labels, its_splits))
    return items
