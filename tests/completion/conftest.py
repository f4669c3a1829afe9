"""Synthetic pictures of rings and crosses, whose true boxes are known."""

from pathlib import Path

import cv2
import numpy as np
import pytest

import dpmbias as db
from dpmbias.metrics import iou

SIDE = 48
CORNERS = np.array([(x, y) for x in (10, 90, 170) for y in (10, 90)])


def scene(seed, shapes):
    random = np.random.default_rng(seed)
    coarse = random.integers(90, 170, (8, 12, 3), np.uint8)
    image = cv2.resize(coarse, (240, 160), interpolation=cv2.INTER_CUBIC)
    corners = (random.permutation(CORNERS) + random.integers(0, 13, (6, 2)))[: len(shapes)]
    for shape, (x, y) in zip(shapes, corners.tolist(), strict=True):
        colour = random.integers(0, 40, 3).tolist()
        if shape == "ring":
            cv2.circle(image, (x + SIDE // 2, y + SIDE // 2), SIDE // 2 - 3, colour, 5)
        elif shape == "cross":
            cv2.line(image, (x + 3, y + 3), (x + SIDE - 3, y + SIDE - 3), colour, 5)
            cv2.line(image, (x + 3, y + SIDE - 3), (x + SIDE - 3, y + 3), colour, 5)
    return image, np.hstack([corners, corners + SIDE]).astype(float)


class Scenes:
    """Writes datasets as picture files, and knows what is truly in each."""

    def __init__(self, folder):
        self.folder, self.truth = folder, {}

    def dataset(self, name, seed, shapes=("ring", "cross"), *, keep=None, grow=0, images=30):
        """`keep(label, random)` says which objects get a label, and `grow` pads their boxes."""
        samples, random = [], np.random.default_rng(seed)
        for number in range(images):
            labels = np.array([*shapes, *shapes][: 2 + number % 3])
            image, boxes = scene([seed, number], labels)
            path = self.folder / f"{random.bytes(6).hex()}.png"
            cv2.imwrite(str(path), image)
            self.truth[str(path)] = db.data.Annotations(boxes, labels.tolist())
            draws = np.random.default_rng([seed, number, 1])
            kept = [keep is None or keep(label, draws) for label in labels]
            padded = boxes[kept] + grow * np.array([-1, -1, 1, 1])
            samples.append(db.Sample(path, padded, labels[kept].tolist()))
        return db.Dataset(samples, name=name)

    def written(self, merged, folder, dataset):
        """For each kept image of a source: its manifest row, its written and its true objects."""
        by_name = {sample.path.name: sample for sample in db.load_dataset(folder)}
        return [
            (row, by_name[Path(row["output"]).name].annotations, self.truth[row["path"]])
            for row in merged.manifest.records()
            if row["dataset"] == dataset and row["status"] == "kept"
        ]

    def precision_and_recall(self, written, label, overlap=0.5):
        right = boxes = objects = 0
        for _, found, truth in written:
            own = found.boxes[(found.labels == label) & ~found.ignore]
            overlaps = iou(own, truth.boxes[truth.labels == label])
            right += (overlaps.max(axis=0, initial=0) >= overlap).sum()
            boxes, objects = boxes + len(own), objects + overlaps.shape[1]
        return right / max(boxes, 1), right / objects


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    return Scenes(tmp_path_factory.mktemp("scenes"))


@pytest.fixture(scope="session")
def full(scenes):
    return scenes.dataset("full", 1)


@pytest.fixture(scope="session")
def rings_only(scenes):
    """Its pictures hold crosses too."""
    return scenes.dataset("rings", 2, keep=lambda label, _: label == "ring")
