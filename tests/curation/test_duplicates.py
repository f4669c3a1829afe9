import io

import cv2
import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

from dpmbias import Sample
from dpmbias.curation import find_duplicates
from dpmbias.curation._duplicates import search, thumbnails


def recompressed(picture, quality=25):
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=quality)
    return Image.open(file)


EDITS = {
    "smaller": lambda picture: picture.resize((picture.width // 3, picture.height // 3)),
    "stretched": lambda picture: picture.resize((416, 416), Image.Resampling.NEAREST),
    "recompressed": recompressed,
    "mirrored": ImageOps.mirror,
    "turned": lambda picture: picture.transpose(Image.Transpose.ROTATE_90),
    "upside down": ImageOps.flip,
    "channels swapped": lambda picture: Image.merge("RGB", picture.split()[::-1]),
    "grey": ImageOps.grayscale,
    "darker": lambda picture: ImageEnhance.Brightness(picture).enhance(0.6),
}


@pytest.fixture(scope="module")
def photos(data):
    return [Sample(path) for path in sorted((data / "voc2007" / "JPEGImages").glob("*.jpg"))[:40]]


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_copy_joins_its_original_and_nothing_else(photos, edit):
    copies = [Sample(np.asarray(EDITS[edit](Image.fromarray(p.read())))) for p in photos[:12]]
    found = find_duplicates(photos + copies, n_jobs=1)
    assert [group.tolist() for group in found.members()] == [[i, 40 + i] for i in range(12)]


def test_exact_means_the_same_pixels_in_any_file(photos, tmp_path):
    picture = Image.fromarray(photos[1].read())
    picture.save(tmp_path / "same.png")
    picture.save(tmp_path / "close.jpg")
    copies = [Sample(tmp_path / "same.png"), Sample(tmp_path / "close.jpg")]
    found = find_duplicates(photos[:2] + copies)
    assert found.identical.tolist() == [0, 1, 1, 3]
    assert found.copies.tolist() == [0, 1, 1, 1]


def test_blank_and_unreadable_images_match_only_when_identical(tmp_path):
    blanks = [Sample(np.full((20, 30, 3), level, np.uint8)) for level in (0, 200, 0)]
    missing = [Sample(tmp_path / name) for name in ("a.jpg", "b.jpg")]
    assert find_duplicates(blanks + missing).groups.tolist() == [0, 1, 0, 3, 4]
    assert find_duplicates([]).members() == []


@pytest.mark.parametrize(
    ("relation", "affine"),
    [
        ("near", [[1, 0, 0], [0, 1, 0]]),
        ("flipped", [[-1, 0, 1], [0, 1, 0]]),
        ("turned", [[0, 1, 0], [-1, 0, 1]]),
        ("cropped", [[0.8, 0, 0.15], [0, 0.75, 0.05]]),
        ("cropped", [[-0.8, 0, 0.9], [0, 0.8, 0.1]]),
        ("rotated", [[0.866, -0.375, 0.254], [0.667, 0.866, -0.266]]),
    ],
)
def test_a_copy_is_laid_on_its_original_as_it_was_made(photos, relation, affine):
    originals = [photo for photo in photos if photo.size == (500, 375)][:10]
    in_pixels = np.diag([500, 375]) @ affine / (400, 300, 1)
    warp = (400, 300), Image.Transform.AFFINE, in_pixels.ravel(), Image.Resampling.BILINEAR
    copies = [Sample(Image.fromarray(photo.read()).transform(*warp)) for photo in originals]
    found = find_duplicates(copies + photos, n_jobs=1)
    pairs = [[i, 10 + photos.index(photo)] for i, photo in enumerate(originals)]
    assert len(found.members()) >= 9
    for pair in found.members():
        assert pair.tolist() in pairs
        assert found.relation(*pair) == relation
        np.testing.assert_allclose(found.mapping(*pair)[:2], affine, atol=0.04)


@pytest.mark.parametrize("side", [10, 40])
def test_a_fixed_cameras_frames_are_one_scene_but_not_one_picture(photos, side):
    rng, frames = np.random.default_rng(0), []
    for number in range(40):
        frame = photos[2].read() + rng.normal(0, 2, (*photos[2].size[::-1], 1))
        y, x = 20 + 50 * (number // 8), 20 + 38 * (number % 8)
        frame[y : y + side, x : x + side] = 255 * (frame[y : y + side, x : x + side].mean() < 128)
        frames.append(Sample(frame.clip(0, 255).astype(np.uint8)))
    copy = Sample(recompressed(Image.fromarray(frames[7].read()), 85))
    found = find_duplicates([*frames, copy], n_jobs=1)
    assert [group.tolist() for group in found.members()] == [[7, 40]]
    assert len(set(found.scenes)) == 1
    assert len(set(found.groups)) > 30


def count_calls(monkeypatch, module, name, size=lambda *_: 1):
    counts, function = [], getattr(module, name)

    def counting(*arguments):
        counts.append(size(*arguments))
        return function(*arguments)

    monkeypatch.setattr(module, name, counting)
    return counts


def test_copies_among_30_000_thumbnails_are_found_with_few_comparisons(monkeypatch):
    rng, count = np.random.default_rng(0), 30_000
    small = rng.integers(20, 230, (count, 8, 8), np.uint8).repeat(4, axis=1).repeat(4, axis=2)
    small[-500:] = np.rot90(small[:500], axes=(1, 2)) + rng.integers(0, 13, (500, 32, 32), np.uint8)
    compared = count_calls(monkeypatch, thumbnails, "_correlations", lambda _, pairs: len(pairs))
    pairs = np.unique(np.sort(thumbnails.lookalikes(small)[:, :2]), axis=0)
    assert pairs.tolist() == [[i, count - 500 + i] for i in range(500)]
    assert sum(compared) < count


def test_hundreds_of_copies_of_one_frame_are_not_all_compared(monkeypatch, picture):
    rng, count = np.random.default_rng(0), 200
    frames = [Sample(picture(0) // 2 + rng.integers(0, 5, (120, 160, 1))) for _ in range(count)]
    confirmed = count_calls(monkeypatch, search, "_confirm")
    assert not find_duplicates(frames, n_jobs=1).copies.any()
    assert sum(confirmed) < 2 * count


def test_opencv_is_serial_only_during_the_search(monkeypatch, picture, request):
    usual = cv2.getNumThreads()
    request.addfinalizer(lambda: cv2.setNumThreads(usual))
    cv2.setNumThreads(3)
    before = cv2.getNumThreads()
    during = count_calls(monkeypatch, search, "_search", lambda _: cv2.getNumThreads())
    find_duplicates([Sample(picture(0)), Sample(picture(1))], n_jobs=1)
    assert (during, cv2.getNumThreads()) == ([1], before)
