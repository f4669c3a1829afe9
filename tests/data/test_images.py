import io
import os
import subprocess
import sys

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from dpmbias import InputError, Sample
from dpmbias.data import read_image, read_into
from dpmbias.data._images.decode import as_rgb, find_images
from dpmbias.data._images.header import read_header

NOISE = np.random.default_rng(0).integers(0, 256, (48, 80, 3), dtype=np.uint8)


def encoded(image, format, **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


@pytest.fixture
def saved(make):
    return lambda content, name="a.jpg": make({name: content}) / name


@pytest.mark.parametrize("format", ["JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM", "GIF"])
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_any_format_under_any_extension_matches_pillow(saved, format, mode):
    path = saved(encoded(Image.fromarray(NOISE).convert(mode), format), "données/图片 1.jpg")
    pixels = read_image(path)
    assert pixels.dtype == np.uint8
    assert pixels.flags.c_contiguous
    assert pixels.flags.writeable
    with Image.open(path) as image:
        assert np.abs(pixels - np.array(image.convert("RGB"), int)).max() <= 2
    assert read_header(path)[:2] == (80, 48)


@pytest.mark.parametrize("format", ["PNG", "TIFF", "PPM"])
def test_a_16_bit_ramp_keeps_every_grey_level(saved, format):
    ramp = Image.fromarray((np.arange(256, dtype=np.uint16) * 257)[None])
    assert read_image(saved(encoded(ramp, format)))[0, :, 1].tolist() == list(range(256))


def test_cmyk_is_converted(saved):
    path = saved(encoded(Image.new("CMYK", (8, 8), (0, 255, 255, 0)), "JPEG"))
    assert read_image(path)[0, 0].tolist() == pytest.approx([255, 0, 0], abs=3)
    assert read_header(path).mode == "CMYK"


def test_alpha_is_laid_over_white(saved):
    rgba = Image.fromarray(np.array([[[0, 0, 200, a] for a in (0, 128, 255)]], np.uint8))
    expected = [[255, 255, 255], [127, 127, 227], [0, 0, 200]]
    assert read_image(saved(encoded(rgba, "PNG")))[0].tolist() == expected
    palette = encoded(Image.new("P", (2, 2), 0), "PNG", transparency=0)
    assert read_image(saved(palette)).min() == 255


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_matches_pillow(saved, format, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = saved(encoded(Image.fromarray(NOISE[..., 0]), format, exif=exif))
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(path.read_bytes()))).convert("RGB")
    assert np.abs(read_image(path) - np.array(upright, int)).max() <= 2
    assert Sample(path).size == upright.size


