"""What an object has beyond its box follows it through a merge."""

import json

import numpy as np
import pytest

import dpmbias as db
from dpmbias.data import Annotations, LoadReport

TRIANGLE = np.array([[10, 20], [50, 20], [10, 60.0]])


def merged_objects(folder):
    files = sorted((folder / "annotations").iterdir())
    documents = [json.loads(path.read_text()) for path in files]
    names = {i["id"]: i["file_name"][:-4] for each in documents for i in each["images"]}
    objects = {names[a["image_id"]]: a for each in documents for a in each["annotations"]}
    return objects, documents[0]["categories"]


@pytest.fixture
def dataset_with(picture):
    def make(name, numbers, names=None, **row):
        objects = Annotations([[10, 20, 50, 60]], "car", data={k: [v] for k, v in row.items()})
        dataset = db.Dataset(
            [db.Sample(picture(n), objects, name=str(n)) for n in numbers], name=name
        )
        dataset.load_report = LoadReport(
            category_fields={"car": {"keypoints": names}} if names else {}
        )
        return dataset

    return make


def test_a_fix_that_moves_a_box_drops_its_outline_and_says_so(dataset_with, tmp_path):
    dataset = dataset_with(
        "a", range(3), polygons=[TRIANGLE.tolist()], attributes={"colour": "red"}
    )
    (tmp_path / "fixes.csv").write_text(
        "action,dataset,image,class,x0,y0,x1,y1,old_class,old_x0,old_y0,old_x1,old_y1\n"
        "change,a,0,car,60,20,90,60,car,10,20,50,60\n"
        "change,a,1,car,10,20,50,60,car,10,20,50,60\n"
    )
    merged = db.merge(dataset, out=tmp_path / "out", to="coco", fixes=tmp_path / "fixes.csv")
    objects, _ = merged_objects(tmp_path / "out")
    outlines = [objects[f"a_{n}"]["segmentation"] for n in range(3)]
    assert outlines == [[], [TRIANGLE.ravel().tolist()], [TRIANGLE.ravel().tolist()]]
    assert objects["a_0"]["attributes"] == {"colour": "red"}
    assert ["outline" in row["reason"] for row in merged.manifest.records()] == [True, False, False]


def test_keypoints_are_matched_by_name(dataset_with, tmp_path):
    points = np.array([[11, 21, 2], [12, 22, 1.0]])
    first = dataset_with("a", [0], ["left_light", "right_light"], keypoints=points)
    second = dataset_with("b", [1], ["Roof", "LeftLight"], keypoints=points)
    db.merge([first, second], out=tmp_path / "out", to="coco")
    objects, (category,) = merged_objects(tmp_path / "out")
    assert category["keypoints"] == ["left_light", "right_light", "Roof"]
    assert objects["a_0"]["keypoints"] == [11, 21, 2, 12, 22, 1, 0, 0, 0]
    assert objects["b_1"]["keypoints"] == [12, 22, 1, 0, 0, 0, 11, 21, 2]
    with pytest.raises(db.InputError, match="c: gives 'car' 1 keypoints with no names"):
        db.merge([first, dataset_with("c", [2], keypoints=points[:1])], out=tmp_path / "other")
