"""`stripes-format-1.npz` was trained on synthetic stripes. It must load in every later release."""

import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, strategies as st

from dpmbias import InputError, load_model
from dpmbias._modelfile import read_model, write_model

FORMAT_1 = Path(__file__).with_name("stripes-format-1.npz")
VERTICAL_BARS = np.tile(np.arange(64) % 10 * 20, (48, 1)).astype(np.uint8)


def test_a_round_trip_keeps_scores_settings_and_bytes(model, tmp_path):
    model.save(tmp_path / "a.npz")
    loaded = load_model(tmp_path / "a.npz").set_params(cache=False)
    assert (loaded.classes_, loaded.datasets_) == (model.classes_, model.datasets_)
    assert (loaded.features, loaded.C2) == (model.features, model.C2)
    scores = (each.predict(VERTICAL_BARS, weights="noisy").scores for each in (loaded, model))
    np.testing.assert_array_equal(*scores)
    loaded.save(tmp_path / "b.npz")
    assert (tmp_path / "a.npz").read_bytes() == (tmp_path / "b.npz").read_bytes()


def test_format_1_gives_the_scores_that_it_always_gave(vector_path):
    found = load_model(FORMAT_1).set_params(cache=False).predict(VERTICAL_BARS, weights="clean")
    assert found.classes == ("down", "across", "slanted")
    np.testing.assert_allclose(found.scores, [1.1829, -1.1041, -1.1079], atol=2e-3)


def test_predicting_imports_no_heavy_library():
    script = (
        "import sys, numpy, dpmbias\n"
        "dpmbias.load_model(sys.argv[1]).predict(numpy.zeros((20, 20), 'u1'))\n"
        "print({'numba', 'scipy', 'sklearn', 'matplotlib', 'cv2', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, FORMAT_1], text=True) == "set()\n"


def places(value, path=()):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield (*path, key)
        if isinstance(value[key], dict | list):
            yield from places(value[key], (*path, key))


@given(st.data(), st.sampled_from([None, -1, 0, 5, 10**12, 0.5, "", "timm", "file", [], [[]], {}]))
def test_any_changed_field_gives_a_working_model_or_our_error(tmp_path, data, value):
    with read_model(FORMAT_1) as stored:
        header, arrays = stored.header, stored.arrays
    *parents, last = data.draw(st.sampled_from(list(places(header))))
    holder = header
    for key in parents:
        holder = holder[key]
    holder[last] = value
    write_model(tmp_path / "changed.npz", "classify", header, arrays)
    with suppress(InputError):
        assert np.isfinite(load_model(tmp_path / "changed.npz").predict(VERTICAL_BARS).scores).all()


@pytest.mark.parametrize("name", ["world", "biases", "vocabulary"])
def test_an_array_of_another_shape_is_damage(tmp_path, name):
    with read_model(FORMAT_1) as stored:
        arrays = {**stored.arrays, name: stored.arrays[name][..., 1:]}
    write_model(tmp_path / "cut.npz", "classify", stored.header, arrays)
    with pytest.raises(InputError, match=r"cut\.npz: damaged"):
        load_model(tmp_path / "cut.npz")
