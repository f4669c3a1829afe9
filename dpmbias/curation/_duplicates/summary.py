"""All that a search keeps of an image, and only while it runs: about 4.5 kB."""

from typing import NamedTuple

import cv2
import numpy as np

from dpmbias.curation._duplicates import thumbnails
from dpmbias.curation._duplicates.keypoints import Keypoints, find_keypoints
from dpmbias.curation._duplicates.views import SIDE, View, view_of
from dpmbias.data import Sample, read_preview

_OVERSAMPLING = 1.35  # of the side at which a JPEG is decoded, against its view's


class ImageSummary(NamedTuple):
    """The digest of an image's file, and what proposes it as a copy of others."""

    digest: bytes
    thumbnail: np.ndarray
    keypoints: Keypoints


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
