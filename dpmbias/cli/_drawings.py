"""The pictures and videos that `dpmbias predict` writes."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from dpmbias._errors import InputError
from dpmbias._files import atomic_write, check_writable_folder
from dpmbias._parallel import parallel_map
from dpmbias._video import Video, is_video, write_video
from dpmbias.data import unused_name
from dpmbias.detection import Detections, Detector, LazyImage, explain_all, map_images

_FORMATS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG"}


class Drawings:
    """The pictures to write. Each keeps its image's path below the images' common folder."""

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

    def save_images(self, model: Detector, found: Mapping[Path, Detections]) -> None:
        from PIL import Image

        def save(path: Path) -> None:
            pictures = self._draw(model, path, found[path])
            for picture, target in zip(pictures, self._targets(path), strict=True):
                with atomic_write(target) as file:
                    Image.fromarray(picture).save(file, _FORMATS[target.suffix.lower()], quality=92)

        if self._boxes or self._heatmaps:
            list(map_images(save, found, model.n_jobs, "drawing"))

    def save_video(self, model: Detector, path: Path, found: Sequence[Detections]) -> None:
        if not (targets := self._targets(path)):
            return
        video = Video(path)
        frames = zip(found, video, strict=False)
        drawn = parallel_map(lambda f: self._draw(model, f[1], f[0]), frames, n_jobs=model.n_jobs)
        with ExitStack() as stack:
            writers = [stack.enter_context(write_video(target, video.rate)) for target in targets]
            for pictures in drawn:
                for write, picture in zip(writers, pictures, strict=True):
                    write(picture)

    def _draw(
        self, model: Detector, given: Path | np.ndarray, found: Detections
    ) -> list[np.ndarray]:
        from dpmbias.plots import draw_detections, draw_heatmaps

        image = LazyImage.of(given)
        pictures = [draw_detections(image.read(), found)] if self._boxes else []
        if self._heatmaps:
            pictures.append(draw_heatmaps(image.read(), explain_all(model, image, found)))
        return pictures

    def _targets(self, path: Path) -> list[Path]:
        return [targets[path] for targets in (self._boxes, self._heatmaps) if targets]


def _identity(path: Path) -> object:
    status = path.stat() if path.exists() else None
    return (status.st_dev, status.st_ino) if status else path
