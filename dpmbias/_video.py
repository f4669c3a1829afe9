"""Reading and writing videos, through OpenCV."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from dpmbias._errors import ImageError, InputError
from dpmbias._files import PathLike

_SUFFIXES = (".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm", ".wmv")
_USUAL_RATE = 25.0  # frames a second
_log = logging.getLogger(__name__)


def is_video(path: PathLike) -> bool:
    return Path(path).suffix.lower() in _SUFFIXES and not os.path.isdir(path)


class Video:
    """A video file's frames, as upright RGB arrays, and their `rate` a second."""

    def __init__(self, path: PathLike) -> None:
        import cv2

        if not os.path.isfile(path):
            raise ImageError(f"{path}: no such file")
        self._path = path
        capture = self._open()
        rate, self._declared = capture.get(cv2.CAP_PROP_FPS), capture.get(cv2.CAP_PROP_FRAME_COUNT)
        self.rate = rate if 0 < rate <= 1000 else _USUAL_RATE
        readable = capture.grab()
        capture.release()
        if not readable:
            raise ImageError(f"{path}: is not a video that OpenCV can read")

    def _open(self) -> Any:
        import cv2

        return cv2.VideoCapture(os.path.abspath(self._path), cv2.CAP_FFMPEG)

    def __iter__(self) -> Iterator[np.ndarray]:
        import cv2

        capture, count = self._open(), 0
        try:
            while (frame := capture.read()[1]) is not None:
                count += 1
                yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
        finally:
            capture.release()
        if count < 0.9 * self._declared:  # Some containers only estimate their length.
            _log.warning(
                "%s: only %d of its %d frames could be read", self._path, count, self._declared
            )


@contextmanager
def write_video(path: Path, rate: float) -> Iterator[Callable[[np.ndarray], None]]:
    """A function that adds an RGB frame to an MP4 file, which appears only once it is complete."""
    import cv2

    path.parent.mkdir(parents=True, exist_ok=True)
    temporary, writer = path.with_name(f".dpmbias-{os.urandom(16).hex()}.mp4"), cv2.VideoWriter()

    def add(frame: np.ndarray) -> None:
        codec, size = cv2.VideoWriter.fourcc(*"mp4v"), (frame.shape[1], frame.shape[0])
        if not (writer.isOpened() or writer.open(os.path.abspath(temporary), codec, rate, size)):
            raise InputError(f"{path}: OpenCV can't write this video")
        writer.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))

    try:
        yield add
        writer.release()
        os.replace(temporary, path)
    finally:
        writer.release()
        temporary.unlink(missing_ok=True)
