"""Dense SIFT and the whole encoding, against OpenCV's SIFT on the same grid and bin widths."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from _timing import Comparison, race, require

from dpmbias import load_dataset
from dpmbias.classification import SiftEncoder
from dpmbias.features import dense_sift

PEER = "OpenCV SIFT.compute"


def run(data: Path) -> Iterator[Comparison]:
    voc = load_dataset(data / "voc2007")
    photo = next(sample for sample in voc.for_testing() if sample.size == (500, 375)).read()
    encoder = SiftEncoder(n_jobs=1, cache=False).fit(voc.for_training()[:100])
    ours = dense_sift(photo)

    # OpenCV counts from a pixel's centre, and its bin is 1.5 times the keypoint's size.
    keypoints = [
        cv2.KeyPoint(x - 0.5, y - 0.5, size / 4 / 1.5, 0)
        for (x, y), size in zip(ours.centres.tolist(), ours.sizes.tolist(), strict=True)
    ]
    grey, peer = cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY), cv2.SIFT_create()
    theirs = peer.compute(grey, keypoints)[1]
    require(theirs.shape == ours.descriptors.shape, "the numbers of descriptors differ")
    cosine = mean_cosine(ours.descriptors, theirs)
    require(cosine > 0.75, f"the descriptors' mean cosine is only {cosine:.2f}")
    dimensions = encoder.transform([photo]).size

    seconds = race(
        {
            "descriptors": lambda: dense_sift(photo),
            "encoding": lambda: encoder.transform([photo]),
            "peer": lambda: peer.compute(grey, keypoints),
        },
        rounds=7,
    )
    yield Comparison(
        "Dense SIFT, five sizes, 500×375",
        PEER,
        seconds["descriptors"],
        seconds["peer"],
        floor=15,
        work_done=f"{len(theirs):,} descriptors each; mean cosine {cosine:.2f}",
    )
    yield Comparison(
        "SIFT, LLC and pooling, 500×375",
        f"{PEER}, descriptors alone",
        seconds["encoding"],
        seconds["peer"],
        floor=12,
        work_done=f"the same descriptors, coded and pooled to {dimensions:,} numbers",
    )


def mean_cosine(ours: np.ndarray, theirs: np.ndarray) -> float:
    """OpenCV stores cells row by row, and its angles run the other way, from the other side."""
    turned = theirs.reshape(-1, 4, 4, 8).transpose(0, 2, 1, 3)[..., (4 - np.arange(8)) % 8]
    turned = turned.reshape(ours.shape)
    lengths = np.linalg.norm(ours, axis=1) * np.linalg.norm(turned, axis=1)
    return float(np.mean((ours * turned).sum(axis=1)[lengths > 0] / lengths[lengths > 0]))
