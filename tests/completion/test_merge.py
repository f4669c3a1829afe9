"""A merge completes and redraws labels. The pictures are synthetic, so the truth is known."""

import csv
import json
import logging
import re
from functools import partial

import numpy as np
import pytest

import dpmbias as db
from dpmbias.completion import _images, _teacher
from dpmbias.metrics import iou

merge = partial(db.merge, features="hog", to="coco", n_jobs=1)


def half_of_the_rings(label, random):
    return label != "ring" or random.random() < 0.5


def model_boxes(merged):
    return sum(len((row["model_boxes"] or "").split()) for row in merged.manifest.records())


def fixes_of(folder):
    with open(folder / "fixes.csv", encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def completed(full, rings_only, tmp_path_factory):
    out = tmp_path_factory.mktemp("completed") / "out"
    return merge([full, rings_only], out=out), out


def test_a_class_that_is_never_labelled_is_completed_by_default(scenes, completed):
    written = scenes.written(*completed, "rings")
    assert min(scenes.precision_and_recall(written, "cross")) > 0.95
    assert scenes.precision_and_recall(written, "ring", overlap=0.999) == (1, 1)
    assert not any(row["model_boxes"] for row, _, _ in scenes.written(*completed, "full"))


def test_a_models_boxes_are_marked_counted_and_listed(scenes, completed):
    merged, out = completed
    by_split = {"train": 0, "val": 0}
    for row, found, _ in scenes.written(merged, out, "rings"):
        crosses = np.flatnonzero(found.labels == "cross")
        assert row["model_boxes"].split() == [str(each + 1) for each in crosses]
        by_split[row["split"]] += int((~found.ignore[crosses]).sum())
    files = (out / "annotations").glob("*.json")
    objects = [each for file in files for each in json.loads(file.read_text())["annotations"]]
    marked = [each for each in objects if each.get("attributes") == {"labelled_by": "model"}]
    assert len(marked) == len(fixes_of(out)) == model_boxes(merged)
    cells = [
        [cell.strip() for cell in line.split("|")[1:-1]]
        for line in (out / "README.md").read_text().splitlines()
    ]
    assert ["rings", "cross", "boxes", *map(str, by_split.values())] in cells


def test_a_review_is_obeyed(scenes, full, rings_only, completed, tmp_path):
    rows = [row for row in fixes_of(completed[1]) if row["action"] == "add"]
    rows[0]["decision"], rows[1]["decision"] = "rejected", "accepted"
    with open(tmp_path / "fixes.csv", "w", newline="") as file:
        csv.DictWriter(file, rows[0]).writerows([{key: key for key in rows[0]}, *rows])
    merged = merge([full, rings_only], out=tmp_path / "out", fixes=tmp_path / "fixes.csv")
    assert model_boxes(merged) == model_boxes(completed[0]) - 1

    def fits(fix):
        """The manifest's row, and the numbers of the written boxes that lie on the fix's."""
        every = scenes.written(merged, tmp_path / "out", "rings")
        row, found, _ = next(each for each in every if each[0]["path"].endswith(fix["image"]))
        box = [float(fix[side]) for side in ("x0", "y0", "x1", "y1")]
        return row, [str(n + 1) for n in np.flatnonzero(iou([box], found.boxes)[0] > 0.5)]

    assert fits(rows[0])[1] == []
    row, numbers = fits(rows[1])
    assert [
        each["confirmed_boxes"] for each in merged.manifest.records() if each["confirmed_boxes"]
    ] == numbers
    assert numbers[0] in row["model_boxes"].split()
    assert [each["decision"] for each in fixes_of(tmp_path / "out")[:2]] == ["rejected", "accepted"]


def test_a_second_merge_trains_nothing(full, rings_only, completed, tmp_path, monkeypatch):
    monkeypatch.delattr(_teacher.Teacher, "_train")
    merge([full, rings_only], out=tmp_path / "out", n_jobs=2)
    assert fixes_of(tmp_path / "out") == fixes_of(completed[1])


def test_a_dataset_with_none_of_the_classes_is_completed_too(scenes, full, rings_only, tmp_path):
    merged = merge([full, rings_only], "cross", out=tmp_path / "out", to="yolo")
    written = scenes.written(merged, tmp_path / "out", "rings")
    assert min(scenes.precision_and_recall(written, "cross")) > 0.95


def test_classes_that_are_not_in_each_others_pictures_merge_unchanged(scenes, tmp_path):
    datasets = scenes.dataset("a", 3, ["ring"]), scenes.dataset("b", 4, ["cross"])
    merged = merge(datasets, out=tmp_path / "out")
    assert {row["status"] for row in merged.manifest.records()} == {"kept"}
    assert model_boxes(merged) == 0
    assert not (tmp_path / "out" / "fixes.csv").exists()


def test_a_teacher_that_cant_find_the_targets_labels_stops_the_merge(scenes, full, tmp_path):
    blank = scenes.dataset("blank", 5, ["nothing"])
    odd = db.Dataset([db.Sample(each.path, each.boxes, "ring") for each in blank], name="odd")
    with pytest.raises(db.InputError, match=r"(?s)finds \d of 60 labels of 'ring'.*unlabelled="):
        merge([full, odd], out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_partial_labels_are_completed_only_on_request(scenes, full, tmp_path, caplog):
    half = scenes.dataset("half", 6, keep=half_of_the_rings)
    assert model_boxes(merge([full, half], "ring", out=tmp_path / "plain")) == 0
    with caplog.at_level(logging.INFO):
        merged = merge([full, half], "ring", out=tmp_path / "out", complete=True)
    written = scenes.written(merged, tmp_path / "out", "half")
    assert min(scenes.precision_and_recall(written, "ring")) > 0.95
    assert f"half, 'ring': at most about {half.classes['ring'] / 50:.0%}" in caplog.text
    assert not any(
        row["model_boxes"] for row, _, _ in scenes.written(merged, tmp_path / "out", "full")
    )


def test_with_no_full_dataset_no_teacher_sees_what_it_searches(scenes, tmp_path, monkeypatch):
    half = scenes.dataset("half", 7, ["ring"], keep=half_of_the_rings, images=40)
    flipped = [
        db.Sample(
            each.read()[:, ::-1],
            [240, 0, 240, 0] + each.boxes[:, [2, 1, 0, 3]] * [-1, 1, -1, 1],
            "ring",
            name=each.name,
        )
        for each in half[:10]
    ]
    search, seen = _teacher.Teacher._search, []

    def spy(teacher, fold, samples):
        trained_on = {each.name for dataset in teacher._folds[fold] for each in dataset}
        seen.append(trained_on & {each.name for each in samples})
        return search(teacher, fold, samples)

    monkeypatch.setattr(_teacher.Teacher, "_search", spy)
    datasets = half, db.Dataset(flipped, name="copies")
    merged = merge(datasets, out=tmp_path / "out", complete=True, prefer="half")
    assert len(seen) >= 2
    assert not any(seen)
    precision, recall = scenes.precision_and_recall(
        scenes.written(merged, tmp_path / "out", "half"), "ring"
    )
    assert precision > 0.9
    assert recall > 0.8


@pytest.mark.parametrize("fails", [False, True])
def test_a_teacher_with_much_to_label_learns_from_more_images_and_is_tested_again(
    scenes, full, tmp_path, monkeypatch, caplog, fails
):
    detections = _teacher.Teacher.detections

    def misplaced_if_larger(teacher, samples):
        for sample, found in detections(teacher, samples):
            is_wrong = fails and len(teacher.training) > 10
            yield sample, found.replace(boxes=found.boxes + 30 * is_wrong)

    monkeypatch.setenv("DPMBIAS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(_teacher.Teacher, "detections", misplaced_if_larger)
    monkeypatch.setattr(_images, "_ENOUGH_IMAGES", 10)
    monkeypatch.setattr(_images, "_ANY_IMAGES", 1)
    large = scenes.dataset("large", 11, keep=lambda label, _: label == "ring")
    with caplog.at_level(logging.INFO):
        merged = merge([full, large], out=tmp_path / "out")
    counts = [int(n) for n in re.findall(r"from full\) for .* on (\d+) images", caplog.text)]
    assert counts[0] == 10
    assert counts[-1] >= 15
    written = scenes.written(merged, tmp_path / "out", "large")
    assert min(scenes.precision_and_recall(written, "cross")) > 0.95


def test_main_objects_get_their_neighbours(scenes, full, tmp_path):
    main = scenes.dataset("main", 8, ["ring"])
    main = db.Dataset(
        [db.Sample(it.path, it.boxes[:1], "ring") for it in main], name="main", exhaustive=False
    )
    merged = merge([full, main], "ring", out=tmp_path / "out")
    assert (
        min(scenes.precision_and_recall(scenes.written(merged, tmp_path / "out", "main"), "ring"))
        > 0.95
    )


def test_boxes_are_redrawn_only_where_they_differ(scenes, full, tmp_path):
    loose, alike = scenes.dataset("loose", 9, grow=6), scenes.dataset("alike", 10, grow=1)
    merged = merge([full, loose, alike], "ring", out=tmp_path / "out", boxes_like="full")
    written = scenes.written(merged, tmp_path / "out", "loose")
    assert min(scenes.precision_and_recall(written, "ring", overlap=0.9)) > 0.95
    assert {(row["dataset"], row["action"]) for row in fixes_of(tmp_path / "out")} == {
        ("loose", "change")
    }
    assert model_boxes(merged) == 0
    with pytest.raises(db.InputError, match="no dataset is named 'tight'"):
        merge([full, loose], out=tmp_path / "other", boxes_like="tight")


def test_outlines_stop_a_teacher(full, rings_only, tmp_path):
    def outlined(sample):
        corners = sample.boxes[:, [0, 1, 2, 1, 2, 3]].reshape(-1, 1, 3, 2)
        shapes = db.data.Annotations(sample.boxes, sample.labels, data={"polygons": list(corners)})
        return db.Sample(sample.path, shapes)

    datasets = [db.Dataset(map(outlined, each), name=each.name) for each in (full, rings_only)]
    for to in ("coco", "yolo"):
        with pytest.raises(db.InputError, match=r"outlines.*to='voc'.*leave-out"):
            merge(datasets, out=tmp_path / to, to=to)
    assert model_boxes(merge(datasets, out=tmp_path / "voc", to="voc"))


def test_predictions_take_the_teachers_place(scenes, full, rings_only, tmp_path, monkeypatch):
    monkeypatch.delattr(_teacher.Teacher, "__init__")
    truths = [scenes.truth[str(sample.path)] for sample in rings_only]
    doubtful, found = [200, 66, 224, 90], []
    for number, truth in enumerate(truths):
        # At the score 0.2, about one ring in five is right. One cross has that score too.
        scores = np.where((truth.labels == "ring") & (number % 5 == 0), 0.2, 0.9)
        false = ["ring", "cross"] if number == 0 else ["ring"]
        boxes = [*truth.boxes, *[doubtful] * len(false)]
        found.append((boxes, [*scores, *[0.2] * len(false)], [*truth.labels, *false]))
    for to, regions in (("voc", 1), ("yolo", 0)):
        merged = merge([full, rings_only], out=tmp_path / to, to=to, predictions={"rings": found})
        written = scenes.written(merged, tmp_path / to, "rings")
        assert scenes.precision_and_recall(written, "cross", overlap=0.99) == (1, 1)
        assert [box for _, it, _ in written for box in it.boxes[it.ignore].tolist()] == [
            doubtful
        ] * regions


def test_without_the_network_the_message_names_hog(full, rings_only, tmp_path):
    with pytest.raises(db.InputError, match="features='hog'"):
        merge([full, rings_only], out=tmp_path / "out", features=f"hf:{tmp_path}")
