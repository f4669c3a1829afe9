"""From a file of results, or arrays, to the detections of each image of a dataset."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from dpmbias._errors import InputError
from dpmbias._files import PathLike
from dpmbias.data._classes import ClassSpec
from dpmbias.data._dataset import Dataset
from dpmbias.data._detections import Detections
from dpmbias.data._predictions.class_numbers import name_classes
from dpmbias.data._predictions.files import EMPTY, LARGEST_FRACTION, Results, read_results
from dpmbias.data._sample import Sample
from dpmbias.data._selection import NameIndex

Predictions = Mapping[str, PathLike | Iterable[Any]]

_log = logging.getLogger(__name__)


def predictions_by_dataset(
    predictions: Predictions, datasets: Sequence[Dataset], classes: Sequence[ClassSpec]
) -> dict[str, dict[Sample, Detections]]:
    """For each named dataset, the detections in every image that the model was run on."""
    by_name = {dataset.name: dataset for dataset in datasets}
    if not isinstance(predictions, Mapping):
        raise InputError("predictions must be a dict, by the name of a dataset")
    found = {}
    for name, given in predictions.items():
        if name not in by_name:
            raise InputError(
                f"the predictions are for {name!r}, but the datasets are named {', '.join(by_name)}"
            )
        if not by_name[name].has_boxes:
            raise InputError(f"{name}: has no boxes to set predictions against")
        if isinstance(given, str | os.PathLike):
            (its,) = load_predictions(given, [by_name[name]], classes)
            found[name] = _whole_splits(its, by_name[name])
        else:
            found[name] = _from_arrays(given, by_name[name], classes)
    return found


def load_predictions(
    path: PathLike, datasets: Sequence[Dataset], classes: Sequence[ClassSpec]
) -> list[dict[Sample, Detections]]:
    """For each dataset, the detections in those of its images that the file mentions."""
    results = read_results(os.path.expanduser(path))
    found = []
    owners: dict[str, Sample] = {}
    for dataset in datasets:
        samples, chosen = _find_images(results, dataset), set(dataset)
        its = {}
        for key, sample in samples.items():
            other = owners.setdefault(key, sample) if sample in chosen else sample
            if other != sample and other.path != sample.path:
                raise InputError(
                    f"{path}: {key!r} may be {other.path} or {sample.path}; "
                    "give one dataset at a time"
                )
            if sample in its:
                raise InputError(f"{path}: names the image {sample.name} in two ways")
            if sample in chosen:
                its[sample] = _in_pixels(results, key, sample)
        if not its:
            example = next(iter(samples or results.rows))
            where = f"{dataset.name}@{dataset.split}" if samples else dataset.name
            hint = "; choose its split with @" if samples else ""
            raise InputError(f"{path}: has no image of {where}, only others like {example!r}{hint}")
        if (unknown := results.rows.keys() - samples.keys()) and len(datasets) == 1:
            text = "%s: %d images, such as %r, are not in %s, and are skipped"
            _log.warning(text, path, len(unknown), min(unknown), dataset.name)
        if not all(sample.upright for sample in its):
            text = "%s: the boxes of %s ignore the EXIF rotation, so its predictions must too"
            _log.warning(text, path, dataset.name)
        found.append(_named(its, results, dataset, classes))
    return found


def _in_pixels(results: Results, key: str, sample: Sample) -> Detections:
    found = results.detections[np.array(results.rows[key], int)]
    if results.format == "yolo" and len(found):
        width, height = sample.size
        return found.replace(boxes=found.boxes * (width, height, width, height))
    return found


def _named(
    found: dict[Sample, Detections], results: Results, dataset: Dataset, specs: Sequence[ClassSpec]
) -> dict[Sample, Detections]:
    """With the labels that the column "class" stands for."""
    boxes = np.concatenate([one.boxes for one in found.values()])
    if len(boxes) and boxes.max() <= LARGEST_FRACTION:
        raise InputError(f"{results.path}: its boxes are fractions of the image; give pixels")
    names = name_classes(found, results, dataset, specs)
    return {
        sample: one.replace(labels=np.array([names.get(c, c) for c in one.data["class"]], str))
        for sample, one in found.items()
    }


def _find_images(results: Results, dataset: Dataset) -> dict[str, Sample]:
    """The sample that each of the file's images is, in any split. A chosen one comes first."""
    samples, chosen = dataset.all_samples, set(dataset)
    index: dict[str | None, list[Sample]] = defaultdict(list)
    keys = {key: key for key in results.rows}
    if is_ours := results.format == "dpmbias":
        keys = {key: os.path.realpath(key.replace("\0", "")) for key in keys}
        for sample in samples:
            index[os.path.realpath(sample.path) if sample.path else None].append(sample)
    elif results.format == "coco":
        for sample in samples:
            index[sample.id].append(sample)
    candidates = {key: index[mark] for key, mark in keys.items() if mark in index}
    if len(candidates) < len(keys) and not (candidates and is_ours):
        candidates = max(candidates, _by_name(results, samples), key=len)
        other = next(filter(os.path.isfile, candidates), None) if is_ours else None
        if other:
            text = "%s: is of other files, such as %s; they are matched to %s by name"
            _log.warning(text, results.path, other, dataset.name)
    found = {}
    for key, its in candidates.items():
        first, *others = [sample for sample in its if sample in chosen] or its[:1]
        if others:
            raise InputError(
                f"{results.path}: the image {key!r} may be {first.name} or {others[0].name} "
                f"of {dataset.name}; choose its split with @"
            )
        found[key] = first
    return found


