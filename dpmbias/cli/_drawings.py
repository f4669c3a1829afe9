"""The pictures and videos that `dpmbias predict` writes."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from dpmbias._errors import InputError
from dpmbias._files import atomic_write, check_writable_folder
from dpmbias._video import is_video, write_video
from dpmbias.data import unused_name
from dpmbias.detection import Detections, Detector, LazyImage, explain_all

_FORMATS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG"}


class Drawings:
    """Pictures keep their images' names and, below the images' common folder, their places."""

    def __init__(self, images: Sequence[Path], folder: str, *, boxes: bool, heatmaps: bool) -> None:
        self._boxes: dict[Path, Path] = {}
        self._heatmaps: dict[Path, Path] = {}
        if not (boxes or heatmaps):
            return
        check_writable_folder(folder)
        root = os.path.commonpath([os.path.dirname(os.path.abspath(image)) for image in images])
        taken: dict[str, int] = {}
        for image in images:
            target = Path(folder, os.path.relpath(image, root))
            if is_video(image):
                target = target.with_suffix(".mp4")
            elif target.suffix.lower() not in _FORMATS:
                target = target.with_name(f"{target.name}.png")
            stem = str(target.with_suffix(""))
            if boxes:
                self._boxes[image] = Path(unused_name(stem, taken, target.suffix))
            if heatmaps:
                self._heatmaps[image] = Path(unused_name(f"{stem}_heatmap", taken, target.suffix))
        sources = {_identity(image) for image in images}
        for target in (*self._boxes.values(), *self._heatmaps.values()):
            if target.exists() and _identity(target) in sources:
                raise InputError(f"{target}: is one of the images; --draw into another folder")

    def draw(self, model: Detector, image: LazyImage, found: Detections) -> list[np.ndarray]:
        """The pictures that were asked for."""
        if not (self._boxes or self._heatmaps):
            return []
        from dpmbias.plots import draw_detections, draw_heatmaps

        pictures = [draw_detections(image.read(), found)] if self._boxes else []
        if self._heatmaps:
            pictures.append(draw_heatmaps(image.read(), explain_all(model, image, found)))
        return pictures

    def save(self, path: Path, pictures: list[np.ndarray]) -> None:
        for picture, target in zip(pictures, self._targets(path), strict=True):
            _save(picture, target)

    @contextmanager
    def videos(self, path: Path, rate: float) -> Iterator[list[Callable[[np.ndarray], None]]]:
        """For each of a frame's pictures, a function that adds it to its video."""
        with ExitStack() as stack:
            yield [stack.enter_context(write_video(target, rate)) for target in self._targets(path)]

    def _targets(self, path: Path) -> list[Path]:
        return [targets[path] for targets in (self._boxes, self._heatmaps) if targets]


def _identity(path: Path) -> object:
    status = path.stat() if path.exists() else None
    return (status.st_dev, status.st_ino) if status else path


def _save(picture: np.ndarray, path: Path) -> None:
    from PIL import Image

    with atomic_write(path) as file:
        Image.fromarray(picture).save(file, _FORMATS[path.suffix.lower()], quality=92)
