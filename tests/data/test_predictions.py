"""One set of detections in each format, scored by `evaluate` against pycocotools."""

import json

import numpy as np
import pytest

import dpmbias as db
from dpmbias.data import write_dataset

CLASSES = ["van", "bus", "traffic light"]
COUNT, SIZE = 12, np.array([120, 90] * 2)


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    """The dataset in three formats, and (image, class, box, score) on its second half, "val"."""
    root, rng = tmp_path_factory.mktemp("predictions"), np.random.default_rng(0)
    boxes = np.array([[5, 5, 35, 30], [50, 10, 90, 50], [20, 50, 45, 85]])
    samples = [
        db.Sample(rng.integers(0, 256, (90, 120), np.uint8), boxes, CLASSES, name=f"{50 - n:04d}")
        for n in range(2 * COUNT)
    ]
    dataset = db.Dataset(samples, splits={"train": range(COUNT), "val": range(COUNT, 2 * COUNT)})
    for format in ("coco", "voc", "yolo"):
        write_dataset(dataset, root / format, format=format, classes=CLASSES)
    rows = [
        (sample.name, number, np.round(box + rng.normal(0, spread, 4)).clip(0, SIZE), rng.random())
        for sample in samples[COUNT + 1 :]
        for number, box in enumerate(boxes)
        for spread in (2, 4)
    ]
    return root, rows


def coco_results(root, rows):
    truth = json.loads((root / "coco/annotations/instances_val.json").read_text())
    ids = {image["file_name"][:4]: image["id"] for image in truth["images"]}
    return [
        {"image_id": ids[name], "category_id": n + 1, "bbox": [*b[:2], *b[2:] - b[:2]], "score": s}
        for name, n, b, s in rows
    ]


@pytest.fixture(scope="module")
def expected(case):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    truth = COCO(case[0] / "coco/annotations/instances_val.json")
    run = COCOeval(truth, truth.loadRes(coco_results(*case)), "bbox")
    run.evaluate(), run.accumulate()
    aps = run.eval["precision"][0, :, :, 0, -1].mean(axis=0)
    assert 0.2 < aps.min() < aps.max() < 0.95
    return dict(zip(CLASSES, aps, strict=True))


def write(form, root, rows, folder, order=(0, 1, 2)):
    path = folder / "results.json"
    if form == "coco":
        path.write_text(json.dumps(coco_results(root, rows)))
    elif form.startswith("coco by stem"):
        items = zip(coco_results(root, rows), rows, strict=True)
        start = int(form[-1])
        items = [i | {"image_id": int(r[0]), "category_id": order[r[1]] + start} for i, r in items]
        path.write_text(json.dumps(items))
    elif form == "ours":
        items = [
            {"image": f"/elsewhere/{name}.jpg", "class": CLASSES[n], "box": [*box], "score": score}
            for name, n, box, score in rows
        ]
        path.write_text(json.dumps({"predictions": items}))
    elif form == "whole coco":
        names = sorted({row[0] for row in rows})
        items = [  # The model saw the images at twice their size.
            item | {"image_id": names.index(row[0]), "bbox": [2 * side for side in item["bbox"]]}
            for item, row in zip(coco_results(root, rows), rows, strict=True)
        ]
        size = {"width": 240, "height": 180}
        images = [{"id": i, "file_name": f"{name}.jpg"} | size for i, name in enumerate(names)]
        categories = [{"id": i, "name": name} for i, name in enumerate(CLASSES, 1)]
        document = {"annotations": items, "images": images, "categories": categories}
        path.write_text(json.dumps(document))
    elif form.startswith("csv"):
        path, lines = folder / "results.csv", ["image;class;Confidence;x;y;width;height"]
        for name, n, box, score in rows:
            point = (box[:2] + box[2:]) / 2 if "centre" in form else box[:2]
            cells = name, CLASSES[n], score, *point, *box[2:] - box[:2]
            lines.append(";".join(map(str, cells)).replace(".", ","))
        path.write_text("\n".join(lines))
    else:
        for name, n, box, score in rows:
            file, row = f"comp4_det_val_{CLASSES[n]}", [name, score, *(box[:2] + 1), *box[2:]]
            if form == "yolo":
                shape = np.r_[(box[:2] + box[2:]) / 2, box[2:] - box[:2]] / SIZE
                file, row = name, [order[n], *shape, score]
            elif form == "voc, by bare class":
                file = CLASSES[n]
            elif form != "voc":
                sides = dict(zip("ltrbwh", [*box, *box[2:] - box[:2]], strict=True))
                fields = sides | {"name": CLASSES[n], "number": n, "score": score}
                file, row = name, [fields[word] for word in form.split()]
            with open(folder / f"{file}.txt", "a") as text:
                print(*row, file=text)
        return folder
    return path


def scores(cli, *arguments):
    results = json.loads(cli("evaluate", *arguments, "--metric", "coco", "--json").stdout)[
        "results"
    ]
    assert {result["images"] for result in results} == {COUNT}
    return {result["class"]: result["ap"] for result in results}


