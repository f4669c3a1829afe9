"""Class folders, one dataset with splits, awkward names, and refusals."""

import csv
import json

import numpy as np
import pytest
from PIL import Image

import dpmbias as db
from dpmbias.data._synthetic import synthetic_datasets, write_synthetic

MARKUP = "<img src=x onerror=alert(1)>"
FORMULA = "=1+1"
QUICK = "sift:step=8,sizes=16,words=16"


def stripes(rng, direction, tint):
    y, x = np.indices((48, 64))
    waves = np.sin((x if direction else y) / rng.uniform(1.5, 3) + rng.uniform(0, 6))
    return np.uint8(
        (128 + 30 * waves[..., None] + rng.normal(0, 40, (48, 64, 1)) + tint).clip(0, 255)
    )


@pytest.fixture(scope="module")
def folders_report(cli, tmp_path_factory):
    """Two datasets of class folders that differ in colour alone, with names that bite."""
    root, rng = tmp_path_factory.mktemp("folders"), np.random.default_rng(0)
    for dataset, tint in (("red", (40, 0, 0)), ("blue", (0, 0, 40))):
        for direction, label in enumerate([MARKUP, FORMULA, "extra"][: 2 + (dataset == "red")]):
            (root / dataset / label).mkdir(parents=True)
            for index in range(16):
                picture = Image.fromarray(stripes(rng, direction, tint))
                picture.save(root / dataset / label / f"<b>{index}&amp;.png")
    (root / "blue" / FORMULA / "cut.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    specs = [f"<i>$red^$={root / 'red'}", f"@{'blue' * 20}={root / 'blue'}"]
    options = ["--csv", root / "csv", "--features", QUICK, "--json", "-j", 1]
    return root, json.loads(cli("audit", *specs, "-o", root / "r.html", *options).stdout)


def test_class_folders_get_the_classification_version(folders_report):
    root, report = folders_report
    assert report == json.loads((root / "r.json").read_text())
    assert (report["task"], report["classes_chosen"]) == ("classify", True)
    assert sorted(report["classes"]) == [MARKUP, FORMULA]
    cues = {row["shown"]: row["accuracy"]["value"] for row in report["tables"]["cues"]["rows"]}
    assert cues["whole image: colour"] > 0.95 > 0.7 > cues["whole image: shape"]
    findings = {finding["kind"]: finding for finding in report["findings"]}
    assert findings["cost"]["level"] == "fine"
    assert "no “extra” in @blue" in findings["classes"]["text"]
    assert findings["repairs"]["value"] == 1


@pytest.mark.parametrize("width", [1280, 360])
def test_names_stay_text_in_the_page(folders_report, open_page, width):
    page = open_page(folders_report[0] / "r.html", width)
    text = page.inner_text("body")
    assert all(name in text for name in (MARKUP, "<i>$red^$", "<b>", "&amp;.png"))
    assert page.locator("[onerror], script, figcaption b").count() == 0


def test_names_stay_text_in_csv(folders_report):
    files = (folders_report[0] / "csv").glob("*.csv")
    cells = {
        cell for file in files for row in csv.reader(file.read_text().splitlines()) for cell in row
    }
    assert {"'" + FORMULA, "'@" + "blue" * 20} <= cells
    assert not [cell for cell in cells if cell.startswith(("=", "@"))]


def test_one_dataset_is_audited_train_against_test(of_kind):
    tilted, _, fenced = synthetic_datasets(train=20, test=1)
    samples = [*tilted[:20], *fenced[:20], db.Sample(tilted[0].read(), tilted[0].boxes, "car")]
    audit = db.audit(
        db.Dataset(samples, name="d", splits={"train": range(21), "test": range(20, 41)}),
        features="hog",
    )
    assert audit.record["datasets"][1] == "d@test"
    assert [finding.value for finding in of_kind(audit, "duplicates across splits")] == [2]
    assert [finding.level for finding in of_kind(audit, "cost")] == ["warning"]
    assert not of_kind(audit, "merging")[0].summary
    assert audit.record["headline"] == "d has the same pictures in train and test."
    assert not [f for f in of_kind(audit, "label coverage") if f.level == "warning"]


def test_objects_that_one_dataset_never_labels_are_found(of_kind):
    marked = synthetic_datasets(train=30, test=20)[1]
    boats = [db.Sample(sample.read(), [0, 0, 9, 9], "boat") for sample in marked[30:]]
    audit = db.audit([marked[:30], db.Dataset(boats, name="other")], "car", features="hog")
    for kind in ("classes", "label coverage"):
        assert [f.datasets for f in of_kind(audit, kind) if f.level == "warning"] == [("other",)]
    assert audit.fails("label-coverage")
    assert "No two datasets could be compared" in of_kind(audit, "not compared")[0].text


def test_splits_that_share_images_by_design_are_no_leak(of_kind):
    first, second, _ = synthetic_datasets(train=2, test=2)
    splits = {"train": [0], "trainval": [0, 1], "val": [1], "test": [2, 3], "valid": [2, 3]}
    audit = db.audit([db.Dataset(first, splits=splits), second], features="hog")
    assert [finding.value for finding in of_kind(audit, "duplicates")] == [0]


def test_unlabelled_folders_are_still_told_apart_and_alike_on_any_threads(of_kind):
    rng = np.random.default_rng(0)
    datasets = [
        db.Dataset.from_arrays([stripes(rng, side, 0) for _ in range(30)], name=str(side))
        for side in (0, 1)
    ]
    one, two = (db.audit(datasets, n_jobs=n_jobs) for n_jobs in (1, 2))
    assert one.to_html() == two.to_html()
    assert [f.level for k in ("naming", "not compared") for f in of_kind(one, k)] == [
        "warning",
        "unclear",
    ]


def test_tiny_datasets_get_a_report_that_says_so(tmp_path, of_kind):
    audit = db.audit(synthetic_datasets(train=1, test=1), out=tmp_path / "r.html")
    assert [f.level for f in audit.summary if f.kind != "duplicates"] == ["unclear"] * 3
    assert "There is too little data to tell" in (tmp_path / "r.html").read_text()
    audit.save(tmp_path / "r.html")


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return write_synthetic(tmp_path_factory.mktemp("synthetic"), train=1, test=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "report.pdf"], "must end in .html"),
        (["-o", "labels.html"], "labels.json: is not an earlier audit"),
        (["--csv", "labels.json"], "is not a folder"),
        (["--class", "cra"], "Near matches: car"),
        (["--class", "car", "--class", "car,auto"], "is given twice"),
        (["--features", "sift"], "features"),
        (["--predictions", "results.json"], "say which dataset"),
        (["--fixes", "labels.json"], "is not replaced"),
        (["-j", 0], "n_jobs"),
    ],
)
def test_bad_options_are_refused_and_nothing_is_written(
    cli, folders, tmp_path, monkeypatch, options, message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "labels.json").write_text("{}")
    assert message in cli("audit", *folders, *options, code=2).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["{}"]


def test_too_few_and_too_many_datasets_are_refused(folders):
    dataset = db.load_dataset(folders[0])
    with pytest.raises(db.InputError, match="nothing to compare it with"):
        db.audit(dataset.select("train"))
    with pytest.raises(db.InputError, match="at most 8 datasets, not 9"):
        db.audit([dataset.select("train", name=str(number)) for number in range(9)])
