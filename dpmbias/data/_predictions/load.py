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
from dpmbias.data._predictions.evidence import Rank
from dpmbias.data._predictions.files import read_results, split_words
from dpmbias.data._predictions.images import Images, Matching
from dpmbias.data._predictions.merged import Manifest, find_manifest, manifest_at
from dpmbias.data._predictions.reading import Reading, decide, read_on
from dpmbias.data._predictions.results import Results, Rows
from dpmbias.data._sample import Sample

Predictions = Mapping[str, PathLike | Iterable[Any]]

_NOTHING = Detections([])
_MANY_UNPREDICTED = 0.1  # share of a split's labelled images from which that is a warning
_log = logging.getLogger(__name__)


def predictions_by_dataset(
    predictions: Predictions, datasets: Sequence[Dataset], classes: Sequence[ClassSpec]
) -> dict[str, dict[Sample, Detections]]:
    """For each named dataset, the detections in every image that the model was run on.

    The folder of a merged set, in place of a name, stands for the datasets that went into it.
    """
    by_name = {dataset.name: dataset for dataset in datasets}
    if not isinstance(predictions, Mapping):
        raise InputError("predictions must be a dict, by the name of a dataset")
    found: dict[str, dict[Sample, Detections]] = {}
    for name, given in predictions.items():
        is_path = isinstance(given, str | os.PathLike)
        if name in by_name:
            if not by_name[name].has_boxes:
                raise InputError(f"{name}: has no boxes to set predictions against")
            if isinstance(given, str | os.PathLike):
                its = load_predictions(given, [by_name[name]], classes)
            else:
                its = [_from_arrays(given, by_name[name], classes)]
            new = {name: its[0]}
        elif is_path and (manifest := manifest_at(str(name))):
            path, words = split_words(str(given))
            boxed = [dataset for dataset in datasets if dataset.has_boxes]
            its = _through(Manifest(manifest), read_results(path, words), boxed, classes, words)
            new = {dataset.name: one for dataset, one in zip(boxed, its, strict=True) if one}
        else:
            raise InputError(
                f"the predictions are for {name!r}, but the datasets are named {', '.join(by_name)}"
            )
        if twice := found.keys() & new.keys():
            raise InputError(f"predictions are given twice for {min(twice)!r}")
        found |= new
    return found


def load_predictions(
    path: PathLike, datasets: Sequence[Dataset], classes: Sequence[ClassSpec]
) -> list[dict[Sample, Detections]]:
    """For each dataset, the detections in every image that the model was run on.

    `path` is `PATH[@WORD,...]`. A file leaves out the images in which nothing was found, so it
    stands for every split of which it has an image.
    """
    path, words = split_words(os.fspath(path))
    ways = read_results(path, words)
    splits = {split for dataset in datasets for split in dataset.splits}
    given = {word: file for word in words if word not in splits and (file := manifest_at(word))}
    if given:
        manifest: Manifest | None = Manifest(next(iter(given.values())))
    elif folder := next((word for word in words if "/" in word or os.sep in word), None):
        raise InputError(f"{folder}: is no merged folder with a manifest.csv")
    else:
        manifest = next(filter(None, (find_manifest(way, datasets) for way in ways)), None)
    if manifest:
        found = _through(manifest, ways, datasets, classes, [w for w in words if w not in given])
        for dataset, its in zip(datasets, found, strict=True):
            if not its:
                raise InputError(f"{path}: by {manifest.path}, it has no image of {dataset.name}")
        return found
    readings = [read_on(dataset, ways, classes, words) for dataset in datasets]
    _refuse_shared_names(path, readings)
    _note_unknown(path, readings, " or ".join(dataset.name for dataset in datasets))
    found = []
    for dataset, reading in zip(datasets, readings, strict=True):
        if not all(sample.upright for sample in reading.detections):
            text = "%s: the boxes of %s ignore the EXIF rotation, so its predictions must too"
            _log.warning(text, path, dataset.name)
        found.append(_whole_splits(reading.detections, dataset))
    return found


