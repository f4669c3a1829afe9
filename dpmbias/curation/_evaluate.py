"""The average precision of predictions that were made elsewhere."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from dpmbias._errors import InputError, worded
from dpmbias._files import PathLike
from dpmbias._match_sample import match_sample
from dpmbias.data import (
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
_log = logging.getLogger(__name__)


def evaluate_predictions(
    path: PathLike, datasets: Sequence[Dataset], classes: Sequence[str], metric: str
) -> list[Evaluation]:
    """On each dataset's test split. By default, for the predicted classes that it labels."""
    tests = [dataset.for_testing() for dataset in as_datasets(datasets)]
    wanted = parse_classes(classes) if classes else []
    for spec in wanted:
        check_known(tests, spec)
    results = []
    for test, found in zip(tests, load_predictions(path, tests, wanted), strict=True):
        if not test.has_boxes:
            raise InputError(f"{test.name}: has no boxes to evaluate predictions on")
        rows: dict[str, dict[Sample, list[int]]] = defaultdict(dict)
        for sample, detections in found.items():
            by_label = defaultdict(list)
            for row, label in enumerate(detections.labels.tolist()):
                by_label[label].append(row)
            for label, own in by_label.items():
                rows[label][sample] = own
        for spec in wanted or _predicted_classes(path, test, list(rows)):
            note_coverage(test, spec)
            its = [images for label, images in rows.items() if spec.matches(label)]
            results.append(_evaluation(test, found, its, spec, metric))
    return results


def _predicted_classes(path: PathLike, test: Dataset, labels: list[str]) -> list[ClassSpec]:
    named = {normalize_label(label): ClassSpec((label,)) for label in labels}
    classes = [named[key] for key in sorted(named) if test.knows(named[key])]
    if not classes:
        raise InputError(
            f"{path}: {test.name} labels none of its classes ({', '.join(labels[:5])}); "
            "join their names, as in "
            + worded("classes='car,automobile'", "--class car,automobile")
        )
    if rest := [label for label in test.classes if not any(c.matches(label) for c in classes)]:
        text = "%s: %d of its classes, such as %r, are never predicted; %s would score them"
        _log.info(text, test.name, len(rest), rest[0], worded("classes=", "--class"))
    return classes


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
