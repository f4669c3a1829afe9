"""What a file of predictions leaves open: the labels settle it, or reading stops.

The images are synthetic, and each has its own boxes. Unless a test says otherwise, the model is
perfect, so the right AP is 1.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import dpmbias as db

WIDTH, HEIGHT = 320, 240
CLASSES = ["van", "bus", "bike"]
PERFECT = dict.fromkeys(CLASSES, 1)


def box(image, slot):
    """x, y, width, height. The slots of one image don't overlap."""
    x, y = np.random.default_rng([image, slot]).integers(5, (60, 190)).tolist()
    return [105 * slot + x, y, 40, 44]


def write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def write_coco(folder, images, classes=CLASSES):
    """`images` has each file's stem and the seed of its boxes. Ids count from 1."""
    Path(folder).mkdir(parents=True)
    for stem, seed in images.items():
        noise = np.random.default_rng(seed).integers(0, 255, (12, 16, 3), np.uint8)
        Image.fromarray(noise).resize((WIDTH, HEIGHT)).save(f"{folder}/{stem}.jpg")
    document = {
        "images": [{"id": i, "file_name": f"{stem}.jpg"} for i, stem in enumerate(images, 1)],
        "annotations": results(dict(enumerate(images.values(), 1)), range(1, len(classes) + 1)),
        "categories": [{"id": i, "name": name} for i, name in enumerate(classes, 1)],
    }
    write(f"{folder}/_annotations.coco.json", document)


def results(images, numbers=(1, 2, 3)):
    """COCO results, from each image's id and the seed of its boxes."""
    return [
        {"image_id": key, "category_id": number, "bbox": box(seed, slot), "score": 0.9}
        for key, seed in images.items()
        for slot, number in enumerate(numbers)
        if number is not None
    ]


def as_yolo(source, folder):
    db.data.write_dataset(db.load_dataset(source), folder, format="yolo")


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def evaluate(cli):
    """Each class's AP. The rows and the messages of the last run are attributes."""

    def run(*arguments):
        done = cli("evaluate", *arguments, "--json")
        run.rows, run.said = json.loads(done.stdout)["results"], done.stderr
        return {row["class"]: round(row["ap"], 3) for row in run.rows}

    return run


@pytest.fixture
def refusal(cli):
    return lambda *arguments: cli("evaluate", *arguments, code=2).stderr


@pytest.fixture
def plain():
    """A dataset "set" whose ids are its seeds."""
    write_coco("set/val", {f"road_{n}": n for n in range(1, 13)})
    return {n: n for n in range(1, 13)}


@pytest.fixture
def numbered():
    """A dataset whose ids 1, 2, 3 ... are the files 1, 10, 11 ..., and both kinds of key."""
    stems = sorted(range(1, 13), key=str)
    write_coco("set/val", {stem: stem for stem in stems})
    return {"ids": dict(enumerate(stems, 1)), "names": {stem: stem for stem in stems}}


@pytest.mark.parametrize(("right", "wrong"), [("ids", "names"), ("names", "ids")])
def test_ids_or_stems(evaluate, refusal, numbered, right, wrong):
    write("r.json", results(numbered[right]))
    assert evaluate("r.json", "set") == PERFECT
    assert "fits the labels best" in evaluate.said
    assert evaluate(f"r.json@{right}", "set") == PERFECT
    assert "the labels refute" in refusal(f"r.json@{wrong}", "set")


def test_stems_win_though_an_image_is_gone(evaluate, numbered):
    write("r.json", results(numbered["names"] | {13: 13})[3:])
    assert evaluate("r.json", "set") == dict.fromkeys(CLASSES, round(11 / 12, 3))


def test_ids_of_a_copy_in_coco_format(evaluate, numbered):
    as_yolo("set", "yolo")
    assert evaluate(write("r.json", results(numbered["ids"])), "yolo") == PERFECT
    assert "by position" in evaluate.said


@pytest.mark.parametrize("seed", range(8))
def test_random_boxes_settle_nothing(evaluate, refusal, numbered, seed):
    # They are as large as the labels, lie where labels do, and are many.
    draws = [{key: 1000 * (seed + 1) + 20 * k + key for key in range(1, 13)} for k in range(20)]
    write("r.json", [item for draw in draws for item in results(draw)])
    said = refusal("r.json", "set")
    assert "r.json@ids" in said
    assert "r.json@names" in said
    assert max(evaluate("r.json@names", "set").values()) < 0.2
    assert "no better than chance" in evaluate.said


@pytest.fixture
def splits():
    """Each split of "set" counts its ids and its files from 1."""
    seeds = {"train": range(100, 120), "valid": range(200, 212), "test": range(300, 306)}
    images = {split: dict(enumerate(its, 1)) for split, its in seeds.items()}
    for split, its in images.items():
        write_coco(f"set/{split}", its)
    return images


