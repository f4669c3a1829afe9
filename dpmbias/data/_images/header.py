"""What an image file says about itself, read without decoding its pixels."""

import base64
import io
import os
import re
import stat
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

from dpmbias._errors import ImageError
from dpmbias._files import PathLike

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_PIXELS = 250_000_000
MAX_IMAGE_BYTES = 2**30
ORIENTATION_TAG = 0x0112
GPS_TAG = 0x8825
POSITION_IN_XMP = re.compile(rb"latitude|longitude|GPSCoordinates", re.I)

_ENDINGS = {"JPEG": b"\xff\xd9", "PNG": b"IEND"}
_USUAL_HEADER_BYTES = 4096
_FRAME = struct.Struct(">HHBHHB")  # A segment's marker and length; then what a frame's starts with.
_FRAME_MARKERS = frozenset({0xFFC0, 0xFFC1, 0xFFC2})
_PLAIN_MARKERS = frozenset({0xFFE0, 0xFFDB, 0xFFC4, 0xFFDD, 0xFFFE})  # JFIF, tables and comments
_START_OF_SCAN = 0xFFDA
_OTHER_FORMATS = ("BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF")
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
    """Stored size, EXIF orientation (1 to 8), colour mode and file format of an image.

    `has_frames`: it is animated, or has pages. `is_deep`: a channel has more than eight bits.
    `has_position`: its metadata say where it was taken.
    """

    width: int
    height: int
    orientation: int
    mode: str
    format: str
    has_frames: bool = False
    is_deep: bool = False
    has_position: bool = False

    def size(self, *, upright: bool) -> tuple[int, int]:
        """Width and height, as stored or after turning the image upright."""
        turned = upright and self.orientation > 4
        return (self.height, self.width) if turned else (self.width, self.height)


@contextmanager
def naming_the_file(path: PathLike) -> Iterator[None]:
    """Whatever goes wrong while an image is read becomes an `ImageError`."""
    try:
        yield
    except Exception as error:  # Decoders raise many kinds of error on damaged files.
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise ImageError(f"{path}: can't be read as an image: {cause}") from error


@contextmanager
def opened_image(path: PathLike, buffering: int = -1) -> Iterator[BinaryIO]:
    """Open an image file that is within the limit, under `naming_the_file`."""
    with naming_the_file(path):
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise ValueError("it is not a regular file")
        if not status.st_size:
            raise ValueError("the file is empty")
        if status.st_size > MAX_IMAGE_BYTES:
            raise ValueError(f"the file is over the limit of {MAX_IMAGE_BYTES >> 20} MB")
        with _embedded(path) if embeds_image(path) else open(path, "rb", buffering) as file:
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
    with opened_image(path, buffering=0) as file:
        return file.read()


def read_header(path: PathLike) -> Header:
    """Read an image's header. A cut-off JPEG or PNG file, which Pillow would pass, is refused."""
    if header := _plain_jpeg_header(path):
        return header
    with opened_image(path) as file:
        image = open_with_pillow(file)
        if image.format in _ENDINGS:
            _check_ends_with(file, _ENDINGS[image.format])
        mode = _PILLOW_MODES.get(image.mode.partition(";")[0], image.mode)
        is_deep = image.mode[0] in "IF" or has_deep_colour(image)
        kind = image.format or ""
        orientation, is_located = orientation_of(image), _has_position(image)
        return Header(*image.size, orientation, mode, kind, has_frames(image), is_deep, is_located)


