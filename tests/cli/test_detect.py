import json
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import dpmbias as db
from dpmbias.data._synthetic import write_synthetic


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return write_synthetic(tmp_path_factory.mktemp("drawn"), train=12, test=4)


@pytest.fixture(scope="module")
def model(cli, folders):
    path = folders[0].parent / "car.npz"
    result = cli("train", *folders, "--class", "Car,auto", "--rounds", 3, "--C1", 0.002, "-o", path)
    assert result.stdout == ""
    assert "takes the split train" in result.stderr
    return path


@pytest.fixture
def photo(folders):
    return folders[0] / "JPEGImages" / "test_0000.jpg"


def test_evaluate_gives_the_librarys_numbers(cli, model, folders):
    arguments = ["--weights", "world", "--weights", "tilted", "--metric", "11-point", "--json"]
    results = json.loads(cli("evaluate", model, folders[0], *arguments).stdout)["results"]
    loaded = db.load_model(model)
    assert loaded.C1 == 0.002
    for result, weights in zip(results, ["world", "tilted"], strict=True):
        names = [result[key] for key in ("dataset", "split", "class", "weights", "metric")]
        assert names == ["tilted", "test", "Car", weights, "11-point"]
        assert result["ap"] == loaded.score(folders[0], weights=weights, metric="11-point") > 0.3
    assert "all-point" in cli("evaluate", model, folders[0]).stdout


def test_undefined_ap_is_null(cli, model, folders):
    result = cli("evaluate", model, f"{folders[0]}@test_0003*", "--json")
    assert json.loads(result.stdout)["results"][0]["ap"] is None


def test_predict_gives_the_librarys_boxes_and_draws_them(cli, model, photo, tmp_path):
    result = cli("predict", model, photo, "--json", "--draw", tmp_path / "out", "--heatmap")
    found = db.load_model(model).predict(photo)
    best = {
        "image": str(photo),
        "class": "Car",
        "box": list(found.boxes[0]),
        "score": found.scores[0],
        "probability": found.probabilities[0],
    }
    assert json.loads(result.stdout)["predictions"][0] == best
    for name in ("test_0000.jpg", "test_0000_heatmap.jpg"):
        change = abs(np.array(Image.open(tmp_path / "out" / name), int) - Image.open(photo))
        assert (change.max(axis=2) > 40).sum() > 200


def test_drawings_replace_neither_inputs_nor_each_other(cli, model, photo, tmp_path):
    for name in ("a/x.jpg", "b/x.jpg", "b/x_heatmap.jpg"):
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(photo, tmp_path / "in" / name)
    cli("predict", model, tmp_path / "in", "--draw", tmp_path / "out", "--heatmap")
    assert len(list((tmp_path / "out").rglob("*.jpg"))) == 6
    refused = cli("predict", model, tmp_path / "in", "--draw", tmp_path / "in", code=2)
    assert "one of the images" in refused.stderr
    assert (tmp_path / "in/a/x.jpg").read_bytes() == photo.read_bytes()


def test_a_broken_image_costs_the_others_nothing(cli, model, photo, tmp_path):
    shutil.copy(photo, tmp_path / "good.jpg")
    (tmp_path / "cut.jpg").write_bytes(photo.read_bytes()[:3000])
    for inputs, code in [([tmp_path], 0), ([tmp_path / "cut.jpg", tmp_path / "good.jpg"], 2)]:
        result = cli("predict", model, *inputs, code=code)
        assert "good.jpg" in result.stdout
        assert "cut.jpg" in result.stderr


def test_odd_file_names_stay_on_their_line(cli, model, photo, tmp_path):
    shutil.copy(photo, tmp_path / "two\nlines.jpg")
    assert "two\\nlines.jpg" in cli("predict", model, tmp_path).stdout


