"""Whether two aligned images are one picture, or only show one scene.

A copy's edges agree everywhere, whatever was done to its tones and colours. Two frames of one
camera agree nearly everywhere, but somewhere one has edges that the other lacks.
"""

from typing import Literal

import cv2
import numpy as np

Verdict = Literal["copy", "same scene", "partly alike", "different"]

_LEAST_INSIDE, _LEAST_COVERED = 0.7, 0.15
_MOST_STRETCH = 4
_SOME_CORRELATION, _SCENE_CORRELATION, _COPY_CORRELATION = 0.7, 0.8, 0.96
_BLUR, _WINDOW = 1.0, 9
_LOCAL_CORRELATION = 0.5
_MOST_CHANGE, _MOST_CHANGE_IF_TURNED = 0.35, 2.0
_FILL = 3
_REFINEMENTS = 8


def compare(first: np.ndarray, second: np.ndarray, mapping: np.ndarray) -> Verdict:
    """Two small grey images, and the map (3, 3) from the first's unit square to the second's."""
    most, least = np.linalg.svd(mapping[:2, :2], compute_uv=False)
    if not _LEAST_COVERED < most * least < 1 / _LEAST_COVERED or most > _MOST_STRETCH * least:
        return "different"
    if most * least < 1:
        first, second, mapping = second, first, np.linalg.inv(mapping)
    # The first now shows the wider view. The second has the finer detail, and is laid over it.
    affine = (_to_pixels(second) @ mapping @ np.linalg.inv(_to_pixels(first)))[:2]
    zoom = np.sqrt(abs(np.linalg.det(affine[:, :2])))
    ours, theirs = _blurred(first, _BLUR), _warped(_blurred(second, _BLUR * zoom), affine, first)
    shared = _warped(np.ones_like(second), affine, first, cv2.BORDER_CONSTANT)
    inside = np.count_nonzero(shared) * zoom**2 / second.size
    if is_rotation(mapping):  # The corners that a rotation opens are filled with black or white.
        for image in (first, _warped(second, affine, first)):
            shared &= (image > _FILL) & (image < 255 - _FILL)
    shared = cv2.erode(shared, np.ones((7, 7), np.uint8), borderValue=(0,))
    if np.count_nonzero(shared) < _WINDOW**2:
        return "different"
    agreement, change = _edge_agreement(ours, theirs, shared)
    if agreement < _SOME_CORRELATION:
        return "different"
    if inside < _LEAST_INSIDE or agreement < _SCENE_CORRELATION:
        return "partly alike"
    # Frames of one camera are never mirrored or far turned, so there a change is forgiven more.
    is_upright = (np.diag(affine) > 0.95 * np.linalg.norm(affine[:, :2], axis=1)).all()
    allowed = _MOST_CHANGE if is_upright else _MOST_CHANGE_IF_TURNED
    # A change of tones can wash out the detail of either image, so each gets the other's in turn.
    for one, other in ((ours, theirs), (theirs, ours)):
        if agreement < _COPY_CORRELATION or change > allowed:
            toned = _edge_agreement(_with_tones_of(one, other, shared), other, shared)
            agreement, change = max(agreement, toned[0]), min(change, toned[1])
    if agreement >= _COPY_CORRELATION and change <= allowed:
        return "copy"
    return "same scene" if is_upright else "partly alike"


def refined(first: np.ndarray, second: np.ndarray, mapping: np.ndarray) -> np.ndarray | None:
    """`mapping` fitted to all the pixels: keypoints that lie close together fix it only roughly."""
    if abs(np.linalg.det(mapping)) > 1:  # The narrower view lies inside the other, so it is moved.
        back = refined(second, first, np.linalg.inv(mapping))
        return None if back is None else np.linalg.inv(back)
    affine = (_to_pixels(second) @ mapping @ np.linalg.inv(_to_pixels(first)))[:2]
    stop = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, _REFINEMENTS, 1e-3
    try:
        fit = cv2.findTransformECC(
            first, second, affine.astype(np.float32), cv2.MOTION_AFFINE, stop
        )
    except cv2.error:  # It did not converge.
        return None
    return np.linalg.inv(_to_pixels(second)) @ np.vstack([fit[1], (0, 0, 1)]) @ _to_pixels(first)


def is_rotation(mapping: np.ndarray) -> bool:
    """Whether the map tilts the axes, so that it takes no box to a box."""
    low, high = np.sort(np.abs(mapping[:2, :2])).T
    return bool((low > 0.035 * high).any())


def _to_pixels(image: np.ndarray) -> np.ndarray:
    return np.array([[image.shape[1], 0, -0.5], [0, image.shape[0], -0.5], [0, 0, 1]])


def _blurred(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image.astype(np.float32), (0, 0), sigma)


def _warped(
    image: np.ndarray, affine: np.ndarray, onto: np.ndarray, border: int = cv2.BORDER_REPLICATE
) -> np.ndarray:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, affine, onto.shape[::-1], flags=flags, borderMode=border)


def _edge_agreement(one: np.ndarray, other: np.ndarray, shared: np.ndarray) -> tuple[float, float]:
    """The correlation of two images' gradients, and the strongest edge that only one has.

    That edge's energy is averaged over a window, in units of its image's mean.
    """
    (ax, ay), (bx, by) = (
        [cv2.Sobel(image, cv2.CV_32F, *axis) * shared for axis in ((1, 0), (0, 1))]
        for image in (one, other)
    )
    products = ax * ax + ay * ay, bx * bx + by * by, ax * bx + ay * by
    area = np.count_nonzero(shared)
    ours, theirs, both = (float(product.sum()) / area + 1e-6 for product in products)
    local = [cv2.blur(product, (_WINDOW, _WINDOW)) for product in products]
    one_only = local[2] ** 2 <= _LOCAL_CORRELATION**2 * local[0] * local[1]
    change = np.maximum(local[0] / ours, local[1] / theirs)[one_only].max(initial=0)
    return both / (ours * theirs) ** 0.5, float(change)


def _with_tones_of(image: np.ndarray, other: np.ndarray, shared: np.ndarray) -> np.ndarray:
    """`image` with the histogram of `other`."""
    ours, theirs = (np.sort(each[shared > 0])[::32] for each in (image, other))
    return np.interp(image, ours, theirs).astype(np.float32)
