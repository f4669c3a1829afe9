"""Which way to merge the audit chooses, and that its command does what it says."""

import csv
import json
import shlex
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import dpmbias as db
from dpmbias.completion import _teacher
from dpmbias.data._synthetic import synthetic_datasets, write_drawn
from dpmbias.metrics import Estimate
from dpmbias.report import _recommendation
from dpmbias.report._labels import LabelAudit
from dpmbias.report._recommendation import ClassScores, Recommendation, choose
from dpmbias.report._ways import Merge, Way

UNDONE, LEFT_OUT, PLAIN = Way


def estimates(scores, noise):
    random = np.random.default_rng(0)
    pairs = zip(Way, scores, strict=True)
    return {way: Estimate(ap, random.normal(ap, noise, 1000)) for way, ap in pairs}


@pytest.mark.parametrize(
    ("scores", "noise", "expected"),
    [
        ((0.70, 0.60, 0.50), 0.01, UNDONE),
        ((0.70, 0.73, 0.74), 0.03, UNDONE),
        ((0.70, 0.715, 0.715), 0.001, UNDONE),
        ((0.60, 0.70, 0.71), 0.01, LEFT_OUT),
        ((0.60, 0.60, 0.70), 0.01, PLAIN),
    ],
)
def test_the_labels_are_completed_unless_another_way_is_clearly_better(scores, noise, expected):
    assert choose(list(Way), estimates(scores, noise)) is expected


@pytest.mark.parametrize(
    ("scores", "lost", "expected"),
    [
        ((0.5, 0.7, 0.5), [], LEFT_OUT),
        ((0.5, 0.7, 0.5), ["bus"], UNDONE),
        ((0, 0.19, 0), [], UNDONE),
    ],
)
def test_no_class_is_given_up_and_no_weak_model_decides(scores, lost, expected):
    ways = {way: Merge([], None, None, {}, lost if way is LEFT_OUT else []) for way in Way}
    result = Recommendation(ways, {0: ClassScores(estimates(scores, 0.001), ["a"], 50, True)})
    assert result.way is expected


def noise_folder(name, counts, seed):
    """Too few boxes of any class to train on, so that no teacher can be had."""
    labels = [label for label, count in counts.items() for _ in range(count)]
    images = np.random.default_rng(seed).integers(0, 256, (len(labels), 160, 256, 3), np.uint8)
    splits = {"train": range(1, len(labels)), "test": [0]}
    boxes = [[9, 9, 99, 99]] * len(labels)
    return write_drawn(db.Dataset.from_arrays(images, boxes, labels, name=name, splits=splits), ".")


@pytest.mark.parametrize(
    ("first", "second", "options", "classes", "keep", "says"),
    [
        ({"car": 3}, {"car": 3}, [], {"car"}, "ab", "No model found labels to complete"),
        ({"car": 4, "bus": 2}, {"car": 4}, [], {"car"}, "ab", "leaves out 1 class"),
        ({"car": 3, "bus": 2}, {"car": 3}, [], {"car", "bus"}, "a", "add “bus” to b"),
        ({"car": 3, "bus": 2}, {"car": 3, "van": 2}, [], {"car", "bus", "van"}, "ab", "show none"),
        ({"car": 3}, {"bus": 3}, ["--class", "car"], {"car"}, "a", "does without"),
        ({"car": 3}, {"bus": 3}, [], {"car", "bus"}, "ab", "show none"),
        ({"car": 3}, {"cars": 3}, [], {"car"}, "ab", "Merge a and b."),
        (
            {"car": 3},
            {"car": 3},
            ["--main-object-only", "b"],
            {"car"},
            "a",
            "not a measured choice",
        ),
    ],
)
def test_the_command_runs_as_printed_and_drops_nothing_unannounced(
    cli, tmp_path, monkeypatch, first, second, options, classes, keep, says
):
    monkeypatch.chdir(tmp_path)
    Path("merged").mkdir()
    Path("merged/mine.txt").write_text("mine")
    folders = noise_folder("a", first, 0), noise_folder("b", second, 1)
    report = json.loads(cli("audit", *folders, *options, "--fixes", "f.csv", "--json").stdout)
    advice = report["recommendation"]
    assert says in report["findings"][-1]["text"]
    assert " --fixes f.csv " in advice["command"]
    cli(*shlex.split(advice["command"])[1:])
    merged = db.load_dataset("merged-2")
    assert set(merged.classes) == classes
    assert {sample.path.name[0] for sample in merged} == set(advice["keep"]) == set(keep)


