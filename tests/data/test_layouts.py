"""The folders that tools and people keep datasets in."""

import numpy as np
import pytest
from scipy.io import savemat

from dpmbias import InputError, load_dataset

SPLITS = ("train", "valid", "test")


def by_split(dataset):
    return {split: [sample.name for sample in dataset.select(split)] for split in dataset.splits}


def by_name(dataset):
    return {sample.name: ",".join(sample.labels) for sample in dataset}


def test_vocdevkit_with_two_years(load, files):
    contents, images = {}, []
    for year, split in (("VOC2007", "test"), ("VOC2012", "trainval")):
        contents[f"{year}/Annotations/1.xml"] = files.voc(label=year)
        contents[f"{year}/ImageSets/Main/{split}.txt"] = "1\n"
        contents[f"{year}/ImageSets/Main/car_{split}.txt"] = "1  1\n"
        contents[f"{year}/ImageSets/Layout/val.txt"] = "1  1\n"
        images += [f"{year}/JPEGImages/1.jpg", f"{year}/SegmentationClass/1.png"]
    dataset = load(contents, *images)
    assert by_name(dataset) == {images[0]: "VOC2007", images[2]: "VOC2012"}
    assert by_split(dataset) == {"trainval": [images[2]], "test": [images[0]]}
    assert not dataset.warnings


@pytest.mark.parametrize("form", ["voc", "coco", "csv", "yolo", "darknet"])
def test_roboflow_exports_with_one_stem_in_every_split(make, files, form):
    contents = {"README.roboflow.txt": "Exported on May 1, 2021 at 4:09 PM\n"}
    for index, split in enumerate(SPLITS):
        row = f"{index}{files.YOLO[1:]}"
        contents |= {
            "voc": {f"{split}/a.xml": files.voc(label=split)},
            "coco": {f"{split}/_annotations.coco.json": files.coco("a.jpg", label=split)},
            "csv": {f"{split}/_annotations.csv": files.csv("a.jpg", label=split)},
            "darknet": {f"{split}/a.txt": row, f"{split}/_darknet.labels": "\n".join(SPLITS)},
            "yolo": {
                f"{split}/labels/a.txt": row,
                "data.yaml": f"train: ../train/images\nval: ../valid/images\nnames: {list(SPLITS)}",
            },
        }[form]
    images = [f"{split}/{'images/' * (form == 'yolo')}a.jpg" for split in SPLITS]
    root = make(contents, *images)
    dataset = load_dataset(root)
    assert by_name(dataset) == dict(zip(images, SPLITS, strict=True))
    assert [dataset.select(split)[0].name for split in SPLITS] == images
    assert not dataset.warnings
    assert load_dataset(root / "valid").classes == {"valid": 1}


def test_an_annotation_never_takes_the_image_of_another_split(load, files, note):
    contents = {"train/a.xml": files.voc(), "valid/a.xml": files.voc(label="dog")}
    dataset = load(contents | {"train/b.xml": files.voc()}, "valid/a.jpg", "test/b.jpg")
    assert by_name(dataset) == {"valid/a.jpg": "dog"}
    assert note(dataset, "image is missing").count == 2


def test_coco_with_its_other_tasks_and_a_lone_file(make, files):
    contents = {
        "annotations/instances_train2017.json": files.coco("a.jpg"),
        "annotations/instances_val2017.json": files.coco("a.jpg", label="dog"),
        "annotations/person_keypoints_val2017.json": files.coco("a.jpg", label="person"),
    }
    root = make(contents, "train2017/a.jpg", "val2017/a.jpg", "test2017/a.jpg")
    assert by_name(load_dataset(root)) == {"train2017/a.jpg": "car", "val2017/a.jpg": "dog"}
    assert by_name(load_dataset(f"{root}@val2017")) == {"val2017/a.jpg": "dog"}
    lone = load_dataset(root / "annotations/instances_val2017.json")
    assert (lone.name, by_name(lone)) == ("set", {"val2017/a.jpg": "dog"})


