"""A dataset's images: linked, copied, or encoded anew where a format's tools need that."""

import io
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PIL import Image, JpegImagePlugin

from dpmbias._files import open_for_writing
from dpmbias._parallel import parallel_map
from dpmbias._progress import progress
from dpmbias.data._filenames import suffix_of
from dpmbias.data._images.header import embeds_image, open_with_pillow, read_content
from dpmbias.data._images.jpeg_metadata import without_position_and_orientation
from dpmbias.data._sample import Sample
from dpmbias.data._writing.items import Item

# The extensions of each type of image that Ultralytics looks for; the first is the usual one.
_YOLO_SUFFIXES = {
    "JPEG": (".jpg", ".jpeg", ".mpo"),
    "PNG": (".png",),
    "BMP": (".bmp",),
    "TIFF": (".tif", ".tiff"),
    "WEBP": (".webp",),
}


def output_suffix(sample: Sample, format: str) -> tuple[str, bool]:
    """The image's new extension, and whether its file can be copied without being decoded."""
    if copied := _suffix_of_copy(sample, format):
        return copied, True
    return ".jpg" if format == "voc" or _is_jpeg(sample) else ".png", False


def _is_jpeg(sample: Sample) -> bool:
    return sample.path is not None and sample.header.format in ("JPEG", "MPO")


def _suffix_of_copy(sample: Sample, format: str) -> str | None:
    """The extension under which the format's tools read the file as we do, if there is one.

    Tools disagree on EXIF rotations, on 16 bits, and on files with several frames. Only a JPEG
    file can lose its rotation or its position and keep its compressed pixels.
    """
    if sample.path is None or embeds_image(sample.path):
        return None
    header, suffix = sample.header, sample.path.suffix
    if header.orientation != 1 and sample.upright:
        return None
    if not _is_jpeg(sample) and (header.orientation != 1 or header.has_position):
        return None
    if format != "coco" and (header.is_deep or header.has_frames):
        return None
    if format == "voc":
        return ".jpg" if _is_jpeg(sample) else None
    if format == "yolo":
        known = _YOLO_SUFFIXES.get("JPEG" if _is_jpeg(sample) else header.format, (None,))
        return suffix if suffix_of(suffix) in known else known[0]
    return suffix


def write_images(
    items: Sequence[Item], folders: Sequence[Path], *, link: bool, n_jobs: int | None
) -> None:
    """Each into its folder. Those are made here, so that a cluster's worker can't fill its own."""
    for folder in set(folders):
        folder.mkdir(parents=True, exist_ok=True)

    def write(task: tuple[Item, Path]) -> None:
        item, folder = task
        _write_image(item, folder / item.file_name, link=link)

    tasks = ((item, folder.absolute()) for item, folder in zip(items, folders, strict=True))
    written = parallel_map(write, tasks, n_jobs=n_jobs, spread=True)
    for _ in progress(written, "Copying images", len(items)):
        pass


def _write_image(item: Item, target: Path, *, link: bool) -> None:
    sample = item.sample
    if not item.is_copy:
        if item.suffix == ".jpg":
            format, options = "JPEG", _jpeg_options(sample)
        else:
            format, options = "PNG", {"compress_level": 3}
        with open_for_writing(target) as file:
            Image.fromarray(sample.read()).save(file, format, **options)
    elif sample.header.orientation != 1 or (sample.header.has_position and not link):
        target.write_bytes(without_position_and_orientation(read_content(str(sample.path))))
    elif link:
        target.unlink(missing_ok=True)  # A lost worker may have made it.
        target.symlink_to(os.path.realpath(str(sample.path)))
    else:
        shutil.copyfile(str(sample.path), target)


def _jpeg_options(sample: Sample) -> dict[str, Any]:
    """A turned photo is quantised as it was, and so keeps its size and nearly all its quality."""
    if _is_jpeg(sample):
        source: Any = open_with_pillow(io.BytesIO(read_content(str(sample.path))))
        if source.mode == "RGB" and source.quantization:
            return {
                "qtables": source.quantization,
                "subsampling": JpegImagePlugin.get_sampling(source),
                "icc_profile": source.info.get("icc_profile"),
            }
    return {"quality": 95, "subsampling": 0}