def _plain_jpeg_header(path: PathLike) -> Header | None:
    """That of a whole JPEG file with no EXIF or XMP, in a fifth of Pillow's time. Else None."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # It may be a pipe.
    except (OSError, ValueError):
        return None
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode) or not 2 < status.st_size <= MAX_IMAGE_BYTES:
            return None
        start = os.read(descriptor, _USUAL_HEADER_BYTES)
        end = os.pread(descriptor, 2, status.st_size - 2)
    except OSError:
        return None
    finally:
        os.close(descriptor)
    return _frame_of(start) if start[:2] == b"\xff\xd8" and end == _ENDINGS["JPEG"] else None


def _frame_of(start: bytes) -> Header | None:
    """Walk a JPEG file's segments up to its pixels. Anything unusual gives None."""
    position, header = 2, None
    while position + _FRAME.size <= len(start):
        marker, length, bits, height, width, channels = _FRAME.unpack_from(start, position)
        if marker == _START_OF_SCAN:
            return header
        if marker in _FRAME_MARKERS:
            if header or bits != 8 or channels not in (1, 3):
                return None
            if not 0 < width * height <= MAX_PIXELS:
                return None
            header = Header(width, height, 1, "RGB" if channels == 3 else "grey", "JPEG")
        elif marker not in _PLAIN_MARKERS and not start.startswith(b"ICC_PROFILE", position + 4):
            return None
        position += 2 + length
    return None


def _has_position(image: "Image") -> bool:
    xmp = [content for _, content in getattr(image, "applist", ()) if content.startswith(b"http")]
    if any(map(POSITION_IN_XMP.search, [*xmp, repr(image.info.get("xmp")).encode()])):
        return True
    if "exif" in image.info or image.format == "TIFF":
        with suppress(Exception):  # A damaged block does not spoil the pixels.
            return GPS_TAG in image.getexif()
    return False


def has_frames(image: "Image") -> bool:
    if image.format == "MPO":  # A camera's JPEG file, with a preview or a depth map after it.
        return False
    with suppress(Exception):  # Damage past the first frame does not spoil it.
        return bool(getattr(image, "is_animated", False))
    return True


def has_deep_colour(image: "Image") -> bool:
    """Whether a colour file, not yet decoded, has 16 bits a channel. Only its decoder is told."""
    tiles = getattr(image, "tile", None) if image.format in ("PNG", "TIFF", "PPM") else None
    layout = str(tiles[0].args) if tiles and image.mode in ("RGB", "RGBA") else ""
    return ";16" in layout or (image.format == "PPM" and "65535" in layout)


def _check_ends_with(file: BinaryIO, end: bytes) -> None:
    pixels_start = file.tell()
    file.seek(max(pixels_start, file.seek(0, os.SEEK_END) - 64))
    if end not in file.read():
        # Phones append data of their own after the image.
        file.seek(pixels_start)
        if end not in file.read():
            raise ValueError("the file is cut off")


def open_with_pillow(file: BinaryIO) -> "Image":
    """Open any supported format lazily, after checking the size that it declares."""
    from PIL import Image, JpegImagePlugin, PngImagePlugin, UnidentifiedImageError

    # Image.open would refuse the 200-megapixel photos of some phones.
    common = {b"\xff\xd8": JpegImagePlugin.JpegImageFile, b"\x89P": PngImagePlugin.PngImageFile}
    open_image: Any = common.get(file.read(2), partial(Image.open, formats=_OTHER_FORMATS))
    file.seek(0)
    try:
        image = open_image(file)
    except (UnidentifiedImageError, SyntaxError):
        raise ValueError("it is damaged, or not in a known image format") from None
    if image.width * image.height > MAX_PIXELS:
        limit = f"the limit is {MAX_PIXELS // 10**6} megapixels"
        raise ValueError(f"it is {image.width}x{image.height} pixels; {limit}")
    return image


def orientation_of(image: "Image") -> int:
    """The EXIF orientation that remains to be applied. Pillow turns TIFF images by itself."""
    # Without that entry, getexif would decode a whole PNG in search of it.
    if "exif" in image.info and image.format != "TIFF":
        with suppress(Exception):  # A damaged block does not spoil the pixels.
            return range(1, 9).index(image.getexif()[ORIENTATION_TAG]) + 1
    return 1