def test_one_name_in_two_folders_needs_its_folder(load, files, note):
    images = "day/a.jpg", "night/a.jpg", "day/b.jpg"
    dataset = load(
        {"boxes.csv": files.csv("a.jpg", "b.jpg"), images[1]: files.image((90, 80))}, *images
    )
    assert by_name(dataset) == {"day/b.jpg": "car"}
    assert note(dataset, "fit several images").count == 1
    dataset = load({"boxes.csv": files.csv("E:\\x\\night\\a.jpg", "day/b.jpg")})
    assert by_name(dataset) == {"day/a.jpg": "", "day/b.jpg": "car", "night/a.jpg": "car"}


def test_nested_folders_that_mirror_each_other(load, files):
    contents = {f"Annotations/{name}/1.xml": files.labelme_xml(name) for name in ("car", "train")}
    dataset = load(contents, "Images/car/1.jpg", "Images/train/1.jpg")
    assert by_name(dataset) == {"Images/car/1.jpg": "car", "Images/train/1.jpg": "train"}
    assert (dataset.format, dataset.splits) == ("labelme-xml", ())


def test_tables_by_split_over_one_folder_of_images(make, files):
    contents = {
        "data/train_labels.csv": files.csv("a.jpg"),
        "data/test_labels.csv": files.csv("b.jpg"),
    }
    root = make(contents, "images/a.jpg", "images/b.jpg", "images/c.jpg")
    assert by_split(load_dataset(root)) == {"train": ["images/a.jpg"], "test": ["images/b.jpg"]}
    lone = load_dataset(root / "data/train_labels.csv")
    assert by_name(lone) == {"images/a.jpg": "car", "images/c.jpg": ""}


def test_a_competitions_unlabelled_test_images_are_no_background(load, files):
    images = "training_images/a.jpg", "training_images/b.jpg", "testing_images/c.jpg"
    dataset = load({"train_solution.csv": files.csv("a.jpg")}, *images)
    assert by_split(dataset) == {"train": list(images[:2])}


def test_ultralytics_settings_with_lists_and_another_machines_paths(make, files):
    contents = {f"labels/{part}/{stem}.txt": files.YOLO for part, stem in ("xa", "xb", "yc")}
    contents["lists/first.txt"] = "./images/x/a.jpg\n"
    root = make(contents, "images/x/a.jpg", "images/x/b.jpg", "images/y/c.jpg")
    settings = "path: ../set\ntrain: lists/first.txt\nval: [/content/set/images/y]\nnames: [car]"
    dataset = load_dataset(make({"cars.yaml": settings}, root="configs") / "cars.yaml")
    assert by_split(dataset) == {"train": ["images/x/a.jpg"], "val": ["images/y/c.jpg"]}
    assert dataset.classes == {"car": 2}
    assert "none of the YAML file's splits, left out: 1 (images/x/b.jpg)" in dataset.warnings[0]
    assert load_dataset(root).classes == {"0": 3}


def test_darknet_as_cvat_exports_it(load, files):
    contents = {
        "obj.names": "car\n",
        "train.txt": "data/obj_train_data/1 2 3 4 5.jpg\n",
        "obj_train_data/1 2 3 4 5.txt": files.YOLO,
    }
    dataset = load(contents, "obj_train_data/1 2 3 4 5.jpg")
    assert (dataset.classes, dataset.splits, dataset.warnings) == ({"car": 1}, ("train",), [])


def test_yolo_with_wrong_labels_or_rival_names_is_refused(make, files):
    with pytest.raises(InputError, match="image is missing"):
        load_dataset(make({"labels/x.txt": files.YOLO}, "images/a.jpg"))
    root = make({"labels/a.txt": files.YOLO, "a.yaml": "names: [car]", "b.yaml": "names: [dog]"})
    with pytest.raises(InputError, match="name the classes differently"):
        load_dataset(root)
    assert load_dataset(root / "b.yaml").classes == {"dog": 1}


