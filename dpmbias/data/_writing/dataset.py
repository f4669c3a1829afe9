"""Writing a dataset, with copies of its images, as COCO, VOC or YOLO."""

import logging
import os
import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from dpmbias._errors import InputError
from dpmbias._files import PathLike, atomic_folder, check_new_folder
from dpmbias._progress import progress
from dpmbias.data._classes import is_dont_care
from dpmbias.data._dataset import Dataset, class_order
from dpmbias.data._filenames import comparable, safe_file_name, suffix_of
from dpmbias.data._images.header import embeds_image
from dpmbias.data._repairs import printable
from dpmbias.data._sample import Sample
from dpmbias.data._validation import as_datasets
from dpmbias.data._writing import coco, voc, yolo
from dpmbias.data._writing.items import Category, Contents, Item, Losses

WRITERS = {"coco": coco.write, "voc": voc.write, "yolo": yolo.write}

# The extensions of each type of image that Ultralytics looks for; the first is the usual one.
_YOLO_SUFFIXES = {
    "JPEG": (".jpg", ".jpeg", ".mpo"),
    "PNG": (".png",),
    "BMP": (".bmp",),
    "TIFF": (".tif", ".tiff"),
    "WEBP": (".webp",),
}
_log = logging.getLogger(__name__)


class Written(NamedTuple):
    """Where each sample's image went, each class's number, and what the format could not hold."""

    paths: list[Path]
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
    with atomic_folder(folder) as draft:
        return write_files(dataset, draft, format, categories, label=label, link=link).paths


def write_files(
    dataset: Dataset,
    folder: Path,
    format: str,
    categories: Sequence[Category],
    *,
    label: str = "object",
    link: bool = False,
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
    items = _items(dataset, label, format)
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
    paths = [parent / item.file_name for item, parent in zip(items, image_folders, strict=True)]
    for item, path in progress(zip(items, paths, strict=True), "Copying images", len(paths)):
        path.parent.mkdir(parents=True, exist_ok=True)
        _write_image(item, path, link)
    return Written([path.relative_to(folder) for path in paths], class_ids, losses)


def check_outside(folder: PathLike, dataset: Dataset) -> None:
    root = dataset.load_report.root
    if root and Path(folder).resolve().is_relative_to(root.resolve()):
        raise InputError(f"{folder}: is inside the dataset, which would then hold its own copy")


def _items(dataset: Dataset, label: str, format: str) -> list[Item]:
    splits: list[list[str]] = [[] for _ in dataset]
    taken = {"images": 1, "all": 1}  # These would be mistaken for a part of the layout.
    for name, members in sorted(dataset._splits.items(), key=lambda split: len(split[1])):
        safe_name = safe_file_name(name, taken)
        for member in members:
            splits[member].append(safe_name)
    stems = [Path(sample.name).stem if sample.path else sample.name for sample in dataset]
    uses = Counter(map(comparable, stems))
    taken, items = {}, []
    for sample, stem, its_splits in zip(dataset, stems, splits, strict=True):
        long_stem = stem if uses[comparable(stem)] == 1 else os.path.splitext(sample.name)[0]
        if format == "voc":  # Its lists of ids are split at spaces.
            long_stem = "_".join(long_stem.split())
        labels = [label if name is None else name for name in sample.labels]
        name, copied = safe_file_name(long_stem, taken), _suffix_of_copy(sample, format)
        suffix = copied or (".jpg" if format == "voc" else ".png")
        items.append(Item(sample, name, suffix, bool(copied), labels, its_splits))
    return items


def _suffix_of_copy(sample: Sample, format: str) -> str | None:
    """The extension under which the format's tools read the file as we do, if there is one.

    Tools disagree on EXIF rotations, on 16 bits, and on files with several frames.
    """
    if sample.path is None or embeds_image(sample.path):
        return None
    header, suffix = sample.header, sample.path.suffix
    if header.orientation != 1 or (format != "coco" and (header.is_deep or header.has_frames)):
        return None
    kind = "JPEG" if header.format == "MPO" else header.format
    if format == "voc":
        return ".jpg" if kind == "JPEG" else None
    if format == "yolo":
        known = _YOLO_SUFFIXES.get(kind, (None,))
        return suffix if suffix_of(suffix) in known else known[0]
    return suffix


def _write_image(item: Item, target: Path, link: bool) -> None:
    if item.is_copy and link:
        target.symlink_to(os.path.abspath(str(item.sample.path)))
    elif item.is_copy:
        shutil.copyfile(str(item.sample.path), target)
    else:
        options = {"quality": 95, "subsampling": 0} if item.suffix == ".jpg" else {}
        Image.fromarray(item.sample.read()).save(target, None, compress_level=3, **options)
