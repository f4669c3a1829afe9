"""The download script, against a server on this machine that holds tiny synthetic archives."""

import dataclasses
import hashlib
import importlib
import io
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from scipy.io import savemat

from dpmbias.data._reading.toml import read_config


def tar(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, Path):
                member.type, member.linkname, content = tarfile.SYMTYPE, str(content), b""
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def mat(variables):
    buffer = io.BytesIO()
    savemat(buffer, variables)
    return buffer.getvalue()


def tiny_archives():
    buffer = io.BytesIO()
    Image.new("RGB", (40, 30)).save(buffer, "JPEG")
    photo = buffer.getvalue()
    box = "<bndbox><xmin>2</xmin><ymin>2</ymin><xmax>9</xmax><ymax>9</ymax></bndbox>"
    polygon = "<polygon><pt><x>2</x><y>2</y></pt><pt><x>9</x><y>9</y></pt></polygon>"
    xml = "<annotation><object><name>car</name>{}</object></annotation>"
    labelme = tar({"Images/a/1.jpg": photo, "Annotations/a/1.xml": xml.format(polygon).encode()})
    text = b'Bounding box for object 1 "PASpersonWalking" (Xmin, Ymin) : (2, 2) - (9, 9)'

    def voc(stem, split):
        root = "VOCdevkit/VOC2007"
        return tar(
            {
                f"{root}/JPEGImages/{stem}.jpg": photo,
                f"{root}/Annotations/{stem}.xml": xml.format(box).encode(),
                f"{root}/ImageSets/Main/{split}.txt": stem.encode(),
            }
        )

    def sun(name):
        car = {"name": "car", "polygon": {"x": np.array([2, 9]), "y": np.array([2, 9])}}
        return {"annotation": {"filename": name, "folder": "static", "object": car}}

    caltech_box = mat({"box_coord": [2, 9, 2, 9]})
    return {
        "VOCtrainval_06-Nov-2007.tar": voc("1", "trainval"),
        "VOCtest_06-Nov-2007.tar": voc("2", "test"),
        "caltech-101.zip": zipped(
            {
                "caltech-101/101_ObjectCategories.tar.gz": tar(
                    {"101_ObjectCategories/car_side/image_0001.jpg": photo}
                ),
                "caltech-101/Annotations.tar": tar(
                    {"Annotations/car_side/annotation_0001.mat": caltech_box}
                ),
            }
        ),
        "training.tar.gz": labelme,
        "test.tar.gz": labelme,
        "sun09.tar": tar({f"Images/static/{stem}.jpg": photo for stem in "ab"}),
        "datasetMat.tar": tar(
            {
                "dataset/sun09_groundTruth.mat": mat(
                    {"Dtraining": sun("a.jpg"), "Dtest": sun("b.jpg")}
                )
            }
        ),
        "PennFudanPed.zip": zipped(
            {f"PennFudanPed/PNGImages/{place}Ped1.png": photo for place in ("Penn", "Fudan")}
            | {f"PennFudanPed/Annotation/{place}Ped1.txt": text for place in ("Penn", "Fudan")}
        ),
    }


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, asked = self.server, self.headers.get("Range")
        server.requests.append(asked)
        content = server.files.get(self.path[1:])
        start = int(asked[6:-1]) if asked and server.ranges else 0
        if content is None or start >= len(content):
            return self.send_error(404 if content is None else 416)
        self.send_response(206 if start else 200)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
        self.send_header("Content-Length", str(len(content) - start))
        self.end_headers()
        self.wfile.write(content[start:][: server.bytes_per_request])

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests = tiny_archives(), []
        server.ranges, server.bytes_per_request = True, None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def get(server, tmp_path, monkeypatch):
    """Run the script, with every address and checksum replaced by the local server's."""
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "data_scripts")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    script = importlib.import_module("get_datasets")

    def local(archive):
        md5 = archive.md5 and hashlib.md5(server.files[archive.name]).hexdigest()
        url = f"http://127.0.0.1:{server.server_port}/{archive.name}"
        return dataclasses.replace(archive, url=url, md5=md5)

    catalogue = {name: list(map(local, archives)) for name, archives in script.ARCHIVES.items()}
    monkeypatch.setattr(script, "ARCHIVES", catalogue)

    def run(*arguments, code=0):
        arguments = [str(tmp_path / "out"), *map(str, arguments)]
        result = CliRunner().invoke(script.main, arguments, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result.output

    return run


def test_the_written_files_load_every_dataset(get, server, tmp_path):
    get("voc2007", "pennfudan")
    get("voc2007", "caltech101", "labelme", "sun09")
    assert len(server.requests) == len(server.files)
    paper = read_config(tmp_path / "out/paper.toml")
    names = [words.split(",")[0] for words in paper.classes]
    assert names == ["bird", "car", "chair", "dog", "person"]
    datasets = paper.load()
    assert {dataset.name: dataset.splits for dataset in datasets} == {
        "voc2007": ("trainval", "test"),
        "caltech101": (),
        "labelme": ("train", "test"),
        "sun09": ("train", "test"),
    }
    assert all(sample.has(paper.classes[1]) for dataset in datasets for sample in dataset)
    small = read_config(tmp_path / "out/pennfudan.toml").load()
    assert [(dataset.name, len(dataset)) for dataset in small] == [("penn", 1), ("fudan", 1)]


def test_a_broken_download_resumes_within_a_run_and_in_the_next(get, server, tmp_path):
    server.bytes_per_request = 100
    assert "Run again to resume" in get("pennfudan", code=2)
    server.bytes_per_request = None
    get("pennfudan")
    assert server.requests == [None, "bytes=100-", "bytes=200-", "bytes=300-"]
    stored = tmp_path / "out/archives/PennFudanPed.zip"
    assert stored.read_bytes() == server.files["PennFudanPed.zip"]


@pytest.mark.parametrize(("ranges", "had"), [(False, 100), (True, None)])
def test_a_server_without_ranges_and_a_complete_part(get, server, tmp_path, ranges, had):
    server.ranges, content = ranges, server.files["caltech-101.zip"]
    (tmp_path / "out/archives").mkdir(parents=True)
    (tmp_path / "out/archives/caltech-101.zip.part").write_bytes(content[:had])
    get("caltech101")
    assert (tmp_path / "out/archives/caltech-101.zip").read_bytes() == content


@pytest.mark.parametrize(
    ("dataset", "name", "content", "cause"),
    [
        ("caltech101", "caltech-101.zip", b"other", "MD5"),
        ("pennfudan", "PennFudanPed.zip", b"<html>moved</html>", "not a zip or tar"),
        ("pennfudan", "PennFudanPed.zip", None, "404"),
    ],
)
def test_a_wrong_file_is_not_kept(get, server, tmp_path, dataset, name, content, cause):
    server.files[name] = content
    assert cause in get(dataset, code=2)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_the_users_archive_spares_the_download(get, server, tmp_path):
    own = tmp_path / "caltech-101.zip"
    own.write_bytes(b"damaged")
    assert "MD5" in get("caltech101", "--archive", own, code=2)
    assert own.exists()
    own.write_bytes(server.files[own.name])
    get("caltech101", "--archive", own)
    assert not server.requests
    assert (tmp_path / "out/paper.toml").exists()


def test_a_zip_archives_paths_stay_inside_the_target(get, server, tmp_path):
    server.files["PennFudanPed.zip"] = zipped({"../../escaped": b"x", "/rooted": b"x"})
    get("pennfudan")
    assert {path.name for path in (tmp_path / "out/pennfudan").iterdir()} >= {"escaped", "rooted"}
    assert not (tmp_path / "escaped").exists()


def test_a_tar_archive_that_leads_outside_is_refused(get, server, tmp_path):
    for members in ({"../../escaped": b"x"}, {"link": tmp_path, "link/escaped": b"x"}):
        server.files["PennFudanPed.zip"] = tar(members)
        assert "can't be unpacked" in get("pennfudan", code=2)
        (tmp_path / "out/archives/PennFudanPed.zip").unlink()
    assert not (tmp_path / "escaped").exists()
