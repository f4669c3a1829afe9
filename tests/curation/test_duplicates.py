import io

import cv2
import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

from dpmbias import Sample
from dpmbias.curation import find_duplicates
from dpmbias.curation._duplicates import forest, keypoints, matcher, search, thumbnails
from dpmbias.curation._duplicates.views import view_of
from dpmbias.data._synthetic import synthetic_datasets


@pytest.fixture(autouse=True)
def _empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("DPMBIAS_CACHE", str(tmp_path / "cache"))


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
    assert len(found.members()) == 10
    for pair in found.members():
        assert pair.tolist() in pairs
        assert found.relation(*pair) == relation
        np.testing.assert_allclose(found.mapping(*pair)[:2], affine, atol=0.01)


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
    assert len(set(found.groups)) == 1
    assert len(set(found.versions)) == 40


def augmented(image, rng):
    """Flipped, cropped, stretched, rotated, sheared, brightened, blurred and speckled."""
    size = (rng.uniform(0.75, 1, 2) * image.shape[:2]).astype(int)
    top, left = rng.integers(0, image.shape[:2] - size + 1)
    image = image[top : top + size[0], left : left + size[1]][:, :: rng.choice([1, -1])]
    warp = cv2.getRotationMatrix2D((208, 208), rng.uniform(-20, 20), 1)
    warp[0] += rng.uniform(-0.15, 0.15) * np.array([0, 1, -208])
    image = cv2.warpAffine(cv2.resize(image, (416, 416)), warp, (416, 416))
    image = cv2.GaussianBlur(image * rng.uniform(0.7, 1.3), (0, 0), rng.uniform(0.1, 2))
    return (image + rng.normal(0, 8, (416, 416, 1))).clip(0, 255).astype(np.uint8)


