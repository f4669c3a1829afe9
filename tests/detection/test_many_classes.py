"""Many classes, limits and records, on HOG and on a stand-in network. All images are synthetic."""

import json

import cv2
import numpy as np
import pytest
from PIL import Image
from sklearn.base import clone

import dpmbias as db
from dpmbias.detection import Detections, class_models
from dpmbias.metrics import iou
from dpmbias.plots import draw_detections, plot_templates


def same(a, b):
    for name in ("boxes", "scores", "labels", "probabilities"):
        np.testing.assert_array_equal(getattr(a, name), getattr(b, name))


def test_each_class_is_found_and_labelled(two_classes, make_shapes):
    test = make_shapes(6, 9)
    for sample in test:
        found = two_classes.predict(sample.read())
        assert (np.diff(found.probabilities) <= 0).all()
        for box, label in zip(sample.boxes, sample.labels, strict=True):
            assert iou(found[found.labels == label].boxes[:1], [box]) > 0.6
    results = two_classes.evaluate(test, weights=["world", "b"])
    assert [(r.weights, r.class_name) for r in results] == [
        (w, c) for w in ("world", "b") for c in ("ring", "bar")
    ]
    assert min(r.ap for r in results) > 0.9


def test_a_class_comes_out_as_it_would_alone(two_classes, make_shapes):
    datasets = [make_shapes(10, 1, name="a"), make_shapes(10, 2, name="b")]
    alone = clone(two_classes).set_params(classes="bar", n_jobs=1).fit(datasets)
    chosen, image = two_classes.select("bar"), make_shapes(1, 9)[0].read()
    np.testing.assert_array_equal(chosen.weights_["b"], alone.weights_["b"])
    assert two_classes.threshold_["bar"] == alone.threshold_["bar"]
    both = two_classes.predict(image, threshold=-1.2)
    same(both[both.labels == "bar"], alone.predict(image, threshold=-1.2))


def test_a_dataset_that_never_labels_a_class_gives_it_nothing(make_shapes):
    full, partial = make_shapes(8, 1, name="a"), make_shapes(8, 2, name="b", labelled=("ring",))
    model = db.Detector(["ring", "bar"], rounds=2).fit([full, partial])
    alone = db.Detector("bar", rounds=2).fit(full)
    np.testing.assert_allclose(model.select("bar").weights_["b"], alone.weights_.world, atol=1e-6)
    assert [np.isnan(result.ap) for result in model.evaluate(partial)] == [False, True]


def test_a_saved_model_answers_the_same(two_classes, make_shapes, tmp_path):
    two_classes.save(tmp_path / "a.npz")
    loaded, image = db.load_model(tmp_path / "a.npz"), make_shapes(1, 8)[0].read()
    loaded.save(tmp_path / "b.npz")
    assert (tmp_path / "a.npz").read_bytes() == (tmp_path / "b.npz").read_bytes()
    assert loaded.vector_path_ == db.features.vector_path()
    if callable(two_classes.features):
        with pytest.raises(db.InputError, match="function colour_map"):
            loaded.predict(image)
        with pytest.raises(db.InputError, match="not the network"):
            loaded.relocate_features(lambda pixels: two_classes.features(pixels) ** 2)
        loaded.relocate_features(two_classes.features)
    same(*(model.predict(image, weights="a", threshold=-2) for model in (two_classes, loaded)))


@pytest.mark.usefixtures("vector_path")
@pytest.mark.parametrize("min_size", [None, 12])
def test_a_detection_is_explained_by_its_own_class_and_weights(two_classes, make_shapes, min_size):
    image = make_shapes(1, 9)[0].read()
    found = two_classes.predict(image, weights="b", threshold=-2, min_size=min_size)[::3][:8]
    scores = [two_classes.explain(image, found, k).score for k in range(len(found))]
    assert scores == pytest.approx(found.scores, abs=1e-4)
    other = two_classes.explain(image, found, weights="world").score
    assert other != pytest.approx(scores[0], abs=1e-3)
    with pytest.raises(db.InputError, match="not this model's"):
        two_classes.explain(image, Detections([[0, 0, 9, 9]]))


def test_limits_on_size_overlap_and_number(two_classes, make_shapes, caplog):
    image = make_shapes(1, 9)[0].read()
    found = two_classes.predict(image, threshold=-3, min_size=50, max_size=110)
    sides = found.boxes[:, 2:] - found.boxes[:, :2]
    assert len(found) > 1
    assert 50 <= sides.min() <= sides.max() <= 110
    loose, tight = (two_classes.predict(image, threshold=-3, overlap=o) for o in (0.6, 0.1))
    assert len(loose) > len(tight)
    rings = tight[tight.labels == "ring"].boxes
    assert np.triu(iou(rings, rings), 1).max() <= 0.1 + 1e-9
    every = two_classes.predict(image, threshold=-3)
    two_classes.predict(image, threshold=-3, max_detections=len(every))
    assert not caplog.text
    same(two_classes.predict(image, threshold=-3, max_detections=3), every[:3])
    assert "only the best 3 boxes" in caplog.text
    for bad in ({"overlap": 2}, {"min_size": 9, "max_size": 3}, {"max_detections": 0}):
        with pytest.raises(db.InputError, match=list(bad)[-1]):
            two_classes.predict(image, **bad)


