import io

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

from dpmbias import Sample
from dpmbias.curation import _duplicates
from dpmbias.curation._duplicates import find_duplicates, group_thumbnails


def recompressed(picture):
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=25)
    return Image.open(file)


EDITS = {
    "smaller": lambda picture: picture.resize((picture.width // 3, picture.height // 3)),
    "stretched": lambda picture: picture.resize((416, 416), Image.Resampling.NEAREST),
    "recompressed": recompressed,
    "mirrored": ImageOps.mirror,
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
    assert found.groups.tolist() == [0, 1, 1, 1]


def test_blank_and_unreadable_images_match_only_when_identical(tmp_path):
    blanks = [Sample(np.full((20, 30, 3), level, np.uint8)) for level in (0, 200, 0)]
    missing = [Sample(tmp_path / name) for name in ("a.jpg", "b.jpg")]
    assert find_duplicates(blanks + missing).groups.tolist() == [0, 1, 0, 3, 4]
    assert find_duplicates([]).members() == []


def count_comparisons(monkeypatch):
    counts, compare = [], _duplicates._correlations

    def counting(thumbnails, pairs, opposed):
        counts.append(len(pairs))
        return compare(thumbnails, pairs, opposed)

    monkeypatch.setattr(_duplicates, "_correlations", counting)
    return counts


def test_copies_among_100_000_are_found_with_few_comparisons(monkeypatch):
    rng, count = np.random.default_rng(0), 100_000
    thumbnails = rng.integers(20, 230, (count, 8, 8), np.uint8).repeat(4, axis=1).repeat(4, axis=2)
    thumbnails[-500:] = thumbnails[:500] + rng.integers(0, 13, (500, 32, 32), np.uint8)
    comparisons = count_comparisons(monkeypatch)
    groups = group_thumbnails(thumbnails, np.arange(count))
    assert groups.tolist() == [*range(count - 500), *range(500)]
    assert sum(comparisons) < 5 * count


def test_thousands_of_copies_of_one_frame_are_not_all_compared(monkeypatch):
    rng, count = np.random.default_rng(0), 2000
    frame = rng.integers(20, 230, (8, 8), np.uint8).repeat(4, axis=0).repeat(4, axis=1)
    comparisons = count_comparisons(monkeypatch)
    frames = frame + rng.integers(0, 9, (count, 32, 32), np.uint8)
    assert not group_thumbnails(frames, np.arange(count)).any()
    assert sum(comparisons) < 5 * count
