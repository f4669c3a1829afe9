"""Predictions as COCO results and as VOC result files, for those benchmarks' own evaluators."""

import json
import os
import re
from collections import deque
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dpmbias._errors import InputError
from dpmbias._files import PathLike, atomic_write, write_texts
from dpmbias.data._classes import ClassSpec
from dpmbias.data._filenames import safe_file_name
from dpmbias.data._json_stream import read_json_in_parts

ResultRow = tuple[PathLike, str, Sequence[float] | None, float]


class CocoIds(NamedTuple):
    """The image id of each image's path, and the category id of each class's name."""

    images: dict[str, Any]
    categories: dict[str, Any]


def result_ids(images: Iterable[PathLike]) -> dict[str, str]:
    """Result files know an image by its stem, so two images may not share one."""
    paths: dict[str, str] = {}
    for path in (os.fspath(image) for image in images):
        other = paths.setdefault(Path(path).stem, path)
        if other != path:
            raise InputError(f"{other} and {path} would have the same id in a result file")
    return {path: stem for stem, path in paths.items()}


def find_coco_ids(
    images: Iterable[PathLike], classes: Sequence[ClassSpec], annotations: PathLike | None = None
) -> CocoIds:
    """The ids that a COCO annotation file gives these images and classes.

    Without a file, an image's id is its stem, as a number if all stems are numbers, and
    categories count from 1.
    """
    stems = result_ids(images)
    if annotations is not None:
        return _ids_in_file(stems, classes, os.fspath(annotations))
    numbers = {path: int(stem) for path, stem in stems.items() if re.fullmatch(r"\d{1,15}", stem)}
    all_numbers = len(set(numbers.values())) == len(stems)
    categories = {spec.name: index for index, spec in enumerate(classes, 1)}
    return CocoIds(numbers if all_numbers else stems, categories)


def _ids_in_file(stems: dict[str, str], classes: Sequence[ClassSpec], path: str) -> CocoIds:
    document, _ = read_json_in_parts(path, "annotations", lambda: deque[Any](maxlen=0))
    by_stem: dict[str, list[Any]] = {}
    try:
        for image in document["images"]:
            stem = Path(image["file_name"].replace("\\", "/")).stem
            by_stem.setdefault(stem, []).append(image["id"])
        names = {str(category["name"]): category["id"] for category in document["categories"]}
    except (LookupError, TypeError, AttributeError):
        raise InputError(f"{path}: is not a COCO file with images and categories") from None
    ids = CocoIds({}, {})
    for image, stem in stems.items():
        ids.images[image] = _only(by_stem.get(stem, []), f"images named {stem!r}", path)
    for spec in classes:
        found = [index for name, index in names.items() if spec.matches(name)]
        ids.categories[spec.name] = _only(found, f"categories named {str(spec)!r}", path)
    return ids


def _only(found: list[Any], what: str, path: str) -> Any:
    if len(found) != 1:
        raise InputError(f"{path}: has {len(found) or 'no'} {what}")
    return found[0]


def write_coco_results(path: PathLike, predictions: Iterable[ResultRow], ids: CocoIds) -> None:
    """Write (image, class name, box, score) records as the list that `COCO.loadRes` reads."""
    with atomic_write(path, kind="predictions") as file:
        file.write(b"[")
        for position, (image, name, box, score) in enumerate(predictions):
            if box is None:
                raise InputError("COCO results hold boxes, and a classifier gives none")
            x0, y0, x1, y1 = map(float, box)
            result = {
                "image_id": ids.images[os.fspath(image)],
                "category_id": ids.categories[name],
                "bbox": [round(value, 3) for value in (x0, y0, x1 - x0, y1 - y0)],
                "score": float(score),
            }
            file.write(f"{', ' if position else ''}{json.dumps(result)}".encode())
        file.write(b"]\n")


def write_voc_results(
    folder: PathLike, predictions: Iterable[ResultRow], classes: Sequence[str], *, task: str
) -> list[Path]:
    """Write the VOC devkit's file for each class, with 1-based inclusive boxes."""
    predictions = list(predictions)
    ids = result_ids(image for image, *_ in predictions)
    lines: dict[str, list[str]] = {name: [] for name in classes}
    for image, name, box, score in predictions:
        sides = () if box is None else (box[0] + 1, box[1] + 1, box[2], box[3])
        fields = [ids[os.fspath(image)], f"{score:.6f}", *(f"{side:.2f}" for side in sides)]
        lines[name].append(" ".join(fields) + "\n")
    paths = voc_result_paths(folder, classes, task=task)
    texts = {path: "".join(lines[name]) for path, name in zip(paths, classes, strict=True)}
    write_texts(texts, kind="predictions")
    return paths


def voc_result_paths(folder: PathLike, classes: Sequence[str], *, task: str) -> list[Path]:
    """The VOC devkit's file for each class."""
    prefix = "comp3_det_test_" if task == "detect" else "comp1_cls_test_"
    taken: dict[str, int] = {}
    return [Path(folder, f"{prefix}{safe_file_name(name, taken)}.txt") for name in classes]
