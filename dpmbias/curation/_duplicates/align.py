"""The affine map that lays one view on another, from their keypoints."""

from collections.abc import Iterator

import cv2
import numpy as np

from dpmbias.curation._duplicates.keypoints import LENGTH, MIRROR, STEPS, Keypoints
from dpmbias.curation._duplicates.views import SIDE

MOST_DISTANCE = (0.75 * LENGTH) ** 2  # squared, between descriptors that match

_MOST_TURN = 24  # steps of angle by which a match may differ from the commonest turn
_TOLERANCE = 2.0  # pixels by which an inlier may miss, in a view of the usual side
_RANSAC_ROUNDS = 200
_MOST_ZOOM = 3.0  # between the sides of two views of one picture
_MOST_STRETCH = 3.0  # of one direction against the other


def turns(first: np.ndarray, second: np.ndarray, is_mirrored: np.ndarray | bool) -> np.ndarray:
    """The turn in `STEPS` between matched keypoints of these angles. True matches agree on it."""
    return np.where(is_mirrored, second + first, second - first)  # Bytes wrap round, as angles do.


def alignments(first: Keypoints, second: Keypoints, least: int) -> Iterator[tuple[np.ndarray, int]]:
    """Maps (3, 3) between two views' unit squares, with their inliers: at least `least`.

    There is at most one with a mirror and one without. The likelier comes first.
    """
    if min(len(first.places), len(second.places)) < least:
        return
    matches = [_matches(first, second, is_mirrored) for is_mirrored in (False, True)]
    for is_mirrored in sorted((False, True), key=lambda side: -len(matches[side][0])):
        here, there = matches[is_mirrored]
        if len(here) < least:
            return
        affine, inliers = cv2.estimateAffine2D(
            first.places[here] + np.float32(0.5),
            second.places[there] + np.float32(0.5),
            ransacReprojThreshold=_TOLERANCE * STEPS / SIDE,
            maxIters=_RANSAC_ROUNDS,
        )
        if affine is None or (np.linalg.det(affine[:, :2]) < 0) != is_mirrored:
            continue
        count = int(inliers.sum())
        mapping = np.vstack([affine / (1, 1, STEPS), (0, 0, 1)])
        if count >= least and is_plausible(mapping):
            yield mapping, count


def is_plausible(mapping: np.ndarray) -> bool:
    """Whether an edit or a camera's movement could give this map between unit squares."""
    if not np.isfinite(mapping).all():
        return False
    most, least = np.linalg.svd(mapping[:2, :2], compute_uv=False)
    return bool(_MOST_ZOOM**-2 < most * least < _MOST_ZOOM**2 and most < _MOST_STRETCH * least)


def _matches(first: Keypoints, second: Keypoints, is_mirrored: bool) -> tuple[np.ndarray, ...]:
    """The keypoints that are each other's nearest, and agree on the turn between the views."""
    ours = first.descriptors.astype(np.float32)
    theirs = (second.descriptors * MIRROR if is_mirrored else second.descriptors).astype(np.float32)
    distances = ours @ (-2 * theirs.T)
    distances += np.einsum("ij,ij->i", ours, ours)[:, None]
    distances += np.einsum("ij,ij->i", theirs, theirs)
    nearest, rows = distances.argmin(axis=1), np.arange(len(ours))
    is_mutual = distances.argmin(axis=0)[nearest] == rows
    here = np.flatnonzero(is_mutual & (distances[rows, nearest] <= MOST_DISTANCE))
    if len(here) == 0:
        return here, here
    turn = turns(first.angles[here], second.angles[nearest[here]], is_mirrored)
    agree = (turn[:, None] - turn + np.uint8(_MOST_TURN)) <= 2 * _MOST_TURN
    here = here[agree[agree.sum(axis=1).argmax()]]
    return here, nearest[here]
