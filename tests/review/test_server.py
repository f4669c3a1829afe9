"""Whom the server answers, and the pictures that it gives. Each test starts its own."""

import http.client
import io
import json
import socket
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image

import dpmbias as db
from dpmbias.review import FixesStore, MergeCommand, Review, ReviewServer
from dpmbias.review._pictures import Pictures

VIEW = {"filters": {}, "state": "", "order": "confident"}
REJECT_ALL = {"id": "1", "type": "range", "view": VIEW, "least": None, "below": None}
CHANGE = {"changes": [REJECT_ALL | {"state": "rejected"}], "view": VIEW, "rows": []}


@pytest.fixture
def server(street):
    review = Review(FixesStore("fixes.csv"), [street])
    with ReviewServer(review, MergeCommand(["street"], "fixes.csv")) as server:
        yield server


def ask(server, path, body=None, *, with_token=True, **headers):
    address = urlsplit(server.address)
    connection = http.client.HTTPConnection(address.hostname, address.port)
    path = address.path + path if with_token else path
    if body is None:
        connection.request("GET", path, headers=headers)
    else:
        headers = {"Content-Type": "application/json"} | headers
        connection.request("POST", path, json.dumps(body), headers)
    with connection.getresponse() as response:
        return response.status, response.read()


def test_only_its_own_page_is_answered(server, rows_on_disk):
    assert server._server.socket.getsockname()[0] == "127.0.0.1"
    token = urlsplit(server.address).path
    for path in ("/", "/main.js", f"{token[:-2]}/", f"/x{token}", "/picture/0", "/%C3%A9/"):
        status, content = ask(server, path, with_token=False)
        assert status == 403
        assert token[1:-1].encode() not in content
    assert ask(server, "/api/change", CHANGE, with_token=False)[0] == 403
    for host in ("site.invalid", "127.0.0.1.site.invalid", "localhost@site.invalid", ""):
        assert ask(server, "", Host=host)[0] == 403
    for origin in ("http://site.invalid", "null", "http://127.0.0.1:1"):
        assert ask(server, "api/change", CHANGE, Origin=origin)[0] == 403
    assert ask(server, "api/change", CHANGE, **{"Content-Type": "text/plain"})[0] == 415
    assert ask(server, "api/stop")[0] in (404, 405)
    assert not any(row["decision"] for row in rows_on_disk())
    own = {"Host": "localhost:8000", "Origin": "http://localhost:8000"}  # as through a tunnel
    assert ask(server, "api/change", CHANGE, **own)[0] == 200
    assert {row["decision"] for row in rows_on_disk()} == {"rejected"}


def test_only_the_datasets_images_are_served(server, street):
    page = json.loads(ask(server, "api/page", {"view": VIEW, "after": -1, "count": 1})[1])
    number = page["cards"][0]["image"]
    status, content = ask(server, f"picture/{number}?region=40,30,140,80&side=100")
    (held_out,) = (sample for sample in street if sample.splits == ("val",))
    difference = np.asarray(Image.open(io.BytesIO(content)), float) - held_out.read()[30:80, 40:140]
    assert (status, abs(difference).mean() < 5) == (200, True)
    for path in ("picture/1", "picture/-1", "picture/fixes.csv", "../fixes.csv", "..%2F_server.py"):
        assert ask(server, path + "?region=0,0,9,9&side=9")[0] == 404
    for query in ("region=0,0,9999,9&side=9", "region=nan,0,9,9&side=9", "region=0,0,9,9", ""):
        assert ask(server, f"picture/{number}?{query}")[0] == 400


def test_a_port_that_is_taken_is_a_clear_error(street, cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        said = cli("review", "fixes.csv", "street", "--port", port, "--no-browser", code=2).stderr
    assert f"can't listen on port {port}" in said


@pytest.mark.parametrize("orientation", [1, 3, 6, 7])
@pytest.mark.parametrize("side", [40, 200, 600])
def test_a_large_photo_is_cut_where_its_boxes_are(tmp_path, orientation, side):
    coarse = np.random.default_rng(0).integers(0, 256, (10, 12, 3), np.uint8)
    photo = Image.fromarray(coarse).resize((1203, 1001), Image.Resampling.BICUBIC)
    exif = photo.getexif()
    exif[0x0112] = orientation
    photo.save(tmp_path / "photo.jpg", exif=exif)
    sample = db.Sample(tmp_path / "photo.jpg")
    width, height = sample.size
    region = width - 600, height - 300, width, height
    found = Image.open(io.BytesIO(Pictures().jpeg(sample, region, side)))
    expected = Image.fromarray(sample.read()).crop(region).resize((side, side // 2))
    assert abs(np.asarray(found, float) - np.asarray(expected)).mean() < 7


def test_an_image_that_is_replaced_meanwhile_is_not_shown(street):
    assert street[0].size == (320, 240)
    Image.new("RGB", (640, 480)).save(street[0].path)
    with pytest.raises(db.InputError, match="has changed its size"):
        Pictures().jpeg(street[0], (0, 0, 9, 9), 9)
