import numpy as np
import pytest
from hypothesis import given, strategies as st
from PIL import Image
from scipy.ndimage import correlate

from dpmbias import InputError
from dpmbias.features import dense_sift
from dpmbias.features._sift import _sift
from dpmbias.features._sift.dense_sift import PatchGrid, shrunk_grey


def slow_sift(grey, size, step):
    """The definition, one patch at a time."""
    gaussian = np.exp(-(np.arange(-2, 3) ** 2) / (2 * 0.8**2))
    dy, dx = (
        correlate(grey.astype(float), 2 * f / abs(f).sum(), mode="constant")
        for f in np.gradient(np.outer(gaussian, gaussian))
    )
    cosines = np.cos(np.arctan2(dy, dx)[..., None] - 2 * np.pi * np.arange(8) / 8)
    channels = np.hypot(dx, dy)[..., None] * cosines.clip(0) ** 9
    cell = size / 4
    weights = (1 - abs(np.arange(size) + 0.5 - cell * (np.arange(4)[:, None] + 0.5)) / cell).clip(0)
    tops, lefts = (range((side - size) % step // 2, side - size + 1, step) for side in grey.shape)
    descriptors, centres = [], []
    for top in tops:
        for left in lefts:
            patch = channels[top : top + size, left : left + size]
            descriptor = np.einsum("cx,rxa->cra", weights, np.tensordot(weights, patch, 1)).ravel()
            if (norm := np.linalg.norm(descriptor)) > 1:
                descriptor = np.minimum(descriptor / norm, 0.2)
                descriptor /= np.linalg.norm(descriptor)
            descriptors.append(descriptor)
            centres.append((left + size / 2, top + size / 2))
    return np.reshape(descriptors, (-1, 128)), np.reshape(centres, (-1, 2))


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def test_a_photo_matches_the_definition_at_the_papers_sizes(shared, vector_path):
    photo = np.load(shared / "reference/photos.npz")["img_000084"][100:161, 200:283]
    found = dense_sift(photo)
    expected = [slow_sift(photo @ [0.299, 0.587, 0.114], s, 4) for s in (8, 12, 16, 24, 30)]
    np.testing.assert_allclose(found.descriptors, np.vstack([d for d, _ in expected]), atol=5e-5)
    np.testing.assert_array_equal(found.centres, np.vstack([c for _, c in expected]))
    assert np.bincount(found.sizes)[[8, 12, 16, 24, 30]].tolist() == [len(d) for d, _ in expected]


@given(
    height=st.integers(1, 40),
    width=st.integers(1, 45),
    sizes=st.lists(st.integers(4, 33), min_size=1, max_size=2),
    step=st.integers(2, 11),
)
def test_any_shape_matches_the_definition(vector_path, height, width, sizes, step):
    grey = noise(height, width)
    expected = np.vstack([slow_sift(grey, size, step)[0] for size in sizes])
    found = dense_sift(grey, sizes=sizes, step=step).descriptors
    np.testing.assert_allclose(found, expected, atol=5e-5)


def test_faint_patches_are_left_unnormalised(vector_path):
    grey = np.zeros((24, 40), np.float32)
    grey[:, 20:] = np.arange(20) / 200
    grey[:, -1] = 2
    found = dense_sift(grey, sizes=[8]).descriptors
    norms = np.linalg.norm(found, axis=1)
    assert (norms == 0).any()
    assert ((norms > 0.01) & (norms < 0.9)).any()
    np.testing.assert_allclose(found, slow_sift(grey, 8, 4)[0], atol=5e-5)


@pytest.mark.parametrize("bin_width", [4, 6])
@pytest.mark.parametrize("mode", ["exact", "fast"])
def test_it_agrees_with_vlfeat(shared, bin_width, mode):
    reference = np.load(shared / "reference/dsift.npz")
    image, size = reference["image"], 4 * bin_width
    ours = dense_sift(image, sizes=[size], step=1)
    by_centre = dict(zip(map(tuple, ours.centres), ours.descriptors, strict=True))
    cosines = []
    frames, theirs = (reference[f"size{bin_width}_{mode}_{k}"] for k in ("frames", "descriptors"))
    for (y, x, _), descriptor in zip(frames, theirs, strict=True):
        if min(x, y, image.shape[1] - x, image.shape[0] - y) >= size / 2 + 2:
            turned = np.roll(descriptor.reshape(4, 4, 8).transpose(1, 0, 2), 4, axis=2).ravel()
            cosines.append(by_centre[x, y] @ turned / np.linalg.norm(turned))
    assert len(cosines) > 40
    assert np.mean(cosines) >= 0.95


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        lambda image: image[::-1, ::-1, ::-1].copy()[::-1, ::-1, ::-1],
        lambda image: image.repeat(2, axis=1)[:, ::2],
        lambda image: image.astype(">i4"),
        lambda image: image / 255,
        lambda image: image.astype(np.float32),
        lambda image: image.astype(np.uint16) * 257,
    ],
)
def test_strides_and_types_do_not_matter(convert):
    image = noise(21, 34, 3)
    expected = dense_sift(image).descriptors
    np.testing.assert_allclose(dense_sift(convert(image)).descriptors, expected, atol=5e-5)


def test_shrinking_in_bands_equals_one_bicubic_resize():
    image = noise(900, 1300, 3)
    grey = Image.fromarray((image @ [0.299, 0.587, 0.114]).astype(np.float32))
    expected = np.asarray(grey.resize((500, 346), Image.Resampling.BICUBIC))
    np.testing.assert_allclose(shrunk_grey(image, 500), expected, atol=1e-3)


def test_centres_are_in_the_pixels_of_the_given_image():
    found = dense_sift(noise(80, 120), sizes=[8], step=8, max_side=60)
    assert len(found.centres) == 5 * 7
    np.testing.assert_allclose(found.centres.mean(axis=0), [60, 40])


def test_chosen_patches_are_rows_of_the_full_set(vector_path):
    grey = noise(37, 50).astype(np.float32)
    grid = PatchGrid(grey.shape, (8, 30, 12), 3)
    chosen = np.random.default_rng(1).permutation(len(grid))[:60]
    everything = grid.strips(grey).describe()
    np.testing.assert_allclose(grid.strips(grey, chosen).describe(), everything[chosen], atol=1e-6)


@pytest.mark.parametrize(
    ("image", "options"),
    [
        (np.zeros((0, 9, 3), np.uint8), {}),
        (np.zeros(9), {}),
        (np.full((9, 9), np.nan), {}),
        (np.zeros((9, 9)), {"sizes": []}),
        (np.zeros((9, 9)), {"sizes": 8}),
        (np.zeros((9, 9)), {"sizes": [257]}),
        (np.zeros((9, 9)), {"step": 0}),
        (np.zeros((9, 9)), {"max_side": 0}),
    ],
)
def test_bad_input_is_refused(image, options):
    with pytest.raises(InputError):
        dense_sift(image, **options)


@pytest.mark.parametrize(
    "strip", [(8, 3, 0, 1, 0), (8, 0, 1, 2, 0), (8, -1, 0, 1, 0), (8, 0, 0, 1, 1), (0, 0, 0, 1, 0)]
)
def test_the_kernel_refuses_patches_outside_its_arrays(strip):
    with pytest.raises(ValueError, match="the kernel was given"):
        _sift.Strips(np.zeros((10, 12), np.float32), np.array([strip]), 4, 0)
