"""Images of any kind to RGB bytes. JPEG goes straight from libjpeg-turbo into the array."""

import io
import logging
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import simplejpeg
from numpy.typing import NDArray

from dpmbias._errors import InputError
from dpmbias._files import PathLike
from dpmbias._video import is_video
from dpmbias.data._filenames import is_image, walk
from dpmbias.data._images import header

if TYPE_CHECKING:
    from PIL.Image import Image

Pixels = NDArray[np.uint8]

_log = logging.getLogger(__name__)
_ROUNDING_SLACK = 1e-3
_FEWEST_LEVELS = 16
_NAMED_PER_FOLDER = 5
_warned: dict[tuple[str, str], set[str]] = {}


def read_image(path: PathLike, *, upright: bool = True) -> Pixels:
    """Decode an image file. Depth is scaled, CMYK converted and alpha laid over white.

    Parameters
    ----------
    path : path
        A damaged or cut-off file raises `InputError`.
    upright : bool, default True
        Apply the EXIF orientation.

    Returns
    -------
    ndarray of uint8, of shape (height, width, 3)
        RGB.
    """
    return decode_image(header.read_content(path), path, upright=upright)


def decode_image(
    content: bytes, path: PathLike, *, upright: bool, room: Pixels | None = None
) -> Pixels:
    """As `read_image`, for a file that has been read. It may use the first bytes of `room`."""
    with header.naming_the_file(path):
        pixels, orientation = _decode(content, os.fspath(path), upright, room)
    return _turn(pixels, orientation) if upright else pixels


