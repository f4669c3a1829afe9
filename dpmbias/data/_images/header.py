"""What an image file says about itself, read without decoding its pixels."""

import base64
import io
import os
import stat
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from dpmbias._errors import InputError
from dpmbias._files import PathLike
from dpmbias.data._parsers import MAX_IMAGE_BYTES, MAX_PIXELS

if TYPE_CHECKING:
    from PIL.Image import Image

ORIENTATION_TAG = 0x0112

_JPEG_START, _JPEG_END = b"\xff\xd8\xff", b"\xff\xd9"
_PNG_START, _PNG_END = b"\x89PNG\r\n\x1a\n", b"IEND"
_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_EXIF_MARKER, _SCAN_MARKER = 0xE1, 0xDA
_MAX_SEGMENTS = 4096
_JPEG_MODES = {1: "grey", 3: "RGB", 4: "CMYK"}
_PILLOW_FORMATS = ("JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF")
_PILLOW_MODES = {
    "1": "grey",
    "L": "grey",
    "LA": "grey with alpha",
    "P": "palette",
    "PA": "palette",
    "I": "16-bit grey",
    "F": "float grey",
}


class Header(NamedTuple):
    """Stored size, EXIF orientation (1 to 8), colour mode and file format of an image."""

    width: int
    height: int
    orientation: int
    mode: str
    format: str

    def size(self, *, upright: bool) -> tuple[int, int]:
        """Width and height, as stored or after turning the image upright."""
        turned = upright and self.orientation > 4
        return (self.height, self.width) if turned else (self.width, self.height)


@contextmanager
def naming_the_file(path: PathLike) -> Iterator[None]:
    """Whatever goes wrong while an image is read becomes an `InputError`."""
    try:
        yield
    except Exception as error:  # Decoders raise many kinds of error on damaged files.
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise InputError(f"{path}: can't be read as an image: {cause}") from error


@contextmanager
def opened_image(path: PathLike) -> Iterator[BinaryIO]:
    """Open an image file that is within the limit, under `naming_the_file`."""
    with naming_the_file(path):
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise ValueError("it is not a regular file")
        if not status.st_size:
            raise ValueError("the file is empty")
        if status.st_size > MAX_IMAGE_BYTES:
            raise ValueError(f"the file is over the limit of {MAX_IMAGE_BYTES >> 20} MB")
        with _embedded(path) if embeds_image(path) else open(path, "rb") as file:
            yield file


def embeds_image(path: PathLike) -> bool:
    """Whether the path is a labelme JSON file, which stands for the image inside it."""
    return os.fspath(path)[-5:].lower() == ".json"


def _embedded(path: PathLike) -> BinaryIO:
    from dpmbias.data._parsers import read_json

    document = read_json(os.fspath(path))
    if not isinstance(document, dict) or not isinstance(document.get("imageData"), str):
        raise ValueError("it holds no imageData")
    return io.BytesIO(base64.b64decode(document["imageData"].rpartition(",")[2]))


def read_content(path: PathLike) -> bytes:
    """The bytes of an image file."""
    with opened_image(path) as file:
        return file.read()


def read_header(path: PathLike) -> Header:
    """Read an image's header, and refuse a JPEG or PNG file that is cut off."""
    with opened_image(path) as file:
        if header := jpeg_header(file):
            _check_ends_with(file, _JPEG_END)
            return header
        image = open_with_pillow(file)
        mode = _PILLOW_MODES.get(image.mode.partition(";")[0], image.mode)
        header = Header(*image.size, orientation_of(image), mode, image.format or "")
        if image.format == "PNG":
            _check_ends_with(file, _PNG_END)
        return header


def _check_ends_with(file: BinaryIO, end: bytes) -> None:
    pixels_start = file.tell()
    file.seek(max(pixels_start, file.seek(0, os.SEEK_END) - 64))
    if end not in file.read():
        # Phones append data of their own after the image.
        file.seek(pixels_start)
        if end not in file.read():
            raise ValueError("the file is cut off")


def _check_size(width: int, height: int) -> None:
    if not 0 < width * height <= MAX_PIXELS:
        raise ValueError(
            f"it is {width}x{height} pixels; the limit is {MAX_PIXELS // 10**6} megapixels"
        )


def jpeg_header(file: BinaryIO) -> Header | None:
    """The header of a well-formed JPEG file, left positioned at its pixels; otherwise None."""
    if file.read(3) != _JPEG_START:
        return None
    file.seek(2)
    frame, orientation = b"", None
    for _ in range(_MAX_SEGMENTS):
        lead, marker, length = struct.unpack(">BBH", file.read(4).ljust(4, b"\0"))
        if lead != 0xFF or marker == 0xFF or length < 2:
            return None
        segment = file.read(length - 2)
        if marker in _FRAME_MARKERS:
            frame = segment
        elif marker == _EXIF_MARKER and orientation is None and segment.startswith(b"Exif\0"):
            orientation = _exif_orientation(segment)
        elif marker == _SCAN_MARKER and len(frame) >= 6:
            height, width, channels = struct.unpack_from(">HHB", frame, 1)
            _check_size(width, height)
            return Header(width, height, orientation or 1, _JPEG_MODES.get(channels, ""), "JPEG")
    return None


def _exif_orientation(exif: bytes) -> int:
    """The orientation in an EXIF block; 1 where it is absent or the block is damaged."""
    tiff = exif.removeprefix(b"Exif\0\0")
    order = "<" if tiff.startswith(b"II") else ">"
    try:
        (start,) = struct.unpack_from(order + "I", tiff, 4)
        (count,) = struct.unpack_from(order + "H", tiff, start)
        for entry in range(start + 2, start + 2 + 12 * count, 12):
            tag, kind = struct.unpack_from(order + "HH", tiff, entry)
            if tag == ORIENTATION_TAG:
                (value,) = struct.unpack_from(order + ("H" if kind == 3 else "I"), tiff, entry + 8)
                return value if 1 <= value <= 8 else 1
    except struct.error:
        pass
    return 1


def open_with_pillow(file: BinaryIO) -> "Image":
    """Open any supported format lazily, after checking the size that it declares."""
    from PIL import Image, PngImagePlugin, UnidentifiedImageError

    file.seek(0)
    is_png = file.read(8) == _PNG_START
    file.seek(0)
    image: Image.Image
    if is_png:
        image = PngImagePlugin.PngImageFile(file)
    else:
        Image.init()
        try:
            image = Image.open(file, formats=[f for f in _PILLOW_FORMATS if f in Image.OPEN])
        except UnidentifiedImageError:
            raise ValueError("it is damaged, or not in a known image format") from None
    _check_size(*image.size)
    return image


def orientation_of(image: "Image") -> int:
    """The EXIF orientation that remains to be applied. Pillow turns TIFF images by itself."""
    exif = image.info.get("exif")
    return _exif_orientation(exif) if isinstance(exif, bytes) and image.format != "TIFF" else 1
