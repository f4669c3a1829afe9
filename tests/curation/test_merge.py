import csv
import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

import dpmbias as db
from dpmbias.data import write_dataset

LEAKS = "duplicates across splits", "duplicates across datasets"

# Only one of the `sources` labels dogs, and the others show none.
merge_dogs_too = partial(db.merge, unlabelled="background")


def manifest_of(folder):
    with open(folder / "manifest.csv", newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def files_of(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.fixture(scope="module")
def sources(dataset_of, tmp_path_factory):
    """All three name their files alike. `rich` has pictures 0 and 6 of `poor`, and 10 twice."""
    root = tmp_path_factory.mktemp("sources")
    splits = {"train": range(5), "test": [5, 6]}
    datasets = {
        "poor": (dataset_of("", range(7), ["auto"], splits), "coco"),
        "rich": (
            dataset_of("", [0, 6, 10, 11, 12, 10, 13], ["car", "=dog", "car"], splits),
            "yolo",
        ),
        "whole": (dataset_of("", range(20, 40), ["Car"]), "coco"),
    }
    for name, (dataset, format) in datasets.items():
        write_dataset(dataset, root / name, format=format)
    (root / "whole/images/broken.png").write_bytes(b"no picture")
    return [root / name for name in datasets]


@pytest.mark.parametrize("format", ["yolo", "coco", "voc"])
def test_every_image_is_accounted_for_and_no_leak_is_left(cli, sources, tmp_path, format, grid):
    before, out = files_of(sources[0].parent), tmp_path / "out"
    classes = "--class", "=dog", "--class", "car,auto", "--unlabelled", "background"
    cli("merge", *sources, *classes, "--to", format, "-o", out)
    assert files_of(sources[0].parent) == before
    rows = {(r["dataset"], r["path"].rpartition("/")[2][:-4]): r for r in manifest_of(out)}
    assert len(rows) == 7 + 7 + 21
    dropped = {key for key, row in rows.items() if row["status"] == "dropped"}
    assert dropped == {("poor", "0"), ("poor", "6"), ("rich", "2"), ("whole", "broken")}
    assert [rows["rich", name]["split"] for name in "015"] == ["train", "test", "test"]
    seeded = [row["split"] for key, row in rows.items() if key[0] == "whole"]
    assert [seeded.count(split) for split in ("train", "val", "test")] == [14, 4, 2]

    merged = db.load_dataset(out)
    assert not merged.warnings
    assert merged.classes == {"car": 5 + 12 + 20, "=dog": 6}
    kept = {row["output"]: row for row in rows.values() if row["status"] == "kept"}
    for split in ("train", "val", "test"):
        for sample in merged.select(split):
            row = kept.pop(sample.name)
            assert row["split"] == split
            assert sample.path.name.startswith(row["dataset"])
            np.testing.assert_allclose(sample.boxes, grid[: int(row["boxes"])], atol=1e-4)
            assert abs(sample.read() - np.asarray(Image.open(row["path"]), int)).mean() < 3
    assert not kept
    assert not db.check(merged).fails(*LEAKS, "duplicates")


def test_class_ids_follow_the_options(sources, tmp_path):
    for name, classes, expected in (
        ("joined", ["car,auto", "=dog"], ["car", "=dog"]),
        ("apart", ["=dog", "auto", "car"], ["=dog", "auto", "car"]),
    ):
        assert merge_dogs_too(sources, classes, out=tmp_path / name).classes == expected
        settings = yaml.safe_load((tmp_path / name / "data.yaml").read_text())
        assert settings["names"] == dict(enumerate(expected))
        rows = (tmp_path / name / "labels/train/rich_0.txt").read_text().splitlines()
        found = [expected[int(row.split()[0])] for row in rows]
        assert sorted(label for label in found if label != "auto") == ["=dog", "car", "car"]
    with pytest.raises(db.InputError, match=r"classes=\['=dog', 'auto,car'\]"):
        db.merge(sources, out=tmp_path / "all")


def test_pycocotools_scores_the_output_against_itself_as_perfect(sources, tmp_path):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    merge_dogs_too(sources, ["car,auto", "=dog"], out=tmp_path / "out", to="coco")
    truth = COCO(tmp_path / "out/annotations/instances_train.json")
    results = [
        {**item, "score": 1} for item in json.loads(json.dumps(truth.dataset["annotations"]))
    ]
    run = COCOeval(truth, truth.loadRes(results), "bbox")
    run.evaluate(), run.accumulate(), run.summarize()
    assert run.stats[0] == pytest.approx(1)


def test_prefer_overrules_the_better_labels(sources, tmp_path):
    rows = db.merge(sources, "car,auto", out=tmp_path / "out", prefer="poor").manifest.records()
    dropped = [row["dataset"] for row in rows if row["reason"].endswith("which is preferred")]
    assert dropped == ["rich", "rich"]


def test_the_seed_alone_decides_the_output_and_links_stand_for_copies(sources, tmp_path):
    runs = {"one": {}, "two": {"n_jobs": 2, "link": True}, "other": {"seed": 1}}
    for name, options in runs.items():
        db.merge(sources, "car,auto", out=tmp_path / name, **{"n_jobs": 1} | options)
    one, two, other = (files_of(tmp_path / name) for name in runs)
    readme = Path("README.md")
    assert one.pop(readme) == two.pop(readme).replace(b" --link", b"")
    assert one == two != {path: content for path, content in other.items() if path != readme}
    assert all(path.is_symlink() for path in (tmp_path / "two").rglob("*.png"))


def test_flipped_copies_stay_on_one_side_of_a_seeded_split_or_go_with_a_fix(picture, tmp_path):
    images = [picture(n)[:, ::step] for n in range(10) for step in (1, -1)]
    dataset = db.Dataset.from_arrays(images, [[5, 5, 50, 50]] * 20, "car")
    splits = [row["split"] for row in db.merge(dataset, out=tmp_path / "a").manifest.records()]
    assert splits[::2] == splits[1::2]
    assert splits.count("val") == 4
    db.check(dataset).save_fixes(tmp_path / "fixes.csv")
    rows = db.merge(dataset, out=tmp_path / "b", fixes=tmp_path / "fixes.csv").manifest.records()
    assert [row["status"] for row in rows] == ["kept", "dropped"] * 10


def test_ignored_boxes_keep_their_flags(picture, grid, tmp_path):
    labels, ignore = ["DontCare", "dog", "car", "car"], [True, False, True, False]
    dataset = db.Dataset.from_arrays([picture(0)], [grid[:4]], [labels], ignore=[ignore])
    db.merge(dataset, "car", out=tmp_path / "out", to="voc")
    (sample,) = db.load_dataset(tmp_path / "out")
    assert sample.labels == ("car", "car", "DontCare")
    assert sample.ignore.tolist() == [True, False, True]


FIXES = [
    ["action", "dataset", "image", "class", "x0", "y0", "x1", "y1"],
    ["add", "rich", "images/train/3.png", "'=dog", "100.5", "90", "130", "110"],
    ["remove", "rich", "images/train/4.png", *[""] * 5, "car", "3", "2", "27", "22"],
    ["drop", "poor", "images/1.png"],
]
FIXES[0] += [f"old_{name}" for name in FIXES[0][3:]]


@pytest.mark.parametrize(
    ("delimiter", "encoding"), [(",", "utf-8"), (";", "utf-8-sig"), ("\t", "utf-16")]
)
def test_fixes_are_read_as_a_spreadsheet_saves_them(sources, tmp_path, delimiter, encoding):
    text = "\r\n\r\n".join(delimiter.join(row) for row in FIXES)
    text = text.replace("100.5", "100,5") if delimiter == ";" else text
    (tmp_path / "fixes.csv").write_text(text, encoding)
    merge_dogs_too(
        sources, ["car,auto", "=dog"], out=tmp_path / "out", fixes=tmp_path / "fixes.csv"
    )
    merged = {sample.path.stem: sample for sample in db.load_dataset(tmp_path / "out")}
    np.testing.assert_allclose(merged["rich_3"].boxes[-1], [100.5, 90, 130, 110], atol=1e-4)
    assert merged["rich_3"].labels[-1] == "=dog"
    assert merged["rich_4"].labels == ("=dog", "car")
    assert "poor_1" not in merged
    assert "poor_2" in merged


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("add", "keep", "line 2: the action must be one of"),
        ("3.png", "9.png", "line 2: rich has no images named"),
        ("100.5", "wide", "line 2: 'wide' is not a finite number"),
        ("100.5,90,130", "400,90,430", "line 2: the box lies outside the image"),
        ("3,2,27", "13,2,37", "line 3: images/train/4.png has no such box"),
        ("action", "what", "is not a file of fixes"),
    ],
)
def test_a_bad_fix_is_refused_with_its_line(cli, sources, tmp_path, old, new, message):
    (tmp_path / "f.csv").write_text("\n".join(map(",".join, FIXES)).replace(old, new))
    options = "--to", "yolo", "-o", tmp_path / "out", "--fixes", tmp_path / "f.csv"
    assert message in cli("merge", *sources, *options, code=2).stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--prefer", "best"], "the datasets are named poor, rich, whole"),
        (["--class", "cra"], "Near matches"),
        (["--class", "car", "--class", "auto,car"], "given twice"),
        (["-o", "{source}/merged"], "is inside the dataset"),
        (["-o", "{source}"], "is not empty"),
    ],
)
def test_bad_options_are_refused(cli, sources, tmp_path, options, message):
    options = [option.format(source=sources[1]) for option in options]
    result = cli("merge", *sources, "--to", "yolo", "-o", tmp_path / "out", *options, code=2)
    assert message in result.stderr
    assert not list(tmp_path.iterdir())


