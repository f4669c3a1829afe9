"""The studies behind docs/results.md: its tables, and its figures of gains.

    python figures/results.py DATA -o results [--only PART]

DATA holds the datasets named below. The run resumes if it is stopped.
"""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import dpmbias as db
from dpmbias._table import MEAN
from dpmbias.metrics import Estimate
from dpmbias.plots import save_figure
from dpmbias.plots._studies.charts import plot_gains
from dpmbias.studies._engine.records import Outcome, Trial
from dpmbias.studies._kinds import grids
from dpmbias.studies._kinds.seen import seen_grid
from dpmbias.studies._kinds.unseen import unseen_grid

STUDIES = {
    "car,car_side": ["voc2007", "openimages", "caltech101", "roadside"],
    "person,faces": ["voc2007", "pennfudan", "coco_yolo", "caltech101"],
    "chair": ["voc2007", "caltech101", "coco_yolo"],
}
OFFICE = ["amazon", "caltech", "dslr", "webcam"]
DETECTORS: dict[str, dict[str, Any]] = {
    "hog": {},
    # The size that the whole datasets choose; a sample of coco_yolo might choose the next.
    "dinov2": {"features": "dinov2", "working_size": 336},
}
CLASSIFIERS: dict[str, dict[str, Any]] = {
    "sift": {"features": "sift:step=8"},
    "dinov2": {"features": "dinov2"},
}
WITH_CLASS, WITHOUT_CLASS, SEEDS = 60, 30, 3
GAINS = {
    "seen": [("w_i", "single"), ("w_i", "pooled"), ("w_vw", "pooled"), ("single", "pooled")],
    "unseen": [("w_vw", "pooled"), ("w_vw", "pooled-C1"), ("w_vw", "multitask")],
}

Outcomes = dict[Trial, Outcome]


def sampled(path: Path, words: str) -> db.Dataset:
    """So many images of each split with the class and without it, the same for every seed.

    `max_images` would keep the class's share, and leave only a few chairs.
    """
    dataset = db.load_dataset(path)
    training = set(dataset.for_training())
    trains = np.array([sample in training for sample in dataset])
    holds = dataset.presence([words])[:, 0] == 1
    order = np.random.default_rng(0).permutation(len(dataset))
    chosen = [
        order[(split & kind)[order]][:most]
        for split in (trains, ~trains)
        for kind, most in ((holds, WITH_CLASS), (~holds, WITHOUT_CLASS))
    ]
    sample = dataset.select(np.sort(np.concatenate(chosen)))
    sample.split = None  # It stands for the whole dataset, whose splits still apply.
    return sample


def with_class_means(grid: grids.Grid) -> grids.Grid:
    """Each class's mean, and theirs. A dataset gets none, as not all hold every class."""
    rows = grids.with_means(grid).items()
    return {key: row for key, row in rows if key[0] != MEAN or key[1] == MEAN}


def print_gains(title: str, kind: str, grid: grids.Grid) -> None:
    pairs = {f"{one} over {other}": (one, other) for one, other in GAINS[kind]}
    models = list(dict.fromkeys(name for pair in GAINS[kind] for name in pair))
    gains = with_class_means(grids.differences(grid, pairs))
    rows = [["class", "dataset", *models, *pairs], ["---"] * (2 + len(models) + len(pairs))]
    rows += [
        [*key, *(f"{100 * aps[m].value:.1f}" for m in models), *map(points, gains[key].values())]
        for key, aps in with_class_means(grid).items()
    ]
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    cases = grids.cases_table(gains, list(pairs)).to_markdown()
    print(f"## {title}, {kind}", table, cases, sep="\n\n", flush=True)


def points(gain: Estimate) -> str:
    value, low, high = (100 * each for each in gain.interval)
    return f"{value:+z.1f} [{low:+z.1f}, {high:+z.1f}]".replace("-", "−").replace("+0.0", "0.0")


def draw_gains(outcomes: Outcomes, path: Path) -> None:
    """Without pooled-C1, whose C changes so much from seed to seed that it would set the scale."""
    pairs = {f"over {other}": ("w_vw", other) for other in ("pooled", "multitask")}
    gains = with_class_means(grids.differences(unseen_grid(outcomes), pairs))
    table = grids.grid_table("", "held out", gains, list(pairs), intervals=True)
    save_figure(plot_gains(table, pooled="tuned"), path)


def detection(data: Path, output: Path, features: str, n_jobs: int) -> None:
    """Each class has its own datasets, so their studies are run apart and then joined."""
    settings = {"seeds": SEEDS, "n_jobs": n_jobs, **DETECTORS[features]}
    for kind in GAINS:
        outcomes: Outcomes = {}
        for words, names in STUDIES.items():
            datasets = [sampled(data / name, words) for name in names]
            out = output / f"{features}-{kind}-{words.partition(',')[0]}"
            outcomes |= db.study(kind, datasets, words, out=out, **settings).outcomes
        print_gains(features, kind, (seen_grid if kind == "seen" else unseen_grid)(outcomes))
        if kind == "unseen":
            draw_gains(outcomes, output / f"gains-{features}.png")


def classification(data: Path, output: Path, features: str, n_jobs: int) -> None:
    settings = {"task": "classify", "seeds": SEEDS, "n_jobs": n_jobs, **CLASSIFIERS[features]}
    outcomes: Outcomes = {}
    for words, names in STUDIES.items():
        out = output / f"classify-{features}-{words.partition(',')[0]}"
        datasets = [data / name for name in names]
        found = db.study("unseen", datasets, words, out=out, **settings).outcomes
        # Every pennfudan image holds a person, which leaves its AP undefined.
        outcomes |= {trial: each for trial, each in found.items() if not np.isnan(each.ap.value)}
    print_gains(f"classification, {features}", "unseen", unseen_grid(outcomes))
    draw_gains(outcomes, output / f"gains-classify-{features}.png")
    domains = [data / "office_caltech" / name for name in OFFICE]
    office = db.study("unseen", domains, out=output / f"office-{features}", **settings)
    means = grids.with_means(unseen_grid(office.outcomes))
    by_domain = {("office_caltech", name): means[MEAN, name] for name in OFFICE}
    print_gains(f"office_caltech, {features}", "unseen", by_domain)


def main() -> None:
    parts = {
        **{name: partial(detection, features=name) for name in DETECTORS},
        **{f"classify-{name}": partial(classification, features=name) for name in CLASSIFIERS},
    }
    parser = argparse.ArgumentParser(description="Run the studies of docs/results.md.")
    parser.add_argument("data", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--only", choices=parts, action="append", help="the default is all")
    parser.add_argument("-j", "--jobs", type=int, default=-1)
    given = parser.parse_args()
    for name in given.only or parts:
        parts[name](given.data, given.output, n_jobs=given.jobs)


if __name__ == "__main__":
    main()
