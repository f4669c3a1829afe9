"""All that is measured of an image, to find its copies: at most 4.4 kB."""

from typing import NamedTuple

import cv2
import numpy as np

from dpmbias.curation._duplicates import thumbnails
from dpmbias.curation._duplicates.keypoints import DIMENSIONS, Keypoints, find_keypoints
from dpmbias.curation._duplicates.views import SIDE, View, view_of
from dpmbias.data import Sample, read_preview

_OVERSAMPLING = 1.35  # of the side at which a JPEG is decoded, against its view's
_DIGEST_BYTES = 20
_KEYPOINT_BYTES = 3 + DIMENSIONS  # x, y, the angle and the descriptor


class ImageSummary(NamedTuple):
    """The digest of an image's file, and what proposes it as a copy of others."""

    digest: bytes
    thumbnail: np.ndarray
    keypoints: Keypoints

    def to_bytes(self) -> bytes:
        return self.digest + b"".join(part.tobytes() for part in (self.thumbnail, *self.keypoints))

    @classmethod
    def from_bytes(cls, record: bytes) -> "ImageSummary":
        values = np.frombuffer(record, np.uint8, offset=_DIGEST_BYTES)
        thumbnail, points = values[: thumbnails.SIDE**2], values[thumbnails.SIDE**2 :]
        count = len(points) // _KEYPOINT_BYTES
        keypoints = Keypoints(
            places=points[: 2 * count].reshape(count, 2),
            angles=points[2 * count : 3 * count],
            descriptors=points[3 * count :].view(np.int8).reshape(count, DIMENSIONS),
        )
        return cls(digest_in(record), thumbnail.reshape(thumbnails.SIDE, -1), keypoints)


def digest_in(record: bytes) -> bytes:
    """The digest of a summary that is given as bytes."""
    return record[:_DIGEST_BYTES]


def read_view(sample: Sample, side: int = SIDE) -> tuple[View, bytes] | None:
    """An image's view and the digest of its file. None if it can't be read."""
    preview = read_preview(sample, round(_OVERSAMPLING * side) ** 2)
    if preview is None:
        return None
    return view_of(preview[0], side), preview[1]


def summarise(sample: Sample, side: int = SIDE) -> ImageSummary | None:
    """An image's summary. None if it can't be read."""
    found = read_view(sample, side)
    if found is None:
        return None
    view, digest = found
    size = thumbnails.SIDE, thumbnails.SIDE
    thumbnail = cv2.resize(cv2.blur(view.grey, (3, 3)), size, interpolation=cv2.INTER_AREA)
    return ImageSummary(digest, thumbnail, find_keypoints(view))