def _through(
    manifest: Manifest,
    ways: Sequence[Results],
    datasets: Sequence[Dataset],
    specs: Sequence[ClassSpec],
    words: Sequence[str],
) -> list[dict[Sample, Detections]]:
    """Read the predictions on the merged set, and hand each image's to its source."""
    path = ways[0].path
    if not any(map(manifest.sources, datasets)):
        names = ", ".join(dataset.name for dataset in datasets)
        raise InputError(f"{manifest.path}: lists no kept image of {names}")
    _log.info("%s: is of a merged set, and is mapped back through %s", path, manifest.path)
    merged = manifest.merged_set(datasets)
    reading = read_on(merged, ways, specs, words)
    if merged.load_report.root:
        _note_unknown(path, [reading], merged.name)
    found = _whole_splits(reading.detections, merged)
    return [manifest.mapped_back(found, dataset) for dataset in datasets]


def _refuse_shared_names(path: str, readings: Sequence[Reading]) -> None:
    owners: dict[str, Sample] = {}
    for reading in readings:
        for sample, name in reading.names.items():
            other = owners.setdefault(name, sample)
            if other != sample and other.path != sample.path:
                raise InputError(
                    f"{path}: {name!r} may be {other.path} or {sample.path}; "
                    "give one dataset at a time"
                )


def _note_unknown(path: str, readings: Sequence[Reading], where: str) -> None:
    if unknown := set.intersection(*(set(reading.unknown) for reading in readings)):
        text = "%s: %d images, such as %r, are not in %s, and are skipped"
        _log.warning(text, path, len(unknown), min(unknown), where)


def _whole_splits(found: dict[Sample, Detections], dataset: Dataset) -> dict[Sample, Detections]:
    """With no detections for the other images of the splits that `found` has any of."""
    splits = defaultdict(list)
    for sample in dataset:
        splits[sample.splits[-1] if sample.splits else ""].append(sample)
    seen = {name: its for name, its in splits.items() if not found.keys().isdisjoint(its)}
    images = {sample for samples in seen.values() for sample in samples}
    if len(images) < len(dataset):
        names = ", ".join(sorted(name or "those in no split" for name in seen))
        _log.info("%s: the predictions cover %d images (%s)", dataset.name, len(images), names)
    for name, samples in seen.items():
        if empty := [sample for sample in samples if not len(found.get(sample, _NOTHING))]:
            missed, labelled = (sum(len(s.boxes) > 0 for s in its) for its in (empty, samples))
            _log.log(
                logging.WARNING if missed > _MANY_UNPREDICTED * labelled else logging.INFO,
                "%s: %d of %d images%s have no prediction; their objects count as missed",
                dataset.name,
                len(empty),
                len(samples),
                f" of {name}" if name else "",
            )
    return {sample: found.get(sample, _NOTHING) for sample in dataset if sample in images}


def _from_arrays(
    given: Iterable[Any], dataset: Dataset, classes: Sequence[ClassSpec]
) -> dict[Sample, Detections]:
    where = f"the predictions for {dataset.name}"
    items = list(given) if isinstance(given, Iterable) else []
    if len(items) != len(dataset):
        raise InputError(f"{where}: there are {len(items)}, for {len(dataset)} images")
    rows, samples = Rows(where), {}
    for position, (sample, item) in enumerate(zip(dataset, items, strict=True)):
        if item is None:
            continue
        try:
            numbers, labels = _checked(item)
        except (AttributeError, TypeError, ValueError) as error:
            raise InputError(f"{where}, image {sample.name}: {error}") from error
        samples[rows.mention(str(position))] = sample
        rows.add_columns([str(position)] * len(labels), labels, numbers)
    if not samples:
        raise InputError(f"{where}: all are None")
    if not rows.classes:
        return dict.fromkeys(samples.values(), _NOTHING)
    layouts = rows.score_and_box({"xyxy": Rank.CONVENTION})
    if layouts[0].in_fractions:
        raise InputError(f"{where}: its boxes are fractions of the image; give pixels")
    results = rows.results(layouts, naming="names", first_number=0)
    in_order = Matching(description="in order", words=(), rank=Rank.CONVENTION, samples=samples)
    return decide(results, Images(dataset), [in_order], classes).detections


def _checked(item: Any) -> tuple[np.ndarray, list[str | int]]:
    """Each score and box (n, 5), and each class, of `Detections` or the like, or of a tuple."""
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
    return np.column_stack([scores, boxes]), classes