@pytest.fixture(scope="module")
def halved(cli, tmp_path_factory):
    """An audit of two like datasets, of which one labels half of its cars, and what it trained."""
    folder, trained, tested = tmp_path_factory.mktemp("halved"), [], []
    full, other = (synthetic_datasets(train=32, test=20, seed=seed)[1] for seed in (0, 1))
    half = [db.Sample(s.read(), s.boxes[: at % 8 // 4], "car") for at, s in enumerate(other)]
    splits = {"train": range(32), "test": range(32, 52)}
    write_drawn(full, folder)
    write_drawn(db.Dataset(half, name="half", splits=splits), folder)
    fit, detect = db.detection.fit_together, db.detection.detect_together

    def fit_together(jobs, **options):
        trained.append([[sample for part in parts for sample in part] for _, parts in jobs])
        return fit(jobs, **options)

    def detect_together(models, samples, **options):
        tested.extend(samples)
        return detect(models, samples, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(_recommendation, "fit_together", fit_together)
        patch.setattr(_recommendation, "detect_together", detect_together)
        options = ["--features", "hog", "--fixes", "fixes.csv", "--seed", 3]
        printed = cli("audit", "marked", "half", *options).stdout
        cli(*shlex.split(printed.strip().splitlines()[-1])[1:])
    return folder, printed, trained[0], tested


def test_the_command_writes_the_set_that_was_measured(halved):
    folder, printed, (undone, left_out, plain), tested = halved
    assert printed.startswith("half labels at most about 46%")  # 18 of 39
    written = {sample.path.name: sample for sample in db.load_dataset(folder / "merged@train")}
    assert {sample.name for sample in undone} == {sample.name for sample in plain} == set(written)
    for sample in undone:
        np.testing.assert_allclose(sample.boxes, written[sample.name].boxes, atol=0.01)
    cars = sum(int(Path(sample.name).stem[-4:]) % 4 < 3 for sample in plain)
    before, after = (sum(len(sample.boxes) for sample in its) for its in (plain, undone))
    assert before < 0.85 * cars < 0.95 * cars <= after <= cars
    assert {sample.dataset for sample in left_out} == {"marked"}
    assert {sample.dataset for sample in tested} == {"marked"}
    assert not {sample.path for sample in tested} & {sample.path for sample in plain}


def test_the_fixes_are_the_teachers_boxes(halved):
    rows = list(csv.DictReader((halved[0] / "fixes.csv").read_text("utf-8-sig").splitlines()))
    assert {(row["action"], row["dataset"], row["source"]) for row in rows} == {
        ("add", "half", "model")
    }
    assert 18 <= len(rows) <= 22


def test_predictions_take_the_place_of_a_teacher(of_kind, monkeypatch):
    monkeypatch.setattr(_teacher.Teacher, "detections", None)
    truth = {str(seed): synthetic_datasets(train=4, test=32, seed=seed)[1] for seed in (0, 1)}
    datasets, predictions = [], {}
    for name, drawn in truth.items():
        samples = [
            db.Sample(s.read(), s.boxes[: name == "0" or at % 8 // 4], "car", name=s.name)
            for at, s in enumerate(drawn)
        ]
        datasets.append(db.Dataset(samples, name=name, splits={"train": [0], "test": range(1, 36)}))
        predictions[name] = [(s.boxes, [0.9] * len(s.boxes), s.labels) for s in drawn]
    found = of_kind(db.audit(datasets, predictions=predictions), "label coverage")
    assert [(f.level, f.datasets) for f in found] == [("warning", ("1",)), ("fine", ("0",))]
    assert [f.value for f in found] == pytest.approx([12 / 27, 1], abs=0.01)


@pytest.fixture(scope="module")
def unlike():
    """HOG from one finds none of the other's cars, so that a teacher needs the network."""
    tilted, _, fenced = synthetic_datasets(train=16, test=2)
    return [tilted, fenced]


@pytest.mark.usefixtures("no_network")
def test_without_the_network_it_says_so_and_uses_hog(unlike, of_kind):
    audit = db.audit(unlike)
    (finding,) = of_kind(audit, "no network")
    assert finding.summary
    assert "--features hog" in finding.text
    assert audit.record["features"] == {"car": "hog"}
    with pytest.raises(db.InputError, match="no connection"):
        db.audit(unlike, features="dinov2")


@pytest.mark.parametrize(
    ("teachers", "expected"),
    [(["hog", "dinov2"], "dinov2"), (["hog", "hog", "dinov2"], "hog"), ([None], "hog")],
)
def test_a_class_takes_the_features_of_most_of_its_teachers(teachers, expected):
    verdicts = {
        (str(dataset), 0): SimpleNamespace(teacher=name and SimpleNamespace(features=name))
        for dataset, name in enumerate(teachers)
    }
    verdicts["0", 1] = SimpleNamespace(teacher=SimpleNamespace(features="dinov2"))
    options = SimpleNamespace(features=None)
    labels = SimpleNamespace(options=options, verdicts=verdicts, number=lambda _: 0)
    assert LabelAudit.features(labels, None) == expected
