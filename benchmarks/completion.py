"""How right the labels are that `merge` adds, and what a detector trained on them gains.

    python benchmarks/completion.py DATA [--voc FOLDER] [--features F] [TABLE]...

A table is the name of a function in `TABLES`. `--voc` is the whole VOC2007, in place of DATA's
subset. The table `ultralytics` needs that package, and runs only when it is named.
Intervals are 95%, from resampling the images; those of a gain are paired.
"""

import argparse
import logging
import os
import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from _damage import as_dataset, blood, halves, with_larger_boxes, without_labels

import dpmbias as db
from dpmbias.data import Detections
from dpmbias.metrics import IGNORED, Estimate, Ranking, Resampler, iou, match_detections

FIVE_CLASSES = ["person", "car", "cat", "train", "chair"]
TWO_CLASSES = ["car", "person"]
BLOOD_CLASSES = ["RBC", "WBC", "Platelets"]
DEFAULT_COST = 0.004  # C of a pooled detector
COST_STEP = 4
MOST_STEPS = 3
TUNING_IMAGES = 400
TOUCHING = 0.4  # IoU up to which two detections of red cells both stay
Rows = Iterator[list[Any]]


class Setup(NamedTuple):
    data: Path
    voc: Path
    features: str | None  # the teacher's
    seed: int
    work: Path


class Result(NamedTuple):
    """A merged folder. `samples` are by their source's path."""

    folder: Path
    samples: dict[str, db.Sample]
    from_model: dict[str, np.ndarray]

    @property
    def dataset(self) -> db.Dataset:
        return db.load_dataset(self.folder, split="train")

    def coverages(self, dataset: str) -> list[float]:
        """As its README gives them."""
        text = (self.folder / "README.md").read_text()
        pattern = rf"^- {dataset}, .*?: at most about (\d+)% is labelled"
        return [int(share) / 100 for share in re.findall(pattern, text, re.M)]


def merged(
    setup: Setup,
    datasets: Sequence[db.Dataset],
    classes: list[str],
    to: str = "coco",
    **options: Any,
) -> Result:
    folder = Path(tempfile.mkdtemp(dir=setup.work))
    manifest = db.merge(
        datasets, classes, out=folder, to=to, features=setup.features, link=True, **options
    ).manifest
    by_file = {sample.path.name: sample for sample in db.load_dataset(folder)}
    rows = [row for row in manifest.records() if row["status"] == "kept"]
    return Result(
        folder,
        {row["path"]: by_file[Path(row["output"]).name] for row in rows},
        {row["path"]: np.array(row["model_boxes"].split(), int) - 1 for row in rows},
    )


def shown(estimate: Estimate, scale: float = 1, form: str = ".2f") -> str:
    value, low, high = (format(scale * each, form) for each in estimate.interval)
    return f"{value} [{low}, {high}]"


# The boxes that are added.


def added_boxes(
    result: Result, damaged: db.Dataset, truth: db.Dataset, classes: list[str]
) -> list[Any]:
    """A box is right if it overlaps a missing one by half. One on a difficult object is neither."""
    counts = []
    for before, whole in zip(damaged, truth, strict=True):
        if (path := os.path.abspath(before.path)) not in result.samples:
            continue  # It was dropped as a copy.
        added = result.samples[path].annotations[result.from_model[path]]
        tally = np.zeros(4)
        for name in classes:
            boxes, ignore = whole.objects(name)
            is_labelled = iou(boxes, before.objects(name)[0]).max(axis=1, initial=0) >= 0.5
            new = added.boxes[(added.labels == name) & ~added.ignore]
            lacking = boxes[~is_labelled], ignore[~is_labelled]
            matches = match_detections(new, np.zeros(len(new)), *lacking)
            outcomes = matches.outcomes[matches.outcomes != IGNORED]
            labelled = (~before.objects(name)[1]).sum()
            tally += len(outcomes), outcomes.sum(), matches.positives, labelled
        counts.append(tally)
    written, right, missing, labelled = np.transpose(counts)
    mean = Resampler(len(counts)).mean
    precision, recall = (
        shown(mean(right) / mean(its)) if its.any() and missing.any() else ""
        for its in (written, missing)
    )
    estimates = result.coverages(damaged.name)
    true_share = labelled.sum() / (labelled.sum() + missing.sum())
    coverage = f"{np.mean(estimates):.2f} ({true_share:.2f})" if estimates else ""
    return [int(missing.sum()), int(written.sum()), precision, recall, coverage]


