"""Videos and cameras. The camera is always a stand-in."""

import json
import os
import shutil
import struct
from pathlib import Path

import cv2
import numpy as np
import pytest

import dpmbias as db
from dpmbias._video import Video, write_video
from dpmbias.cli._commands import predict

PHOTOS = [f"dpmbias-demo/datasets/marked/JPEGImages/test_000{number}.jpg" for number in range(3)]
OpenCapture = cv2.VideoCapture

pytestmark = pytest.mark.usefixtures("beside_the_demo")


def make_clip(path):
    writer = cv2.VideoWriter(path, cv2.VideoWriter.fourcc(*"mp4v"), 10, (256, 160))
    for photo in PHOTOS:
        writer.write(cv2.imread(photo))
    writer.release()


def sources(result):
    return {(row["image"], row.get("frame")) for row in json.loads(result.stdout)["predictions"]}


def shown(frame, a, b, c, d):
    """ISO 14496-12: the stored pixel (x, y) is shown at (a x + c y, b x + d y), plus a shift."""
    y, x = np.indices(frame.shape[:2])
    across, down = a * x + c * y, b * x + d * y
    picture = np.zeros((np.ptp(down) + 1, np.ptp(across) + 1, 3), np.uint8)
    picture[down - down.min(), across - across.min()] = frame
    return picture


@pytest.mark.parametrize("one", [1, -1])
@pytest.mark.parametrize("other", [1, -1])
@pytest.mark.parametrize("sideways", [False, True])
def test_a_turned_or_mirrored_clip_is_read_as_a_player_shows_it(monkeypatch, one, other, sideways):
    def unturned_by_default(*arguments):  # as in OpenCV 4.11
        capture = OpenCapture(*arguments)
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 0)
        return capture

    monkeypatch.setattr(cv2, "VideoCapture", unturned_by_default)
    make_clip("plain.mov")
    a, b, c, d = (0, one, other, 0) if sideways else (one, 0, 0, other)
    content = bytearray(Path("plain.mov").read_bytes())
    matrix = [value << 16 for value in (a, b, 0, c, d)]
    struct.pack_into(">5i", content, content.rindex(b"tkhd") + 44, *matrix)
    Path("phone.mov").write_bytes(content)
    for frame, stored in zip(Video("phone.mov"), Video("plain.mov"), strict=True):
        assert np.array_equal(frame, shown(stored, a, b, c, d))


def test_videos_in_a_folder_are_run_and_drawn(cli, quick_model, caplog):
    os.makedirs("card/more")
    shutil.copy(PHOTOS[0], "card/a.jpg")
    make_clip("card/more/b.mov")
    os.rename("card/more/b.mov", "card/more/b.MOV")
    Path("card/broken.mp4").write_text("hello")
    frames = {("card/more/b.MOV", frame) for frame in range(3)}
    for _ in range(2):
        result = cli("predict", quick_model, "card", "--json", "--draw", "card/out")
        assert sources(result) == {("card/a.jpg", None), *frames}
        assert "skipped card/broken.mp4" in result.stderr
    assert len(list(Video("card/out/more/b.mp4"))) == 3
    assert sources(cli("predict", quick_model, "card/more", "--json")) == frames

    shutil.rmtree("card/out")
    result = cli("predict", quick_model, "card", "--json", "--voc-results", "results")
    assert sources(result) == {("card/a.jpg", None)}
    assert "skipped 2 videos" in result.stderr
    caplog.clear()
    assert len(list(db.load_model(quick_model).predict_many("card"))) == 1
    assert "skipped 2 videos" in caplog.text


def test_a_drawing_does_not_replace_the_users_video(cli, quick_model):
    make_clip("clip.mov")
    make_clip("clip.mp4")
    own = Path("clip.mp4").read_bytes()
    assert "clip.mp4" in cli("predict", quick_model, "clip.mov", "--draw", ".", code=2).stderr
    assert Path("clip.mp4").read_bytes() == own


def test_a_name_need_not_be_utf_8(cli, quick_model):
    make_clip("clip.mp4")
    name = os.fsdecode(b"caf\xe9 %d.mp4")
    os.rename("clip.mp4", name)
    cli("predict", quick_model, name, "--draw", f"{name}.out")
    assert len(list(Video(Path(f"{name}.out", name)))) == 3