@pytest.mark.parametrize(
    ("form", "dataset"),
    [
        ("coco", "coco"),
        ("coco by stem, from 0", "yolo"),
        ("coco by stem, from 1", "yolo"),
        ("yolo", "yolo"),
        ("yolo", "coco"),
        ("voc", "voc"),
        ("voc, by bare class", "yolo"),
        ("ours", "voc"),
        ("whole coco", "yolo"),
        ("whole coco", "coco"),
        ("csv", "yolo"),
        ("csv of centres", "coco"),
        ("name score l t r b", "voc"),
        ("number score l t r b", "yolo"),
        ("name score l t w h", "yolo"),
        ("number l t r b score", "coco"),
        ("name score t l b r", "coco"),
    ],
)
def test_every_format_scores_as_pycocotools_does(cli, case, expected, tmp_path, form, dataset):
    path = write(form, *case, tmp_path)
    assert scores(cli, path, case[0] / dataset) == pytest.approx(expected)


@pytest.mark.parametrize("dataset", ["yolo", "voc", "coco"])
@pytest.mark.parametrize("form", ["yolo", "coco by stem, from 1"])
def test_another_order_of_classes_is_found_and_announced(
    cli, case, expected, tmp_path, form, dataset
):
    path = write(form, *case, tmp_path, order=(1, 2, 0) if dataset == "voc" else (2, 1, 0))
    assert scores(cli, path, case[0] / dataset) == pytest.approx(expected)
    assert "warning: " in cli("evaluate", path, case[0] / dataset).stderr


@pytest.mark.parametrize("form", ["coco", "whole coco", "ours"])
def test_a_large_file_is_streamed(cli, case, expected, tmp_path, monkeypatch, form):
    monkeypatch.setattr("dpmbias.data._predictions.json_files._STREAMED_BYTES", 0)
    path = write(form, *case, tmp_path)
    path.write_text(path.read_text(), encoding="utf-8-sig")
    assert scores(cli, path, case[0] / "coco") == pytest.approx(expected)
    path.write_bytes(path.read_bytes()[:-9])
    assert "is not valid JSON" in cli("evaluate", path, case[0] / "coco", code=2).stderr


def test_streaming_limits_nesting_but_not_brackets_in_text(cli, case, tmp_path, monkeypatch):
    monkeypatch.setattr("dpmbias.data._predictions.json_files._STREAMED_BYTES", 0)
    path, items = tmp_path / "r.json", coco_results(*case)
    path.write_text(json.dumps([item | {"counts": '[[\\"[' * 101} for item in items]))
    cli("evaluate", path, case[0] / "coco")
    path.write_text("[" * 100_000)
    assert "nested deeper" in cli("evaluate", path, case[0] / "coco", code=2).stderr


def test_check_takes_the_splits_that_the_predictions_cover(cli, case, tmp_path):
    path = write("yolo", *case, tmp_path)
    printed = cli("check", f"d={case[0] / 'yolo'}", "--predictions", f"d={path}", "--json").stdout
    rows = json.loads(printed)["tables"]["predictions"]["rows"]
    assert [(row["images"], row["objects"]) for row in rows] == [(12, 36), *[(12, 12)] * 3]
    assert "choose its split" in cli("evaluate", path, f"{case[0] / 'yolo'}@train", code=2).stderr


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("0030.txt", "0 0.5 0.5 0.2 0.2", "line 1: has no confidence"),
        (
            "0030.txt",
            "0 0.5 0.5 0.2 0.2 0.9\n" * 2 + "0 50 50 20 20 0.9",
            "'0030' is not in fractions",
        ),
        (
            "0030.txt",
            "0 0.99 0.5 0.5 0.2 0.2\n" * 9,
            "height, confidence, many boxes reach outside",
        ),
        ("0030.txt", "7 0.5 0.5 0.2 0.2 0.9", "class numbers up to 7"),
        ("other.txt", "0 0.5 0.5 0.2 0.2 0.9", "has no image of yolo"),
        ("det_val_bus.txt", "0030 nan 1 1 9 9", "line 1: 'nan' is not a finite number"),
        ("r.json", '[{"image_id": 30, "category_id": 1, "bbox": [1, 1, 9, 9]}]', "has no 'score'"),
        ("r.json", '{"images": [], "annotations": []}', "Give COCO's list of results"),
        ("r.json", "[1]", "item 1 of its list is no object"),
        ("0030.txt", "0 0.5 0.5 0.2 0.2 1\n1 0.2 0.5 0.2 0.2 2", "like a tracker's ids"),
        ("0030.txt", "van 7 5 5 35 30", "like a tracker's ids"),
        ("0030.txt", "van 5 5 35 30 7", "like a tracker's ids"),
        ("0030.txt", "0 0.5 0.5 0.2 0.2 7 0.9", "a row must be"),
        ("0030.txt", "0 0.1 0.1 0.5 0.1 0.5 0.5 0.9", "For outlines or keypoints"),
        ("0030.txt", "0.9 0.5 0.5 0.2 0.2 0", "starts with its class"),
        (
            "r.csv",
            "image,class,x0,y0,x1,y1,track_id\n0030,van,5,5,35,30,1",
            "no column named score",
        ),
        ("r.csv", "image,class,x0,y0,x1,y1,score\n0030,van,5,5,35,30,", "line 2: a missing value"),
        ("r.csv", "action,dataset,image,x0,y0,x1,y1,score\nadd,a,0030,5,5,9,9,1", "proposed fixes"),
        ("0030.txt", "", "holds no detections"),
        ("r.json", "[]", "holds no detections"),
    ],
)
def test_bad_predictions_are_refused(cli, case, tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    assert message in cli("evaluate", tmp_path / name, case[0] / "yolo", code=2).stderr
