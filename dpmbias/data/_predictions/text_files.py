"""Detections in text: one file an image (YOLO, the mAP scripts), or one file a class (VOC)."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from dpmbias.data._parsers import number, read_text
from dpmbias.data._predictions.evidence import Rank
from dpmbias.data._predictions.results import (
    LARGEST_FRACTION,
    NUMERIC,
    Layout,
    Results,
    Rows,
    box_layouts,
    number_or_name,
)

WHOLE_SCORES = "whole-scores"  # the word after an @ which says that whole numbers are no track ids

_VOC_NAME = re.compile(r"(?:.*?_)?det_[^_]+_(.+)")
_NO_CONFIDENCE = "has no confidence; Ultralytics writes it with save_conf=True"


def read_text_results(path: str, files: list[str], *, whole_scores: bool) -> list[Results]:
    """Each way to read the files. A row's first word may be its class, or its image."""
    if all(_VOC_NAME.fullmatch(_stem(file)) for file in files):
        return [_file_per_class(path, files)]
    folder = path if os.path.isdir(path) else os.path.dirname(path) or "."
    rows = Rows(path)
    for file in files:
        image = os.path.relpath(file, folder)[: -len(".txt")]
        rows.mention(image)  # An empty file says that the model found nothing there.
        rows.add_each(f"{file}, line", _lines(file), partial(_row, image))
    return list(_readings(rows, whole_scores))


def _readings(rows: Rows, whole_scores: bool) -> Iterator[Results]:
    numbers = rows.numbers()
    in_fractions = np.median(numbers[:, 1:4].max(axis=1)) <= LARGEST_FRACTION
    first, last = numbers[:, 0], numbers[:, 4]
    ranks_first: dict[str, Rank] = {}
    ranks_last: dict[str, Rank] = {}
    if in_fractions:
        ranks_last["cxcywh"] = Rank.CONVENTION
    elif np.abs(last).max() <= 1 < np.abs(first).max():
        ranks_last = dict.fromkeys(("xyxy", "xywh", "cxcywh"), Rank.LIKELY)
    else:
        ranks_first["xyxy"] = Rank.CONVENTION
    layouts = [
        *_with_score(box_layouts(last, numbers[:, :4], ranks_last), "last"),
        *_with_score(box_layouts(first, numbers[:, 1:], ranks_first), "first"),
    ]
    for layout in layouts:
        layout.may_be_tracks = not whole_scores
    layouts.sort(key=lambda layout: layout.rank)
    written = rows.results(layouts, naming="names")
    classes = [number_or_name(str(word)) for word in written.classes]
    yield replace(written, classes=classes, first_number=0 if in_fractions else None)
    if not in_fractions:
        yield Results(
            rows.path,
            images=list(map(str, written.classes)),
            classes=[_voc_class(os.path.basename(name)) for name in written.images],
            image_of=written.class_of,
            class_of=written.image_of,
            layouts=_voc_layouts(numbers),
            naming="names",
        )


def _with_score(layouts: list[Layout], place: str) -> list[Layout]:
    for layout in layouts:
        layout.words += (f"score-{place}",)
        if place == "first":
            layout.description = f"class, confidence, {layout.description}"
        else:
            layout.description = f"class, {layout.description}, confidence"
    return layouts


def _file_per_class(path: str, files: list[str]) -> Results:
    rows = Rows(path)
    for file in files:
        rows.add_each(f"{file}, line", _lines(file), partial(_voc_row, _voc_class(_stem(file))))
    return rows.results(_voc_layouts(rows.numbers()), naming="names")


def _voc_layouts(numbers: np.ndarray) -> list[Layout]:
    """VOC counts pixels from 1, and includes the last."""
    return box_layouts(numbers[:, 0], numbers[:, 1:] - (1, 1, 0, 0), {"xyxy": Rank.CONVENTION})


def _voc_class(stem: str) -> str:
    named = _VOC_NAME.fullmatch(stem)
    return named[1] if named else stem


def _stem(file: str) -> str:
    return os.path.splitext(os.path.basename(file))[0]


def _lines(file: str) -> Iterator[tuple[int, str]]:
    for line, row in enumerate(read_text(file).splitlines(), 1):
        if (row := row.strip()) and not row.startswith("#"):
            yield line, row


def _voc_row(label: str, row: str) -> tuple:
    image, *fields = row.rsplit(maxsplit=5)
    if len(fields) != 5:
        raise ValueError("a row of VOC results is an image's id, a score and four corners")
    return image, label, list(map(number, fields))


def _row(image: str, row: str) -> tuple:
    word, *fields = row.split()
    if len(fields) == 4:
        raise ValueError(_NO_CONFIDENCE)
    if len(fields) > 5 and not all(map(NUMERIC.fullmatch, (word, fields[0]))):
        word, *fields = row.rsplit(maxsplit=5)  # A name with spaces.
    numbers = list(map(number, fields))
    if len(numbers) == 6 and numbers[-1].is_integer():
        del numbers[-1]  # A track's id.
    if len(numbers) != 5:
        raise ValueError(
            "a row must be a class, a box of four numbers, and a confidence. For outlines or "
            "keypoints, give COCO results, which Ultralytics writes with save_json=True"
        )
    if word.startswith("0.") and word.strip("0.e+"):
        raise ValueError(f"a row starts with its class, and {word:.40} is none")
    return image, word, numbers
