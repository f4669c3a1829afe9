"""Taking the GPS position and the EXIF orientation out of a JPEG file, without decoding it."""

import re
from collections.abc import Iterator
from contextlib import suppress

from dpmbias.data._images.header import GPS_TAG, ORIENTATION_TAG, POSITION_IN_XMP

_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")  # Those that start a segment, or end all.
_APP1 = 0xE1  # EXIF and XMP
_APP2 = 0xE2  # colour profiles, and the index of a camera's further images
_END_OF_IMAGE = 0xD9
_EXIF_TAG = 0x8769
_MAKER_NOTE_TAG = 0x927C
_MOST_SEGMENT_BYTES = 65533


def without_position_and_orientation(content: bytes) -> bytes:
    """The first image of a JPEG file, with the same compressed pixels.

    Previews and videos after it, and the maker's note, go too, as they may repeat the position.
    """
    kept, start = [], 0
    for marker, at, end in _segments(content):
        kept.append(content[start:at])
        payload, start = content[at + 4 : end], end
        if marker == _APP1 and payload.startswith(b"Exif\0"):
            if exif := _cleaned_exif(payload):
                kept.append(content[at : at + 2] + (len(exif) + 2).to_bytes(2, "big") + exif)
        elif marker == _APP1:
            if not POSITION_IN_XMP.search(payload) and b"tiff:Orientation" not in payload:
                kept.append(content[at:end])
        elif not (marker == _APP2 and payload.startswith(b"MPF\0")):
            kept.append(content[at:end])
    return b"".join(kept)


def _segments(content: bytes) -> Iterator[tuple[int, int, int]]:
    """Each segment's marker, start and end. The compressed pixels lie between them."""
    end = 2
    while found := _MARKER.search(content, end):
        at, marker = found.start(), found[0][1]
        if marker == _END_OF_IMAGE:
            yield marker, at, at + 2
            return
        end = at + 2 + int.from_bytes(content[at + 2 : at + 4], "big")
        yield marker, at, end
    yield _END_OF_IMAGE, len(content), len(content)


def _cleaned_exif(payload: bytes) -> bytes | None:
    """None if it is damaged, since a position might hide in it."""
    from PIL import Image

    with suppress(Exception):  # Pillow raises many kinds of error on a damaged block.
        exif = Image.Exif()
        exif.load(payload)
        for tag in (GPS_TAG, ORIENTATION_TAG):
            exif.pop(tag, None)
        exif.get_ifd(_EXIF_TAG).pop(_MAKER_NOTE_TAG, None)
        if len(cleaned := exif.tobytes()) <= _MOST_SEGMENT_BYTES:
            return cleaned
    return None