def test_min_size_finds_small_objects_in_a_large_photo(two_classes, make_shapes):
    sample = make_shapes(1, 9)[0]
    photo = np.full((640, 640, 3), 30, np.uint8)
    photo[90:130, 120:180] = Image.fromarray(sample.read()).reduce(4)
    ring = sample.boxes[:1] / 4 + [120, 90] * 2
    model = two_classes.select("ring")
    assert not (iou(model.predict(photo).boxes, ring) > 0.5).any()
    assert iou(model.predict(photo, min_size=15).boxes[:1], ring) > 0.5


def test_predict_many_streams_in_order(two_classes, make_shapes, tmp_path):
    dataset, taken = make_shapes(3, 9), []
    for index, sample in enumerate(dataset):
        Image.fromarray(sample.read()).save(tmp_path / f"{index}.png")

    def camera(frame=np.empty((160, 240, 3), np.uint8)):  # noqa: B008
        for index in range(10_000):
            taken.append(index)
            frame[:] = dataset[index % 3].read()
            yield frame

    expected = [two_classes.predict(sample.read(), weights="a") for sample in dataset]
    for images in (dataset, tmp_path, sorted(tmp_path.iterdir()), camera()):
        for pair in zip(expected, two_classes.predict_many(images, weights="a"), strict=False):
            same(*pair)
    assert len(taken) < 2000
    with pytest.raises(db.InputError, match="use predict"):
        two_classes.predict_many(dataset[0].read())


def test_templates_are_drawn_class_by_class(two_classes, make_shapes):
    figure = plot_templates(two_classes, [make_shapes(10, 1), make_shapes(10, 2)])
    (axes,) = figure.axes
    assert [text.get_text() for text in axes.texts if text.get_weight() == "bold"] == [
        "ring",
        "bar",
    ]
    pictures = [image.get_array() for image in axes.images]
    assert len(pictures) + len(axes.collections) == 7 * len(two_classes.templates())
    if callable(two_classes.features):  # Patches of the red bar.
        assert np.array(pictures[-1])[:60, :20].mean(axis=(0, 1)) == pytest.approx(
            [230, 60, 60], abs=15
        )


