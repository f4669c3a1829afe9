import json
import signal
import subprocess
import sys

import pytest
from PIL import Image

from dpmbias.data._synthetic import write_synthetic


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return write_synthetic(tmp_path_factory.mktemp("data"), train=8, test=4)


def test_a_study_prints_json_and_writes_tables_and_figures(cli, folders, tmp_path):
    options = ["--class", "car", "--rounds", 1, "--components", 1, "--seed", 7, "-j", 1]
    printed = cli("study", "cross", *folders, *options, "-o", tmp_path, "--json").stdout
    result = json.loads(printed)
    assert result == json.loads((tmp_path / "results.json").read_text())
    assert (result["seed"], result["settings"]["components"]) == (7, 1)
    assert result["versions"]["dpmbias"]
    assert len(result["results"]) == 9
    assert {"dataset", "split", "class", "weights", "metric", "ap"} < set(result["results"][0])
    tables = {"results.md", "results.tex", "ap.csv", "drop.csv"}
    assert tables < {path.name for path in tmp_path.iterdir()}
    assert Image.open(tmp_path / "ap.png").width > 400


def test_classification_needs_no_class_and_no_folder(cli, folders):
    options = ["--task", "classify", "--features", "sift:step=16,sizes=16,words=8"]
    options += ["--seeds", 2, "--max-images", 6]
    printed = cli("study", "name", *folders, *options, "--compare", "colour").stdout
    assert "Only a sample of the images of" in printed
    assert "means over 2 seeds" in printed
    assert "bias[tilted]" in printed
    assert "A classifier on colour names" in printed
    assert "misnames" not in printed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["seen", "--class", "car", "--features", "sift"], "features must be hog"),
        (["seen"], "name the class"),
        (["cross", "--class", "car", "--no-tune"], "No such option"),
        (["name", "--class", "car", "--compare", "edges"], "features must be"),
        (["seen", "--class", "car", "--tuning", "sources", "--no-tune"], "or --no-tune, not both"),
        (["sideways"], "No such command"),
    ],
)
def test_bad_input_exits_with_2(cli, folders, arguments, message):
    assert message in cli("study", *arguments, *folders, code=2).stderr


def test_a_killed_study_resumes(cli, folders, tmp_path):
    arguments = ["study", "unseen", *map(str, folders), "--class", "car", "--no-tune", "--json"]
    arguments += ["--task", "detect", "--rounds", "1", "-j", "1"]
    command = [sys.executable, "-m", "dpmbias", *arguments, "-o", str(tmp_path)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert any(line.startswith("trained 6 of 12") for line in process.stderr)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    finished = {path: path.stat().st_mtime_ns for path in tmp_path.glob("work/model-*")}
    resumed = cli(*arguments, "-o", tmp_path)
    assert f"{len(finished)} of 12 models are already trained" in resumed.stderr
    assert finished == {path: path.stat().st_mtime_ns for path in finished}
    assert resumed.stdout == cli(*arguments).stdout
