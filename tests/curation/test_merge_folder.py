"""A merged folder is fit to be handed on."""

import io
import shlex
import shutil

import numpy as np
import pytest
from PIL import Image

import dpmbias as db

GPS, ORIENTATION, CAMERA = 0x8825, 0x0112, 0x0110
XMP = b'<x:xmpmeta><rdf:Description drone-dji:GpsLatitude="+48.85"/></x:xmpmeta>'


def exif_with(**tags):
    exif = Image.Exif()
    exif[CAMERA] = "camera"
    if tags.get("position"):
        exif[GPS] = {1: "N", 2: (48.0, 51.0, 30.0), 3: "E", 4: (2.0, 17.0, 40.0)}
    if "orientation" in tags:
        exif[ORIENTATION] = tags["orientation"]
    return exif


@pytest.fixture
def photo_folder(picture, tmp_path):
    def make(suffix=".jpg", tail=b"", **options):
        (folder := tmp_path / "photos").mkdir()
        Image.fromarray(picture(0)).save(path := folder / f"0{suffix}", **options)
        path.write_bytes(path.read_bytes() + tail)
        (folder / "0.txt").write_text("0 .5 .5 .2 .2\n")
        return folder

    return make


def only_image(folder):
    (path,) = (folder / "images").rglob("*.*")
    return path


@pytest.mark.parametrize(
    "options",
    [
        {"exif": exif_with(position=True)},
        {"exif": exif_with(position=True), "progressive": True, "tail": b"video at +48.85"},
        {"exif": exif_with(), "xmp": XMP},
        {"exif": exif_with(position=True), "suffix": ".png"},
    ],
)
@pytest.mark.parametrize("command", ["merge", "convert"])
def test_a_copy_loses_its_position_and_keeps_its_pixels(
    cli, photo_folder, tmp_path, options, command
):
    (source,) = (path for path in photo_folder(**options).iterdir() if path.suffix != ".txt")
    cli(command, source.parent, "--to", "yolo", "-o", tmp_path / "out")
    content = only_image(tmp_path / "out").read_bytes()
    with Image.open(io.BytesIO(content)) as copy, Image.open(source) as original:
        np.testing.assert_array_equal(copy, original)
        assert GPS not in copy.getexif()
        assert b"48.85" not in content
        if source.suffix == ".jpg":
            assert copy.getexif()[CAMERA] == "camera"
            assert content[content.index(b"\xff\xda") :] in source.read_bytes()


@pytest.mark.parametrize(("exif", "turns"), [("apply", -1), ("ignore", 0)])
def test_a_turned_photo_stays_a_jpeg_of_its_size(photo_folder, tmp_path, exif, turns):
    source = photo_folder(exif=exif_with(orientation=6, position=True), quality=70) / "0.jpg"
    db.merge(db.load_dataset(source.parent, exif=exif), out=tmp_path / "out", link=True)
    with Image.open(path := only_image(tmp_path / "out")) as copy, Image.open(source) as original:
        assert (copy.format, path.suffix) == ("JPEG", ".jpg")
        assert not {GPS, ORIENTATION} & set(copy.getexif())
        assert abs(np.asarray(copy, int) - np.rot90(original, turns)).mean() <= 6 * abs(turns)
    assert path.stat().st_size < 1.2 * source.stat().st_size


def test_links_lead_to_the_real_files(photo_folder, tmp_path):
    folder = photo_folder()
    db.merge(folder, out=tmp_path / "first", link=True)
    db.merge(tmp_path / "first", out=tmp_path / "second", link=True)
    shutil.rmtree(tmp_path / "first")
    assert only_image(tmp_path / "second").read_bytes() == (folder / "0.jpg").read_bytes()


def test_files_of_one_name_keep_their_folders(dataset_of, tmp_path):
    names = ["day1/7", "day2/7", "day2/8"]
    samples = [
        s.replace(name=name) for s, name in zip(dataset_of("", range(3)), names, strict=True)
    ]
    rows = db.merge(
        db.Dataset(samples, name="x"), out=tmp_path / "out", to="coco"
    ).manifest.records()
    assert [row["output"][7:-4] for row in rows] == ["x_day1_7", "x_day2_7", "x_day2_8"]


def test_the_readme_sums_up_the_merge_and_its_command_repeats_it(cli, dataset_of, tmp_path):
    splits = {"train": range(4), "val": [4, 5]}
    samples = [*dataset_of("", [0, 0, 1, 2], ["car", "<b>|dog"]), *dataset_of("", [3, 4])]
    samples = [sample.replace(name=str(number)) for number, sample in enumerate(samples)]
    db.data.write_dataset(
        db.Dataset(samples, splits=splits), source := tmp_path / "my set", format="voc"
    )
    (source / "LICENSE").write_text("MIT License\n\nCopyright (c) the authors")
    result = cli("merge", source, "--to", "yolo", "--seed", "3", "-o", out := tmp_path / "out")
    assert "val has no box of '<b>|dog'" in result.stderr
    lines = (out / "README.md").read_text().splitlines()
    assert {
        "| my set | MIT License (licences/my set/LICENSE) | 3 | 2 | 0 | 1 |",
        r"| 0 | \<b\>\|dog | 3 | 3 | 0 | 0 |",
        "| 1 | car | 3 | 3 | 2 | 2 |",
        r"**val has no box of \<b\>\|dog.**",
        "| my set | 1 | copy of an image that is kept |",
    } <= set(lines)
    assert (out / "licences/my set/LICENSE").read_bytes() == (source / "LICENSE").read_bytes()
    assert not db.load_dataset(out).warnings
    cli(*shlex.split(lines[-1])[1:-1], again := tmp_path / "again")
    assert (again / "README.md").read_text().splitlines() == lines
