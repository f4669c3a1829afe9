"""A simulated model's predictions, against labels with planted errors."""

import numpy as np
import pytest

import dpmbias as db

IMAGES = 60
NAMES = np.array(["car", "bus"] * 6)


@pytest.fixture(scope="module")
def images(picture):
    return [picture(number) for number in range(IMAGES)]


def simulated(grid, *, recall=0.97, false_score=0.4):
    """It finds most objects, a little off, and has two false alarms an image."""
    rng, found = np.random.default_rng(0), []
    for _ in range(IMAGES):
        seen = rng.random(12) < recall
        false = [[140, 98, 160, 120], [0, 98, 24, 120]]
        boxes = np.vstack([grid[seen] + rng.normal(0, 0.7, (seen.sum(), 4)), false])
        scores = np.append(rng.uniform(0.5, 1, seen.sum()), rng.uniform(0, false_score, 2))
        found.append((boxes, scores, [*NAMES[seen], "car", "bus"]))
    return found


def labelled(images, grid, fault=None):
    """Every fifth box or so has the fault. Returns the dataset, and which boxes those are."""
    rng, boxes, labels, planted = np.random.default_rng(1), [], [], set()
    for number in range(IMAGES):
        bad = (rng.random(12) < 0.15) & (fault is not None)
        planted |= {(f"d_{number:06d}", index) for index in np.flatnonzero(bad)}
        kept = ~bad if fault == "missing labels" else np.ones(12, bool)
        boxes.append((grid + np.outer(bad * (fault == "misplaced boxes"), [11, 0, 11, 0]))[kept])
        labels.append(np.where(bad * (fault == "wrong classes"), NAMES[::-1], NAMES)[kept].tolist())
    return db.Dataset.from_arrays(images, boxes, labels, name="d"), planted


@pytest.mark.parametrize(
    ("kind", "table"),
    [
        ("missing labels", "predicted-missing-labels"),
        ("wrong classes", "wrong-classes"),
        ("misplaced boxes", "misplaced-boxes"),
    ],
)
def test_planted_errors_are_found_ranked_and_mended(images, grid, kind, table, tmp_path):
    dataset, planted = labelled(images, grid, kind)
    result = db.check(dataset, predictions={"d": simulated(grid)})
    rows = result.tables[table].records()
    found = {
        (row["image"], abs(grid[:, :2] - [row["x0"], row["y0"]]).sum(1).argmin()) for row in rows
    }
    assert found <= planted
    assert len(found) > 0.9 * len(planted)
    assert [(f.kind, f.value) for f in result.findings if f.level == "warning"] == [
        (kind, len(rows))
    ]
    assert [row["score"] for row in rows] == sorted((row["score"] for row in rows), reverse=True)

    assert result.save_fixes(tmp_path / "fixes.csv") == len(rows)
    merged = db.merge(dataset, out=tmp_path / "out", to="coco", fixes=tmp_path / "fixes.csv")
    mended = {sample.path.name: sample for sample in db.load_dataset(tmp_path / "out")}
    marked = 0
    for row in merged.manifest.records():
        sample = mended[row["output"].rpartition("/")[2]]
        for position in map(int, row["model_boxes"].split()):
            index = abs(grid - sample.boxes[position - 1]).sum(1).argmin()
            assert (row["path"], index) in planted
            assert sample.labels[position - 1] == NAMES[index]
            assert abs(sample.boxes[position - 1] - grid[index]).max() < 4
            marked += 1
    assert marked == len(rows)


def test_right_labels_raise_nothing_but_the_caveat(images, grid):
    result = db.check(labelled(images, grid)[0], predictions={"d": simulated(grid)})
    assert [f.kind for f in result.findings if f.level != "fine"] == ["predictions", "trained on"]


def test_detections_tuples_and_class_numbers_say_the_same(images, grid):
    dataset, _ = labelled(images, grid, "wrong classes")
    tuples = simulated(grid)
    records = [db.data.Detections(boxes, scores, labels=names) for boxes, scores, names in tuples]
    numbered = [(b, s, [["car", "bus"].index(name) for name in names]) for b, s, names in tuples]
    first, *others = (
        db.check(dataset, ["car", "bus"], predictions={"d": given}).to_dict()
        for given in (tuples, records, numbered)
    )
    assert first["tables"]["wrong-classes"]["rows"]
    assert others == [first, first]


def test_a_weak_model_gives_no_warning_and_no_fine(images, grid):
    dataset, _ = labelled(images, grid, "missing labels")
    result = db.check(dataset, predictions={"d": simulated(grid, recall=0.3, false_score=1)})
    kinds = {finding.kind for finding in result.findings}
    assert "weak model" in kinds
    assert not kinds & {"missing labels", "wrong classes", "misplaced boxes"}


@pytest.mark.parametrize(
    "error", ["location errors", "class errors", "background errors", "misses"]
)
def test_lost_ap_is_put_down_to_its_cause(images, grid, error):
    boxes, scores, names = grid, np.full(12, 0.9), NAMES.copy()
    if error == "location errors":
        boxes = grid + np.outer(np.arange(12) < 4, [11, 0, 11, 0])
    elif error == "class errors":
        names[:4] = names[:4][::-1]
    elif error == "misses":
        boxes, scores, names = boxes[4:], scores[4:], names[4:]
    else:
        boxes = np.vstack([grid, [[140, 98, 160, 120]] * 2])
        scores, names = np.append(scores, [1, 1]), [*names, "car", "bus"]
    result = db.check(
        labelled(images, grid)[0], predictions={"d": [(boxes, scores, names)] * IMAGES}
    )
    mean = result.tables["predictions"].records()[0]
    ap = {"misses": 2 / 3, "background errors": 6 / 7}.get(error, 4 / 9)
    assert list(mean["ap"].values()) == pytest.approx([ap] * 3)
    losses = {name: mean[name] for name in list(mean)[5:]}
    assert losses == pytest.approx(dict.fromkeys(losses, 0) | {error: 1 - ap})


@pytest.mark.parametrize(
    ("predictions", "message"),
    [
        ({"e": []}, "the datasets are named d"),
        ({"d": [None]}, "there are 1, for 2 images"),
        ({"d": [([[0, 0, 9, 9]], [1, 2], "car"), None]}, "image 0: give boxes"),
        ({"d": [db.data.Annotations([[0, 0, 9, 9]], "car"), None]}, "no attribute 'scores'"),
        ({"d": [([[0, 0, 9, 9]], [np.nan], "car"), None]}, "must be finite"),
        ({"d": [([[0, 0, 0.5, 0.5]], [1], "car"), None]}, "give pixels"),
    ],
)
def test_bad_arrays_are_refused(dataset_of, predictions, message):
    with pytest.raises(db.InputError, match=message):
        db.check(dataset_of("d", [0, 1]), predictions=predictions)
