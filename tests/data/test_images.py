import io
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageOps

from dpmbias import InputError, Sample
from dpmbias.data import read_image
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