def test_result_files_agree_with_pycocotools(cli, model, folders, tmp_path):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    cli("convert", f"{folders[1]}@test", "--to", "coco", "-o", tmp_path / "coco")
    (truth,) = (tmp_path / "coco").rglob("*.json")
    files = ["--coco-results", tmp_path / "found.json", "--voc-results", tmp_path / "voc"]
    cli("predict", model, tmp_path / "coco", *files, "--coco-ids", truth)
    coco = COCO(truth)
    peer = COCOeval(coco, coco.loadRes(str(tmp_path / "found.json")), "bbox")
    peer.evaluate(), peer.accumulate(), peer.summarize()
    assert peer.stats[1] == pytest.approx(db.load_model(model).score(folders[1], metric="coco"))
    for source in (model, tmp_path / "found.json"):
        (ours,) = json.loads(cli("evaluate", source, tmp_path / "coco", "--json").stdout)["results"]
        assert [ours["ap50_95"], ours["ap75"]] == pytest.approx(peer.stats[[0, 2]])
    (lines,) = (file.read_text().splitlines() for file in (tmp_path / "voc").iterdir())
    assert len(lines) == len(json.loads((tmp_path / "found.json").read_text())) > 3


def test_plot(cli, model, tmp_path):
    cli("plot", model, "-o", tmp_path / "templates.png")
    assert np.array(Image.open(tmp_path / "templates.png")).std() > 30


def test_plot_for_a_column(cli, model, tmp_path):
    cli("plot", model, "-o", tmp_path / "narrow.png", "--width", "3.3", "--no-titles")
    with Image.open(tmp_path / "narrow.png") as figure:
        assert figure.width == 990


def test_bad_input_exits_2_before_any_work(cli, model, folders, photo, tmp_path):
    out, data = tmp_path / "new.npz", folders[0]
    for arguments, message in [
        (["train", data, "--class", "cars", "-o", out], "Near matches: car"),
        (["train", data, "-o", out], "--class"),
        (["train", data, data, "--class", "car", "-o", out], "two datasets"),
        (["train", data, "--class", "car", "-o", photo / "x.npz"], "not a folder"),
        (["train", data, "--class", "car", "-o", photo], "also an input"),
        (["train", data, "--class", "car", "--features", "sift", "-o", out], "--task classify"),
        (["train", tmp_path / "nowhere", "--class", "car", "-o", out], "nowhere"),
        (["evaluate", model, data, "--class", "dog"], "unknown class"),
        (["evaluate", photo, data], "not a dpmbias model"),
        (["predict", model, photo, "--weights", "kitti"], "no weights 'kitti'"),
        (["predict", model, tmp_path / "gone.jpg"], "gone.jpg"),
        (["plot", model, "-o", model], "also an input"),
    ]:
        assert message in cli(*arguments, code=2).stderr
    assert not list(tmp_path.iterdir())


def test_help_and_predict_import_nothing_heavy(model, photo, tmp_path):
    for arguments in (["--help"], ["predict", model, photo, "--draw", tmp_path, "--heatmap"]):
        line = [sys.executable, "-X", "importtime", "-m", "dpmbias", *arguments]
        log = subprocess.run(line, capture_output=True, text=True, check=True).stderr
        imported = {row.rpartition("|")[2].strip() for row in log.splitlines()}
        assert "click" in imported
        assert not imported & {"numba", "matplotlib", "sklearn", "scipy", "cv2", "skimage"}


def test_ctrl_c_stops_a_training_and_writes_nothing(folders, tmp_path):
    arguments = ["train", *folders, "--class", "car", "--rounds", "100", "-o", tmp_path / "x.npz"]
    with subprocess.Popen(
        [sys.executable, "-m", "dpmbias", *arguments],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        next(line for line in process.stderr if "fenced" in line and "reach" in line)
        process.send_signal(signal.SIGINT)
        assert process.stderr.read().strip().endswith("interrupted")
    assert process.returncode == 130
    assert not list(tmp_path.iterdir())
