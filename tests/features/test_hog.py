import json

import numpy as np
import pytest
from hypothesis import given, strategies as st
from oracles import DIRECTIONS, slow_hog

import dpmbias as db
from dpmbias.features import (
    build_pyramid,
    coarsest_levels,
    layout,
    mirror_hog,
    vector_path as path_in_use,
)
from dpmbias.features._hog.planes import PlanarImage, size_of

pytestmark = pytest.mark.usefixtures("vector_path")


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def test_the_override_chooses_the_path(vector_path, monkeypatch):
    assert path_in_use() == vector_path
    monkeypatch.setenv("DPMBIAS_VECTOR_PATH", "mmx")
    with pytest.raises(db.InputError, match="portable"):
        db.hog(noise(40, 40))


def test_matches_voc_release5(shared):
    reference = np.load(shared / "reference/hog.npz")
    cases = [key.rsplit("_sbin") for key in reference if "_sbin" in key]
    assert len(cases) == 26
    for name, cell in cases:
        image, expected = reference[f"{name}_image"], reference[f"{name}_sbin{cell}"]
        if expected.size == 0:
            with pytest.raises(db.InputError, match="20 x 20"):
                db.hog(image, int(cell))
            continue
        for pixels in (image, image.astype(float)):
            found = db.hog(pixels, int(cell))
            assert found.dtype == np.float32
            np.testing.assert_allclose(found, expected, atol=1e-4, rtol=0, err_msg=name)
    permutation = mirror_hog(np.arange(32).reshape(1, 1, 32)).ravel()
    assert permutation.tolist() == reference["flip_permutation"].tolist()


@given(st.integers(1, 13), st.integers(0, 45), st.integers(0, 70), st.booleans())
def test_matches_the_definition_at_any_size(cell, extra_height, extra_width, grey):
    smallest = (5 * cell + 1) // 2
    image = noise(smallest + extra_height, smallest + extra_width, 1 if grey else 3)
    np.testing.assert_allclose(db.hog(image, cell), slow_hog(image, cell), atol=1e-4)


