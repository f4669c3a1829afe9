"""A network runs once an image. The network here is a stand-in that counts its calls."""

import logging
import os
import shutil

import numpy as np
import pytest

import dpmbias as db
from dpmbias.classification import cache_usage
from dpmbias.detection._feature_maps import first_pass


@pytest.fixture
def counted(network, tmp_path, monkeypatch):
    monkeypatch.setenv("DPMBIAS_CACHE", str(tmp_path / "cache"))

    def function(pixels):
        if pixels.shape[0] != pixels.shape[1]:  # The square is the picture that identifies it.
            if len(function.calls) == function.fails_at:
                raise KeyboardInterrupt
            function.calls.append(pixels.shape)
        return network(pixels)

    function.calls, function.fails_at = [], None
    return function


def test_classes_studies_and_copies_share_the_maps(counted, make_shapes, tmp_path):
    folders = [tmp_path / name for name in "ab"]
    for seed, folder in enumerate(folders):
        db.data.write_dataset(make_shapes(8, seed), folder, format="coco")
    model = db.Detector(["ring", "bar"], features=counted, rounds=1).fit(folders)
    assert counted.calls == [(336, 504, 3)] * 16
    model.score(shutil.copytree(folders[0], tmp_path / "copy"))
    for kind in ("cross", "cross", "name"):
        result = db.study(kind, folders, "ring", features=counted, rounds=1, out=tmp_path / kind)
        assert db.plots.study_figures(result)
    assert len(counted.calls) == len(list(cache_usage().folder.glob("*/*.map"))) == 16
    model.predict(np.zeros((50, 60), np.uint8))
    assert len(list(cache_usage().folder.glob("*/*.map"))) == 16


def test_an_interrupted_pass_resumes_and_a_damaged_map_is_made_again(
    counted, make_shapes, caplog, monkeypatch
):
    caplog.set_level(logging.INFO, "dpmbias")
    monkeypatch.setattr(first_pass, "LONG_SECONDS", 0)
    model, dataset = db.Detector("ring", features=counted, rounds=1, n_jobs=1), make_shapes(9)
    counted.fails_at = 4
    with pytest.raises(KeyboardInterrupt):
        model.fit(dataset)
    counted.fails_at = None
    weights = model.fit(dataset).weights_.world
    assert len(counted.calls) == 9
    assert "on 5 images (4 are cached): about" in caplog.text
    entry = next(cache_usage().folder.glob("*/*.map"))
    entry.write_bytes(entry.read_bytes()[::-1])
    np.testing.assert_array_equal(model.fit(dataset).weights_.world, weights)
    assert len(counted.calls) == 10
    np.testing.assert_array_equal(
        model.set_params(cache=False).fit(dataset).weights_.world, weights
    )


def test_the_limit_drops_the_oldest(counted, make_shapes, monkeypatch, caplog):
    model = db.Detector("ring", features=counted, rounds=1, n_jobs=1).fit(old := make_shapes(5))
    for entry in cache_usage().folder.glob("*/*.map"):
        os.utime(entry, (1, 1))
    limit = 1.3 * cache_usage().bytes
    monkeypatch.setenv("DPMBIAS_CACHE_GB", str(limit / 1e9))
    model.score(old[:1])
    model.score(new := make_shapes(4, 1))
    assert cache_usage().bytes <= limit
    counted.calls.clear()
    model.score(new), model.score(old[:1])
    assert not counted.calls
    model.score(make_shapes(9, 2))
    assert "past the cache's limit" in caplog.text


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda pixels: pixels.mean(axis=2), "not rows × columns × channels"),
        (lambda pixels: np.full((3, 3, 3), np.nan), "not finite"),
        (lambda pixels: pixels.missing, "gives no feature map"),
        (
            lambda pixels: pixels[::14, ::14].swapaxes(0, 2)[:, :, : len(pixels) // 14],
            "one number of channels",
        ),
    ],
)
def test_a_wrong_function_is_refused(function, message, make_shapes):
    dataset = db.Dataset([*make_shapes(2), db.Sample(np.zeros((90, 60), np.uint8), [])])
    with pytest.raises(db.InputError, match=message):
        db.Detector("ring", features=function).fit(dataset)
