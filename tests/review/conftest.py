import csv
import json
import subprocess
import sys

import cv2
import numpy as np
import pytest
from report.conftest import browser as browser

import dpmbias as db
from dpmbias.curation import MODEL, Fix, Label, write_fixes

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def street(tmp_path, monkeypatch):
    """A synthetic dataset in the working directory, and fixes.csv with a model's 30 boxes for it.

    Each of six images has five, whose scores fall from the first image's to the last's, which is
    held out. Then come a change of class, and a flipped copy to drop.
    """
    monkeypatch.chdir(tmp_path)
    categories = [{"id": 1, "name": "car"}, {"id": 2, "name": "bus"}, {"id": 3, "name": MARKUP}]
    for split, numbers in {"train": [0, 1, 2, 3, 4, 6], "val": [5]}.items():
        folder = tmp_path / "street" / split
        folder.mkdir(parents=True)
        for number in numbers:
            coarse = np.random.default_rng(number % 6).integers(0, 256, (15, 20, 3), np.uint8)
            pixels = cv2.resize(coarse, (320, 240), interpolation=cv2.INTER_CUBIC)
            cv2.imwrite(str(folder / f"{number}.png"), pixels[:, ::-1] if number == 6 else pixels)
        images = [{"id": n, "file_name": f"{n}.png", "width": 320, "height": 240} for n in numbers]
        boxes = [
            {"id": 3 * n + k, "image_id": n, "category_id": k, "bbox": [60 * k, 20, 40, 30]}
            for n in numbers
            for k in (1, 2, 3)
        ]
        document = {"images": images, "annotations": boxes, "categories": categories}
        (folder / "_annotations.coco.json").write_text(json.dumps(document))
    dataset = db.load_dataset("street")
    samples = sorted(dataset, key=lambda sample: sample.path.name)
    fixes = []
    for row in range(30):
        new = Label("car", np.array([10.0, 120, 50, 160]) + 60 * (row % 5) * np.array([1, 0, 1, 0]))
        score = 0.99 - 0.02 * row
        fixes.append(Fix("add", "street", samples[row // 5], "missing label", MODEL, score, new))
    old = Label("car", samples[0].boxes[0])
    new = Label(MARKUP, old.box)
    fixes.append(Fix("change", "street", samples[0], "wrong class", MODEL, 0.2, new, old))
    fixes.append(Fix("drop", "street", samples[6], f"flipped copy of {samples[0].name}", "copies"))
    write_fixes("fixes.csv", fixes)
    return dataset


@pytest.fixture(scope="session")
def rows_on_disk():
    def read(path="fixes.csv"):
        with open(path, encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    return read


@pytest.fixture
def start_review():
    """Run `dpmbias review` in a process of its own, whose `address` is the one that it printed."""
    started = []

    def start(*arguments):
        command = [sys.executable, "-m", "dpmbias", "review", *arguments, "--no-browser"]
        started.append(process := subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        process.address = process.stdout.readline().strip()
        assert process.address.startswith("http://127.0.0.1:")
        return process

    yield start
    for process in started:
        process.kill()
        process.communicate()
