"""The keypoints of a view: blobs, each with a direction and a description of its surroundings.

They are found as in SIFT, as peaks of a difference of Gaussians. A descriptor holds the lowest
frequencies of the gradients, over their place in the patch and over their direction. Mirroring the
image then only changes the sign of some, so one search finds mirrored copies too. OpenCV's SIFT
takes over twice as long, and matches fewer points on views this small.
"""

from typing import NamedTuple

import cv2
import numpy as np

from dpmbias.curation._duplicates.views import SIDE, View
from dpmbias.features import gradient_harmonics, strongest_blobs

DIMENSIONS = 32  # of a descriptor
LENGTH = 200  # of a descriptor, in the units of its bytes
STEPS = 256  # of a byte that holds a place along the side, or an angle

_COUNT = 96  # keypoints of a view of the usual side
_SIGMAS = 1.15 * 1.35 ** np.arange(6)  # pixels; the blur of each level
_OWN_BLUR = 0.5  # sigma that the view has already
_LEAST_PEAK = 0.5  # grey levels
_MOST_ELONGATION = 12  # squared trace of a peak's Hessian over its determinant; more is an edge
_MARGIN = np.ones((7, 7), np.uint8)  # kept clear of the rim and of filled corners
_DIRECTION_RADIUS = 4.0  # in sigmas of the keypoint
_DESCRIPTOR_RADIUS = 5.5  # in sigmas of the keypoint
_DESCRIPTOR_GRID = 10  # samples along a side
_HARMONIC_WEIGHTS = (0.8, 1.0, 0.85, 0.65)  # of the gradients' directions, from the constant one


class Keypoints(NamedTuple):
    """`places` (n, 2) and `angles` (n,) in `STEPS`, and `descriptors` (n, d); all are bytes."""

    places: np.ndarray
    angles: np.ndarray
    descriptors: np.ndarray


def _grid(count: int) -> np.ndarray:
    """Points of the square from -1 to 1, row by row. Here a point or a gradient is x + iy."""
    steps = (2 * np.arange(count) + 1) / count - 1
    return (steps + 1j * steps[:, None]).ravel().astype(np.complex64)


def _descriptor_basis() -> tuple[np.ndarray, np.ndarray]:
    """The lowest frequencies (harmonics × 2 × samples, d), and their signs (d,) in a mirror."""
    waves = np.cos(np.pi * np.outer(range(4), np.arange(_DESCRIPTOR_GRID) + 0.5) / _DESCRIPTOR_GRID)
    waves[1:] *= np.sqrt(2)
    window = np.exp(-0.7 * np.abs(_PATCH) ** 2)
    terms = [term for term in np.ndindex(4, 4, 4, 2) if term[2:] != (0, 1)]
    terms.sort(key=lambda term: term[0] ** 2 + term[1] ** 2 + term[2] ** 2 / 2)
    basis = np.zeros((len(_HARMONIC_WEIGHTS), 2, len(_PATCH), DIMENSIONS), np.float32)
    signs = np.empty(DIMENSIONS, np.int8)
    # The very lowest is the mean strength, which the normalisation takes out.
    for column, (down, across, harmonic, is_sine) in enumerate(terms[1 : DIMENSIONS + 1]):
        wave = np.outer(waves[down], waves[across]).ravel()
        basis[harmonic, is_sine, :, column] = wave * window * _HARMONIC_WEIGHTS[harmonic]
        signs[column] = (-1) ** (down + is_sine)
    return basis.reshape(-1, DIMENSIONS), signs


_PATCH = _grid(_DESCRIPTOR_GRID)
_BASIS, MIRROR = _descriptor_basis()
_DISC = _grid(9)[np.abs(_grid(9)) <= 1]
_DISC_WINDOW = np.exp(-2 * np.abs(_DISC) ** 2)
_DIRECTIONS = np.exp(2j * np.pi * np.arange(STEPS) / STEPS).astype(np.complex64)
_ORDERS = np.arange(1, 5)[:, None]
_SMOOTH_HISTOGRAM = (_DIRECTIONS**-_ORDERS * np.exp(-0.06 * _ORDERS**2)).astype(np.complex64)
"""From the first four harmonics of the gradients' directions to their histogram."""


def find_keypoints(view: View) -> Keypoints:
    """The strongest keypoints of a view; a larger view has more."""
    side = len(view.grey)
    blurred = _scale_space(_equalised(view))
    inside = cv2.erode(view.content, _MARGIN, borderValue=(0,))
    count = round(_COUNT * (side / SIDE) ** 2)
    blobs = strongest_blobs(blurred, inside, count, _LEAST_PEAK, _MOST_ELONGATION)
    sigmas = _SIGMAS[0] * (_SIGMAS[1] / _SIGMAS[0]) ** blobs.scales
    around = gradient_harmonics(blurred, blobs, _DIRECTION_RADIUS * sigmas, _DISC, from_root=False)
    sums = (around.reshape(-1, len(_DISC)) @ _DISC_WINDOW).view(np.complex64)
    angles = (sums.reshape(-1, len(_ORDERS)) @ _SMOOTH_HISTOGRAM).real.argmax(axis=1)
    spans = _DESCRIPTOR_RADIUS * sigmas * _DIRECTIONS[angles]
    harmonics = gradient_harmonics(blurred, blobs, spans, _PATCH, from_root=True)
    descriptors = harmonics.reshape(-1, len(_BASIS)) @ _BASIS
    descriptors *= LENGTH / np.maximum(np.linalg.norm(descriptors, axis=1, keepdims=True), 1e-6)
    return Keypoints(
        places=((blobs.places.view(np.float32).reshape(-1, 2) + 0.5) * STEPS / side).astype(
            np.uint8
        ),
        angles=angles.astype(np.uint8),
        descriptors=np.rint(descriptors).clip(-127, 127).astype(np.int8),
    )


def _equalised(view: View) -> np.ndarray:
    """The view with an even histogram, and with mid-grey in its filled corners."""
    counts = cv2.calcHist([view.grey], [0], view.content, [256], [0, 256]).ravel()
    table = (np.cumsum(counts) - counts / 2) * 255 / counts.sum()
    even = cv2.LUT(view.grey, table.astype(np.float32))
    even[view.content == 0] = 128
    return even


def _scale_space(image: np.ndarray) -> np.ndarray:
    """The image (levels, side, side) under each of `_SIGMAS`."""
    levels = np.empty((len(_SIGMAS), *image.shape), np.float32)
    further = np.sqrt(np.diff(_SIGMAS**2, prepend=_OWN_BLUR**2))
    for level, sigma in zip(levels, further, strict=True):
        size = 2 * round(3 * sigma) + 1
        image = cv2.GaussianBlur(image, (size, size), sigma, level, borderType=cv2.BORDER_REPLICATE)
    return levels