def test_a_failure_while_writing_leaves_nothing(sources, tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("shutil.copyfile", fail)
    with pytest.raises(db.InputError, match="No space left"):
        db.merge(sources, "car,auto", out=tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_the_blood_sets_from_check_to_a_clean_merge(data, tmp_path, of_kind):
    bccd, _, txl = datasets = [
        db.load_dataset(data / "blood" / n) for n in ("bccd", "draaslan", "txl")
    ]
    result = db.check(datasets, n_jobs=1)
    assert result.findings[0].headline == "bccd largely overlaps txl."
    files = {sample.path.read_bytes(): sample for sample in txl}
    pairs = [(s, files[content]) for s in bccd if (content := s.path.read_bytes()) in files]
    cells = [sum(pair[side].labels.count("RBC") for pair in pairs) for side in (0, 1)]
    row = next(r for r in result.tables["shared-labels"].records() if r["class"] == "RBC")
    assert len(pairs) <= row["pictures"] <= len(pairs) + 5
    assert [row["boxes in first"], row["boxes in second"]] == pytest.approx(cells, rel=0.02)
    warned = [f.text for f in of_kind(result, "missing labels") if f.level == "warning"]
    assert ["RBC" in warned[0], any("WBC" in text for text in warned)] == [True, False]
    assert of_kind(result, "duplicates across splits")[0].value >= 15

    merged = db.merge(datasets, out=tmp_path / "out", unlabelled="background", link=True, n_jobs=1)
    kept = {row["path"] for row in merged.manifest.records() if row["status"] == "kept"}
    assert not kept & {str(sample.path) for sample, _ in pairs}
    assert not db.check(tmp_path / "out", n_jobs=1).fails(*LEAKS)
