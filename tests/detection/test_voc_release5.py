"""voc-release5's models, against what its own code found."""

import json
from functools import cache

import numpy as np
import pytest
import scipy.io
from oracles import slow_hog
from scipy.sparse import csr_array

import dpmbias as db
from dpmbias.detection import class_models
from dpmbias.features import FilterBank, Pyramid
from dpmbias.metrics import iou


def area_resized(image, scale):
    for axis in (0, 1):
        image = image.swapaxes(0, axis)
        size = int(len(image) * scale + 0.5)
        step, cells = len(image) / size, np.arange(len(image))
        starts = step * np.arange(size)[:, None]
        shares = np.minimum(starts + step, cells + 1) - np.maximum(starts, cells)
        matrix = csr_array(np.where(shares > 1e-3, shares, 0) * (size / len(image)))
        image = (matrix @ image.reshape(len(image), -1)).reshape(size, -1, 3).swapaxes(0, axis)
    return image


def their_pyramid(image, count, padding, finer_cells, wanted):
    """In float64 and their order of sums: a last bit decides the bin of a vertical gradient."""
    resized = [area_resized(image.astype(float), 2 ** (-i / 10)) for i in range(10)]
    while len(resized) < count - 10 * len(finer_cells):
        resized.append(area_resized(resized[-10], 0.5))
    sources = [(each, cell) for cell in finer_cells for each in resized[:10]] + [
        (each, 8) for each in resized
    ]
    levels = []
    for index, (pixels, cell) in enumerate(sources):
        cells = slow_hog(pixels, cell) if index in wanted else np.zeros((0, 0, 32))
        level = np.zeros((*np.add(cells.shape[:2], 2 * np.array(padding)), 32), np.float32)
        level[..., 31] = 1
        level[padding[0] : -padding[0], padding[1] : -padding[1]] = cells
        levels.append(level)
    starts = np.cumsum([0] + [level.size for level in levels[:-1]])
    table = np.column_stack([starts, [level.shape[:2] for level in levels]])
    scales = 2 ** (len(finer_cells) - np.arange(count) / 10)
    return Pyramid(scales, 8, padding, np.concatenate([level.ravel() for level in levels]), table)


@pytest.fixture(scope="module")
def released(shared):
    return cache(lambda name: db.load_model(shared / f"reference/models/{name}_final.mat"))


@pytest.mark.parametrize(
    ("name", "photo"), [("car", "000034"), ("person", "000061"), ("inriaperson", "000084")]
)
def test_scores_parts_and_boxes_are_theirs_on_their_pyramid(shared, released, name, photo):
    results = json.loads((shared / "reference/detections.json").read_text())["results"]
    (theirs,) = (r for r in results if (r["model"], r["image"]) == (f"{name}_final.mat", photo))
    image, model = np.load(shared / "reference/photos.npz")[f"img_{photo}"], released(name)
    mixture, padding = class_models(model)[0].mixture, (theirs["pady"] + 1, theirs["padx"] + 1)
    wanted = {level - finer for level, *_ in theirs["raw"] for finer in (0, 10)}
    cells = [2, 4] if name == "inriaperson" else [4]
    pyramid = their_pyramid(image, theirs["num_levels"], padding, cells, wanted)
    overhangs = np.tile(padding, (len(mixture.shapes), 1))
    bank = FilterBank([mixture.stars(model.weights_.world)], overhangs, padding)
    hits = bank.scan(pyramid, -1.01)
    ours = {
        (level, x, y, 2 * c + side): k
        for k, (level, y, x, c, side) in enumerate(hits.locations.tolist())
    }
    for *location, score in theirs["raw"]:
        assert hits.scores[ours[tuple(location)]] == pytest.approx(score, abs=1e-3)
    assert len(
        {
            location[:3]
            for location, k in ours.items()
            if hits.scores[k] > -0.999 and location[0] - 10 in wanted
        }
    ) <= len(theirs["raw"])

    kept = hits.take(
        np.array([ours[d["level"], d["x"], d["y"], d["component"]] for d in theirs["detections"]])
    )
    parts, size = mixture.parts.boxes(kept, pyramid), image.shape[1::-1]
    expected = np.array([d["parts"] for d in theirs["detections"]]) - [1, 1, 0, 0]
    np.testing.assert_allclose(parts, expected, atol=0.01)
    boxes = class_models(model)[0].regression.predict(mixture, kept, pyramid, size)
    np.testing.assert_allclose(
        boxes[0] + [1, 1, 0, 0], theirs["bbox_predicted"][0]["box"], atol=0.6
    )


def test_their_model_predicts_plots_and_saves(shared, released, cli, tmp_path):
    image, model = np.load(shared / "reference/photos.npz")["img_000034"], released("car")
    found = model.predict(image)
    assert found.labels[0] == "car"
    assert iou(found.boxes[:1], [[6, 290, 154, 380]]) > 0.8
    assert model.explain(image, found).score == pytest.approx(found.scores[0], abs=1e-4)
    model.save(tmp_path / "car.npz")
    again = db.load_model(tmp_path / "car.npz").predict(image)
    for column in ("boxes", "scores", "parts"):
        np.testing.assert_array_equal(getattr(again, column), getattr(found, column))
    cli("plot", shared / "reference/models/car_final.mat", "-o", tmp_path / "car.png")


def test_other_mat_files_are_refused_by_name(tmp_path):
    skeleton = dict.fromkeys(("rules", "symbols", "filters", "start"), 1)
    cases = {
        "is not a voc-release5 model": {"fts": np.ones(3)},
        "is a grammar model": {"model": {**skeleton, "blocks": 1, "type": "G"}},
        "is a model of voc-release4": {"model": skeleton},
        "damaged voc-release5 model": {"model": {**skeleton, "blocks": 1, "type": "M"}},
    }
    for message, content in cases.items():
        scipy.io.savemat(tmp_path / "m.mat", content)
        with pytest.raises(db.InputError, match=rf"m\.mat: {message}"):
            db.load_model(tmp_path / "m.mat")
