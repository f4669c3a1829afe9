"""No command replaces the user's file or an edited output, and a full disk leaves the old file."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import dpmbias as db
from dpmbias.data._synthetic import write_synthetic

MARKED = "dpmbias-demo/datasets/marked"
FENCED = "dpmbias-demo/datasets/fenced"
PHOTO = f"{MARKED}/JPEGImages/test_0000.jpg"
STUDY = "study cross a.npz b.npz -o out"
QUICK = [  # a command, and a file that it writes
    ("train a.npz -o out/m.npz", "out/m.npz"),
    (f"predict car.npz {PHOTO} --draw out", "out/test_0000.jpg"),
    (f"predict car.npz {PHOTO} --heatmap", "test_0000_heatmap.jpg"),
    (f"predict car.npz {PHOTO} --coco-results out/r.json", "out/r.json"),
    (f"predict car.npz {PHOTO} --voc-results out", "out/comp3_det_test_car.txt"),
    ("plot car.npz -o out/w.pdf", "out/w.pdf"),
    (f"inspect {MARKED}@test_0000* --sheet out/s.png", "out/s.png"),
    ("adapt a.npz b.npz --method sa --components 2 --C 1 -o out/p.csv", "out/p.csv"),
    (f"check {MARKED}@test --fixes out/f.csv", "out/f.csv"),
]
SLOW = [
    (f"audit {MARKED} {FENCED}", "report.html"),
    (f"audit {MARKED} {FENCED}", "report.json"),
    (f"audit {MARKED} {FENCED} --csv out", "out/classes.csv"),
    (f"audit {MARKED} {FENCED} --csv out", "out/cost-2.csv"),
    (f"audit {MARKED} {FENCED} --fixes f.csv", "f.csv"),
    *((STUDY, f"out/{name}") for name in ("results.json", "results.md", "drop.csv", "ap.pdf")),
    ("study adapt a.npz b.npz -o out", "out/runs.csv"),
    (f"convert {MARKED} --to yolo -o out", "out/data.yaml"),
    (f"merge {MARKED} {FENCED} --to coco -o out", "out/README.md"),
]


@pytest.fixture(autouse=True)
def _inputs(beside_the_demo, quick_model):
    shutil.copy(quick_model, "car.npz")
    for seed, name in enumerate("abc"):
        y = np.arange(30) % 2
        np.savez(name, X=np.random.default_rng(seed).normal(size=(30, 4)) + y[:, None], y=y)


def files():
    """The content of every file here, but for the linked datasets."""
    paths = (path for path in Path().rglob("*") if path.parts[0] != "dpmbias-demo")
    return {path: path.read_bytes() for path in paths if path.is_file()}


@pytest.fixture
def assert_refused(cli, monkeypatch):
    def check(command, name):
        before = files()
        with monkeypatch.context() as patch:
            for owner in (db.Detector, db.Classifier):
                patch.setattr(owner, "fit", lambda *_, **__: pytest.fail("it trained"))
            patch.setattr(db.Detector, "predict_many", lambda *_, **__: pytest.fail("it detected"))
            result = cli(*command.split(), code=2)
        assert Path(name).name in result.stderr
        assert result.stdout == ""
        assert files() == before

    return check


@pytest.mark.parametrize(("command", "name"), QUICK + SLOW)
def test_the_users_file_is_refused_before_the_work(assert_refused, command, name):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("mine")
    assert_refused(command, name)


@pytest.mark.parametrize(("command", "name"), QUICK)
def test_an_output_is_replaced_unless_it_is_edited_or_the_disk_is_full(
    cli, assert_refused, full_disk, command, name
):
    cli(*command.split())
    first = Path(name).stat().st_ino
    cli(*command.split())
    assert Path(name).stat().st_ino != first
    before = files()
    with full_disk(Path(name).stat().st_size // 2):
        assert f"{name}: can't be written" in cli(*command.split(), code=2).stderr
    assert files() == before
    with open(name, "ab") as file:
        file.write(b"\n")
    assert_refused(command, name)


def test_one_command_does_not_replace_the_output_of_another(cli, assert_refused):
    cli("train", "a.npz", "-o", "m.npz")
    assert_refused(f"predict car.npz {PHOTO} --coco-results m.npz", "m.npz")


@pytest.mark.parametrize("target", ["coco", "voc", "yolo"])
def test_a_dataset_is_not_left_half_written_on_a_full_disk(cli, full_disk, target):
    cli("convert", MARKED, "--to", target, "-o", "first")  # so that the cache needs no room
    before = files()
    with full_disk(500):
        result = cli("convert", MARKED, "--to", target, "-o", "out", code=2)
    assert "out: can't be written" in result.stderr
    assert files() == before


def test_an_image_that_is_encoded_anew_is_not_cut_short_in_silence(full_disk):
    noise = np.random.default_rng(0).integers(0, 255, (80, 80, 3), np.uint8)
    dataset = db.Dataset.from_arrays([noise], [[[1, 1, 30, 30]]], [["car"]])
    with full_disk(5000), pytest.raises(db.InputError, match="out: can't be written"):
        db.data.write_dataset(dataset, "out", format="voc")


@pytest.mark.parametrize("options", [["--draw", "photos/drawn"], ["--draw", ".", "--heatmap"]])
def test_drawings_among_the_images_are_not_taken_for_images(cli, options):
    Path("photos").mkdir()
    shutil.copy(PHOTO, "photos")
    first = cli("predict", "car.npz", "photos", *options).stdout, files()
    assert (cli("predict", "car.npz", "photos", *options).stdout, files()) == first


def test_a_study_keeps_its_results_on_a_full_disk_and_moves_edited_ones(cli, full_disk):
    def run(**options):
        return db.study("cross", ["a.npz", "b.npz"], n_jobs=1, **options)

    result, other = run(out="out"), run(seed=1)
    before = files()
    result.save("out")
    with full_disk(500), pytest.raises(db.InputError, match="can't be written"):
        other.save("out")
    assert files() == before
    Path("out/results.tex").write_text("my caption")
    run(out="out")
    assert Path("out/earlier/cross/results.tex").read_text() == "my caption"
    assert before.items() <= files().items()


@pytest.mark.parametrize("kind", ["seen", "unseen", "cross", "name", "adapt"])
def test_every_table_of_a_study_is_foreseen(kind):
    options = {"methods": ["sa"]} if kind == "adapt" else {"tune": False}
    for name in db.study(kind, ["a.npz", "b.npz", "c.npz"], n_jobs=1, **options).tables:
        Path(f"{name}.csv").write_text("mine")
        with pytest.raises(db.InputError, match=f"{name}.csv"):
            db.study(kind, ["missing", "datasets"], out=".")
        Path(f"{name}.csv").unlink()


def test_a_study_leaves_files_that_are_not_in_its_way():
    Path("labels.csv").write_text("mine")
    db.study("cross", ["a.npz", "b.npz"], out=".", n_jobs=1)
    assert Path("labels.csv").read_text() == "mine"


@pytest.mark.parametrize(
    "name",
    [
        "report.html",
        "report.json",
        "templates.png",
        "detections/marked-1-boxes.png",
        "datasets/fenced/Annotations/train_0000.xml",
        "datasets/fenced/ImageSets/Main/test.txt",
    ],
)
def test_the_demo_keeps_what_was_edited_in_its_folder(assert_refused, name):
    write_synthetic("out/datasets", train=1, test=1)
    Path("out/detections").mkdir()
    Path("out", name).write_text("mine")
    assert_refused("demo -o out", name)


def test_clearing_the_cache_leaves_other_files_within_it(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("DPMBIAS_CACHE", str(tmp_path))
    Path("features-v1/x").mkdir(parents=True)
    for name in ("a.f32", "notes.txt"):
        Path("features-v1/x", name).write_text("1234")
    cli("cache", "--clear")
    assert [path.name for path in Path("features-v1/x").iterdir()] == ["notes.txt"]
