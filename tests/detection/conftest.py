import numpy as np
import pytest
from PIL import Image

import dpmbias as db
from dpmbias.data._synthetic import synthetic_datasets


@pytest.fixture(scope="session")
def drawn():
    """Three small synthetic datasets of cars."""
    return synthetic_datasets(train=12, test=8)


@pytest.fixture(scope="session")
def model(drawn):
    return db.Detector("car", rounds=3).fit(drawn)


def shapes(count, seed=0, *, name="shapes", labelled=("ring", "bar")):
    """Synthetic images: a bright frame in one half, and an upright red bar in the other."""
    random, images, boxes = np.random.default_rng(seed), [], []
    for _ in range(count):
        image = random.integers(0, 60, (20, 30, 3), np.uint8).repeat(8, 0).repeat(8, 1)
        side, half = random.integers(62, 100), 120 * random.integers(2)
        x, y = random.integers(4, (116 - side, 156 - side)) + np.array([half, 0])
        image[y : y + side, x : x + side] = 220
        image[y + side // 3 : y + side - side // 3, x + side // 3 : x + side - side // 3] = 30
        u, v = random.integers(4, (70, 36)) + np.array([120 - half, 0])
        image[v : v + 120, u : u + 44] = 230, 60, 60
        images.append(image)
        found = {"ring": [x, y, x + side, y + side], "bar": [u, v, u + 44, v + 120]}
        boxes.append([found[label] for label in labelled])
    return db.Dataset.from_arrays(images, boxes, [labelled] * count, name=name)


@pytest.fixture(scope="session")
def make_shapes():
    return shapes


def colour_map(pixels):
    """A stand-in for a network: random functions of each 14-pixel patch's colours."""
    rows, columns = pixels.shape[0] // 14, pixels.shape[1] // 14
    quarters = np.asarray(Image.fromarray(pixels).resize((2 * columns, 2 * rows), Image.BOX)) / 255
    cells = quarters.reshape(rows, 2, columns, 2, 3).swapaxes(1, 2).reshape(rows, columns, 12)
    return np.sin(cells @ np.random.default_rng(0).standard_normal((12, 40)))


@pytest.fixture(scope="session")
def network():
    return colour_map


@pytest.fixture(scope="session", params=["hog", colour_map], ids=["hog", "network"])
def two_classes(request):
    datasets = [shapes(10, 1, name="a"), shapes(10, 2, name="b")]
    return db.Detector(["ring", "bar"], features=request.param, rounds=3).fit(datasets)
