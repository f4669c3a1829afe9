"""manifest.csv: what became of every image that went into a merge."""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dpmbias._table import Cell, Table
from dpmbias.curation._merge_plan import Entry
from dpmbias.curation._merging.unlabelled import Gap
from dpmbias.data import Dataset, Sample

FORMAT_VERSION = 1
UNREAD = "unreadable, or has no usable annotation"

_SOURCE_COLUMNS = ("dataset", "path", "source_split")
_FATE_COLUMNS = ("status", "split", "output", "reason", "boxes", "model_boxes", "confirmed_boxes")


class KeptImage(NamedTuple):
    """An image as it is written, with so many `boxes`.

    `from_model` counts, from 1, those that a model proposed, and `confirmed` those of them that a
    person has accepted. `gap` is what the user has said is background.
    """

    sample: Sample
    boxes: int
    from_model: list[int]
    confirmed: list[int]
    changes: Mapping[str, int]
    gap: Gap | None


def manifest(
    entries: Sequence[Entry],
    kept: Mapping[Entry, KeptImage],
    paths: Mapping[Entry, str],
    datasets: Sequence[Dataset],
) -> Table:
    rows: list[list[Cell]] = []
    for entry in entries:
        sample = entry.sample
        source = os.path.abspath(sample.path) if sample.path else sample.name
        fate = (
            _dropped(entry.reasons[0])
            if entry not in kept
            else _kept(entry, kept[entry], paths[entry])
        )
        rows.append([sample.dataset, source, "+".join(sample.splits), *fate, FORMAT_VERSION])
    unread = _dropped(UNREAD)
    for dataset in datasets:
        if dataset.split is None:
            left_out = dataset.load_report.images_left_out
            rows += [[dataset.name, path, "", *unread, FORMAT_VERSION] for path in left_out]
    return Table("Every input image", (*_SOURCE_COLUMNS, *_FATE_COLUMNS, "format_version"), rows)


def _kept(entry: Entry, image: KeptImage, path: str) -> list[Cell]:
    changes = [f"{n} {'box' if n == 1 else 'boxes'} {what}" for what, n in image.changes.items()]
    if image.gap:
        changes.append(f"taken as fully labelled, though {image.gap}")
    reason = "; ".join([*entry.reasons, *changes])
    marked = (" ".join(map(str, rows)) for rows in (image.from_model, image.confirmed))
    return ["kept", entry.split, path, reason, image.boxes, *marked]


def _dropped(reason: str) -> list[Cell]:
    return ["dropped", None, None, reason, None, None, None]
