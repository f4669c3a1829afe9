import json
import re
import shutil

import numpy as np
import pytest
from PIL import Image

import dpmbias as db
from dpmbias.cli._datasets import DatasetReader

CHEAP = ["--features", "sift:step=12,sizes=16,max_side=100,words=32", "--jobs", 1]


@pytest.fixture(scope="module")
def model(cli, data, tmp_path_factory):
    path = tmp_path_factory.mktemp("classify") / "office.npz"
    domains = [data / "office_caltech" / name for name in ("dslr", "webcam@*[02468].jpg")]
    cli("train", *domains, "--task", "classify", "-o", path, *CHEAP)
    return path


def test_class_folders_train_every_class(cli, data, model):
    unseen = data / "office_caltech/webcam@*[13].jpg"
    results = json.loads(cli("evaluate", model, unseen, "--json").stdout)["results"]
    assert len({result["class"] for result in results}) == 10
    assert results[0]["accuracy"] > 0.4


def test_predict_gives_a_score_for_each_class_and_no_box(cli, data, model, tmp_path, monkeypatch):
    monkeypatch.setenv("DPMBIAS_CACHE", str(tmp_path))
    image = min((data / "office_caltech/dslr/mug").glob("*.jpg"))
    found = json.loads(cli("predict", model, image, "--json", "--no-cache").stdout)["predictions"]
    assert [set(record) for record in found] == [{"image", "class", "score"}] * 10
    assert found[0]["class"] == "mug"
    assert not list(tmp_path.iterdir())


def test_plot_draws_the_chosen_classes(cli, model, tmp_path):
    cli("plot", model, "-o", tmp_path / "mug.png", "--class", "mug")
    with Image.open(tmp_path / "mug.png") as figure:
        assert figure.width > 2 * figure.height


def test_files_of_features_are_datasets(cli, data, tmp_path):
    dslr, webcam = (
        data / f"office_caltech_surf/{name}_SURF_L10.mat" for name in ("dslr", "webcam")
    )
    cli("train", webcam, "-o", tmp_path / "surf.npz")
    results = json.loads(cli("evaluate", tmp_path / "surf.npz", dslr, "--json").stdout)["results"]
    assert results[0]["accuracy"] > 0.5


def test_an_option_may_name_a_dataset_beside_a_file_of_features(data):
    reader = DatasetReader({}, background=("webcam",))
    specs = [data / "office_caltech_surf/dslr_SURF_L10.mat", data / "office_caltech/dslr"]
    datasets = reader.load(map(str, [*specs, data / "office_caltech/webcam"]), features=True)
    assert [dataset.background for dataset in datasets] == [False, False, True]


def test_predict_reports_skipped_files_in_order(cli, data, model, tmp_path):
    shutil.copy(min((data / "office_caltech/dslr/mug").glob("*.jpg")), tmp_path / "good.jpg")
    names = [f"bad{number}.jpg" for number in range(8)]
    for name in names:
        (tmp_path / name).write_text("no image")
    assert re.findall(r"bad\d\.jpg", cli("predict", model, tmp_path, "--no-cache").stderr) == names


def test_a_column_of_datasets_makes_several_for_every_command(cli, tmp_path):
    y, file, model = np.arange(30) % 2, tmp_path / "all.npz", tmp_path / "model.npz"
    X = np.eye(2)[y] + np.random.default_rng(0).normal(0, 0.1, (30, 2))
    np.savez(file, features=X, labels=y, datasets=np.repeat(["a", "b", "c"], 10))
    cli("train", file, "-o", model)
    assert db.load_model(model).datasets_ == db.Classifier().fit(file).datasets_ == ["a", "b", "c"]
    results = json.loads(cli("evaluate", model, file, "--class", "1", "--json").stdout)["results"]
    assert [(r["dataset"], r["images"]) for r in results] == [("a", 10), ("b", 10), ("c", 10)]
    for kind in (["cross"], ["adapt", "--method", "svm"]):
        recorded = json.loads(cli("study", *kind, file, "--json").stdout)["datasets"]
        assert [dataset["name"] for dataset in recorded] == ["a", "b", "c"]
    assert {result.images for result in db.load_model(model).evaluate(file)} == {30}