def test_a_model_file_holds_no_pixels_and_an_older_one_still_plots(
    network, make_shapes, cli, tmp_path
):
    def red_pixels(model, *datasets):
        cli("plot", tmp_path / model, *datasets, "-o", tmp_path / "plot.png")
        picture = np.array(Image.open(tmp_path / "plot.png").convert("RGB"))
        return (picture == (230, 60, 60)).all(axis=2).sum()

    for name, seed in (("data", 1), ("other", 2)):
        db.data.write_dataset(make_shapes(6, seed), tmp_path / name, format="coco")
    db.Detector("bar", features=network, rounds=1).fit(tmp_path / "data").save(tmp_path / "m.npz")
    with np.load(tmp_path / "m.npz") as file:
        members = dict(file)
    header = json.loads(members.pop("header").tobytes())
    assert not any(array.dtype == np.uint8 or array.ndim > 2 for array in members.values())
    assert red_pixels("m.npz") == 0
    assert red_pixels("m.npz", tmp_path / "data") > 1000
    refused = cli("plot", tmp_path / "m.npz", tmp_path / "other", "-o", tmp_path / "x.png", code=2)
    assert "none of the training images" in refused.stderr

    header["format_version"], (its,) = 2, header["classes"]
    del its["rewarded"]
    its["patches"] = {"w:world": [[0]] * len(its["shapes"])}
    members["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez(tmp_path / "old.npz", patches=np.full((1, 64, 64, 3), (230, 60, 60), "u1"), **members)
    assert red_pixels("old.npz") > 1000
    db.load_model(tmp_path / "old.npz").save(tmp_path / "again.npz")
    assert red_pixels("again.npz") == 0


@pytest.fixture(scope="module")
def saved(make_shapes, tmp_path_factory, cli):
    folder = tmp_path_factory.mktemp("shapes")
    db.data.write_dataset(make_shapes(8, 1), folder / "data", format="coco")
    classes = ("--class", "ring", "--class", "bar")
    cli("train", folder / "data", *classes, "--rounds", 2, "-o", folder / "m.npz")
    return folder


def test_evaluate_gives_each_class_and_the_mean(saved, cli):
    report = json.loads(cli("evaluate", saved / "m.npz", saved / "data", "--json").stdout)
    assert [row["class"] for row in report["results"]] == ["ring", "bar"]
    assert report["means"][0]["ap"] == pytest.approx(np.mean([r["ap"] for r in report["results"]]))
    assert report["results"][0]["recall"] == 1
    tight = [row["ap50_95"] for row in report["results"]]
    assert report["means"][0]["ap50_95"] == pytest.approx(np.mean(tight))
    table = cli("evaluate", saved / "m.npz", saved / "data").stdout.split()
    assert {"(mean)", "AP50", "AP75", "AP50-95"} <= set(table)


def test_a_video_is_searched_and_drawn(saved, make_shapes, cli, tmp_path):
    scenes, clip = make_shapes(4, 9), tmp_path / "clip.avi"
    writer = cv2.VideoWriter(str(clip), cv2.VideoWriter.fourcc(*"MJPG"), 12, (240, 160))
    for sample in scenes:
        writer.write(sample.read()[..., ::-1].copy())
    writer.release()
    result = cli(
        "predict", saved / "m.npz", clip, "--json", "--threshold", -0.5, "--draw", tmp_path / "out"
    )
    rows = json.loads(result.stdout)["predictions"]
    for frame, sample in enumerate(scenes):
        best = next(row for row in rows if (row["frame"], row["class"]) == (frame, "bar"))
        assert iou([best["box"]], sample.boxes[1:]) > 0.6
        assert 0 < best["probability"] < 1
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["clip.mp4"]
    drawn = cv2.VideoCapture(str(tmp_path / "out/clip.mp4"))
    assert (drawn.get(cv2.CAP_PROP_FRAME_COUNT), drawn.get(cv2.CAP_PROP_FPS)) == (4, 12)
    assert (np.abs(drawn.read()[1] - np.array([7, 193, 255])).sum(axis=2) < 90).sum() > 200
    assert len(list(db.load_model(saved / "m.npz").predict_many(clip))) == 4
    (tmp_path / "text.mp4").write_text("hello")
    assert "not a video" in cli("predict", saved / "m.npz", tmp_path / "text.mp4", code=2).stderr


def test_too_little_memory_for_one_image_keeps_the_others(saved, cli, tmp_path, monkeypatch):
    Image.new("L", (700, 500)).save(tmp_path / "large.png")
    build = db.features.build_pyramid

    def limited(planes, *arguments):
        if planes.shape[1] >= 500:
            raise MemoryError
        return build(planes, *arguments)

    monkeypatch.setattr(db.features, "build_pyramid", limited)
    result = cli("predict", saved / "m.npz", tmp_path / "large.png", saved / "data", code=2)
    assert "large.png: there is not enough memory" in result.stderr
    assert result.stdout.count(" ring ") >= 8


def test_detections_are_indexed_masked_and_listed():
    boxes = [[0, 0, 4, 2], [5, 5, 9, 9], [1, 1, 2, 2]]
    found = Detections(boxes, [3, 2, 1], labels=["a", "b", "a"], probabilities=[0.9, 0.5, 0.1])
    assert found[-2][1:] == (2.0, "b", 0.5)
    assert [each.label for each in found] == ["a", "b", "a"]
    assert found[found.labels == "a"].boxes.tolist() == [boxes[0], boxes[2]]
    assert found[[2, 0]].scores.tolist() == [1, 3]
    assert len(found[[]]) == len(found[3:]) == len(Detections([])) == 0
    assert json.loads(json.dumps(found.records()))[1] == {
        **{"label": "b", "score": 2, "probability": 0.5},
        **{"x0": 5, "y0": 5, "x1": 9, "y1": 9},
    }
    with pytest.raises(IndexError):
        found[3]
    for arguments in ([[1, 2, 3]], [boxes, [1]]):
        with pytest.raises(db.InputError, match="Detections"):
            Detections(*arguments)


def test_pictures_show_the_probability_and_any_alphabet(caplog):
    def drawn(label, score=-0.57, probability=0.83):
        found = Detections([[9, 30, 90, 70]], [score], labels=label, probabilities=[probability])
        return draw_detections(np.zeros((80, 200, 3), np.uint8), found).tobytes()

    assert drawn("car") == drawn("car", 0.83, np.nan) != drawn("car", probability=np.nan)
    assert len({drawn(name) for name in ("кот", "пёс", "é", "ü")}) == 4
    assert not caplog.text
    drawn("รถ"), drawn("แมว")
    assert caplog.text.count("the font lacks THAI") == 1


def test_classes_at_different_working_sizes_share_levels_and_answer_as_alone(make_shapes):
    dataset, image = make_shapes(6, 1), make_shapes(1, 9)[0].read()
    usual, doubled = (
        db.Detector("ring", rounds=1, working_size=factor * min(image.shape[:2])).fit(dataset)
        for factor in (1, 2)
    )
    asked = [(usual, "world"), (doubled, "world")]
    (together,) = db.detection.detect_together(asked, [db.Sample(image)])
    assert class_models(doubled)[0].mixture.features.scale(image.shape[1::-1]) == 2
    for pair, found in zip(asked, together, strict=True):
        ((alone,),) = db.detection.detect_together([pair], [db.Sample(image)])
        assert len(found) > 0
        same(found, alone)
