"""What `inspect` says of a dataset."""

from collections import Counter
from dataclasses import asdict
from typing import Any

from dpmbias.data._dataset import NO_LABEL, Dataset


def summarise(dataset: Dataset) -> dict[str, Any]:
    """Counts and notes as plain JSON values. docs/formats.md lists the keys."""
    ignored = Counter(
        label or NO_LABEL
        for sample in dataset
        for label, ignore in zip(sample.labels, sample.ignore, strict=True)
        if ignore
    )
    headers = filter(None, (sample._info.header for sample in dataset))
    modes = Counter(f"{header.mode} {header.format}" for header in headers)
    return {
        "name": dataset.name,
        "format": dataset.format,
        "images": len(dataset),
        "split": dataset.split,
        "splits": {name: len(members) for name, members in dataset._splits.items()},
        "has_boxes": dataset.has_boxes,
        "classes": dataset.classes,
        "ignored": dict(ignored.most_common()),
        "images_without_objects": sum(not sample.labels for sample in dataset),
        "image_modes": dict(modes.most_common()),
        "warnings": dataset.warnings,
        "notes": [asdict(note) for note in dataset.load_report.notes],
    }
