"""What each release stored opens, whole. `store.py` made the files, on synthetic data."""

import csv
import json
import os
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

import dpmbias as db

HERE = Path(__file__).parent
STORE = runpy.run_path(str(HERE / "store.py"))
FOLDERS = [HERE / "datasets" / name for name in ("tilted", "marked")]
IMAGE = HERE / "datasets/marked/images/test/test0.jpg"
TOLERANCES = {"boxes": 0.1, "parts": 0.1, "scores": 2e-3, "probabilities": 2e-3}


def stored(pattern):
    """Run the test on each release's file of that name."""
    paths = sorted(HERE.glob(f"*/{pattern}"))
    assert paths
    return pytest.mark.parametrize("path", paths, ids=[str(p.relative_to(HERE)) for p in paths])


def read_json(path):
    return json.loads(path.read_text())


def read_csv(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def assert_has_every_field(now, released):
    assert now["format_version"] == released["format_version"] == 1
    assert now.keys() >= released.keys()
    for name, table in released["tables"].items():
        assert set(now["tables"][name]["columns"]) >= set(table["columns"]), name


def assert_same_report(now, released):
    assert_has_every_field(now, released)
    assert all(finding.keys() >= released["findings"][0].keys() for finding in now["findings"])
    for key in released.keys() & {
        "kind",
        "task",
        "datasets",
        "images",
        "classes",
        "metric",
        "seed",
    }:
        assert now[key] == released[key]


@stored("models/*.npz")
@pytest.mark.parametrize("saved_again", [False, True], ids=["opened", "saved again"])
def test_a_model_predicts_as_it_did(path, saved_again, tmp_path):
    model, released = db.load_model(path), read_json(path.with_suffix(".json"))
    if saved_again:
        model.save(tmp_path / "again.npz")
        model = db.load_model(tmp_path / "again.npz")
    settings = model.get_params()
    for name in settings.keys() & released["settings"].keys():
        assert settings[name] == released["settings"][name], name
    assert model.classes_ == released["classes"]
    assert list(model.weights_.names) == list(released["predictions"])
    options = {}
    if model.task == "detect":
        options["threshold"] = -2
        assert numbers(model.threshold_) == pytest.approx(numbers(released["threshold"]))
    for weights, columns in released["predictions"].items():
        found = model.predict(IMAGE, weights=weights, **options)
        for name, expected in columns.items():
            column = getattr(found, name)[:3]
            if name in TOLERANCES:
                np.testing.assert_allclose(
                    np.ravel(column), np.ravel(expected), atol=TOLERANCES[name], err_msg=name
                )
            else:
                assert list(column) == expected


def numbers(threshold):
    return np.ravel(list(threshold.values()) if isinstance(threshold, dict) else threshold)


@stored("datasets.toml")
def test_a_toml_file_names_the_same_datasets(path):
    assert STORE["read_toml"](path) == read_json(path.with_suffix(".json"))


@stored("study")
def test_the_models_of_a_study_score_as_it_recorded(path):
    results = read_json(path / "results.json")
    keys = {model["trained_on"][0]: model["key"] for model in results["models"]}
    assert np.ptp([result["ap"] for result in results["results"]]) > 0.1
    for result in results["results"]:
        model = db.load_model(path / f"work/model-{keys[result['trained_on'][0]]}.npz")
        assert model.score(HERE / "datasets" / result["dataset"]) == pytest.approx(result["ap"])


@stored("*/results.json")
def test_a_study_in_an_old_folder_trains_again_and_keeps_what_was_there(path, tmp_path, caplog):
    def study(out):
        if released["task"] == "classify":
            files = sorted(HERE.glob("datasets/*.npz"))
            return db.study("seen", files, "car", out=out, n_jobs=1)
        return db.study("cross", FOLDERS, "car", out=out, **STORE["QUICK"])

    released = read_json(path)
    out = shutil.copytree(path.parent, tmp_path / "out")
    now = study(out).to_dict()
    assert now == study(None).to_dict()
    assert caplog.text.count("trained differently") == 1
    assert_has_every_field(now, released)
    for key in ("models", "results", "datasets"):
        assert now[key][0].keys() >= released[key][0].keys()
    for file in path.parent.rglob("*.*"):
        folder = out / "work" if file.parent.name == "work" else out / "earlier" / released["kind"]
        assert (folder / file.name).read_bytes() == file.read_bytes()


@stored("audit.json")
@pytest.mark.usefixtures("no_network")
def test_an_audit_replaces_its_json_with_one_that_has_every_field(path, tmp_path):
    copy = Path(shutil.copy(path, tmp_path))
    os.utime(copy, ns=(0, 0))
    db.audit(FOLDERS, "car", out=tmp_path / "audit.html", n_jobs=1)
    assert copy.stat().st_mtime_ns > 0
    assert_same_report(read_json(copy), read_json(path))


@stored("check.json")
def test_a_check_has_every_field(path):
    assert_same_report(db.check(FOLDERS, n_jobs=1).to_dict(), read_json(path))


@stored("fixes.csv")
def test_fixes_give_the_same_labels_and_manifest(path, tmp_path):
    assert {row["action"] for row in read_csv(path)} == {"add", "change", "remove", "drop"}
    db.merge(FOLDERS[1:], out=tmp_path / "merged", to="coco", fixes=path)
    fixed = db.load_dataset(tmp_path / "merged")
    for sample, (labels, boxes) in zip(fixed, read_json(path.with_name("fixed.json")), strict=True):
        assert list(sample.labels) == labels
        np.testing.assert_allclose(sample.boxes, np.reshape(boxes, (-1, 4)), atol=0.01)
    rows = read_csv(tmp_path / "merged/manifest.csv")
    for now, released in zip(rows, read_csv(path.with_name("manifest.csv")), strict=True):
        assert Path(now["path"]).samefile(path.parent / released.pop("path"))
        if now["split"] == "val":  # The dataset has none, so it is taken from train.
            now |= {"split": "train", "reason": now["reason"].partition("; ")[2]}
        assert bool(now["reason"]) == bool(released.pop("reason"))
        assert now.items() >= released.items()