def decode_reduced_grey(content: bytes, least_area: int) -> Pixels | None:
    """A plain JPEG file as grey (height, width), halved up to three times as it is decoded.

    That takes a third of the time of decoding and shrinking. Any other file gives None.
    """
    try:
        height, width, colours, _ = simplejpeg.decode_jpeg_header(content)
        if height * width > header.MAX_PIXELS or colours in ("CMYK", "YCCK"):
            return None
        factor = next((f for f in (8, 4, 2) if height * width >= least_area * f * f), 1)
        least = {"min_height": -(-height // factor), "min_width": -(-width // factor)}
        return simplejpeg.decode_jpeg(content, colorspace="GRAY", **least)[..., 0]
    except (ValueError, KeyError):
        return None


def _decode(content: bytes, name: str, read_exif: bool, room: Pixels | None) -> tuple[Pixels, int]:
    """Pillow takes a tenth of `predict` to import, so a JPEG file without EXIF does without it."""
    try:
        height, width, colours, _ = simplejpeg.decode_jpeg_header(content)
        if height * width <= header.MAX_PIXELS and colours not in ("CMYK", "YCCK"):
            fits = room is not None and room.size >= 3 * height * width
            pixels = simplejpeg.decode_jpeg(content, "RGB", buffer=room if fits else None)
            if read_exif and b"Exif\0" in content:
                return pixels, header.orientation_of(header.open_with_pillow(io.BytesIO(content)))
            return pixels, 1
    except (ValueError, KeyError) as error:
        # Pillow forgives harmless faults, but also paints lost data grey.
        if "premature end" in str(error).lower():
            raise ValueError("the file is cut off or damaged") from error
    image = header.open_with_pillow(io.BytesIO(content))
    orientation = header.orientation_of(image)
    if header.has_frames(image):
        _warn(name, "has several frames or pages; only the first is read")
    if header.has_deep_colour(image) and (deep := _deep_colour(content, image)) is not None:
        return _from_array(deep, name), orientation
    return _from_pillow(image, name), orientation


def _deep_colour(content: bytes, image: "Image") -> np.ndarray | None:
    """All 16 bits of each channel, of which Pillow keeps only the upper eight."""
    import cv2

    image.load()  # Pillow names what is wrong with a damaged file.
    array = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
    if array is None or array.ndim != 3 or array.shape[1::-1] != image.size:
        return None
    return array[..., [2, 1, 0, 3][: array.shape[2]]]


def _from_pillow(image: "Image", name: str = "a Pillow image") -> Pixels:
    if image.mode.startswith("I"):
        return _from_array(_to_8_bits(np.asarray(image).clip(0), name))
    if image.mode == "F":
        values = np.asarray(image)
        return _from_array(values / 255 if values.max() > 1 + _ROUNDING_SLACK else values)
    mode = "RGBA" if image.has_transparency_data else "RGB"
    return _from_array(np.array(image if image.mode == mode else image.convert(mode)))


def _to_8_bits(values: np.ndarray, name: str | None) -> Pixels:
    """Scale by the bits in use: cameras keep 10, 12 or 14 in a 16-bit file, and some tools 8."""
    low, high = int(values.min()), int(values.max())
    bits = max(8, high.bit_length() + high.bit_length() % 2)
    if name and (high - low) >> (bits - 8) < _FEWEST_LEVELS <= high - low:
        _warn(name, "has a narrow band of 16-bit values, which is stretched from black to white")
        return ((values - low) * np.float32(255 / (high - low)) + np.float32(0.5)).astype(np.uint8)
    if name and high and bits != 16:
        _warn(name, f"has values of at most {bits} bits, and is scaled as an image of that depth")
    return (values >> (bits - 8)).astype(np.uint8)


def _warn(name: str, fact: str) -> None:
    """Training decodes an image many times, and its folder may hold thousands like it."""
    named = _warned.setdefault((os.path.dirname(name), fact), set())
    if name not in named and len(named) < _NAMED_PER_FOLDER:
        named.add(name)
        last = len(named) == _NAMED_PER_FOLDER
        _log.warning("%s: %s%s", name, fact, " (others in its folder are not named)" * last)


def _turn(pixels: Pixels, orientation: int) -> Pixels:
    if orientation == 1:
        return pixels
    from PIL import Image, ImageOps

    image = Image.fromarray(pixels)
    image.getexif()[header.ORIENTATION_TAG] = orientation
    return np.array(ImageOps.exif_transpose(image))


def as_rgb(image: Any) -> Pixels:
    """A path, Pillow image or array as contiguous uint8 (height, width, 3) RGB.

    Arrays are grey, grey with alpha, RGB or RGBA, channels last: uint8, uint16, bool, other
    integers from 0 to 255, or floats from 0 to 1. An RGB uint8 array is not copied.
    """
    if isinstance(image, str | os.PathLike):
        return read_image(image)
    if hasattr(image, "getbands"):
        try:
            return _turn(_from_pillow(image), header.orientation_of(image))
        except OSError as error:
            raise InputError(f"the Pillow image can't be decoded: {error}") from error
    try:
        array = np.asarray(image)
    except (TypeError, ValueError) as error:
        raise InputError(f"an image must be a path or an array of pixels: {error}") from error
    return _from_array(array)


def _from_array(array: np.ndarray, name: str = "an array") -> Pixels:
    if array.ndim == 2:
        array = array[..., None]
    if array.ndim != 3 or array.shape[2] > 4 or not array.size:
        raise InputError(
            "an image must have the shape (height, width) or (height, width, 1 to 4 channels), "
            f"not {array.shape}"
        )
    if array.shape[0] * array.shape[1] > header.MAX_PIXELS:
        raise InputError(f"the image is over the limit of {header.MAX_PIXELS // 10**6} megapixels")
    pixels = _as_bytes(array, name)
    if pixels.shape[2] in (2, 4):
        pixels = _over_white(pixels[..., :-1], pixels[..., -1:])
    return pixels.repeat(3, axis=2) if pixels.shape[2] == 1 else np.ascontiguousarray(pixels)


def _as_bytes(array: np.ndarray, name: str) -> Pixels:
    kind = array.dtype.kind
    if array.dtype == np.uint8:
        return array
    if kind == "b":
        return array.astype(np.uint8) * np.uint8(255)
    if kind == "u" and array.dtype.itemsize == 2:
        if array.shape[2] in (1, 3):
            return _to_8_bits(array, name)
        return np.dstack([_to_8_bits(array[..., :-1], name), _to_8_bits(array[..., -1], None)])
    if kind not in "iuf":
        raise InputError(f"an image must hold numbers, not {array.dtype}")
    low, high = array.min(), array.max()
    if kind == "f" and low >= -_ROUNDING_SLACK and high <= 1 + _ROUNDING_SLACK:
        return (array * np.float32(255) + np.float32(0.5)).astype(np.uint8)
    if low >= 0 and high <= 255 and (kind != "f" or np.array_equal(array, np.rint(array))):
        return array.astype(np.uint8)
    raise InputError(
        f"the {array.dtype} image has values from {low:g} to {high:g}; "
        "give floats from 0 to 1, or convert it to uint8 or uint16"
    )


def _over_white(colour: Pixels, alpha: Pixels) -> Pixels:
    if alpha.min() == 255:
        return colour
    ink = (255 - colour).astype(np.uint16)
    ink *= alpha
    ink += 127
    ink //= 255
    return 255 - ink.astype(np.uint8)


def find_images(paths: PathLike | Iterable[PathLike], *, videos: bool = False) -> list[Path]:
    """The given files, and every image below the given folders, in sorted order and once each.

    The folders' videos are listed too with `videos`, and otherwise get a warning.
    """
    found: list[Path] = []
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        if os.path.isdir(path):
            listing = walk(str(path))
            images = [Path(file) for file in listing.files if is_image(file) or is_video(file)]
            if not videos and (clips := [file for file in images if is_video(file)]):
                _log.warning("skipped %d videos among the images, such as %s", len(clips), clips[0])
                images = [file for file in images if not is_video(file)]
            unread = [name for name in listing.broken if not is_image(name)]
            if not images:
                cause = f"; {unread[0]} can't be read" if unread else ""
                raise InputError(f"{path}: holds no images{cause}")
            if unread:
                _log.warning(
                    "skipped %d folders or links that can't be read, such as %s",
                    *(len(unread), unread[0]),
                )
            if skipped := [name for name in listing.stray + listing.broken if is_image(name)]:
                _log.warning(
                    "skipped %d stray or broken files, such as %s", len(skipped), skipped[0]
                )
            found += images
        elif os.path.lexists(path):
            found.append(path)
        else:
            raise InputError(f"{path}: no such file or folder")
    return list(dict.fromkeys(found))
