"""Other ways to a sample's pixels than `read`: smaller, sooner, or only as a digest."""

import hashlib
import io
from contextlib import suppress
from dataclasses import replace

import numpy as np

from dpmbias._errors import InputError
from dpmbias.data._images.decode import Pixels, decode_image, decode_reduced_grey
from dpmbias.data._images.header import read_content
from dpmbias.data._sample import Sample


class ResizedSample(Sample):
    """A stand-in for the `original`, `scale` times its size, held in memory as a JPEG."""

    def __init__(self, original: Sample, pixels: Pixels, scale: float) -> None:
        from PIL import Image

        info = replace(original._info, pixels=None, key=f"{original.key}@{scale:.4f}")
        boxes = original.annotations.replace(boxes=original.boxes * scale, data={})
        self._bind(info, boxes, 0, len(boxes))
        self.original, self.scale = original, scale
        self._size = max(1, round(pixels.shape[1] * scale)), max(1, round(pixels.shape[0] * scale))
        file = io.BytesIO()
        small = Image.fromarray(pixels).resize(self._size, Image.Resampling.HAMMING, reducing_gap=2)
        small.save(file, "JPEG", quality=92)
        self._content = file.getvalue()

    @property
    def size(self) -> tuple[int, int]:
        return self._size

    def read(self) -> Pixels:
        return decode_image(self._content, self.name, upright=False)


def original(sample: Sample) -> Sample:
    return sample.original if isinstance(sample, ResizedSample) else sample


def _is_file(sample: Sample) -> bool:
    """Whether `read` gives the file's own pixels, which a subclass's may not."""
    return sample._info.pixels is None and type(sample) is Sample


def read_into(sample: Sample, room: Pixels) -> Pixels:
    """As `Sample.read`, but a JPEG file is decoded into the first bytes of `room`, if it fits."""
    return sample._read_file(room) if _is_file(sample) else sample.read()


def read_preview(sample: Sample, least_area: int) -> tuple[Pixels, bytes] | None:
    """The image, perhaps grey and reduced, and a digest of its bytes; None if unreadable."""
    if _is_file(sample):
        with suppress(InputError):
            content = read_content(str(sample._info.path))
            is_turned = sample.upright and sample.header.orientation != 1
            if not is_turned and (grey := decode_reduced_grey(content, least_area)) is not None:
                return grey, hashlib.sha1(content, usedforsecurity=False).digest()
    pixels = sample.read_or_skip()
    return None if pixels is None else (pixels, pixel_digest(pixels))


def pixel_digest(pixels: Pixels) -> bytes:
    digest = hashlib.sha1(repr(pixels.shape).encode(), usedforsecurity=False)
    digest.update(np.ascontiguousarray(pixels).data)
    return digest.digest()


def content_digest(sample: Sample) -> bytes | None:
    """A name for a sample's pixels, for which no file is decoded. None if it can't be read."""
    if not _is_file(sample):
        pixels = sample.read_or_skip()
        return None if pixels is None else pixel_digest(pixels)
    try:
        digest = hashlib.sha256(read_content(str(sample._info.path)))
    except InputError:
        return None
    digest.update(bytes([sample.upright]))
    return digest.digest()[:20]


def file_digest(sample: Sample) -> tuple[str, bool] | None:
    """What decides a file's pixels: its SHA-256, and whether it is turned. None if unreadable."""
    try:
        return hashlib.sha256(read_content(str(sample.path))).hexdigest(), sample.upright
    except InputError:
        return None
