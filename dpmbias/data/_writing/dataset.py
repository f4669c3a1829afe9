"""Writing a dataset, with copies of its images, as COCO, VOC or YOLO."""

import logging
import os
import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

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
from dpmbias.data._writing.formats import WRITERS, Item

# The extensions of each type of image that Ultralytics looks for; the first is the usual one.
_YOLO_SUFFIXES = {
    "JPEG": (".jpg", ".jpeg", ".mpo"),
    "PNG": (".png",),
    "BMP": (".bmp",),
    "TIFF": (".tif", ".tiff"),
    "WEBP": (".webp",),
}
_log = logging.getLogger(__name__)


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

    Parameters
    ----------
    dataset, folder : the folder must be new or empty, and appears only once it is complete.
    format, label : "coco", "voc" or "yolo"; the label for boxes that have none.
    classes : labels in the order of their ids; any others follow. By default, the source's order.
    link : make symbolic links in place of copies, but for images that must be encoded anew.

    Returns
    -------
    list of Path : where each sample's image is, from `folder`.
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
    if unboxed := [sample.name for sample in dataset if _is_incomplete(sample)]:
        _log.warning(
            "%s: %d images, such as %s, hold objects with no readable box, or may; "
            "in the copy those objects are background",
            *(dataset.name, len(unboxed), printable(unboxed[0])),
        )
    items = _items(dataset, label, format)
    if anew := [item for item in items if item.sample.path and not item.is_copy]:
        _log.warning(
            "%s: %d images, such as %s, are saved as 8-bit %s files, for the tools that read %s",
            *(dataset.name, len(anew), printable(anew[0].sample.name), anew[0].suffix, format),
        )
    first = (
        class_order(dataset)
        if classes is None
        else [classes]
        if isinstance(classes, str)
        else classes
    )
    order = dict.fromkeys([*first, *sorted({name for item in items for name in item.labels})])
    with atomic_folder(folder) as draft:
        image_folders = WRITERS[format](items, sorted(order, key=is_dont_care), draft)
        paths = [place / item.file_name for item, place in zip(items, image_folders, strict=True)]
        for item, path in progress(zip(items, paths, strict=True), "Copying images", len(paths)):
            path.parent.mkdir(parents=True, exist_ok=True)
            _write_image(item, path, link)
    return [path.relative_to(draft) for path in paths]


def check_outside(folder: PathLike, dataset: Dataset) -> None:
    root = dataset.load_report.root
    if root and Path(folder).resolve().is_relative_to(root.resolve()):
        raise InputError(f"{folder}: is inside the dataset, which would then hold its own copy")


def _is_incomplete(sample: Sample) -> bool:
    checked = sample._checked
    return bool(sample._unboxed or (checked and checked.labels != checked.among))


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