def test_augmented_versions_of_a_photo_leak_into_each_other_and_into_no_other(photos):
    rng = np.random.default_rng(0)
    versions = [Sample(augmented(photo.read(), rng)) for photo in photos for _ in range(2)]
    leaks = find_duplicates(versions, n_jobs=1).leaks(np.arange(80) % 2)
    assert all(image // 2 == other // 2 for image, other, _ in leaks)
    assert len(leaks) >= 2 * 38


def test_a_letterboxed_copy_is_mapped_past_its_bars(photos):
    photo = next(photo for photo in photos if photo.size == (500, 375))
    boxed = Sample(ImageOps.pad(Image.fromarray(photo.read()), (400, 500), color=(114,) * 3))
    mapping = find_duplicates([photo, boxed]).mapping(0, 1)
    np.testing.assert_allclose(mapping[:2], [[1, 0, 0], [0, 0.6, 0.2]], atol=0.005)


def test_a_mirror_only_changes_the_signs_of_a_descriptor(photos):
    view = view_of(photos[0].read())
    flipped = view._replace(grey=view.grey[:, ::-1].copy(), content=view.content[:, ::-1].copy())
    ours, theirs = keypoints.find_keypoints(view), keypoints.find_keypoints(flipped)
    errors = np.abs(ours.descriptors[:, None] * keypoints.MIRROR.astype(int) - theirs.descriptors)
    assert np.quantile(errors.max(axis=2).min(axis=1), 0.9) <= 2


def test_being_the_same_picture_is_not_transitive_but_being_one_group_is(photos):
    wide = cv2.resize(photos[3].read(), (600, 300))
    found = find_duplicates([Sample(wide[:, x : x + 300]) for x in range(0, 301, 60)])
    assert [found.relation(0, other) for other in (1, 3, 5)] == ["cropped", None, None]
    assert not found.groups.any()


def exported(images, stems):
    names = [f"{stem}_jpg.rf.{number:032x}.jpg" for number, stem in enumerate(stems)]
    return find_duplicates([Sample(i, name=name) for i, name in zip(images, names, strict=True)])


def test_files_of_one_name_have_one_source_unless_their_pixels_refute_it(photos):
    plain = [np.full((90, 90, 3), level, np.uint8) for level in (40, 90)]
    images = [photos[3].read(), photos[3].read()[100:270, 100:320], photos[1].read(), *plain]
    found = exported(images, "aaabb")
    assert found.sources.tolist() == [0, 0, 2, 3, 3]
    assert found.groups.tolist() == [0, 0, 0, 3, 3]  # Doubt joins a group, but is no leak.
    assert not found.leaks(np.array([0, 0, 1, 0, 0]))
    unrelated = exported([photo.read() for photo in photos[:6]], "aaabbb")
    assert unrelated.groups.tolist() == list(range(6))


def test_numbered_names_alone_make_no_clip(photos):
    numbered = [Sample(photo.path, name=f"IMG_{n:04}.jpg") for n, photo in enumerate(photos)]
    found = find_duplicates(numbered, n_jobs=1)
    assert found.groups.tolist() == list(range(40))
    assert not found.leaks(np.arange(40) % 2)


def test_versions_that_are_numbered_in_a_row_make_no_clip(photos):
    images = [photo.read()[cut:, cut:] for photo in photos[:6] for cut in (0, 20, 40)]
    found = find_duplicates([Sample(image, name=f"{n}.jpg") for n, image in enumerate(images)])
    assert found.groups.tolist() == [n // 3 * 3 for n in range(18)]


def test_drawings_of_the_same_objects_in_other_scenes_are_unrelated():
    drawings = [sample for each in synthetic_datasets(train=20, test=10) for sample in each]
    found = find_duplicates(drawings, n_jobs=1)
    assert not found.leaks(np.arange(len(drawings)) % 3)
    assert np.bincount(found.groups).max() <= 3


def test_the_order_of_two_images_does_not_change_their_link(photos):
    pair = [photos[4], Sample(augmented(photos[4].read(), np.random.default_rng(0)))]
    there, back = (find_duplicates(its).mapping(0, 1) for its in (pair, pair[::-1]))
    np.testing.assert_allclose(there @ back, np.eye(3), atol=1e-9)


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
    pairs = np.unique(np.sort(thumbnails.lookalikes(count, small.__getitem__)[:, :2]), axis=0)
    assert pairs.tolist() == [[i, count - 500 + i] for i in range(500)]
    assert sum(compared) < count


def test_shared_keypoints_are_found_across_blocks_and_branches(monkeypatch):
    monkeypatch.setattr(forest, "_IMAGES_PER_BLOCK", 70)
    monkeypatch.setattr(forest, "_BRANCH_SIZE", 4000)
    rng, count = np.random.default_rng(0), 400
    descriptors = rng.normal(0, 35, (count, 60, 32))
    angles = rng.integers(0, 256, (count, 60), np.uint8)
    descriptors[-50:, :20] = descriptors[:50, :20] + rng.normal(0, 4, (50, 20, 32))
    angles[-50:, :20] = angles[:50, :20] + 100
    descriptors[-25:] *= keypoints.MIRROR
    angles[-25:] = -angles[-25:]
    images = [
        keypoints.Keypoints(np.zeros((60, 2), np.uint8), its, bytes_.clip(-127, 127).astype("i1"))
        for its, bytes_ in zip(angles, descriptors, strict=True)
    ]
    images[200] = keypoints.Keypoints(*(part[:0] for part in images[200]))
    pairs = forest.sharing_keypoints(images, 1)
    planted = [[i, count - 50 + i] for i in range(50)]
    assert pairs[pairs[:, 2] == 0, :2].tolist() == planted + [pair[::-1] for pair in planted]
    assert forest.sharing_keypoints(images, 3).tolist() == pairs.tolist()


def test_hundreds_of_copies_of_one_frame_are_not_all_compared(monkeypatch, picture):
    rng, count = np.random.default_rng(0), 200
    frames = [Sample(picture(0) // 2 + rng.integers(0, 5, (120, 160, 1))) for _ in range(count)]
    confirmed = count_calls(monkeypatch, matcher, "_judged")
    assert not find_duplicates(frames, n_jobs=1).copies.any()
    assert sum(confirmed) < 4 * count


def test_opencv_is_serial_only_during_the_search(monkeypatch, picture, request):
    usual = cv2.getNumThreads()
    request.addfinalizer(lambda: cv2.setNumThreads(usual))
    cv2.setNumThreads(3)
    before = cv2.getNumThreads()
    during = count_calls(monkeypatch, search, "lookalikes", lambda *_: cv2.getNumThreads())
    find_duplicates([Sample(picture(0)), Sample(picture(1))], n_jobs=1)
    assert (during, cv2.getNumThreads()) == ([1], before)
