"""Two random halves of Penn-Fudan, as they are and with faults planted in them."""

import numpy as np
import pytest
from PIL import Image

import dpmbias as db
from dpmbias.metrics import iou

LOOSENING = 1.4


@pytest.fixture(scope="module")
def halves(data):
    samples = [
        db.Sample(sample.path, sample.boxes, "person")
        for sample in db.load_dataset(data / "pennfudan")
    ]
    order = np.random.default_rng(0).permutation(len(samples))
    return [[samples[i] for i in half] for half in np.split(order, 2)]


def audit_of(first, second):
    datasets = [db.Dataset(first, name="first"), db.Dataset(second, name="second")]
    return db.audit(datasets, features="hog", n_jobs=1)


def loosened(sample):
    centres = np.tile((sample.boxes[:, :2] + sample.boxes[:, 2:]) / 2, 2)
    boxes = (centres + LOOSENING * (sample.boxes - centres)).clip(0, np.tile(sample.size, 2))
    return db.Sample(sample.path, boxes, "person")


@pytest.fixture(scope="module")
def faulty(halves):
    """The first loses a third of its labels. The second gets loose boxes and four of its images."""
    first, second = halves
    small = Image.fromarray(first[-4].read()).reduce(2)
    copies = [
        *first[-3:],
        db.Sample(np.asarray(small), first[-4].boxes / 2, "person", name="small"),
    ]
    unlabelled = [db.Sample(sample.path, []) for sample in first[:28]]
    copies = [db.Sample(s.read(), s.boxes, "person", name=f"copy of {s.name}") for s in copies]
    return audit_of(unlabelled + first[28:], [*map(loosened, second), *copies])


def test_random_halves_show_no_bias(halves, of_kind):
    audit = audit_of(*halves)
    assert audit.record["classes"] == ["person"]
    for kind in ("naming", "control", "packaging", "cue", "cost", "loose boxes"):
        assert [finding.level for finding in of_kind(audit, kind)] == ["fine"], kind
    assert audit.record["recommendation"]["command"].endswith("second --to yolo -o merged")
    assert not [f for f in audit.findings if f.level == "warning" or f.kind.startswith("box ")]
    assert "These datasets look alike" in audit.to_html()


def test_copies_across_datasets_are_found(faulty, halves, of_kind):
    rows = faulty.tables["duplicates"].records()
    found = {row["image"]: row["match"] for row in rows if row["dataset"] == "second"}
    exact = {f"copy of {sample.name}": "exact" for sample in halves[0][-3:]}
    assert found == {**exact, "copy of small": "near"}
    (finding,) = of_kind(faulty, "duplicates across datasets")
    assert (finding.value, finding.level, finding.summary) == (4, "warning", True)


def test_removed_labels_are_found(faulty, halves, of_kind):
    (finding,) = (f for f in of_kind(faulty, "label coverage") if f.level == "warning")
    kept, every = (sum(len(s.boxes) for s in part) for part in (halves[0][28:], halves[0]))
    assert finding.datasets == ("first",)
    # Penn-Fudan itself leaves its small people unlabelled.
    assert 0.75 * kept / every < finding.value < 1.1 * kept / every
    assert [f.kind for f in faulty.summary[:3]] == [
        "duplicates across datasets",
        "label coverage",
        "loose boxes",
    ]
    removed = {sample.name: sample.boxes for sample in halves[0][:28]}
    real = [
        iou([[row[k] for k in ("x0", "y0", "x1", "y1")]], removed.get(row["image"], [])).max(
            initial=0
        )
        > 0.4
        for row in faulty.tables["missing-labels"].records()
        if row["dataset"] == "first"
    ]
    assert sum(real) >= 10
    assert np.mean(real) > 0.7


def test_loosened_boxes_are_found_and_measured(faulty, halves, of_kind):
    growth = [
        np.ptp(loosened(s).boxes.reshape(-1, 2, 2), 1) / np.ptp(s.boxes.reshape(-1, 2, 2), 1)
        for s in halves[1]
    ]
    (finding,) = of_kind(faulty, "loose boxes")
    assert (finding.level, finding.datasets) == ("warning", ("second", "first"))
    assert finding.value == pytest.approx(np.concatenate(growth).mean() - 1, abs=0.12)
