"""How well two aligned views agree, pixel by pixel.

A copy's edges agree everywhere, whatever was done to its tones and colours. Two frames of one
camera agree nearly everywhere, but somewhere one has edges that the other lacks.
"""

from typing import NamedTuple

import cv2
import numpy as np

from dpmbias.curation._duplicates.align import is_plausible
from dpmbias.curation._duplicates.views import View, to_pixels

MOST_CHANGE = 0.35  # of one picture; see `Agreement`

_BLUR = 1.0  # sigma in pixels, against noise
_SHADING = 9  # pixels; the side of the mean that is taken off before aligning
_WINDOW = 9  # pixels; the side of the square in which a change is sought
_MARGIN = np.ones((7, 7), np.uint8)  # kept clear of the rim of what both views show
_LEAST_PIXELS = 400  # that both views show
_LOCAL_CORRELATION = 0.5  # below which the edges in a window are different edges
_SUPPORT_WINDOW = 5  # pixels
_SUPPORT_CORRELATION = 0.8  # from which the edges in that window are the same edges
_LEAST_TEXTURE = 0.04  # energy of the edges in that window, in units of the view's mean
_WORTH_TONING = 0.3  # correlation from which a change of tones may explain the rest
_GOOD_CORRELATION = 0.96  # correlation from which it need not
_REFINEMENTS = 6
_SETTLED = 0.03  # pixels; a step this short ends the refinement


class Agreement(NamedTuple):
    """What two aligned views have in common.

    `shares` are the parts of the first and of the second that the other shows. There, their
    gradients have this `correlation`. `change` is the energy of the strongest edges that only one
    has, averaged over a window, in units of that view's mean. `support` is the share of the wider
    view in which both have the same edges: it is small if they only have one object in common.
    """

    shares: tuple[float, float]
    correlation: float
    change: float
    support: float


_NONE = Agreement((0.0, 0.0), 0.0, np.inf, 0.0)


def compare(first: View, second: View, mapping: np.ndarray) -> Agreement:
    """The agreement of two views, under a map (3, 3) between their unit squares."""
    zoom = abs(np.linalg.det(mapping)) ** 0.5
    if zoom < 1 - 1e-6:
        back = compare(second, first, np.linalg.inv(mapping))
        return back._replace(shares=back.shares[::-1])
    # The first shows the wider view. The second has the finer detail, and is laid over it.
    affine = _in_pixels(mapping, first)
    ours = _blurred(first.grey, _BLUR)
    theirs = _warped(_blurred(second.grey, _BLUR * zoom), affine, cv2.BORDER_REPLICATE)
    framed = np.count_nonzero(_warped(np.ones_like(second.grey), affine)) / second.grey.size
    shared = _warped(second.content, affine) & first.content
    area = np.count_nonzero(shared)
    shares = (
        float(min(1, max(framed, area / np.count_nonzero(first.content)))),
        float(min(1, max(framed, area / np.count_nonzero(second.content)) * zoom**2)),
    )
    shared = cv2.erode(shared, _MARGIN, borderValue=(0,))
    if np.count_nonzero(shared) < _LEAST_PIXELS:
        return _NONE
    products = _edge_products(ours, theirs, shared)
    correlation, change = _edge_agreement(products, shared)
    # A change of tones can wash out the detail of either image, so each gets the other's in turn.
    for one, other in ((ours, theirs), (theirs, ours)):
        is_good = correlation >= _GOOD_CORRELATION and change <= MOST_CHANGE
        if correlation > _WORTH_TONING and not is_good:
            toned = _edge_products(_with_tones_of(one, other, shared), other, shared)
            better, smaller = _edge_agreement(toned, shared)
            if better > correlation:
                correlation, products = better, toned
            change = min(change, smaller)
    return Agreement(shares, correlation, change, _support(products, shared))


