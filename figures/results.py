"""The studies behind docs/results.md: its tables, and its figures of gains.

    python figures/results.py DATA -o results [--only PART] [--class NAME]

DATA holds the datasets that protocol.py names. The run resumes if it is stopped. It uses the engine
of `dpmbias study`, but trains and scores only the models that the page compares.
"""

import argparse
import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import tables
import undone
from protocol import CLASSES, TAKES_PART, datasets_of, open_dataset
from sift_files import sift_files

import dpmbias as db
from dpmbias._files import write_text
from dpmbias.data import feature_datasets, parse_classes
from dpmbias.studies._engine.checkpoints import Checkpoints
from dpmbias.studies._engine.experiment import Experiment
from dpmbias.studies._engine.records import Outcome, Trial, without
from dpmbias.studies._engine.splits import Split
from dpmbias.studies._kinds.common import run_trials
from dpmbias.studies._kinds.seen import seen_grid
from dpmbias.studies._kinds.unseen import unseen_grid
from dpmbias.svm import WORLD

DETECTORS: dict[str, dict[str, Any]] = {
    "hog": {"interval": 5},
    "dinov2": {"features": "dinov2", "working_size": 336},
}
LARGE = ("voc2007",)  # Held out, these are tested on their test split, and the others whole.
SEEN_COLUMNS = ["w_i", "single", "pooled", "weighted", "w_vw"]
SEEN_GAINS = [("w_i", "single"), ("w_i", "pooled"), ("w_i", "weighted"), ("w_vw", "pooled")]
TABLE_1_COLUMNS = [f"w[{name}]" for name in datasets_of("car")]


@dataclass(frozen=True)
class Run:
    """The command's arguments."""

    data: Path
    output: Path
    classes: list[str]
    seeds: int
    tune_detectors: bool
    n_jobs: int


def seen_trials(class_name: str, *, every_bias: bool) -> list[Trial]:
    """With `every_bias`, each w_i is scored on the other datasets too, as in Table 1."""
    sources, trials = tuple(datasets_of(class_name)), []
    for test in sources:
        weights = [*sources, WORLD] if every_bias else [test, WORLD]
        trials += [Trial(class_name, sources, "unbias", name, test) for name in weights]
        trials += [Trial(class_name, sources, m, WORLD, test) for m in ("pooled", "weighted")]
        trials.append(Trial(class_name, (test,), "pooled", WORLD, test))
    return trials


def unseen_trials(class_name: str) -> list[Trial]:
    """None unless two sources remain, as one source's bias can't be told from the visual world."""
    names = datasets_of(class_name)
    if len(names) < 3:
        return []
    return [
        Trial(class_name, without(names, held_out), method, WORLD, held_out)
        for held_out in names
        for method in ("unbias", "pooled")
    ]


def measure(
    run: Run,
    kind: str,
    datasets: Mapping[str, db.Dataset],
    trials: Iterable[Trial],
    *,
    task: str,
    tune: bool,
    settings: Mapping[str, Any],
) -> dict[Trial, Outcome]:
    """The outcomes of "seen" or "unseen" trials, of one class or several."""
    trials, splits = list(trials), {}
    for name, dataset in datasets.items():
        train, test = dataset.select("train"), dataset.select("test")
        if kind == "unseen" and name not in LARGE:
            test = dataset.select(lambda sample: bool(sample.splits))
        splits[name] = Split(train, test, "own")
    specs = parse_classes([CLASSES[name] for name in dict.fromkeys(t.class_name for t in trials)])
    experiments = [
        Experiment(
            splits,
            specs,
            task,
            settings=settings,
            seed=seed,
            n_jobs=run.n_jobs,
            tune=kind if tune else None,
            checkpoints=Checkpoints(run.output / "work"),
        )
        for seed in range(run.seeds)
    ]
    return run_trials(experiments, lambda _: trials, "datasets that hold the class")