def test_a_full_disk_is_an_error_wherever_it_cuts_the_video(full_disk):
    def write():
        with write_video(Path("out/v.mp4"), 10) as add:
            for photo in PHOTOS:
                add(cv2.imread(photo))

    write()
    good = Path("out/v.mp4").read_bytes()
    index = good.rindex(b"moov") - 4
    for size in (0, 30, index // 2, index, index + 100, len(good) - 1):
        with pytest.raises(db.InputError, match=r"out/v\.mp4: "), full_disk(size):
            write()
        assert [path.read_bytes() for path in Path("out").glob("*.mp4")] == [good]


class StandIn:
    """Gives each of `events`: an image's pixels, or an exception. Then it has no more."""

    def __init__(self):
        self.events = list(PHOTOS)
        self.opened = []
        self.connected = True

    def isOpened(self):
        return self.connected

    def get(self, _):
        return 0.0

    def read(self):
        if not self.events:
            return False, None
        event = self.events.pop(0)
        if not isinstance(event, str):
            raise event
        return True, cv2.imread(event)

    def release(self):
        self.connected = False


@pytest.fixture
def camera(monkeypatch):
    def capture(source, *options):
        if not isinstance(source, int):
            return OpenCapture(source, *options)
        stand_in.opened.append(source)
        return stand_in

    stand_in = StandIn()
    monkeypatch.setattr(cv2, "VideoCapture", capture)
    return stand_in


def test_ctrl_c_ends_a_camera_with_its_results_and_its_drawing(cli, quick_model, camera):
    camera.events.append(KeyboardInterrupt)
    Path("out").mkdir()
    result = cli("predict", quick_model, "2", "--json", "--draw", "out", "--heatmap", code=130)
    rows = json.loads(result.stdout)["predictions"]
    model = db.load_model(quick_model)
    for frame, photo in enumerate(PHOTOS):
        boxes = model.predict(cv2.imread(photo)[..., ::-1]).boxes.tolist()
        assert [row["box"] for row in rows if row["frame"] == frame] == boxes != []
    for name in ("camera2.mp4", "camera2_heatmap.mp4"):
        assert len(list(Video(Path("out", name)))) == 3
    assert (camera.opened, camera.connected) == ([2], False)


def test_a_cameras_rows_are_printed_as_they_come(cli, quick_model, camera):
    camera.events[2] = MemoryError
    header, *rows = map(str.split, cli("predict", quick_model, "0", code=2).stdout.splitlines())
    assert header[:3] == ["image", "frame", "class"]
    assert {tuple(row[:3]) for row in rows} == {("0", "0", "car"), ("0", "1", "car")}


def test_a_camera_is_left_when_nothing_takes_the_rows(cli, quick_model, camera, monkeypatch):
    monkeypatch.setattr(predict, "stdout_has_failed", lambda: True)
    cli("predict", quick_model, "0")
    assert len(camera.events) == 2


def test_a_camera_can_be_drawn_twice_into_this_folder(cli, quick_model, camera):
    for count in (3, 2):
        camera.events, camera.connected = PHOTOS[:count], True
        assert (
            f"stopped after {count} frames" in cli("predict", quick_model, 0, "--draw", ".").stderr
        )
        assert len(list(Video("camera0.mp4"))) == count


def test_a_camera_that_can_not_be_used_is_an_error(cli, quick_model, camera):
    def error(*arguments):
        return cli("predict", quick_model, "0", *arguments, code=2).stderr

    assert "the only input" in error(PHOTOS[0])
    assert "result files are for images" in error("--coco-results", "r.json")
    camera.events.clear()
    assert "camera 0: gives no picture" in error("--draw", "out")
    assert "camera 0 does not open" in error()
    assert not list(Path().glob("out/*"))


def test_a_folder_named_by_a_number_is_no_camera(cli, quick_model, camera):
    os.mkdir("0")
    shutil.copy(PHOTOS[0], "0/a.jpg")
    assert sources(cli("predict", quick_model, "0", "--json")) == {("0/a.jpg", None)}
    assert not camera.opened