@pytest.mark.parametrize(
    ("format", "options"), [("JPEG", {}), ("JPEG", {"progressive": True}), ("PNG", {})]
)
def test_a_cut_off_file_is_named(saved, format, options):
    content = encoded(Image.fromarray(NOISE), format, **options)
    path = saved(content[: len(content) * 2 // 3])
    for read in (read_image, read_header):
        with pytest.raises(InputError, match=r"a\.jpg.*(cut off|truncated)"):
            read(path)


def test_a_jpeg_that_lost_data_but_has_its_end_marker_is_refused(saved):
    content = encoded(Image.fromarray(NOISE), "JPEG")
    with pytest.raises(InputError, match="cut off or damaged"):
        read_image(saved(content[: len(content) // 2] + b"\xff\xd9"))


def test_harmless_faults_are_forgiven(saved):
    content = encoded(Image.fromarray(NOISE), "JPEG")
    expected = read_image(saved(content))
    for faulty in (content + b"trailer" * 99, content.replace(b"\xff\xc0", b"\0\0\xff\xc0", 1)):
        assert read_header(saved(faulty))[:2] == (80, 48)
        assert np.abs(read_image(saved(faulty)) - expected.astype(int)).max() <= 2


@pytest.mark.parametrize(
    "array",
    [NOISE / 255, NOISE.astype(np.float32), NOISE.astype(np.int64), NOISE.astype(">u2") * 257],
)
def test_arrays_of_any_depth(array):
    np.testing.assert_array_equal(as_rgb(array), NOISE)


def test_an_rgb_array_is_not_copied_and_grey_is_widened():
    assert as_rgb(NOISE) is NOISE
    np.testing.assert_array_equal(as_rgb(NOISE[..., 0])[..., 2], NOISE[..., 0])
    np.testing.assert_array_equal(as_rgb(Image.fromarray(NOISE)), NOISE)


@pytest.mark.parametrize(
    "array",
    [
        NOISE.transpose(2, 0, 1),
        NOISE / 100,
        NOISE - 128.0,
        np.full((4, 4), np.nan),
        np.zeros((0, 4)),
        [[1, 2], [3]],
        None,
    ],
)
def test_ambiguous_arrays_are_refused(array):
    with pytest.raises(InputError):
        as_rgb(array)


def test_find_images_takes_any_case_and_skips_stray_files(make, caplog):
    root = make({"notes.txt": ""}, "d.v2.png", "b.JPG", "c.JPEG", "a.jpg", "._a.jpg")
    assert [path.name for path in find_images([root])] == ["a.jpg", "b.JPG", "c.JPEG", "d.v2.png"]
    assert "skipped 1 stray" in caplog.text
    with pytest.raises(InputError, match="holds no images"):
        find_images([make({"notes.txt": ""}, root="empty")])
    with pytest.raises(InputError, match="no such file"):
        find_images([root / "e.jpg"])


def test_a_jpeg_is_decoded_without_heavy_imports(saved):
    code = (
        "import sys; from dpmbias.data import read_image; read_image(sys.argv[1]);"
        "assert not {'PIL', 'cv2', 'scipy', 'yaml'} & set(sys.modules)"
    )
    subprocess.run(
        [sys.executable, "-c", code, saved(encoded(Image.fromarray(NOISE[..., 0]), "JPEG"))],
        check=True,
    )


@pytest.mark.parametrize("block", [b"Exif\0\0II*\0\xff\xff", b"Exif\0\0nonsense"])
@pytest.mark.parametrize("format", ["JPEG", "PNG"])
@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_a_damaged_exif_block_leaves_the_image_as_stored(saved, block, format):
    picture = Image.fromarray(NOISE[..., 0])
    expected = read_image(saved(encoded(picture, format)))
    path = saved(encoded(picture, format, exif=block))
    assert read_header(path).orientation == 1
    np.testing.assert_array_equal(read_image(path), expected)


@pytest.mark.parametrize("bits", [8, 10, 12, 14])
@pytest.mark.parametrize(
    ("suffix", "channels"), [(".png", 1), (".png", 3), (".tif", 3), (".ppm", 3)]
)
def test_16_bit_files_are_scaled_by_the_bits_that_they_use(saved, caplog, bits, suffix, channels):
    stored = NOISE[..., :channels].astype(np.uint16) << (bits - 8)
    path = saved(cv2.imencode(suffix, stored[..., ::-1])[1].tobytes(), f"a{suffix}")
    for _ in range(2):
        np.testing.assert_array_equal(read_image(path)[..., :channels], NOISE[..., :channels])
    assert caplog.text.count(f"a{suffix}: has values of at most {bits} bits") == 1


def test_few_bits_in_memory_and_beside_a_full_alpha():
    opaque = np.dstack([NOISE.astype(np.uint16), np.full(NOISE.shape[:2], 65535, np.uint16)])
    np.testing.assert_array_equal(as_rgb(opaque), NOISE)
    wide = Image.fromarray(NOISE[..., 0].astype(np.int32))
    np.testing.assert_array_equal(as_rgb(wide)[..., 0], NOISE[..., 0])


def test_a_thermal_cameras_narrow_band_is_stretched(saved):
    ramp = Image.fromarray((29_000 + 2 * np.arange(256, dtype=np.uint16))[None])
    assert read_image(saved(encoded(ramp, "PNG")))[0, :, 1].tolist() == list(range(256))


@pytest.mark.parametrize("format", ["GIF", "PNG", "WEBP", "TIFF"])
def test_an_animation_says_that_its_first_frame_is_read(saved, load, note, caplog, format):
    black, white = (Image.new("RGB", (8, 8), colour) for colour in ("black", "white"))
    read_image(saved(encoded(black, format), "still.png"))
    assert not caplog.text
    assert read_image(saved(encoded(black, format, save_all=True, append_images=[white]))).max() < 9
    assert "a.jpg: has several frames or pages; only the first is read" in caplog.text
    assert note(load({}), "several frames").examples == ["a.jpg"]


def test_find_images_names_a_folder_that_it_may_not_read(make, monkeypatch, caplog):
    root, scandir = make({}, "a.jpg", "locked/b.jpg"), os.scandir

    def refusing(folder):
        if folder.endswith("locked"):
            raise PermissionError
        return scandir(folder)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", refusing)
        assert find_images(root) == [root / "a.jpg"]
        with pytest.raises(InputError, match="locked can't be read"):
            find_images(root / "locked")
    assert f"can't be read, such as {root / 'locked'}" in caplog.text


@pytest.mark.parametrize(
    ("format", "spare", "is_used"), [("JPEG", 0, True), ("JPEG", -1, False), ("PNG", 9, False)]
)
def test_only_a_jpeg_that_fits_is_decoded_into_given_room(saved, format, spare, is_used):
    path = saved(encoded(Image.fromarray(NOISE), format))
    room = np.zeros(NOISE.size + spare, np.uint8)
    pixels = read_into(Sample(path), room)
    np.testing.assert_array_equal(pixels, read_image(path))
    assert np.shares_memory(pixels, room) == room.any() == is_used
