"""Cropped and rotated copies: keypoints, the pairs of images that share some, and their alignment.

OpenCV's ORB finds the keypoints. Each is described by the signs of the cosine transform of its
oriented patch (after Brown, Szeliski and Winder, 2005) and not by ORB's own descriptor, since a
mirror then only flips known bits: one search finds mirrored crops too.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from dpmbias.curation._duplicates.hashing import near_hashes

_COUNT = 112
_SCALE_STEP, _LEVELS = 1.2, 5
_PATCH, _BORDER = 21, 8
_GRID, _SPACING, _BLUR = 10, 2.4, 1.4
_BIT_ORDERS = 20
_BITS_TO_VOTE, _BITS_TO_MATCH = 11, 16
_ANGLE_BINS = 8
_LEAST_VOTES = 3
_LEAST_INLIERS = 8
_TOLERANCE = 2.0


def _cosines() -> tuple[np.ndarray, np.ndarray]:
    """The 64 lowest frequencies of a patch (cells, 64), and which of them a mirror negates."""
    waves = np.cos(np.pi * np.outer(np.arange(_GRID), np.arange(_GRID) + 0.5) / _GRID)
    down, across = np.indices((_GRID, _GRID)).reshape(2, -1)
    # The mean tells nothing, and the keypoint's angle fixes both slopes.
    chosen = np.argsort(np.hypot(down, across), kind="stable")[3:67]
    basis = waves[down[chosen], :, None] * waves[across[chosen], None, :]
    return basis.reshape(64, -1).T.astype(np.float32), down[chosen] % 2 == 1


_BASIS, _ODD = _cosines()
_MIRROR = np.packbits(_ODD).view(np.uint64)[0]
_LOWEST_ODD = np.packbits(np.arange(64) == _ODD.argmax()).view(np.uint64)[0]
_STEPS = (np.arange(_GRID) - (_GRID - 1) / 2) * _SPACING
_OFFSETS = np.array([np.tile(_STEPS, _GRID), _STEPS.repeat(_GRID), np.ones(_GRID**2)], np.float32)


class Keypoints(NamedTuple):
    """`places` (n, 2) in an image of `size`, `angles` (n,) in turns, and descriptors (n,)."""

    size: tuple[int, int]
    places: np.ndarray
    angles: np.ndarray
    hashes: np.ndarray


def find_keypoints(grey: np.ndarray) -> Keypoints:
    """Those of a small grey image."""
    # FAST's threshold follows the contrast, so that a faded copy keeps its keypoints.
    threshold = max(2, round(0.3 * cv2.meanStdDev(grey)[1][0, 0]))
    orb = cv2.ORB.create(
        _COUNT, _SCALE_STEP, _LEVELS, _BORDER, patchSize=_PATCH, fastThreshold=threshold
    )
    found = orb.detect(grey)[: 2 * _COUNT] if min(grey.shape) > 2 * _BORDER else ()
    size = grey.shape[1], grey.shape[0]
    if not found:
        return Keypoints(size, np.empty((0, 2)), np.empty(0, np.float32), np.empty(0, np.uint64))
    places = np.asarray(cv2.KeyPoint.convert(found))
    scales = np.array([point.size for point in found], np.float32) / _PATCH
    angles = np.array([point.angle for point in found], np.float32) / 360
    cos, sin = scales * np.cos(2 * np.pi * angles), scales * np.sin(2 * np.pi * angles)
    xs = np.array([cos, -sin, places[:, 0]]).T @ _OFFSETS
    ys = np.array([sin, cos, places[:, 1]]).T @ _OFFSETS
    smooth = cv2.GaussianBlur(grey, (0, 0), _BLUR)
    patches = cv2.remap(smooth, xs, ys, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    hashes = np.packbits(patches.astype(np.float32) @ _BASIS > 0).view(np.uint64)
    return Keypoints(size, places, angles, hashes)


def sharing_keypoints(images: Sequence[Keypoints]) -> np.ndarray:
    """Rows (k, 3) of two images and whether one is mirrored; those with the most matches first."""
    owners = np.repeat(np.arange(len(images)), [len(image.hashes) for image in images])
    hashes = np.concatenate([image.hashes for image in images])
    angles = np.concatenate([image.angles for image in images])
    # Each descriptor is indexed on one side only: the side on which this bit is clear.
    flipped = (hashes & _LOWEST_ODD).astype(bool)
    hashes[flipped] ^= _MIRROR
    found = [np.empty(0, np.int64)]
    for points in near_hashes(hashes, _BIT_ORDERS, 1, _BITS_TO_VOTE):
        one, other = points[owners[points[:, 0]] != owners[points[:, 1]]].T
        found.append(np.minimum(one, other) * len(hashes) + np.maximum(one, other))
    first, second = np.divmod(_counted(np.concatenate(found))[0], max(len(hashes), 1))
    mirrored = flipped[first] != flipped[second]
    turns = angles[second] + np.where(mirrored, 1, -1) * angles[first]
    bins = np.rint(turns * _ANGLE_BINS).astype(int) % _ANGLE_BINS
    shape = len(images), len(images), 2, _ANGLE_BINS
    ballots = np.ravel_multi_index((owners[first], owners[second], mirrored, bins), shape)
    ballots, votes = _counted(ballots)
    best = np.argsort(-votes, kind="stable")[: (votes >= _LEAST_VOTES).sum()]
    return np.column_stack(np.unravel_index(ballots[best], shape)[:3])


def _counted(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.unique(codes, return_counts=True)


def align(first: Keypoints, second: Keypoints, mirrored: int) -> np.ndarray | None:
    """The affine map (3, 3) from the first image to the second, each taken as a unit square."""
    hashes = first.hashes, (second.hashes ^ _MIRROR if mirrored else second.hashes)
    matcher = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True)
    matches = matcher.match(*(each.view(np.uint8).reshape(-1, 8) for each in hashes))
    close = [(m.queryIdx, m.trainIdx) for m in matches if m.distance <= _BITS_TO_MATCH]
    if len(close) < _LEAST_INLIERS:
        return None
    here, there = np.array(close).T
    affine, inliers = cv2.estimateAffine2D(
        first.places[here] + 0.5,
        second.places[there] + 0.5,
        ransacReprojThreshold=_TOLERANCE,
        maxIters=200,
    )
    if affine is None or inliers.sum() < _LEAST_INLIERS:
        return None
    return np.vstack([affine, (0, 0, 1)]) * (*first.size, 1) / np.array([[*second.size, 1]]).T
