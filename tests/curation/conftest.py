import cv2
import numpy as np
import pytest

import dpmbias as db


@pytest.fixture(scope="session")
def picture():
    """A synthetic 160×120 picture of smooth blobs, its own for each number."""

    def draw(number):
        coarse = np.random.default_rng(number).integers(0, 256, (15, 20, 3), np.uint8)
        return cv2.resize(coarse, (160, 120), interpolation=cv2.INTER_CUBIC)

    return draw


@pytest.fixture(scope="session")
def grid():
    """Twelve boxes that don't touch, and that no flip of the picture takes to each other."""
    corners = np.array([(3 + 36 * x + y, 2 + 33 * y + 2 * x) for y in range(3) for x in range(4)])
    return np.hstack([corners, corners + np.array([24, 20])]).astype(float)


@pytest.fixture(scope="session")
def dataset_of(picture, grid):
    """A dataset of these pictures, each with the first boxes of the grid under these labels."""

    def make(name, numbers, labels=("car",), splits=None):
        images, boxes = [picture(n) for n in numbers], grid[: len(labels)]
        samples = [
            db.Sample(image, boxes, labels, name=f"{position}")
            for position, image in enumerate(images)
        ]
        return db.Dataset(samples, name=name, splits=splits)

    return make


@pytest.fixture(scope="session")
def of_kind():
    return lambda result, kind: [finding for finding in result.findings if finding.kind == kind]
