"""Reading videos and cameras, and writing videos, through OpenCV."""

import logging
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from dpmbias import _mp4
from dpmbias._errors import ImageError, InputError
from dpmbias._files import PathLike, atomic_path, sync_file

_SUFFIX = re.compile(r"\.(3g2|3gp|avi|flv|m2ts|m4v|mkv|mov|mp4|mpeg|mpg|mts|ogv|ts|webm|wmv)")
_CAMERA = re.compile(r"[0-9]{1,2}")
_USUAL_RATE = 25.0  # frames a second
_HIGHEST_RATE = 1000.0  # frames a second; above it, the number is a container's clock
_READ_SHARE = 0.9  # of the declared frames; some containers only estimate their length
_log = logging.getLogger(__name__)


def is_video(path: PathLike) -> bool:
    return bool(_SUFFIX.fullmatch(os.path.splitext(path)[1].lower())) and not os.path.isdir(path)


def is_camera(name: str) -> bool:
    """Whether `name` is a camera's number, and no file or folder has it."""
    return bool(_CAMERA.fullmatch(name)) and not os.path.lexists(name)


class Video:
    """A video file's frames, as RGB arrays the way a player shows them, and its `rate` a second."""

    def __init__(self, path: PathLike) -> None:
        import cv2

        if not os.path.isfile(path):
            raise ImageError(f"{path}: no such file")
        self._path = path
        capture = self._open()
        self.rate = _rate(capture)
        self._declared = capture.get(cv2.CAP_PROP_FRAME_COUNT)
        is_sideways = capture.get(cv2.CAP_PROP_ORIENTATION_META) % 180 == 90
        readable = capture.grab()
        capture.release()
        if not readable:
            raise ImageError(f"{path}: is not a video that OpenCV can read")
        # OpenCV takes a mirror for a turn, which leaves the frame flipped along one axis.
        self._flipped_axis = int(is_sideways) if _mp4.is_mirrored(path) else None

    def _open(self) -> Any:
        import cv2

        try:
            with _name_for_opencv(self._path) as name:
                capture = cv2.VideoCapture(name, cv2.CAP_FFMPEG)
        except OSError as error:
            raise ImageError(f"{self._path}: can't be opened: {error.strerror}") from error
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # It is off by default in OpenCV 4.11.
        return capture

    def __iter__(self) -> Iterator[np.ndarray]:
        capture, count = self._open(), 0
        try:
            for frame in _frames(capture):
                count += 1
                if self._flipped_axis is None:
                    yield frame
                else:
                    yield np.flip(frame, self._flipped_axis).copy()
        finally:
            capture.release()
        if count < _READ_SHARE * self._declared:
            _log.warning(
                "%s: only %d of its %d frames could be read", self._path, count, self._declared
            )


@contextmanager
def open_camera(number: int) -> Iterator[tuple[Iterator[np.ndarray], float]]:
    """A camera's RGB frames, for as long as it gives any, and their rate a second."""
    import cv2

    def frames() -> Iterator[np.ndarray]:
        count = 0
        for frame in _frames(capture):
            count += 1
            yield frame
        if not count:
            raise InputError(f"camera {number}: gives no picture; another program may be using it")
        _log.warning("camera %d: stopped after %d frames", number, count)

    capture = cv2.VideoCapture(number)
    try:
        if not capture.isOpened():
            raise InputError(f"{number}: no such file or folder, and camera {number} does not open")
        yield frames(), _rate(capture)
    finally:
        capture.release()


def _frames(capture: Any) -> Iterator[np.ndarray]:
    import cv2

    while (frame := capture.read()[1]) is not None:
        yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)


def _rate(capture: Any) -> float:
    import cv2

    rate = capture.get(cv2.CAP_PROP_FPS)
    return rate if 0 < rate <= _HIGHEST_RATE else _USUAL_RATE


@contextmanager
def _name_for_opencv(path: PathLike) -> Iterator[str]:
    """A name under which to open `path`. OpenCV crashes on one that is not UTF-8."""
    name = os.path.realpath(path)
    if name.encode(errors="replace") == os.fsencode(name):
        yield name
        return
    with tempfile.TemporaryDirectory() as folder:
        link = os.path.join(folder, "video.mp4")  # A reader goes by the content.
        os.symlink(name, link)
        yield link


@contextmanager
def write_video(path: Path, rate: float) -> Iterator[Callable[[np.ndarray], None]]:
    """A function that adds an RGB frame to a drawing in MP4, which appears only once complete."""
    import cv2

    writer = cv2.VideoWriter()
    size = None

    def add(frame: np.ndarray) -> None:
        nonlocal size
        if size is None:
            size = frame.shape[1], frame.shape[0]
            with _name_for_opencv(draft) as name:
                writer.open(name, cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*"mp4v"), rate, size)
        if not writer.isOpened():
            raise InputError(f"{path}: OpenCV can't write this video")
        # OpenCV would drop a frame of another size.
        writer.write(cv2.cvtColor(cv2.resize(frame, size), cv2.COLOR_RGB2BGR))

    with atomic_path(path, kind="drawing", suffix=".mp4") as draft:
        draft.touch()
        try:
            yield add
        finally:
            writer.release()
        if not _mp4.is_complete(draft):  # OpenCV does not report a failed write.
            raise InputError(f"{path}: can't be written: it came out cut short; is the disk full?")
        sync_file(draft)