def test_kitti_with_its_other_files(load, files):
    contents = {
        "training/label_2/0.txt": files.KITTI,
        "training/label_2/1.txt": "",
        "training/calib/0.txt": "P0: 7.2e+02 0.0e+00 6.0e+02 0.0 0.0 7.2e+02 1.7e+02 0 0 0 1 0\n",
        "ImageSets/train.txt": "0",
        "ImageSets/val.txt": "1",
        "ImageSets/test.txt": "0\n1",
    }
    images = "training/image_2/0.png", "training/image_2/1.png"
    dataset = load(
        contents, *images, "training/image_3/0.png", "testing/image_2/0.png", strict=True
    )
    assert by_split(dataset) == {"train": [images[0]], "val": [images[1]]}


def test_inria_negatives_are_background_and_its_crops_are_left_out(load, files):
    contents = {f"{split}/annotations/a.txt": files.pascal_text() for split in ("Train", "Test")}
    images = "Train/neg/b.png", "Train/pos/a.png", "Test/pos/a.png"
    dataset = load(contents, *images, "96X160H96/Train/pos/a.png")
    assert by_split(dataset) == {"train": list(images[:2]), "test": [images[2]]}
    assert [sample.has("person") for sample in dataset.for_training()] == [False, True]


@pytest.mark.parametrize("compressed", [False, True])
def test_sun09_structs(make, files, compressed):
    def entry(name):
        objects = np.zeros(2, [("name", object), ("polygon", object)])
        objects[0] = "car occluded", {"x": np.float32([10, 50, 30]), "y": np.uint8([20, 20, 60])}
        objects[1] = (
            "sky",
            {"pt": np.array([("1", "2"), ("5", "9")], [("x", object), ("y", object)])},
        )
        return {"annotation": {"filename": name, "folder": "static", "object": objects}}

    root = make(
        {"Annotations/static/a.xml": files.labelme_xml("raw")},
        "Images/static/a.jpg",
        "Images/static/b.jpg",
    )
    variables = {
        "categories": {"names": ["sky"]},
        "Dtraining": entry("a.jpg"),
        "Dtest": entry("b.jpg"),
    }
    savemat(
        root / "sun09_groundTruth.mat",
        variables | {"DtrainingObjects": entry("c.jpg")},
        do_compression=compressed,
    )
    savemat(root / "sun09_detectorOutputs.mat", {"Ddetector": entry("d.jpg")})
    dataset = load_dataset(root, strict=True)
    assert by_split(dataset) == {"train": ["Images/static/a.jpg"], "test": ["Images/static/b.jpg"]}
    assert dataset[0].boxes.tolist() == [list(files.BOX), [1, 2, 5, 9]]
    assert dataset[0].has("car")


def test_a_folder_in_two_formats_says_so_and_can_be_overruled(load, files, note):
    dataset = load({"a.xml": files.voc(), "a.txt": files.YOLO}, "a.jpg")
    assert (dataset.format, note(dataset, "format='yolo'").examples) == ("voc", ["a.txt"])
    assert load({}, format="yolo").classes == {"0": 1}
    with pytest.raises(InputError, match="no annotations in the coco format"):
        load({}, format="coco")


@pytest.mark.parametrize(
    ("images", "classes", "splits"),
    [
        (["car/1.jpg", "train/1.jpg", "train/x/2.jpg"], {"car": 1, "train": 2}, ()),
        (["images/car/1.jpg", "images/dog/1.jpg"], {"car": 1, "dog": 1}, ()),
        (["car/1.jpg"], {"car": 1}, ()),
        (["w/train/car/1.jpg", "w/val/train/1.jpg"], {"car": 1, "train": 1}, ("train", "val")),
        (
            ["car/train/1.jpg", "car/test/1.jpg", "dog/train/1.jpg"],
            {"car": 2, "dog": 1},
            ("train", "test"),
        ),
        (["train/pos/1.jpg", "train/neg/1.jpg", "test/1.jpg"], {"pos": 1, "neg": 1}, ("train",)),
        (["0/1.jpg", "1/1.jpg", "cover.jpg"], {"0": 1, "1": 1}, ()),
        (["1.jpg", "2.jpg", "thumbnails/1.jpg"], {}, ()),
    ],
)
def test_class_folders(load, images, classes, splits):
    dataset = load({}, *images)
    assert (dataset.classes, dataset.splits, dataset.has_boxes) == (classes, splits, False)
    assert dataset.format == ("folders" if classes else "images")


