"""One run of the demo, and its report in a browser."""

import json
import runpy
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import dpmbias as db
from dpmbias.data._synthetic import PLANTED, draw_scene, draw_street
from dpmbias.features import mirror_hog
from dpmbias.metrics import iou
from dpmbias.report._demo import OUTPUTS


@pytest.fixture(scope="module")
def demo(cli, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("demo"))
        return Path("dpmbias-demo").resolve(), cli("demo", "-j", 1).stdout


@pytest.fixture(scope="module")
def model(demo):
    return db.load_model(demo[0] / "car.npz")


def test_it_writes_what_it_lists(demo):
    folder, printed = demo
    assert sorted(path.name for path in folder.iterdir()) == sorted(
        [*OUTPUTS, "report.json", "merged"]
    )
    assert all(name in printed for name in OUTPUTS)
    assert len(list((folder / "detections").glob("*.png"))) == 12


def test_each_bias_helps_at_home_and_hurts_abroad(demo):
    lines = demo[1].partition("The audit says")[0].splitlines()
    rows = [line.split() for line in lines if line.startswith(("world", *PLANTED))]
    world, *own = np.array([row[1:] for row in rows], float)
    at_home = np.eye(3, dtype=bool)
    assert world.min() > 0.6
    assert (np.array(own)[at_home] >= world).all()
    assert (np.array(own) < world - 0.05)[~at_home].all()


def car_features(bias, seed, template):
    """The HOG of a fresh car at the template's size, facing as the template prefers."""
    image, boxes = draw_scene(bias, [99, seed])
    rows, columns = template.shape[:2]
    cell = np.tile((boxes[0, 2:] - boxes[0, :2]) / (columns, rows), 2)
    window = Image.fromarray(image).crop(tuple(boxes[0] + cell * (-1, -1, 1, 1)))
    features = db.hog(np.asarray(window.resize((8 * columns + 16, 8 * rows + 16))))
    return max(features, mirror_hog(features), key=lambda side: np.vdot(side, template))


def test_each_delta_answers_to_its_own_planted_bias(model):
    (world,) = model.templates(model.weights_.world)
    deltas = [model.templates(model.weights_.biases[name])[0] for name in PLANTED]
    cars = {
        bias: np.mean([car_features(bias, seed, world) for seed in range(8)], axis=0)
        for bias in (None, *PLANTED.values())
    }
    response = [[np.vdot(d, cars[bias] - cars[None]) for bias in PLANTED.values()] for d in deltas]
    np.testing.assert_array_equal(np.array(response) > 0.1, np.eye(3, dtype=bool))


def test_the_mark_and_the_fence_show_where_they_were_planted(model):
    marked, fenced = (model.templates(model.weights_.biases[n])[0] for n in ("marked", "fenced"))
    diagonals = marked[..., [20, 21, 24, 25]].sum(axis=2)
    down, across = (
        np.array(np.unravel_index(diagonals.argmax(), diagonals.shape)) + 0.5
    ) / diagonals.shape
    assert 0.4 < down < 0.85
    assert 0.35 < across < 0.65
    vertical = 0
    assert fenced[..., 18:27].sum(axis=(0, 1)).argmax() == vertical


def test_the_audit_finds_the_biases_and_invents_no_faults(demo):
    report = json.loads((demo[0] / "report.json").read_text())
    level = {finding["kind"]: finding["level"] for finding in report["findings"]}
    assert level["naming"] == level["cost"] == "warning"
    clean = ("control", "duplicates", "repairs")
    assert {level[kind] for kind in clean} == {"fine"}
    faults = [f for f in report["findings"] if f["kind"] in ("label coverage", "loose boxes")]
    assert [(f["datasets"], f["value"]) for f in faults if f["level"] == "warning"] == [
        (["street"], 0)
    ]
    assert report["headline"] == "street shows “car”, but never labels it."
    cues = {row["shown"]: row["accuracy"]["value"] for row in report["tables"]["cues"]["rows"]}
    assert cues["object only: shape"] > 0.9 > 0.5 > cues["boxes only"]


@pytest.mark.parametrize("width", [1280, 360])
def test_the_page_shows_the_findings_of_the_json(demo, open_page, width):
    page = open_page(demo[0] / "report.html", width)
    report = json.loads((demo[0] / "report.json").read_text())
    *findings, advice = report["findings"]
    shown = page.locator(".advice :is(p, pre)").all_inner_texts()
    assert shown == [advice["text"], report["recommendation"]["command"]]
    assert page.inner_text(".coverage td.warning").strip() == "never"
    assert page.inner_text("h1") == report["headline"]
    for selector, expected in (
        (".findings p", findings),
        (".summary p", [finding for finding in findings if finding["summary"]]),
    ):
        shown = page.locator(selector).all_inner_texts()
        assert sorted(shown) == sorted(f"{finding['text']} Evidence" for finding in expected)


def labels_in(folder):
    return {path.name: path.read_text() for path in (folder / "labels").rglob("*.txt")}


def test_the_recommended_command_writes_the_demos_merged_set(demo, cli, tmp_path, monkeypatch):
    advice = json.loads((demo[0] / "report.json").read_text())["recommendation"]
    assert (advice["way"], advice["keep"]) == ("undone", [*PLANTED, "street"])
    monkeypatch.chdir(demo[0].parent)
    run = cli(*shlex.split(advice["command"])[1:-1], tmp_path / "merged", "--link")
    assert "training a teacher" not in run.stderr
    assert labels_in(tmp_path / "merged") == labels_in(demo[0] / "merged")


def test_the_merged_set_has_the_cars_that_street_lacks(demo):
    merged = db.load_dataset(demo[0] / "merged")
    street = [sample for sample in merged if sample.path.name.startswith("street_train")]
    overlaps = []
    for sample in street:
        *_, car = draw_street((0, len(PLANTED), int(sample.path.stem[-4:])))
        overlaps += iou(sample.objects("car")[0], car)[:, 0].tolist()
    assert len(overlaps) >= 0.8 * len(street) > 0
    assert min(overlaps) > 0.5


def test_completing_beats_a_plain_merge(demo):
    (row,) = json.loads((demo[0] / "report.json").read_text())["tables"]["ways-to-merge"]["rows"]
    assert row["undone"]["value"] > row["plain merge"]["value"] + 0.05
    assert "street" not in row["tested on"]


def test_the_keyboard_reaches_the_evidence(demo, open_page):
    page = open_page(demo[0] / "report.html", 360)
    for key in ("Tab", "Enter", "Tab", "Enter"):
        page.keyboard.press(key)
    assert page.evaluate("document.activeElement.id") == "label-coverage"
    page.keyboard.press("Tab")
    assert page.evaluate("getComputedStyle(document.activeElement).outlineStyle") == "solid"
    scrolling = (
        "[...document.querySelectorAll('main *')].filter(e => e.scrollWidth > e.clientWidth + 1"
    )
    scrolling += " && getComputedStyle(e).overflowX == 'auto').map(e => e.tabIndex)"
    assert set(page.evaluate(scrolling)) == {0}


def test_the_figure_script_draws_the_same_templates(demo, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["", str(demo[0] / "car.npz"), str(tmp_path / "t.png")])
    runpy.run_path(str(Path(__file__).parents[2] / "figures/templates.py"), run_name="__main__")
    assert (tmp_path / "t.png").read_bytes() == (demo[0] / "templates.png").read_bytes()


def test_it_leaves_other_files_alone(cli, tmp_path):
    (tmp_path / "car.npz").write_text("mine")
    assert "car.npz: is in the demo's way" in cli("demo", "-o", tmp_path, code=2).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
