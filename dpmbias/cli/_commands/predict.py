"""`dpmbias predict`."""

import logging
import math
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dpmbias import data
from dpmbias._errors import ImageError, InputError
from dpmbias._files import check_writable, check_writable_folder
from dpmbias._video import is_video
from dpmbias.cli import _options
from dpmbias.cli._drawings import Drawings
from dpmbias.cli._output import print_json, print_table
from dpmbias.data import find_images
from dpmbias.detection import EVALUATION_THRESHOLD, MAX_DETECTIONS, map_images

if TYPE_CHECKING:
    from dpmbias.classification import Classifier
    from dpmbias.detection import Detections, Detector

PredictionRow = dict[str, Any]
_LIMITS = ("min_size", "max_size", "overlap", "max_detections")
_COLUMNS = ("image", "frame", "class", "score", "probability")
_log = logging.getLogger(__name__)


@click.command("predict")
@click.argument("model_path", metavar="MODEL")
@click.argument("inputs", metavar="IMAGE_FOLDER_OR_VIDEO...", nargs=-1, required=True)
@click.option(
    "--weights",
    metavar="NAME",
    default="world",
    show_default=True,
    help="A training dataset's name, for its own w_i.",
)
@click.option(
    "--threshold",
    type=float,
    help="The least score.  [default: the detector's own; lower for result files]",
)
@click.option("--min-size", type=float, help="Find boxes down to this shorter side, in pixels.")
@click.option("--max-size", type=float, help="Report no box with a longer side than this.")
@click.option("--overlap", type=float, help="The greatest IoU of two boxes of one class.")
@click.option("--max-detections", type=int, help=f"Boxes an image.  [default: {MAX_DETECTIONS}]")
@_options.json_option
@click.option("--draw", metavar="DIR", help="Write each image or video with its detections.")
@click.option(
    "--heatmap",
    is_flag=True,
    help="Write each cell's share of each score, into --draw's folder or the current one.",
)
@click.option("--coco-results", metavar="FILE", help="Also write COCO's list of results.")
@click.option("--coco-ids", metavar="FILE", help="Take their ids from this COCO annotation file.")
@click.option("--voc-results", metavar="DIR", help="Also write VOC's result file of each class.")
@_options.features_option
@_options.exact_option
@_options.device_option
@_options.no_cache_option
@_options.jobs_option
def command(
    model_path: str,
    inputs: tuple[str, ...],
    weights: str,
    threshold: float | None,
    as_json: bool,
    draw: str | None,
    heatmap: bool,
    coco_results: str | None,
    coco_ids: str | None,
    voc_results: str | None,
    **opening: Any,
) -> None:
    """Run a model on images or videos. Boxes are x0, y0, x1, y1 in the upright image."""
    limits = {name: value for name in _LIMITS if (value := opening.pop(name)) is not None}
    model = _options.open_model(model_path, **opening)
    model.weights_[weights]  # Refuses an unknown name before any image is read.
    paths = find_images(inputs)
    videos = [path for path in paths if is_video(path)]
    if videos and (coco_results or voc_results):
        raise InputError(f"{videos[0]}: is a video, and result files are for images; use --json")
    if model.task == "detect":
        if threshold is None and (coco_results or voc_results):
            threshold = EVALUATION_THRESHOLD
            limits.setdefault("max_detections", None)
        drawings = Drawings(paths, draw or ".", boxes=bool(draw), heatmaps=heatmap)
    elif draw or heatmap or limits:
        raise InputError(f"{model_path}: is a classifier, so there are no boxes to draw or limit")
    elif videos:
        raise InputError(f"{videos[0]}: is a video, and a classifier takes images")
    elif coco_results:
        raise InputError(f"{model_path}: is a classifier, and COCO results hold boxes")
    if coco_results:
        sources = [model_path, coco_ids or "", *paths]
        check_writable(coco_results, kind="predictions", inputs=sources)
        ids = data.find_coco_ids(paths, model.class_specs_, coco_ids)
    elif coco_ids:
        raise InputError("--coco-ids needs --coco-results")
    if voc_results:
        check_writable_folder(voc_results)
        data.result_ids(paths)  # Refuses two images of one name.

    failures: dict[Path, ImageError] = {}
    if model.task == "detect":
        predict = partial(model.predict_many, weights=weights, threshold=threshold, **limits)
        records = _detect(model, predict, drawings, paths, failures)
    else:
        classify = partial(_classify, model, weights, threshold)
        results = map_images(classify, paths, model.n_jobs, "predicting", failures.__setitem__)
        records = [row for rows in results for row in rows or ()]
    named = set(map(os.path.normpath, inputs))
    fatal = [path for path in failures if str(path) in named or len(failures) == len(paths)][:1]
    for path, error in failures.items():
        if path not in fatal:
            _log.warning("skipped %s", error)
    if len(failures) < len(paths):
        predictions = [(r["image"], r["class"], r.get("box"), r["score"]) for r in records]
        if coco_results:
            data.write_coco_results(coco_results, predictions, ids)
        if voc_results:
            data.write_voc_results(voc_results, predictions, model.classes_, task=model.task)
        _print(records, as_json)
    if fatal:
        raise failures[fatal[0]]


def _detect(
    model: "Detector",
    predict: "Callable[..., Iterator[Detections]]",
    drawings: Drawings,
    paths: list[Path],
    failures: dict[Path, ImageError],
) -> list[PredictionRow]:
    """The rows of every image and video. One that can't be read doesn't cost the others theirs."""
    images = [path for path in paths if not is_video(path)]
    found = dict(zip(images, predict(images, on_error=failures.__setitem__), strict=True))
    drawings.save_images(model, {path: its for path, its in found.items() if path not in failures})
    rows = []
    for path in paths:
        if path in found:
            rows += _rows(found[path], image=str(path))
            continue
        try:
            frames = list(predict(path))
        except ImageError as error:
            failures[path] = error
            continue
        drawings.save_video(model, path, frames)
        for frame, its in enumerate(frames):
            rows += _rows(its, image=str(path), frame=frame)
    return rows


def _rows(found: "Detections", **source: Any) -> list[PredictionRow]:
    return [
        source
        | {"class": label, "box": box.tolist(), "score": score}
        | ({} if math.isnan(probability) else {"probability": probability})
        | ({"parts": parts.tolist()} if len(parts) else {})
        for (box, score, label, probability), parts in zip(found, found.parts, strict=True)
    ]


def _classify(
    model: "Classifier", weights: str, threshold: float | None, path: Path
) -> list[PredictionRow]:
    found = model.predict(path, weights=weights)
    return [
        {"image": str(path), "class": name, "score": score}
        for name, score in zip(found.classes, found.scores.tolist(), strict=True)
        if threshold is None or score >= threshold
    ]


def _print(records: list[PredictionRow], as_json: bool) -> None:
    if as_json:
        print_json({"predictions": records})
    elif not records:
        _log.info("nothing scored above the threshold; lower it with --threshold")
    else:
        corners = ["x0", "y0", "x1", "y1"] if "box" in records[0] else []
        columns = [name for name in _COLUMNS if any(name in record for record in records)]
        rows = [
            [*(r.get(name, "") for name in columns), *map(round, r.get("box", ()))] for r in records
        ]
        print_table([*columns, *corners], rows)