@pytest.mark.parametrize("split", ["train", "valid", "test"])
def test_the_split_is_the_one_that_the_labels_support(evaluate, refusal, splits, split):
    write("r.json", results(splits[split]))
    assert evaluate("r.json", "set") == PERFECT
    assert {(row["split"], row["images"]) for row in evaluate.rows} == {(split, len(splits[split]))}
    assert ("not of the split test" in evaluate.said) == (split != "test")
    other = "test" if split == "valid" else "valid"
    assert f"only others like '{split}/" in refusal("r.json", f"set@{other}")


def test_a_split_that_nothing_shows_must_be_named(evaluate, refusal, splits):
    write("r.json", results({key: 900 + key for key in range(1, 7)}))
    assert "r.json@valid" in refusal("r.json", "set")
    for arguments in (("r.json@valid", "set"), ("r.json", "set@valid")):
        evaluate(*arguments)
        assert evaluate.rows[0]["split"] == "valid"


def test_a_stray_image_of_the_test_split_does_not_choose_it(evaluate):
    write_coco("set/val", {f"v{n}": n for n in range(8)})
    write_coco("set/test", {f"t{n}": 50 + n for n in range(8)})
    write("r.json", results({f"v{n}": n for n in range(8)} | {"t0": 50}))
    assert evaluate("r.json", "set") == PERFECT


def test_one_name_in_two_folders_of_a_split_is_refused(refusal):
    write_coco("set/day", {"a": 1})
    write_coco("set/night", {"a": 2})
    assert "day/a.jpg or night/a.jpg" in refusal(write("r.json", results({"a": 2})), "set")


def test_corners_in_place_of_a_size(evaluate, plain):
    items = results(plain)
    for item in items:
        x, y, width, height = item["bbox"]
        item["bbox"] = [x, y, x + width, y + height]
    assert evaluate(write("r.json", items), "set") == PERFECT
    assert "warning: r.json: read with images by COCO id, as left, top, right" in evaluate.said


def test_a_class_and_images_with_no_detection(evaluate, plain):
    write("r.json", results({key: key for key in range(1, 7)}, (1, 2, None)))
    assert evaluate("r.json", "set") == {"van": 0.5, "bus": 0.5, "bike": 0}
    assert "6 of 12 images of val have no prediction" in evaluate.said
    assert evaluate("r.json", "set", "--class", "bus") == {"bus": 0.5}


@pytest.mark.parametrize(
    ("numbers", "expected"),
    [
        ((0, 1, 2), PERFECT),
        ((None, 1, 2), {"van": 0, "bus": 1, "bike": 1}),  # These fit from 0 and from 1.
        ((1, 2, None), {"van": 1, "bus": 1, "bike": 0}),
        ((40, 7, 23), PERFECT),
        ((None, 0, None), {"van": 0, "bus": 1, "bike": 0}),
    ],
)
def test_class_numbers(evaluate, plain, numbers, expected):
    as_yolo("set", "yolo")
    write("r.json", results({f"road_{n}": n for n in plain}, numbers))
    assert evaluate("r.json", "set") == evaluate("r.json", "yolo") == expected


@pytest.mark.parametrize("numbers", [(16, 73, 57), (17, 74, 58), (18, 84, 63)])
def test_a_model_trained_on_coco_and_a_few_of_its_classes(evaluate, numbers):
    write_coco("set/val", {"a": 1, "b": 2}, ["dog", "book", "sofa"])
    write("r.json", results({"a": 1, "b": 2}, numbers))
    assert evaluate("r.json", "set") == {"dog": 1, "book": 1, "sofa": 1}


def test_numbers_that_nothing_shows_must_be_settled(evaluate, refusal, plain):
    as_yolo("set", "yolo")
    write("r.json", results({f"road_{n}": 900 + n for n in plain}, (1, 2)))
    said = refusal("r.json", "yolo")
    assert "r.json@from-0" in said
    assert "r.json@from-1" in said
    evaluate("r.json@from-0", "yolo")
    assert "'van', are never predicted" in evaluate.said
    assert "the ways are" in refusal("r.json@from-2", "yolo")


def test_a_refuted_order_with_too_few_boxes_to_find_the_right_one(refusal):
    write_coco("set/val", {"a": 1, "b": 2})
    said = refusal(write("r.json", results({"a": 1, "b": 2}, (2, 3, 1))), "set")
    assert "only 0 of the 6 labels" in said
    assert "classes.txt" in said


def test_an_exact_model_is_believed_on_a_class_of_one_box(evaluate):
    write_coco("set/val", {n: n for n in range(1, 13)})
    file = Path("set/val/_annotations.coco.json")
    document = json.loads(file.read_text())
    kept = [it for it in document["annotations"] if it["category_id"] < 3 or it["image_id"] == 1]
    write(file, document | {"annotations": kept})
    write("r.json", [item | {"category_id": 7 * item["category_id"]} for item in kept])
    assert evaluate("r.json", "set") == PERFECT


def test_two_of_the_models_classes_on_one_label_are_not_guessed(refusal):
    write_coco("set/val", {n: n for n in range(1, 21)}, ["vehicle"])
    items = results({n: n for n in range(1, 17)}, [3]) + results({n: n for n in range(17, 21)}, [8])
    assert "classes.txt" in refusal(write("r.json", items), "set")