def refined(first: View, second: View, mapping: np.ndarray) -> np.ndarray:
    """`mapping` fitted to all the pixels, by the inverse compositional method of Lucas and Kanade.

    OpenCV's `findTransformECC` can't leave out the filled corners of both images.
    """
    side = len(first.grey)
    affine = _in_pixels(mapping, first)
    shared = _warped(second.content, affine) & first.content
    rows, columns = np.nonzero(cv2.erode(shared, _MARGIN, borderValue=(0,))[::2, ::2])
    if 4 * len(rows) < _LEAST_PIXELS:
        return mapping
    rows, columns = 2 * rows, 2 * columns
    ours, theirs = _detail(first.grey), _detail(second.grey)
    places = np.array([columns, rows, np.ones_like(rows)], np.float64)
    slopes = [cv2.Sobel(ours, cv2.CV_32F, *axis)[rows, columns] / 8 for axis in ((1, 0), (0, 1))]
    # The second's detail is explained as the first's, moved a little, and times a gain.
    terms = np.vstack([slopes[0] * places, slopes[1] * places, ours[rows, columns]])
    solver = np.linalg.solve(terms @ terms.T + 1e-6 * np.eye(len(terms)), terms)
    for _ in range(_REFINEMENTS):
        fit = solver @ _warped(theirs, affine, cv2.BORDER_REPLICATE)[rows, columns]
        if fit[-1] <= 0:
            return mapping
        step = np.vstack([fit[:-1].reshape(2, 3) / fit[-1], (0, 0, 0)])
        if not is_plausible(np.eye(3) + step):
            return mapping
        affine = affine @ np.linalg.inv(np.eye(3) + step)
        if np.abs(step @ [[0, side], [0, side], [1, 1]]).max() < _SETTLED:
            break
    closer = np.linalg.solve(to_pixels(side), affine @ to_pixels(side))
    return closer if is_plausible(closer) else mapping


def _in_pixels(mapping: np.ndarray, view: View) -> np.ndarray:
    scale = to_pixels(len(view.grey))
    return scale @ mapping @ np.linalg.inv(scale)


def _blurred(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image.astype(np.float32), (0, 0), sigma)


def _detail(image: np.ndarray) -> np.ndarray:
    smooth = _blurred(image, _BLUR)
    return smooth - cv2.blur(smooth, (_SHADING, _SHADING))


def _warped(image: np.ndarray, affine: np.ndarray, border: int = cv2.BORDER_CONSTANT) -> np.ndarray:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, affine[:2], image.shape[::-1], flags=flags, borderMode=border)


def _edge_products(one: np.ndarray, other: np.ndarray, shared: np.ndarray) -> list[np.ndarray]:
    """At each shared pixel, the squares of two images' gradients, and their product."""
    weights = shared.astype(np.float32)
    ax, ay, bx, by = (
        cv2.Sobel(image, cv2.CV_32F, *axis) * weights
        for image in (one, other)
        for axis in ((1, 0), (0, 1))
    )
    return [ax * ax + ay * ay, bx * bx + by * by, ax * bx + ay * by]


def _means(products: list[np.ndarray], shared: np.ndarray) -> list[float]:
    ours, theirs, both = (float(product.sum() / np.count_nonzero(shared)) for product in products)
    return [ours + 1e-6, theirs + 1e-6, both]


def _edge_agreement(products: list[np.ndarray], shared: np.ndarray) -> tuple[float, float]:
    """The correlation of two images' gradients, and the strongest change between them."""
    ours, theirs, both = _means(products, shared)
    local = [cv2.blur(product, (_WINDOW, _WINDOW)) for product in products]
    one_only = local[2] ** 2 <= _LOCAL_CORRELATION**2 * local[0] * local[1]
    change = np.maximum(local[0] / ours, local[1] / theirs)[one_only].max(initial=0)
    return both / (ours * theirs) ** 0.5, float(change)


def _support(products: list[np.ndarray], shared: np.ndarray) -> float:
    ours, theirs, _ = _means(products, shared)
    local = [cv2.blur(product, (_SUPPORT_WINDOW, _SUPPORT_WINDOW)) for product in products]
    has_edges = np.maximum(local[0] / ours, local[1] / theirs) > _LEAST_TEXTURE
    agrees = local[2] * np.abs(local[2]) > _SUPPORT_CORRELATION**2 * local[0] * local[1]
    return float((has_edges & agrees & shared).mean())


def _with_tones_of(image: np.ndarray, other: np.ndarray, shared: np.ndarray) -> np.ndarray:
    """`image` with the histogram of `other`."""
    ours, theirs = (np.sort(each[shared > 0])[::32] for each in (image, other))
    table = np.interp(np.arange(1024) / 4, ours, theirs).astype(np.float32)
    return table[(4 * image + 0.5).astype(np.intp)]