BOX_COLUMNS = ["case", "missing", "added", "precision", "recall", "coverage (true)"]


def blood_boxes(setup: Setup) -> Rows:
    """bccd's red cells on the pictures that txl labels too, which no teacher sees."""
    yield BOX_COLUMNS
    bccd, truth, others = blood(setup.data)
    for title, sources in (("taught by draaslan and txl", others), ("by draaslan", others[:1])):
        result = merged(setup, [bccd, *sources], ["RBC"], complete=True)
        yield [title, *added_boxes(result, bccd, truth, ["RBC"])]


def voc_boxes(setup: Setup) -> Rows:
    """Five classes of VOC2007's test images, merged with its trainval."""
    yield BOX_COLUMNS
    voc = db.load_dataset(setup.voc)
    whole, truth = (
        as_dataset("whole", voc.select("trainval")),
        as_dataset("test", voc.select("test")),
    )
    half = without_labels(truth, FIVE_CLASSES, 0.5, setup.seed)
    perfect = [Detections(it.boxes, labels=list(it.labels)) for it in truth]
    for title, damaged, options in (
        ("half removed", half, {"complete": True}),
        ("never labelled", without_labels(truth, FIVE_CLASSES, 1), {}),
        ("undamaged", truth, {}),
        ("undamaged, --complete", truth, {"complete": True}),
        (
            "half removed, a perfect model",
            half,
            {"complete": True, "predictions": {"test": perfect}},
        ),
    ):
        sources = [damaged] if "predictions" in options else [whole, damaged]
        result = merged(setup, sources, FIVE_CLASSES, **options)
        yield [title, *added_boxes(result, damaged, truth, FIVE_CLASSES)]


# What a student gains.


def trained(data: db.Dataset, classes: list[str], features: str, cost: float) -> db.Detector:
    settings = {"features": features, "method": "pooled", "C1": cost / 4, "C2": 3 * cost / 4}
    components = 3 if classes == ["RBC"] else 2
    return db.Detector(classes, components=components, **settings).fit([data])


def tuned(data: db.Dataset, classes: list[str], features: str, val: db.Dataset) -> db.Detector:
    """The best C on `val`. Only the plain merge gets this, so that no gain comes from tuning."""

    @cache
    def tried(steps: int) -> tuple[float, db.Detector]:
        model = trained(data, classes, features, DEFAULT_COST * COST_STEP**steps)
        return mean_ap(detections(model, val), val, classes, 0.5).value, model

    best = 0
    for _ in range(MOST_STEPS):
        best = max((best, best - 1, best + 1), key=lambda steps: tried(steps)[0])
    print(f"the plain merge takes C = {DEFAULT_COST * COST_STEP**best:g}", file=sys.stderr)
    return tried(best)[1]


def detections(model: db.Detector, test: db.Dataset) -> list[Detections]:
    overlap = TOUCHING if model.classes_ == ["RBC"] else None
    return list(model.predict_many(test, threshold=-1.3, overlap=overlap))


def mean_ap(
    found: Sequence[Detections], test: Sequence[db.Sample], classes: list[str], overlap: float
) -> Estimate:
    resampler, aps = Resampler(len(test)), []
    for name in classes:
        own = (its[its.labels == name] for its in found)
        matches = [
            match_detections(its.boxes, its.scores, *sample.objects(name), min_overlap=overlap)
            for its, sample in zip(own, test, strict=True)
        ]
        aps.append(resampler.ap(Ranking.of_matches(matches)))
    return Estimate.mean(aps)


GAIN_COLUMNS = ["case", "plain", "left out", "undone", "all labels"]
GAIN_COLUMNS += ["gain on plain", "gain on left out", "share of all labels"]


def gains(plain: Estimate, left_out: Estimate, undone: Estimate, ideal: Estimate) -> list[str]:
    aps = [f"{100 * each.value:.1f}" for each in (plain, left_out, undone, ideal)]
    differences = [shown(undone - each, 100, "+.1f") for each in (plain, left_out)]
    return [*aps, *differences, f"{undone.value / ideal.value:.0%}"]