def test_a_model_that_takes_buses_for_vans_keeps_its_mistake(evaluate, plain):
    scores = evaluate(write("r.json", results(plain, (1, 1, 3))), "set")
    assert (scores["bus"], scores["bike"]) == (0, 1)


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("classes.txt", "bike\nboat\nbus\ncat\nvan\ndog"),
        ("classes.txt", "background\nbike\nboat\nbus\ncat\nvan"),
        ("classes.txt", "1 bike\n3 bus\n5 van"),
        ("data.yaml", "names: {1: bike, 3: bus, 5: van}"),
    ],
)
@pytest.mark.parametrize("given", ["found", "found/r.json", "found/r.csv"])
def test_names_beside_the_file(evaluate, file, text, given):
    write_coco("set/val", {"a": 1})  # One image is too little to find the order from.
    items = results({"a": 1}, (5, 3, 1))
    if given.endswith("csv"):
        rows = [["a.jpg", item["category_id"], 0.9, *item["bbox"]] for item in items]
        lines = [",".join(map(str, row)) for row in rows]
        write(given, "\n".join(["file,class_id,score,xmin,ymin,w,h", *lines]))
    else:
        write("found/r.json", items)
    write(f"found/{file}", text)
    assert evaluate(given, "set") == PERFECT


def test_names_that_the_labels_refute_stop_until_the_user_insists(evaluate, refusal, plain):
    write("found/r.json", results(plain))
    write("found/classes.txt", "bus\nvan\nbike")
    assert "found/r.json@from-1" in refusal("found", "set")
    assert evaluate("found@from-1", "set") == {"van": 0, "bus": 0, "bike": 1}
    assert evaluate("found@category-ids", "set") == PERFECT


def test_the_models_own_word_for_a_class_is_pointed_out(evaluate, plain):
    write("found/r.json", results(plain))
    write("found/classes.txt", "van\ncoach\nbike")
    assert evaluate("found", "set")["bus"] == 0
    assert "--class 'bus,coach'" in evaluate.said
    assert evaluate("found", "set", "--class", "bus,coach") == {"bus": 1}


def test_a_table_with_no_class_column_is_of_one_named_class(evaluate, refusal, plain):
    lines = [",".join(map(str, [f"road_{n}.jpg", "90%", *box(n, 1)])) for n in plain]
    write("r.csv", "\n".join(["image,confidence,left,top,width,height", *lines]))
    assert "has no class column" in refusal("r.csv", "set")
    assert evaluate("r.csv", "set", "--class", "bus") == {"bus": 1}


def test_a_missing_category_name_is_that_of_its_id(evaluate, plain):
    items = [item | {"category_name": CLASSES[item["category_id"] - 1]} for item in results(plain)]
    items = [item | {"category_id": item["category_id"] + 10} for item in items]
    items[0]["category_name"] = float("nan")
    assert evaluate(write("r.json", items), "set") == PERFECT


@pytest.fixture(scope="module")
def merge(tmp_path_factory):
    """Sources a and b, which use the same file names, and their merge in COCO's format."""
    root = tmp_path_factory.mktemp("merge")
    write_coco(root / "a", {n: n for n in range(1, 13)})
    write_coco(root / "b", {n: 50 + n for n in range(1, 13)}, ["lorry", "bus", "bike"])
    sources, classes = [root / "a", root / "b"], ["bike", "van,lorry", "bus"]
    db.merge(sources, classes, out=root / "out/m", to="coco", split="50:50:0")
    truth = json.loads((root / "out/m/annotations/instances_val.json").read_text())
    items = [item | {"score": 0.9} for item in truth["annotations"]]
    files = {image["id"]: image["file_name"] for image in truth["images"]}
    return root, items, files


def test_ids_of_a_merged_set_map_back_to_its_sources(cli, evaluate, merge):
    root, items, files = merge
    counts = {name: sum(f"{name}_" in file for file in files.values()) for name in "ab"}
    given = f"{write('r.json', items)}@{root / 'out/m'}"
    assert evaluate(given, root / "a", root / "b") == PERFECT | {"lorry": 1}
    assert {row["dataset"]: row["images"] for row in evaluate.rows} == counts
    found = db.check([root / "a", root / "b"], predictions={str(root / "out/m"): "r.json"})
    rows = found.tables["predictions"].records()
    assert {row["dataset"]: row["images"] for row in rows} == counts


def test_a_manifest_beside_the_predictions_is_found(evaluate, refusal, merge):
    root, items, files = merge
    write("found/r.json", [item | {"file_name": files[item["image_id"]]} for item in items])
    shutil.copytree(root / "a", "moved/a")
    assert "If they are of a merged set" in refusal("found", "moved/a")
    shutil.copy(root / "out/m/manifest.csv", "found")
    assert evaluate("found", "moved/a") == PERFECT
    Path("found/manifest.csv").unlink()
    shutil.copytree(root / "out/m", "m")
    assert evaluate("found", "moved/a") == evaluate("found", "m") == PERFECT
