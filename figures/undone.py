"""Whether Unbias adds anything once labels are completed: each method on plain and undone data."""

import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from protocol import FOLDERS

import dpmbias as db
from dpmbias.data import parse_classes
from dpmbias.studies._engine.checkpoints import Checkpoints
from dpmbias.studies._engine.experiment import Experiment
from dpmbias.studies._engine.records import Trial
from dpmbias.studies._engine.splits import Split
from dpmbias.studies._kinds import grids
from dpmbias.studies._kinds.common import run_trials
from dpmbias.svm import WORLD

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
import _damage  # The same damaged datasets as completion's own benchmark.

COLUMNS = [
    f"{name}, {labels}" for labels in ("plain", "undone") for name in ("pooled", "w_vw", "w_i")
]
GAINS = [
    ("w_vw, plain", "pooled, plain"),
    ("w_i, plain", "pooled, plain"),
    ("pooled, undone", "pooled, plain"),
    ("pooled, undone", "w_i, plain"),
    ("w_vw, undone", "pooled, undone"),
    ("w_i, undone", "pooled, undone"),
]


class Case(NamedTuple):
    """Datasets to train on, of which one lacks labels. `test` is labelled as `trusted` is."""

    name: str
    datasets: Sequence[db.Dataset]
    trusted: str
    test: db.Dataset
    classes: list[str]
    features: str


def blood_cases(data: Path) -> Iterator[Case]:
    """bccd leaves half of its red cells unlabelled. txl's labels of its pictures are the truth."""
    sets = _damage.blood(data)
    for fold in (0, 1):
        bccd, _, test = sets.fold(fold)
        yield Case(f"fold {fold + 1}", [bccd, *sets.others], "txl", test, ["RBC"], "hog")


def voc_cases(data: Path) -> Iterator[Case]:
    """Synthetic damage: in half of trainval, each label is removed with a chance of a half."""
    voc, classes = db.load_dataset(data / FOLDERS["detect"]["voc2007"]), ["car", "person"]
    whole, other = _damage.halves(voc.select("trainval"), seed=0)
    damaged = _damage.without_labels(other, classes, 0.5)
    yield Case("voc2007", [whole, damaged], whole.name, voc.select("test"), classes, "dinov2")


def as_merged(case: Case, n_jobs: int, *, complete: bool) -> list[db.Dataset]:
    """Each dataset's images that `merge` keeps, with the labels that it writes for them."""
    with tempfile.TemporaryDirectory() as folder:
        options = {"complete": complete, "features": case.features, "n_jobs": n_jobs}
        merged = db.merge(case.datasets, case.classes, out=folder, to="coco", link=True, **options)
        written = {sample.path.name: sample.annotations for sample in db.load_dataset(folder)}
    rows = [row for row in merged.manifest.records() if row["status"] == "kept"]
    labels = {row["path"]: written[Path(row["output"]).name] for row in rows}
    datasets = []
    for dataset in case.datasets:
        paths = {sample: os.path.abspath(sample.path) for sample in dataset}
        kept = [sample.replace(labels[path]) for sample, path in paths.items() if path in labels]
        datasets.append(db.Dataset(kept, name=dataset.name))
    return datasets


def undone_grid(case: Case, output: Path, seeds: int, n_jobs: int) -> grids.Grid:
    """AP by class. The teacher has the students' features, and w_i is the trusted dataset's."""
    sources = tuple(dataset.name for dataset in case.datasets)
    models = {
        "pooled": ("pooled", WORLD),
        "w_vw": ("unbias", WORLD),
        "w_i": ("unbias", case.trusted),
    }
    trials = {
        Trial(class_name, sources, method, weights, case.trusted): column
        for class_name in case.classes
        for column, (method, weights) in models.items()
    }
    grid: grids.Grid = {}
    for labels in ("plain", "undone"):
        datasets = as_merged(case, n_jobs, complete=labels == "undone")
        # The bootstrap depends only on the seed and the test set, so both are scored on its draws.
        experiments = [
            Experiment(
                {dataset.name: Split(dataset, case.test, "own") for dataset in datasets},
                parse_classes(case.classes),
                "detect",
                settings={"features": case.features},
                seed=seed,
                n_jobs=n_jobs,
                checkpoints=Checkpoints(output / "work"),
            )
            for seed in range(seeds)
        ]
        for trial, outcome in run_trials(
            experiments, lambda _: trials, "a trusted dataset"
        ).items():
            row = grid.setdefault((trial.class_name, case.name), {})
            row[f"{trials[trial]}, {labels}"] = outcome.ap
    return grid