def blood_gain(setup: Setup) -> Rows:
    """A HOG student of red cells, tested by txl's labels on bccd's pictures, in two folds."""
    yield GAIN_COLUMNS
    sets, classes = blood(setup.data), ["RBC"]
    tests, found = [], [[], [], [], []]
    for fold in (0, 1):
        bccd, ideal, test = sets.fold(fold)
        plain = merged(setup, [bccd, *sets.others], classes).dataset
        students = [tuned(plain, classes, "hog", ideal.select("val"))]
        for sources, complete in (([], False), ([bccd], True), ([ideal], False)):
            result = merged(setup, [*sources, *sets.others], classes, complete=complete)
            students.append(trained(result.dataset, classes, "hog", DEFAULT_COST))
        tests += test
        for its, student in zip(found, students, strict=True):
            its += detections(student, test)
    yield ["blood, HOG", *gains(*(mean_ap(its, tests, classes, 0.5) for its in found))]


VOC_CASES = {"never labelled": 0.5, "half removed": 0.5, "boxes 25% larger, AP75": 0.75}  # IoU


def voc_student(setup: Setup, case: str, *, plain: bool = False) -> list[Detections]:
    """Its detections on the test split. `case` is one of `VOC_CASES`, or a dataset's fate."""
    voc, classes = db.load_dataset(setup.voc), TWO_CLASSES
    whole, ideal = halves(voc.select("trainval"), setup.seed)
    second, options = {
        "left out": ([], {}),
        "all labels": ([ideal], {}),
        "never labelled": ([without_labels(ideal, classes, 1)], {}),
        "half removed": ([without_labels(ideal, classes, 0.5, setup.seed)], {"complete": True}),
        "boxes 25% larger, AP75": ([with_larger_boxes(ideal)], {"boxes_like": "whole"}),
    }[case]
    if plain:
        data = merged(setup, [whole, *second], classes, unlabelled="background").dataset
        val = db.Dataset([*whole.select("val"), *ideal.select("val")][:TUNING_IMAGES])
        student = tuned(data, classes, "dinov2", val)
    else:
        data = merged(setup, [whole, *second], classes, **options).dataset
        student = trained(data, classes, "dinov2", DEFAULT_COST)
    return detections(student, voc.select("test"))


def voc_gain(setup: Setup) -> Rows:
    """A dinov2 student of cars and people. Half of trainval is damaged; the test split scores."""
    yield GAIN_COLUMNS
    test = db.load_dataset(setup.voc, split="test")
    left_out, all_labels = voc_student(setup, "left out"), voc_student(setup, "all labels")
    for case, overlap in VOC_CASES.items():
        arms = voc_student(setup, case, plain=True), left_out, voc_student(setup, case), all_labels
        yield [case, *gains(*(mean_ap(its, test, TWO_CLASSES, overlap) for its in arms))]


def ultralytics(setup: Setup) -> Rows:
    """Ultralytics' smallest model, from scratch, on one fold of the three blood classes."""
    from _ultralytics import trained_detections

    yield ["class", "plain", "undone", "gain"]
    sets = blood(setup.data)
    bccd, _, test = sets.fold(0)
    found = []
    for options in ({"unlabelled": "background"}, {"complete": True}):
        folder = merged(setup, [bccd, *sets.others], BLOOD_CLASSES, "yolo", **options).folder
        found.append(trained_detections(folder, test, setup.seed))
    for classes in (*([name] for name in BLOOD_CLASSES), BLOOD_CLASSES):
        plain, undone = (mean_ap(its, test, classes, 0.5) for its in found)
        aps = [f"{100 * each.value:.1f}" for each in (plain, undone)]
        yield [
            classes[0] if len(classes) == 1 else "mean",
            *aps,
            shown(undone - plain, 100, "+.1f"),
        ]


TABLES = {it.__name__: it for it in (blood_boxes, voc_boxes, blood_gain, voc_gain, ultralytics)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder of datasets")
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(TABLES))
    parser.add_argument("--voc", type=Path, help="the whole VOC2007")
    parser.add_argument("--features", help="the teacher's; by default the better")
    parser.add_argument("--seed", type=int, default=0, help="of the damage")
    given = parser.parse_intermixed_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("dpmbias.completion").setLevel(logging.INFO)
    with tempfile.TemporaryDirectory() as work:
        voc = given.voc or given.data / "voc2007"
        setup = Setup(given.data, voc, given.features, given.seed, Path(work))
        for name in given.tables or list(TABLES)[:-1]:
            print(f"\n{TABLES[name].__doc__}\n")
            for row in TABLES[name](setup):
                print("|", " | ".join(map(str, row)), "|", flush=True)