def test_domains_are_not_taken_for_classes(load):
    with pytest.raises(InputError, match=r"several datasets.*as in \S*set/office/amazon;"):
        load({}, "office/amazon/mug/1.jpg", "office/dslr/mug/1.jpg")
    assert load({}, format="folders").classes == {"amazon": 1, "dslr": 1}


@pytest.mark.parametrize(
    ("contents", "images", "cause"),
    [
        ({"notes.txt": "hello"}, [], "no images and no annotations"),
        ({"a.json": '{"x": 1'}, ["a.jpg"], "not valid JSON"),
        ({"a.xml": "<other/>"}, ["a.jpg"], "no known annotation format"),
        ({"a.xml": "<annotation/>"}, [], "image is missing"),
        ({"a.jpg": "text"}, [], "unreadable images"),
    ],
)
def test_what_does_not_load_says_why(load, contents, images, cause):
    with pytest.raises(InputError, match=cause):
        load(contents, *images)


def test_a_folder_of_images_stands_for_its_twin_of_labels(make, files):
    contents = {
        "labels/train/a.txt": files.YOLO,
        "labels/val/c.txt": "",
        "data.yaml": "names: [car]",
    }
    root = make(contents, "images/train/a.jpg", "images/train/b.jpg", "images/val/c.jpg")
    expected = {"images/train/a.jpg": "car", "images/train/b.jpg": ""}
    assert by_name(load_dataset(root / "images/train")) == expected
    assert by_name(load_dataset(root / "labels/train")) == expected
    assert len(load_dataset(root / "images/train", format="images")) == 2


def test_a_missing_image_is_not_replaced_by_its_namesake_in_another_folder(load, files):
    contents = {f"Annotations/car/{stem}.xml": files.voc() for stem in "12"}
    dataset = load(contents, "Images/car/1.jpg", "Images/dog/2.jpg")
    assert by_name(dataset) == {"Images/car/1.jpg": "car"}


def test_kitti_beside_its_conversion_to_yolo(load, files):
    dataset = load(
        {"label_2/a.txt": files.KITTI, "labels/a.txt": files.YOLO}, "image_2/a.png", strict=True
    )
    assert (dataset.format, dataset.classes) == ("kitti", {"Car": 1})


def test_other_tools_files_do_not_decide_the_format(make, files):
    numbers = {"stats.txt": "1 60.0 27.0 325.0 304.0"}
    label_studio = {"notes.json": '{"categories": []}', "labels/a.txt": files.YOLO}
    for form, contents, images in [
        ("yolo", label_studio, ["images/a.jpg"]),
        ("csv", numbers | {"b.csv": files.csv("a.jpg")}, ["a.jpg"]),
        ("folders", numbers, ["car/a.jpg", "dog/a.jpg"]),
    ]:
        assert load_dataset(make(contents, *images, root=form)).format == form


def test_boxes_of_a_missing_image_never_land_on_another(make, files, note):
    cited = {"a.xml": files.voc(name="b.jpg", label="dog"), "b.xml": files.voc(name="b.jpg")}
    table = {"boxes.csv": files.csv("x/b.jpg") + "y/b.jpg,dog,1,2,3,4"}
    for root in make(cited, "b.jpg", root="cited"), make(table, "x/b.jpg", "y/c.jpg"):
        dataset = load_dataset(root)
        assert (dataset.classes, note(dataset, "image is missing").count) == ({"car": 1}, 1)


def test_a_folder_is_not_chosen_for_being_part_of_a_word(load, files):
    with pytest.raises(InputError, match="fit several images"):
        load({"boxes.csv": files.csv("1.jpg"), "a/1.jpg": files.image((90, 80))}, "b/1.jpg")