def _by_name(results: Results, samples: Sequence[Sample]) -> dict[str, list[Sample]]:
    """By file name or stem. As a COCO id, the stem 000012 is the number 12."""
    names, numbers = NameIndex([sample.name for sample in samples]), defaultdict(list)
    if results.format == "coco":
        for position, sample in enumerate(samples):
            stem = os.path.splitext(os.path.basename(sample.name))[0]
            numbers[stem.lstrip("0") or "0"].append(position)
    found = {key: numbers.get(key) or names.find(key, flags=False) for key in results.rows}
    return {key: [samples[i] for i in positions] for key, positions in found.items() if positions}


def _whole_splits(found: dict[Sample, Detections], dataset: Dataset) -> dict[Sample, Detections]:
    """A file leaves out the images in which nothing was found, so it stands for whole splits."""
    splits: dict[int, str] = {}
    for name, members in sorted(dataset._splits.items(), key=lambda split: -len(split[1])):
        splits |= dict.fromkeys(members, name)
    seen = {splits.get(position) for position, sample in enumerate(dataset) if sample in found}
    images = [sample for position, sample in enumerate(dataset) if splits.get(position) in seen]
    if len(images) < len(dataset):
        names = ", ".join(sorted(name or "those in no split" for name in seen))
        _log.info("%s: the predictions cover %d images (%s)", dataset.name, len(images), names)
    if 2 * len(found) < sum(len(sample.boxes) > 0 for sample in images):
        text = "%s: only %d of %d images have predictions; the others count as missed"
        _log.warning(text, dataset.name, len(found), len(images))
    return {sample: found.get(sample, EMPTY) for sample in images}


def _from_arrays(
    given: Iterable[Any], dataset: Dataset, classes: Sequence[ClassSpec]
) -> dict[Sample, Detections]:
    where = f"the predictions for {dataset.name}"
    items = list(given) if isinstance(given, Iterable) else []
    if len(items) != len(dataset):
        raise InputError(f"{where}: there are {len(items)}, for {len(dataset)} images")
    found = {}
    for sample, item in zip(dataset, items, strict=True):
        try:
            if item is not None:
                found[sample] = _checked(item)
        except (AttributeError, TypeError, ValueError) as error:
            raise InputError(f"{where}, image {sample.name}: {error}") from error
    if not found:
        raise InputError(f"{where}: all are None")
    return _named(found, Results(where, "arrays"), dataset, classes)


def _checked(item: Any) -> Detections:
    """From `Detections`, anything with their attributes, or a tuple of boxes, scores and labels."""
    if hasattr(item, "boxes"):
        item = item.boxes, item.scores, item.labels
    boxes, scores, labels = item
    boxes, scores = np.asarray(boxes, float), np.asarray(scores, float)
    labels = [labels] * len(scores) if isinstance(labels, str) else np.asarray(labels).tolist()
    boxes = boxes if boxes.size else boxes.reshape(0, 4)
    if scores.ndim != 1 or boxes.shape != (len(scores), 4) or len(labels) != len(scores):
        raise ValueError("give boxes (n, 4), scores (n,) and n labels")
    if not np.isfinite(boxes.sum() + scores.sum()) or (boxes[:, 2:] < boxes[:, :2]).any():
        raise ValueError("scores must be finite, and boxes finite x0, y0, x1, y1")
    classes = [label if isinstance(label, str) else int(label) for label in labels]
    return Detections(boxes, scores, data={"class": classes})
