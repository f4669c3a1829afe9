import json
import re
import shutil

import pytest
from PIL import Image

from dpmbias.cli._datasets import Reader
from dpmbias.cli._models import open_datasets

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
    reader = Reader({}, background=("webcam",))
    specs = [data / "office_caltech_surf/dslr_SURF_L10.mat", data / "office_caltech/dslr"]
    datasets = open_datasets(reader, map(str, [*specs, data / "office_caltech/webcam"]))
    assert [dataset.background for dataset in datasets] == [False, False, True]


def test_predict_reports_skipped_files_in_order(cli, data, model, tmp_path):
    shutil.copy(min((data / "office_caltech/dslr/mug").glob("*.jpg")), tmp_path / "good.jpg")
    names = [f"bad{number}.jpg" for number in range(8)]
    for name in names:
        (tmp_path / name).write_text("no image")
    assert re.findall(r"bad\d\.jpg", cli("predict", model, tmp_path, "--no-cache").stderr) == names
