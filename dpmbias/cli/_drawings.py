"""The pictures and videos that `dpmbias predict` writes."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from dpmbias._errors import InputError
from dpmbias._files import atomic_write, check_replaceable, check_writable_folder, is_output
from dpmbias._parallel import parallel_map
from dpmbias._video import Video, is_video, write_video
from dpmbias.data import unused_name
from dpmbias.detection import Detections, Detector, LazyImage, explain_all, map_images

_FORMATS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG"}


class Drawings:
    """The pictures to write. Each keeps its image's path below the images' common folder."""

    def __init__(self, folder: str, *, boxes: bool, heatmaps: bool) -> None:
        self._folder = folder
        self._boxes = boxes
        self._heatmaps = heatmaps
        self._targets: dict[Path, list[Path]] = {}

    @property
    def wanted(self) -> bool:
        return self._boxes or self._heatmaps

    def without_earlier(self, paths: list[Path], named: Collection[str]) -> list[Path]:
        """`paths` without the drawings that this command left among them when it last ran."""
        if not self.wanted:
            return paths
        drawn = {path for path in paths if str(path) not in named and is_output(path, "drawing")}
        originals = [path for path in paths if path not in drawn]
        if not (drawn and originals):
            return paths
        targets = {_identity(path) for its in self._name(originals).values() for path in its}
        return [path for path in paths if path not in drawn or _identity(path) not in targets]

    def prepare(self, images: Sequence[Path], *, are_files: bool = True) -> None:
        """Name the drawings of these images and videos, and refuse any that can't be written.

        Without `are_files`, they are only names, such as a camera's.
        """
        if not self.wanted:
            return
        check_writable_folder(self._folder)
        self._targets = self._name(images)
        targets = [path for its in self._targets.values() for path in its]
        sources = {_identity(image) for image in images if are_files and os.path.exists(image)}
        for target in targets:
            if _identity(target) in sources:
                raise InputError(f"{target}: is one of the images; --draw into another folder")
            check_replaceable(target, "drawing")
        for folder in dict.fromkeys(target.parent for target in targets):
            check_writable_folder(folder)

    def _name(self, images: Sequence[Path]) -> dict[Path, list[Path]]:
        """The files of each image: that of its boxes, then that of its heatmap."""
        root = os.path.commonpath([os.path.dirname(os.path.abspath(image)) for image in images])
        taken: dict[str, int] = {}
        targets: dict[Path, list[Path]] = {}
        for image in images:
            target = Path(self._folder, os.path.relpath(image, root))
            if is_video(image):
                target = target.with_suffix(".mp4")
            elif target.suffix.lower() not in _FORMATS:
                target = target.with_name(f"{target.name}.png")
            stem = str(target.with_suffix(""))
            targets[image] = []
            if self._boxes:
                targets[image].append(Path(unused_name(stem, taken, target.suffix)))
            if self._heatmaps:
                targets[image].append(Path(unused_name(f"{stem}_heatmap", taken, target.suffix)))
        return targets

    def save_images(self, model: Detector, found: Mapping[Path, Detections]) -> None:
        from PIL import Image

        def save(path: Path) -> None:
            pictures = self.draw(model, path, found[path])
            for picture, target in zip(pictures, self._targets[path], strict=True):
                with atomic_write(target, kind="drawing") as file:
                    Image.fromarray(picture).save(file, _FORMATS[target.suffix.lower()], quality=92)

        if self.wanted:
            list(map_images(save, found, model.n_jobs, "drawing"))

    def save_video(self, model: Detector, path: Path, found: Sequence[Detections]) -> None:
        if not self.wanted:
            return
        video = Video(path)
        frames = zip(found, video, strict=False)
        drawn = parallel_map(lambda f: self.draw(model, f[1], f[0]), frames, n_jobs=model.n_jobs)
        with self.open_videos(path, video.rate) as add:
            for pictures in drawn:
                add(pictures)

    @contextmanager
    def open_videos(self, path: Path, rate: float) -> Iterator[Callable[[list[np.ndarray]], None]]:
        """A function that adds what `draw` gives to the drawings of the video `path`."""

        def add(pictures: list[np.ndarray]) -> None:
            for write, picture in zip(writers, pictures, strict=True):
                write(picture)

        with ExitStack() as stack:
            targets = self._targets.get(path, [])
            writers = [stack.enter_context(write_video(target, rate)) for target in targets]
            yield add

    def draw(
        self, model: Detector, given: Path | np.ndarray, found: Detections
    ) -> list[np.ndarray]:
        """The pictures of one image or frame."""
        if not self.wanted:
            return []
        from dpmbias.plots import draw_detections, draw_heatmaps

        image = LazyImage.of(given)
        pictures = [draw_detections(image.read(), found)] if self._boxes else []
        if self._heatmaps:
            pictures.append(draw_heatmaps(image.read(), explain_all(model, image, found)))
        return pictures


def _identity(path: Path) -> object:
    """The same for every name of one file."""
    try:
        status = path.stat()
    except OSError:
        return path
    return status.st_dev, status.st_ino
