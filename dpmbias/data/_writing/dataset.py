"""Writing a dataset, with copies of its images, as COCO, VOC or YOLO."""

import logging
import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import Image

from dpmbias._errors import InputError
from dpmbias._files import PathLike, check_writable_folder
from dpmbias._progress import progress
from dpmbias.data._dataset import Dataset
from dpmbias.data._filenames import comparable, safe_file_name
from dpmbias.data._images.header import embeds_image
from dpmbias.data._repairs import printable
from dpmbias.data._sample import Sample, file_header
from dpmbias.data._validation import as_datasets
from dpmbias.data._writing.formats import WRITERS, Item

_log = logging.getLogger(__name__)


def write_dataset(
    dataset: Dataset, folder: PathLike, *, format: str, label: str = "object"
) -> None:
    """Write a dataset, with copies of its images.

    Parameters
    ----------
    dataset, folder : the folder must be new or empty, and appears only once it is complete.
    format, label : "coco", "voc" or "yolo"; the label for boxes that have none.
    """
    if format not in WRITERS:
        raise InputError(f"can't write the format {format!r}; choose from {', '.join(WRITERS)}")
    check_new_folder(folder)
    (dataset,) = as_datasets(dataset, distinct=False)
    if not dataset.has_boxes:
        raise InputError(f"{dataset.name}: has no boxes to convert")
    if dataset._root and Path(folder).resolve().is_relative_to(dataset._root.resolve()):
        raise InputError(f"{folder}: is inside the dataset, which would then hold its own copy")
    if any(None in sample.labels for sample in dataset):
        _log.info("%s: boxes with no label are written as %r", dataset.name, label)
    if unboxed := [sample.name for sample in dataset if sample._unboxed]:
        _log.warning(
            "%s: %d images, such as %s, hold objects with no readable box; "
            "in the copy those objects are background",
            *(dataset.name, len(unboxed), printable(unboxed[0])),
        )
    items = _items(dataset, label)
    with _new_folder(Path(folder)) as draft:
        image_folders = WRITERS[format](items, draft)
        pairs = list(zip(items, image_folders, strict=True))
        for item, image_folder in progress(pairs, "Copying images", len(pairs)):
            image_folder.mkdir(parents=True, exist_ok=True)
            _copy_image(item.sample, image_folder / item.file_name)


def check_new_folder(folder: PathLike) -> None:
    """Refuse a folder that can't be written, or whose files would mix with the new ones."""
    check_writable_folder(folder)
    if os.path.isdir(folder) and os.listdir(folder):
        raise InputError(f"{folder}: is not empty; give a new or empty folder")


@contextmanager
def _new_folder(folder: Path) -> Iterator[Path]:
    try:
        home = folder if folder.is_dir() else folder.parent
        home.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".dpmbias-", dir=home) as temporary:
            draft = Path(temporary, "draft")
            draft.mkdir()
            yield draft
            if home == folder:
                for entry in draft.iterdir():
                    entry.rename(folder / entry.name)
            else:
                draft.rename(folder)
    except OSError as error:
        raise InputError(f"{folder}: can't be written: {error}") from error


def _items(dataset: Dataset, label: str) -> list[Item]:
    splits: list[list[str]] = [[] for _ in dataset]
    taken: dict[str, int] = {}
    for name, members in sorted(dataset._splits.items(), key=lambda split: len(split[1])):
        safe_name = safe_file_name(name, taken)
        for member in members:
            splits[member].append(safe_name)
    stems = [Path(sample.name).stem if sample.path else sample.name for sample in dataset]
    uses = Counter(map(comparable, stems))
    taken, items = {}, []
    for sample, stem, its_splits in zip(dataset, stems, splits, strict=True):
        long_stem = stem if uses[comparable(stem)] == 1 else os.path.splitext(sample.name)[0]
        suffix = sample.path.suffix if sample.path and _can_be_copied(sample) else ".png"
        labels = [label if name is None else name for name in sample.labels]
        items.append(Item(sample, safe_file_name(long_stem, taken), suffix, labels, its_splits))
    return items


def _can_be_copied(sample: Sample) -> bool:
    """Tools disagree on EXIF rotations, so an image that has one is written without it."""
    if sample.path is None or embeds_image(sample.path):
        return False
    return file_header(sample).orientation == 1


def _copy_image(sample: Sample, target: Path) -> None:
    if _can_be_copied(sample):
        shutil.copyfile(str(sample.path), target)
    else:
        Image.fromarray(sample.read()).save(target, compress_level=3)