def test_every_integer_gradient_gets_its_bin():
    dx, dy = np.mgrid[-255:256, -255:256].reshape(2, -1)
    for part in np.array_split(np.arange(len(dx)), 32):
        image = np.zeros((3, 3 * len(part)), np.uint8)
        image[1, 0::3], image[1, 2::3] = np.maximum(-dx[part], 0), np.maximum(dx[part], 0)
        image[0, 1::3], image[2, 1::3] = np.maximum(-dy[part], 0), np.maximum(dy[part], 0)
        found = db.hog(image, 1)[0, ::3, :18]
        dots = dx[part, None] * DIRECTIONS[0] + dy[part, None] * DIRECTIONS[1]
        expected = np.stack([dots, -dots], axis=2).reshape(-1, 18).argmax(1)
        np.testing.assert_array_equal(found.argmax(1), expected // 2 + 9 * (expected % 2))


def test_mirroring_is_exact_without_ties():
    image = np.random.default_rng(0).uniform(0, 255, (48, 80, 3))
    np.testing.assert_allclose(mirror_hog(db.hog(image)), db.hog(image[:, ::-1]), atol=1e-5)


def test_strides_and_types_do_not_matter():
    image = noise(90, 120, 3)[::-2, 3::2, ::-1]
    expected = db.hog(image.copy())
    for same in (image, np.asfortranarray(image), image.astype(int), image * np.uint16(257)):
        np.testing.assert_allclose(db.hog(same), expected, atol=1e-6)
    np.testing.assert_allclose(db.hog(image / 255), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("image", "cell", "message"),
    [
        (noise(16, 193), 8, "20 x 20"),
        (noise(1, 1), 8, "20 x 20"),
        (noise(40, 40), 0, "cell_size"),
        (noise(0, 40), 8, "sides"),
        (noise(3, 40, 40), 8, "shape"),
        (np.full((40, 40), np.nan), 8, "nan"),
        ("photo.jpg", 8, "array"),
    ],
)
def test_bad_input_is_refused(image, cell, message):
    with pytest.raises(db.InputError, match=message):
        db.hog(image, cell)


def test_level_sizes_match_voc_release5(shared):
    for case in json.loads((shared / "reference/pyramid.json").read_text())["cases"]:
        image, interval = noise(case["height"], case["width"]), case["interval"]
        padding = (case["pady"] + 1, case["padx"] + 1)
        padded = db.hog_pyramid(image, interval, padding=padding, finer_octave=True)
        assert [list(a.shape[:2]) for a in padded] == [e["padded_shape"] for e in case["levels"]]
        np.testing.assert_allclose(padded.scales, [e["scale"] for e in case["levels"]])
        shapes = [list(level.shape[:2]) for level in db.hog_pyramid(image, interval).levels]
        assert shapes == [e["shape"] for e in case["levels"][interval:]]


def test_levels_are_close_to_voc_release5(shared):
    reference = np.load(shared / "reference/pyramid_features.npz")
    pyramid = db.hog_pyramid(reference["image"], 5, padding=(2, 3), finer_octave=True)
    assert len(pyramid) == 11
    for index, level in enumerate(pyramid):
        expected = reference[f"level{index}"]
        np.testing.assert_array_equal(level[..., 31], expected[..., 31])
        inside = expected[..., 31] == 0
        assert not level[~inside][:, :31].any()
        assert abs(level - expected)[inside].mean() < (1e-6 if index in (0, 5) else 0.035)


@given(st.integers(1, 70), st.integers(1, 70), st.integers(1, 4), st.integers(0, 3), st.booleans())
def test_any_image_has_a_pyramid(height, width, interval, padding, finer):
    pyramid = db.hog_pyramid(
        noise(height, width, 3), interval, cell_size=4, padding=padding, finer_octave=finer
    )
    assert len(pyramid) >= interval
    assert all(((level >= 0) & (level <= 1)).all() for level in pyramid)


@given(st.floats(-20, 60), st.floats(-20, 40), st.floats(0.2, 2), st.floats(0.2, 2))
def test_resampling_is_bilinear(left, top, step_x, step_y):
    from scipy.ndimage import map_coordinates

    image = noise(45, 67, 3)
    box = (left, top, left + 37 * step_x * 0.999, top + 21 * step_y * 0.999)
    planes = PlanarImage(image).warp(box, 21, 37)
    y, x = np.mgrid[:21, :37] + 0.5
    where = [top + y * step_y * 0.999 - 0.5, left + x * step_x * 0.999 - 0.5]
    for channel in range(3):
        expected = map_coordinates(image[..., channel] * 1.0, where, order=1, mode="nearest")
        assert abs(planes[channel, :, :37] - expected).max() < 2.6


def test_strong_shrinking_averages():
    image = noise(64, 96)
    planes = PlanarImage(image).warp((0, 0, 96, 64), 8, 12)
    assert size_of(planes) == (8, 12)
    assert abs(planes[0, :, :12] - image.reshape(8, 8, 12, 8).mean((1, 3))).max() < 1.5


@pytest.mark.parametrize("octaves", [1, 2])
def test_enlarged_levels_are_those_of_a_larger_image_and_the_rest_the_usual(octaves):
    from PIL import Image

    image = np.random.default_rng(0).integers(0, 256, (12, 15, 3), np.uint8)
    image = Image.fromarray(image).resize((120, 96), Image.BICUBIC)
    planes, geometry = PlanarImage(image).planes, layout(96, 120, 8, 2, False, 0, octaves)
    whole, usual = build_pyramid(planes, geometry, (1, 1)), db.hog_pyramid(image, 2, padding=1)
    larger = image.resize((120 << octaves, 96 << octaves), Image.BILINEAR)
    assert np.abs(whole[0][1:-1, 1:-1] - db.hog(larger)).mean() < 0.01
    assert whole.scales.tolist() == pytest.approx(2.0 ** (octaves - np.arange(len(whole)) / 2))

    odd = np.arange(len(whole)) % 2 == 1
    rest = coarsest_levels(whole, len(usual))
    some = coarsest_levels(build_pyramid(planes, geometry, (1, 1), odd), len(usual))
    for level, cells in enumerate(usual.levels):
        np.testing.assert_array_equal(rest[level], cells)
        np.testing.assert_array_equal(some[level], cells if level % 2 else np.empty((0, 0, 32)))
