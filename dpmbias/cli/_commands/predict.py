"""`dpmbias predict`."""

import logging
import math
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dpmbias import data
from dpmbias._errors import ImageError, InputError
from dpmbias._files import PathLike, check_writable, check_writable_folder
from dpmbias._video import is_camera, is_video, open_camera
from dpmbias.cli import _options
from dpmbias.cli._drawings import Drawings
from dpmbias.cli._output import LiveTable, print_json, print_table
from dpmbias.cli._process import stdout_has_failed
from dpmbias.data import find_images
from dpmbias.detection import EVALUATION_THRESHOLD, MAX_DETECTIONS, map_images

if TYPE_CHECKING:
    import numpy as np

    from dpmbias.classification import Classifier
    from dpmbias.detection import Detections, Detector

PredictionRow = dict[str, Any]
_LIMITS = ("min_size", "max_size", "overlap", "max_detections")
_COLUMNS = ("image", "frame", "class", "score", "probability")
_CORNERS = ("x0", "y0", "x1", "y1")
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
    """Run a model on images or videos. Boxes are x0, y0, x1, y1 in the upright image.

    A number, such as 0, is a camera, which is read until Ctrl-C.
    """
    limits = {name: value for name in _LIMITS if (value := opening.pop(name)) is not None}
    model = _options.open_model(model_path, **opening)
    model.weights_[weights]  # Refuses an unknown name before any image is read.
    writes_results = bool(coco_results or voc_results)
    if model.task == "classify" and (draw or heatmap or limits):
        raise InputError(f"{model_path}: is a classifier, so there are no boxes to draw or limit")
    if model.task == "classify" and coco_results:
        raise InputError(f"{model_path}: is a classifier, and COCO results hold boxes")
    if coco_ids and not coco_results:
        raise InputError("--coco-ids needs --coco-results")
    _check_videos(inputs, model.task, writes_results)
    drawings = Drawings(draw or ".", boxes=bool(draw), heatmaps=heatmap)
    if model.task == "detect" and is_camera(inputs[0]):
        detect = partial(model.predict, weights=weights, threshold=threshold, **limits)
        _watch(inputs[0], model, detect, drawings, as_json)
        return

    named = set(map(os.path.normpath, inputs))
    paths = find_images(inputs, videos=model.task == "detect" and not writes_results)
    paths = drawings.without_earlier(paths, named)
    drawings.prepare(paths)
    if model.task == "detect" and writes_results and threshold is None:
        threshold = EVALUATION_THRESHOLD
        limits.setdefault("max_detections", None)
    if coco_results:
        sources: list[PathLike] = [model_path, coco_ids or "", *paths]
        check_writable(coco_results, kind="predictions", inputs=sources)
        ids = data.find_coco_ids(paths, model.class_specs_, coco_ids)
    if voc_results:
        check_writable_folder(voc_results)
        for path in data.voc_result_paths(voc_results, model.classes_, task=model.task):
            check_writable(path, kind="predictions")
        data.result_ids(paths)  # Refuses two images of one name.

    failures: dict[Path, ImageError] = {}
    if model.task == "detect":
        predict = partial(model.predict_many, weights=weights, threshold=threshold, **limits)
        records = _detect(model, predict, drawings, paths, failures)
    else:
        classify = partial(_classify, model, weights, threshold)
        results = map_images(classify, paths, model.n_jobs, "predicting", failures.__setitem__)
        records = [row for rows in results for row in rows or ()]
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


def _check_videos(inputs: Sequence[str], task: str, writes_results: bool) -> None:
    """Refuse a video or a camera that is named where it can't be used."""
    for name in inputs:
        if not (is_video(name) or is_camera(name)):
            continue
        what = "is a video" if is_video(name) else "is no file or folder, so it is a camera"
        if writes_results:
            raise InputError(f"{name}: {what}, and result files are for images; use --json")
        if task == "classify":
            raise InputError(f"{name}: {what}, and a classifier takes images")
        if is_camera(name) and len(inputs) > 1:
            raise InputError(f"{name}: {what}, and a camera must be the only input")


def _watch(
    camera: str,
    model: "Detector",
    detect: "Callable[[np.ndarray], Detections]",
    drawings: Drawings,
    as_json: bool,
) -> None:
    """Detect in a camera's frames, one at a time so as not to lag. Ctrl-C loses no result."""
    clip = Path(f"camera{camera}.mp4")
    drawings.prepare([clip], are_files=False)
    table = LiveTable([*_COLUMNS, *_CORNERS], width=max(map(len, model.classes_)))
    records: list[PredictionRow] = []
    interrupt = None
    with open_camera(int(camera)) as (frames, rate), drawings.open_videos(clip, rate) as add:
        _log.info("reading camera %s; Ctrl-C stops", camera)
        done = 0
        try:
            for frame in frames:
                found = detect(frame)
                add(drawings.draw(model, frame, found))
                rows = _rows(found, image=camera, frame=done)
                done += 1
                if as_json:
                    records += rows
                else:
                    table.print([_cells(row, _COLUMNS) for row in rows])
                if stdout_has_failed():
                    break
        except KeyboardInterrupt as error:
            if not done:
                raise
            interrupt = error
    if as_json:
        _print(records, as_json)
    if interrupt:
        raise interrupt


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
        corners = _CORNERS if "box" in records[0] else ()
        columns = [name for name in _COLUMNS if any(name in record for record in records)]
        print_table([*columns, *corners], [_cells(record, columns) for record in records])


def _cells(record: PredictionRow, columns: Sequence[str]) -> list[object]:
    return [*(record.get(name, "") for name in columns), *map(round, record.get("box", ()))]
