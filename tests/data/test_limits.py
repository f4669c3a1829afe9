"""Past a limit comes a refusal, in a process with little memory and time."""

import io
import json
import struct
import subprocess
import sys
import zlib

import pytest
from PIL import Image

from dpmbias.data._images.header import MAX_IMAGE_BYTES
from dpmbias.data._json_stream import MAX_STREAMED_BYTES
from dpmbias.data._parsers import MAX_ANNOTATION_BYTES

CAPPED = """
import json, logging, resource, sys
from dpmbias import InputError, load_dataset
logging.disable()
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + int(sys.argv[1]) * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (40, 40))
answers = []
for path in sys.argv[2:]:
    try:
        dataset = load_dataset(path)
        answers.append(f"{dataset[0].read().shape} {dataset.classes}")
    except InputError as error:
        answers.append(str(error))
print(json.dumps(answers))
"""

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")


def capped(paths, *, megabytes):
    command = [sys.executable, "-c", CAPPED, str(megabytes), *paths]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def element(kind, body, *, declared=None):
    return struct.pack("<II", kind, declared or len(body)) + body + b"\0" * (-len(body) % 8)


def matrix(kind, shape, *parts):
    head = element(6, struct.pack("<II", kind, 0)) + element(5, struct.pack("<ii", *shape))
    return element(14, head + element(1, b"box_coord") + b"".join(parts))


def matlab(body):
    return {"annotation_0001.mat": b"MATLAB 5.0".ljust(124) + b"\0\1IM" + body}


def png_of_size(content, width, height):
    chunk = b"IHDR" + struct.pack(">II", width, height) + content[24:29]
    return content[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + content[33:]


def test_refusals(make, files):
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 9}">' for n in range(12))
    aliases = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
    nested = b""
    for _ in range(200):
        nested = matrix(1, (1, 1), nested)
    fields = element(5, struct.pack("<I", 2)), element(1, b"a\0")
    huge_jpeg = files.image().replace(struct.pack(">HH", 80, 100), struct.pack(">HH", 60000, 60000))
    cases = [
        ({"a.jpg": huge_jpeg}, "60000x60000 pixels; the limit"),
        ({"a.jpg": png_of_size(files.image(format="PNG"), 10**5, 10**5)}, "megapixels"),
        (
            {"a.xml": f'<!DOCTYPE a [<!ENTITY e0 "x">{entities}]><annotation>&e12;</annotation>'},
            "entities",
        ),
        ({"a.xml": "<annotation>" + "<a>" * 3_000_000}, "nested deeper"),
        ({"c.json": '{"images": ' + "[" * 3_000_000}, "nested deeper"),
        ({"c.json": '{"images": ' + "[" * 5_000_000}, "nested deeper"),
        ({"a.txt": files.YOLO, "d.yaml": f"a0: &a0 x\n{aliases}names: *a12"}, "aliases"),
        ({"a.txt": files.YOLO, "d.yaml": "names: " + "[" * 100_000}, "nest"),
        ({"a.txt": files.YOLO, "d.yaml": "#" * 2**21}, "limit of 1 MB"),
        (matlab(element(14, b"", declared=2**31)), "more than the file holds"),
        (matlab(matrix(6, (2**30, 2**30), element(9, b"\0" * 32))), "can't be read"),
        (matlab(matrix(2, (2**30, 2**30), *fields)), "a struct declares"),
        (matlab(element(15, zlib.compress(element(14, b"", declared=2**31)))), "limit of 512 MB"),
        (matlab(nested), "nested deeper"),
        ({"a.xml": files.voc()}, "limit of 1024 MB"),
        ({"c.json": files.coco("a.jpg")}, "limit of 32 GB"),
        ({}, "limit of 1024 MB"),
    ]
    roots = [make(contents, "a.jpg", root=f"case{n}") for n, (contents, _) in enumerate(cases)]
    for path, size in (
        (roots[-3] / "a.xml", MAX_ANNOTATION_BYTES),
        (roots[-2] / "c.json", MAX_STREAMED_BYTES),
        (roots[-1] / "a.jpg", MAX_IMAGE_BYTES),
    ):
        with open(path, "r+b") as sparse:
            sparse.truncate(size + 1)
    for answer, (_, cause) in zip(capped(roots, megabytes=200), cases, strict=True):
        assert cause in answer


def test_long_runs_of_one_character_do_not_hang_any_reader(make, files):
    roots = []
    for form, contents in files.every_text_format().items():
        name, text = next(iter(contents.items()))
        for filler in " 1":
            stretched = contents | {name: text.replace("0", filler * 200_000 + "0", 1)}
            roots.append(make(stretched, "a.jpg", root=f"{form}{ord(filler)}"))
    assert len(capped(roots, megabytes=200)) == len(roots)


def test_a_photo_of_100_megapixels_loads(make, files):
    buffer = io.BytesIO()
    Image.new("L", (12_000, 8_400), 90).save(buffer, "JPEG")
    root = make({"a.jpg": buffer.getvalue(), "a.xml": files.voc(size=None)})
    assert capped([root], megabytes=500) == ["(8400, 12000, 3) {'car': 1}"]
