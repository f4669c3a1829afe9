"""`dpmbias evaluate`."""

import math
from collections import defaultdict
from statistics import fmean
from typing import Any

import click

from dpmbias._errors import InputError
from dpmbias.cli import _options
from dpmbias.cli._datasets import DatasetReader, dataset_options
from dpmbias.cli._output import print_json, print_table
from dpmbias.data import ClassSpec, check_known, holds_results
from dpmbias.metrics import METRICS, Evaluation

_APS = {"ap": "AP50", "ap75": "AP75", "ap50_95": "AP50-95"}  # JSON keys, and titles for boxes
_COLUMNS = ("dataset", "split", "class", "weights", "metric", *_APS, "positives", "images")
_OF_SOME_MODELS = ("accuracy", "precision", "recall")
_GROUP = ("dataset", "split", "weights", "metric")


@click.command("evaluate")
@click.argument("model_path", metavar="MODEL_OR_PREDICTIONS")
@click.argument("paths", metavar="DATASET...", nargs=-1, required=True)
@_options.class_option("[default: the model's own words; for predictions, every class]")
@click.option(
    "--weights",
    metavar="NAME",
    multiple=True,
    default=["world"],
    help="A training dataset's name, for its own w_i; repeat to compare.  [default: world]",
)
@click.option("--metric", type=click.Choice(METRICS), default="all-point", show_default=True)
@_options.json_option
@_options.features_option
@_options.exact_option
@_options.device_option
@_options.no_cache_option
@dataset_options
@_options.jobs_option
def command(
    model_path: str,
    paths: tuple[str, ...],
    classes: tuple[str, ...],
    weights: tuple[str, ...],
    metric: str,
    as_json: bool,
    reader: DatasetReader,
    **opening: Any,
) -> None:
    """Measure the average precision of a model, or of any model's predictions, on datasets.

    PREDICTIONS are COCO JSON with scores, YOLO or VOC text files, a CSV file, or predict's JSON.
    PREDICTIONS@WORD says how to read them, if the labels leave that open.
    DATASET is [NAME=]PATH[@SPLIT], or a .toml file that names several.
    """
    if holds_results(model_path):
        from dpmbias.curation import evaluate_predictions

        if weights != ("world",) or opening["features"]:
            raise InputError(f"{model_path}: --weights and --features are for a model")
        datasets = reader.load(paths)
        results = evaluate_predictions(model_path, datasets, reader.classes(classes), metric)
    else:
        model = _options.open_model(model_path, **opening)
        datasets = reader.load(paths, features=True)
        wanted = reader.classes(classes) if classes else None
        for one in wanted or ():
            check_known(datasets, ClassSpec.parse(one))
        results = []
        for dataset in datasets:
            results += model.evaluate(dataset, weights=weights, metric=metric, classes=wanted)
    records = list(map(_record, results))
    means = _means(records)
    if as_json:
        print_json({"results": records, "means": means})
    else:
        columns = list(dict.fromkeys(column for record in records for column in record))
        rows = [*records, *({**mean, "class": "(mean)"} for mean in means)]
        rows.sort(key=lambda row: [_group(record) for record in records].index(_group(row)))
        titles = [_APS.get(column, column) for column in columns] if "ap75" in columns else columns
        print_table(titles, [[row.get(column, "") for column in columns] for row in rows])


def _record(result: Evaluation) -> dict[str, Any]:
    fields = {**vars(result), "class": result.class_name}
    columns = (*_COLUMNS, *_OF_SOME_MODELS)
    return {name: fields[name] for name in columns if fields[name] is not None or name == "split"}


def _group(record: dict[str, Any]) -> tuple[Any, ...]:
    return tuple(record[name] for name in _GROUP)


def _means(records: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """For each dataset and weights with several classes: their mean AP, where that is defined."""
    groups = defaultdict(list)
    for record in records:
        groups[_group(record)].append(record)
    return [
        dict(zip(_GROUP, group, strict=True))
        | {name: _mean([record[name] for record in its]) for name in _APS if name in its[0]}
        for group, its in groups.items()
        if len(its) > 1
    ]


def _mean(aps: list[float]) -> float:
    return fmean([ap for ap in aps if not math.isnan(ap)] or [math.nan])
