"""The average precision of predictions that were made elsewhere."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from dpmbias._errors import InputError, worded
from dpmbias._files import PathLike
from dpmbias._match_sample import match_sample
from dpmbias.data import (
    NO_LABEL,
    TESTING_SPLITS,
    ClassSpec,
    Dataset,
    Detections,
    Sample,
    as_datasets,
    check_known,
    load_predictions,
    normalize_label,
    note_coverage,
    parse_classes,
)
from dpmbias.metrics import CocoPrecision, Evaluation, average_precision

_NOTHING = Detections([])
_ENOUGH_PREDICTED = 0.5  # of the best covered split's share; less is a few stray images
_log = logging.getLogger(__name__)


def evaluate_predictions(
    path: PathLike, datasets: Sequence[Dataset], classes: Sequence[str], metric: str
) -> list[Evaluation]:
    """On each dataset's test split, or the split that they are of. By default, for every class."""
    loaded = as_datasets(datasets)
    wanted = parse_classes(classes) if classes else []
    for spec in wanted:
        check_known(loaded, spec)
    for dataset in loaded:
        if not dataset.has_boxes:
            raise InputError(f"{dataset.name}: has no boxes to evaluate predictions on")
    results = []
    for dataset, found in zip(loaded, load_predictions(path, loaded, wanted), strict=True):
        test = _scored_images(dataset, found)
        rows: dict[str, dict[Sample, list[int]]] = defaultdict(dict)
        for sample, detections in found.items():
            by_label = defaultdict(list)
            for row, label in enumerate(detections.labels.tolist()):
                by_label[label].append(row)
            for label, own in by_label.items():
                rows[label][sample] = own
        for spec in wanted or _every_class(path, test, list(rows)):
            note_coverage(test, spec)
            its = [images for label, images in rows.items() if spec.matches(label)]
            results.append(_evaluation(test, found, its, spec, metric))
    return results


def _scored_images(dataset: Dataset, found: Mapping[Sample, Detections]) -> Dataset:
    """The split that the user chose, or else the first to test on that the model was run on."""
    chosen = dataset
    if dataset.split is None:
        parts = [dataset.select(name) for name in dataset.splits]
        shares = {part.split: _predicted_share(part, found) for part in parts}
        least = _ENOUGH_PREDICTED * max(shares.values(), default=0)
        held_out = [name for name in TESTING_SPLITS if shares.get(name, 0) > least]
        chosen = dataset.select(held_out[0] if held_out else range(len(dataset)))
        chosen.split = held_out[0] if held_out else "all"
    test = chosen.select(found.__contains__)
    names = sorted({sample.splits[-1] for sample in test if sample.splits})
    test.split = "+".join(names) if names and len(test) < len(chosen) else chosen.split
    if dataset.split is None:
        usual = next((name for name in TESTING_SPLITS if name in dataset.splits), test.split)
        if test.split == usual:
            _log.info("%s: evaluation takes %s (%d images)", test.name, _called(usual), len(test))
        else:
            text = "%s: the predictions are not of the split %s, so evaluation takes %s (%d images)"
            _log.warning(text, test.name, usual, _called(test.split), len(test))
    return test


def _called(split: str | None) -> str:
    return "everything" if split == "all" else f"the split {split}"


def _predicted_share(part: Dataset, found: Mapping[Sample, Detections]) -> float:
    """Of the images that the model was run on, the share with a detection."""
    counts = [len(found[sample]) for sample in part if sample in found]
    return np.count_nonzero(counts) / max(len(counts), 1)


def _every_class(path: PathLike, test: Dataset, labels: list[str]) -> list[ClassSpec]:
    """The predicted classes that the dataset labels, and those that it labels besides."""
    named = {normalize_label(label): ClassSpec((label,)) for label in labels}
    classes = [named[key] for key in sorted(named) if test.knows(named[key])]
    if not classes:
        raise InputError(
            f"{path}: {test.name} labels none of its classes ({', '.join(labels[:5])}); "
            "join their names, as in "
            + worded("classes='car,automobile'", "--class car,automobile")
        )
    dialect = test[0].dialect
    missed: list[ClassSpec] = []
    for label in sorted(test.classes.keys() - {NO_LABEL}, key=lambda label: (len(label), label)):
        if not any(spec.matches(label, dialect=dialect) for spec in classes + missed):
            missed.append(ClassSpec((label,)))
    if missed:
        _log.warning(
            "%s: %d of its classes, such as %r, are never predicted, and score 0; %s scores fewer",
            test.name,
            len(missed),
            missed[0].name,
            worded("classes=", "--class"),
        )
    return sorted(classes + missed, key=lambda spec: normalize_label(spec.name))


def _evaluation(
    test: Dataset,
    found: Mapping[Sample, Detections],
    rows: Sequence[Mapping[Sample, list[int]]],
    spec: ClassSpec,
    metric: str,
) -> Evaluation:
    samples = list(test) if test.labels_class(spec) else []
    matches, coco = [], CocoPrecision()
    for sample in samples:
        chosen = [row for images in rows for row in images.get(sample, ())]
        if chosen or sample.has(spec):
            detections = found[sample][np.array(chosen)] if chosen else _NOTHING
            matches.append(match_sample(sample, detections, spec, metric))
            coco.add(
                detections.boxes, detections.scores, *sample.objects(spec), sample.regions(spec)
            )
    return Evaluation(
        dataset=test.name,
        split=test.split,
        class_name=spec.name,
        weights="predictions",
        metric=metric,
        ap=average_precision(matches, metric=metric),
        positives=sum(image.positives for image in matches),
        images=len(samples),
        **coco.summary(),
    )