def report(run: Run, name: str, kind: str, outcomes: Mapping[Trial, Outcome], tuned: bool) -> None:
    if kind == "seen":
        grid = seen_grid(outcomes)
        text = tables.markdown(grid, SEEN_COLUMNS, SEEN_GAINS)
        if name.startswith("classify") and "car" in run.classes:
            cars = {key: row for key, row in grid.items() if key[0] == "car"}
            columns = [*TABLE_1_COLUMNS, "w_vw", "pooled", "single", "w_i"]
            text += "\n" + tables.markdown(cars, columns, [])
    else:
        grid = unseen_grid(outcomes)
        text = tables.markdown(grid, ["w_vw", "pooled"], [("w_vw", "pooled")])
        tables.draw_gains(grid, run.output / f"gains-{name}.png", tuned=tuned)
    publish(run, f"{name}-{kind}", text)


def publish(run: Run, name: str, text: str) -> None:
    write_text(run.output / f"{name}.md", text)
    print(f"## {name}", text, sep="\n\n", flush=True)


def detection(run: Run, features: str) -> None:
    """All classes are studied at once, so that they share each image's pyramid."""
    datasets = {n: open_dataset(run.data, run.output, n, "detect", run.n_jobs) for n in TAKES_PART}
    plans = {"unseen": unseen_trials, "seen": partial(seen_trials, every_bias=False)}
    for kind, plan in plans.items():
        if not (trials := [trial for class_name in run.classes for trial in plan(class_name)]):
            continue
        outcomes = measure(
            run,
            kind,
            datasets,
            trials,
            task="detect",
            tune=run.tune_detectors,
            settings=DETECTORS[features],
        )
        report(run, features, kind, outcomes, run.tune_detectors)


def classification(run: Run, features: str) -> None:
    """Each class is studied alone, so that it gets its own tuning."""
    if features == "sift":
        files = sift_files(run.data, run.output, run.n_jobs)
        datasets = {name: feature_datasets(path)[0] for name, path in files.items()}
    else:
        datasets = {
            name: open_dataset(run.data, run.output, name, "classify", run.n_jobs)
            for name in TAKES_PART
        }
    plans = {"seen": partial(seen_trials, every_bias=True), "unseen": unseen_trials}
    for kind, plan in plans.items():
        outcomes: dict[Trial, Outcome] = {}
        for class_name in run.classes:
            # Every pennfudan image holds a person, so it serves only as a source.
            if trials := [trial for trial in plan(class_name) if trial.test != "pennfudan"]:
                outcomes |= measure(
                    run,
                    kind,
                    {name: datasets[name] for name in datasets_of(class_name)},
                    trials,
                    task="classify",
                    tune=True,
                    settings={"features": features},
                )
        if outcomes:
            report(run, f"classify-{features}", kind, outcomes, tuned=True)


def completion(run: Run, name: str, cases: Callable[[Path], Iterable[undone.Case]]) -> None:
    grid = {}
    for case in cases(run.data):
        grid |= undone.undone_grid(case, run.output, run.seeds, run.n_jobs)
    publish(run, f"undone-{name}", tables.markdown(grid, undone.COLUMNS, undone.GAINS))


def main() -> None:
    parts: dict[str, Callable[[Run], None]] = {
        "classify-sift": partial(classification, features="sift"),
        "hog": partial(detection, features="hog"),
        "undone-blood": partial(completion, name="blood", cases=undone.blood_cases),
        "undone-voc": partial(completion, name="voc", cases=undone.voc_cases),
        "classify-dinov2": partial(classification, features="dinov2"),
        "dinov2": partial(detection, features="dinov2"),
    }
    parser = argparse.ArgumentParser(description="Run the studies of docs/results.md.")
    parser.add_argument("data", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--only", choices=parts, action="append", help="the default is all")
    parser.add_argument("--class", dest="classes", choices=CLASSES, action="append")
    parser.add_argument("--seeds", type=int, default=1, help="repeat tuning and training")
    parser.add_argument("--tune-detectors", action="store_true", help="as classifiers always are")
    parser.add_argument("-j", "--jobs", type=int, default=-1)
    given = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    db.show_progress()
    classes = given.classes or list(CLASSES)
    run = Run(given.data, given.output, classes, given.seeds, given.tune_detectors, given.jobs)
    for name in given.only or parts:
        parts[name](run)


if __name__ == "__main__":
    main()
