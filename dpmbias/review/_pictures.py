"""Parts of the datasets' images as JPEG, decoded no larger than the screen needs them."""

import io
import math
import os
import threading
from collections import OrderedDict, defaultdict
from collections.abc import Sequence

from PIL import Image, ImageOps, JpegImagePlugin

from dpmbias._errors import InputError
from dpmbias.data import Sample

_LARGEST_SIDE = 4096  # pixels, of a picture that is sent
_KEPT_PIXELS = 100_000_000  # of decoded images, at four bytes each
_REDUCTIONS = (8, 4, 2, 1)  # by which a JPEG file can be shrunk as it is decoded
_LEAST_REDUCED_PIXELS = 1_000_000  # Smaller images are decoded once, in full.
_QUALITY = 90


class Pictures:
    """Cuts pictures from images, of which it keeps the last few. Any thread may call it."""

    def __init__(self) -> None:
        self._decoded: OrderedDict[tuple[Sample, int], Image.Image] = OrderedDict()
        self._lock = threading.Lock()
        self._decoding: dict[Sample, threading.Lock] = defaultdict(threading.Lock)
        # One core stays free for decisions.
        self._cores = threading.Semaphore(max(1, (os.cpu_count() or 1) - 1))

    def jpeg(self, sample: Sample, region: Sequence[float], side: int) -> bytes:
        """The `region` x0, y0, x1, y1 of an image, enlarged or shrunk to this longer side."""
        width, height = sample.size
        x0, y0, x1, y1 = region
        if not (0 <= x0 < x1 <= width and 0 <= y0 < y1 <= height and side > 0):
            raise ValueError("the region is not in the image")
        scale = min(side, _LARGEST_SIDE) / max(x1 - x0, y1 - y0)
        reduction = 1
        if _is_plain_jpeg(sample) and width * height >= _LEAST_REDUCED_PIXELS:
            reduction = next((factor for factor in _REDUCTIONS if factor * scale <= 1), 1)
        image = self._image(sample, reduction)
        across, down = image.width / width, image.height / height
        box = x0 * across, y0 * down, min(x1 * across, image.width), min(y1 * down, image.height)
        size = math.ceil((x1 - x0) * scale), math.ceil((y1 - y0) * scale)
        file = io.BytesIO()
        picture = image.resize(size, Image.Resampling.BICUBIC, box, reducing_gap=2)
        picture.save(file, "JPEG", quality=_QUALITY)
        return file.getvalue()

    def _image(self, sample: Sample, reduction: int) -> Image.Image:
        """The image, shrunk by at most this factor. Crops of one image wait for one decoding."""
        with self._lock:
            decoding = self._decoding[sample]
        with decoding:
            with self._lock:
                for factor in _REDUCTIONS:
                    if factor <= reduction and (sample, factor) in self._decoded:
                        self._decoded.move_to_end((sample, factor))
                        return self._decoded[sample, factor]
            with self._cores:
                image = _decode(sample, reduction)
            with self._lock:
                self._decoded[sample, reduction] = image
                pixels = sum(each.width * each.height for each in self._decoded.values())
                while pixels > _KEPT_PIXELS:
                    _, oldest = self._decoded.popitem(last=False)
                    pixels -= oldest.width * oldest.height
            return image


def _is_plain_jpeg(sample: Sample) -> bool:
    if sample.path is None:
        return False
    return sample.header.format in ("JPEG", "MPO") and sample.header.mode in ("RGB", "grey")


def _decode(sample: Sample, reduction: int) -> Image.Image:
    image = Image.fromarray(sample.read()) if reduction == 1 else _decode_reduced(sample, reduction)
    if image.size != tuple(-(-side // reduction) for side in sample.size):
        raise InputError(f"{sample.path}: has changed its size since the review began")
    return image


def _decode_reduced(sample: Sample, reduction: int) -> Image.Image:
    try:
        with open(str(sample.path), "rb") as file:
            image = JpegImagePlugin.JpegImageFile(file)
            image.draft(
                "RGB", (max(1, image.width // reduction), max(1, image.height // reduction))
            )
            image.load()
        if sample.upright and sample.header.orientation != 1:
            return ImageOps.exif_transpose(image)
        return image
    except (OSError, SyntaxError) as error:  # Pillow raises the second for what is no JPEG file.
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{sample.path}: can't be read: {cause}") from error
