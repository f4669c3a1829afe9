"""All that a search for copies keeps of an image: about 7 kB, most of it a small grey JPEG."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from dpmbias.curation._duplicates.keypoints import Keypoints, find_keypoints
from dpmbias.curation._duplicates.thumbnails import SIDE
from dpmbias.data import Sample, read_preview

AREA = 100 * 100

_LEAST_DECODED_AREA = 130 * 130
_SIDES = 8, 2000


class ImageSummary(NamedTuple):
    digest: bytes
    jpeg: np.ndarray
    thumbnail: np.ndarray
    keypoints: Keypoints

    def grey(self) -> np.ndarray:
        return np.asarray(cv2.imdecode(self.jpeg, cv2.IMREAD_GRAYSCALE))


_summaries: WeakKeyDictionary[Sample, ImageSummary] = WeakKeyDictionary()


def summary_of(sample: Sample) -> ImageSummary | None:
    """None if the image can't be read. It is read once, however many searches it is in."""
    if sample not in _summaries and (preview := read_preview(sample, _LEAST_DECODED_AREA)):
        grey = small_grey(preview[0], AREA)
        smooth = cv2.blur(grey, (3, 3))
        _summaries[sample] = ImageSummary(
            digest=preview[1],
            jpeg=cv2.imencode(".jpg", grey, [cv2.IMWRITE_JPEG_QUALITY, 90])[1],
            thumbnail=cv2.resize(smooth, (SIDE, SIDE), interpolation=cv2.INTER_AREA),
            keypoints=find_keypoints(grey),
        )
    return _summaries.get(sample)


def small_grey(image: np.ndarray, area: int) -> np.ndarray:
    """A grey or RGB image as grey, of about so many pixels."""
    grey = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    scale = (area / grey.size) ** 0.5
    size = [min(max(round(side * scale), _SIDES[0]), _SIDES[1]) for side in grey.shape[::-1]]
    return cv2.resize(grey, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)
