"""Study folders and an audit's JSON that release 592c639 wrote, on the synthetic datasets."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import dpmbias as db
from dpmbias.data._synthetic import synthetic_datasets

STORED = Path(__file__).parent / "592c639"


def run_study(task, out):
    if task == "classify":
        files = [STORED / f"{name}.npz" for name in "ab"]
        return db.study("seen", files, "car", out=out, n_jobs=1)
    datasets = synthetic_datasets(train=6, test=3)[:2]
    return db.study("cross", datasets, "car", out=out, rounds=1, components=1, n_jobs=1)


def run_audit(out):
    return db.audit(synthetic_datasets(train=10, test=5)[:2], "car", out=out, n_jobs=1)


@pytest.mark.parametrize("task", ["detect", "classify"])
def test_a_study_in_an_old_folder_trains_again_and_says_so(task, tmp_path, caplog):
    out = shutil.copytree(STORED / task, tmp_path / task)
    work = {file: file.read_bytes() for file in (out / "work").iterdir()}
    assert run_study(task, out).to_dict() == run_study(task, None).to_dict()
    assert caplog.text.count("trained differently") == 1
    assert all(file.read_bytes() == content for file, content in work.items())
    (moved,) = out.glob("earlier/*/results.json")
    assert moved.read_bytes() == (STORED / task / "results.json").read_bytes()


def test_the_models_of_a_study_open_and_score_as_it_recorded():
    results = json.loads((STORED / "detect/results.json").read_text())
    datasets = {dataset.name: dataset for dataset in synthetic_datasets(train=6, test=3)}
    keys = {model["trained_on"][0]: model["key"] for model in results["models"]}
    assert np.ptp([result["ap"] for result in results["results"]]) > 0.1
    for result in results["results"]:
        model = db.load_model(STORED / f"detect/work/model-{keys[result['trained_on'][0]]}.npz")
        assert model.score(datasets[result["dataset"]]) == pytest.approx(result["ap"])


def test_an_audit_replaces_its_json_with_one_that_has_every_released_field(tmp_path):
    path = Path(shutil.copy(STORED / "audit.json", tmp_path))
    released = json.loads(path.read_text())
    run_audit(tmp_path / "audit.html")
    now = json.loads(path.read_text())
    assert now["format_version"] == released["format_version"] == 1
    assert now.keys() >= released.keys()
    assert all(finding.keys() >= released["findings"][0].keys() for finding in now["findings"])
    for name, table in released["tables"].items():
        assert set(now["tables"][name]["columns"]) >= set(table["columns"]), name
    for key in ("task", "datasets", "images", "classes", "metric", "seed"):
        assert now[key] == released[key]
