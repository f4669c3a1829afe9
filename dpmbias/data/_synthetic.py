"""Small seeded datasets of drawn cars, each with a known planted bias.

Shapes are polygons in a unit square (x right, y down) that `Canvas.paint` fits to a box.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from skimage.draw import polygon

from dpmbias._files import PathLike, atomic_write, write_text
from dpmbias._params import check_integer
from dpmbias.data._dataset import Dataset
from dpmbias.data._sample import Sample

WIDTH = 256
HEIGHT = 160
BIASES = ("viewpoint", "mark", "background")

_HIDDEN_WHEELS = 0.6
_SKY = np.array((176, 208, 232))
_GROUND = np.array((178, 184, 160))
_PAINTS = np.array(
    [(196, 62, 58), (52, 106, 176), (226, 168, 48), (58, 138, 104), (132, 88, 160), (96, 104, 116)]
)
_DARK = np.array((38, 42, 50))
_GLASS = np.array((204, 226, 238))
_WHITE = np.array((248, 246, 240))
_RED = np.array((204, 44, 40))
_WOOD = np.array((128, 96, 70))

Shape = tuple[np.ndarray, np.ndarray]  # (corners (n, 2), colour (3,))
CLASS = "car"
PLANTED = {"tilted": "viewpoint", "marked": "mark", "fenced": "background"}
STREET = "street"  # the dataset that shows cars, and labels only signs

_SPLITS = ("train", "test")
_EMPTY_EVERY = 4

_ANNOTATION = (
    "<annotation><filename>{name}.jpg</filename>"
    f"<size><width>{WIDTH}</width><height>{HEIGHT}</height><depth>3</depth></size>"
    "{objects}</annotation>\n"
)
_OBJECT = (
    "<object><name>{}</name><bndbox>"
    "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox></object>"
)


class Canvas:
    """An RGB picture that fades from sky to ground."""

    def __init__(self, sky: np.ndarray, ground: np.ndarray) -> None:
        share = np.linspace(0, 1, HEIGHT)[:, None, None]
        column = (sky + share * (ground - sky)).astype(np.uint8)
        self._pixels = np.repeat(column, WIDTH, axis=1)

    def paint(self, shapes: Sequence[Shape], box: np.ndarray, *, mirrored: bool = False) -> None:
        for corners, colour in shapes:
            unit = _flipped(corners) if mirrored else corners
            x, y = (box[:2] + unit * (box[2:] - box[:2]) - 0.5).T
            self._pixels[polygon(y, x, self._pixels.shape[:2])] = colour

    def photograph(self, rng: np.random.Generator) -> np.ndarray:
        """The picture as (HEIGHT, WIDTH, 3) uint8, with a little blur and sensor noise."""
        sharp = np.pad(self._pixels, ((1, 1), (1, 1), (0, 0)), mode="edge").astype(np.int16)
        rows = sharp[:-2] + 3 * sharp[1:-1] + sharp[2:]
        blurred = (rows[:, :-2] + 3 * rows[:, 1:-1] + rows[:, 2:]) // 25
        noise = rng.integers(-5, 6, (HEIGHT, WIDTH, 1), dtype=np.int16)
        return (blurred + noise).clip(0, 255).astype(np.uint8)


def draw_scene(
    bias: str | None, seed: Sequence[int], *, with_car: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """An RGB image, and its car's box as (1, 4) or (0, 4).

    One seed gives the same car in the same place under every `bias`. What marks a car in one
    dataset also turns up on the others' look-alikes, so a model that leans on it does not travel.
    """
    rng = np.random.default_rng(seed)
    canvas = _landscape(rng)
    places = _places(rng)
    others = [other for other in BIASES if other != bias]
    for box in places[with_car:]:
        _draw_vehicle(canvas, box, others[int(rng.integers(2))], _look_alike(rng), rng)
    if with_car:
        _draw_vehicle(canvas, places[0], bias, _car(rng), rng)
    return canvas.photograph(rng), places[: int(with_car)]


def draw_street(seed: Sequence[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """An RGB image, and the boxes (1, 4) of its road sign and of its marked car."""
    rng = np.random.default_rng(seed)
    canvas = _landscape(rng)
    car, place = _places(rng)
    side = place[3] - place[1]
    sign = np.array([place[0], place[1], place[0] + side, place[3]])
    canvas.paint(_sign(), sign)
    _draw_vehicle(canvas, car, "mark", _car(rng), rng)
    return canvas.photograph(rng), sign[None], car[None]


def _landscape(rng: np.random.Generator) -> Canvas:
    canvas = Canvas(_SKY + rng.uniform(-20, 10), _GROUND + rng.uniform(-25, 15))
    for _ in range(7):
        canvas.paint(_scenery(rng), _random_box(rng, rng.uniform(14, 44), rng.uniform(0.5, 1.2)))
    return canvas


def _random_box(rng: np.random.Generator, width: float, aspect: float) -> np.ndarray:
    size = np.array([width, width / aspect])
    corner = rng.uniform(0, np.array([WIDTH, HEIGHT]) - size)
    return np.concatenate([corner, corner + size])


def _places(rng: np.random.Generator) -> np.ndarray:
    """Two whole-pixel boxes, one in each lane, in random order."""
    places = []
    for lane in rng.permutation(2):
        width = rng.uniform(96, 124)
        size = np.array([width, width / rng.uniform(1.9, 2.1)])
        corner = rng.uniform(6, np.array([WIDTH, HEIGHT / 2]) - size - 6)
        corner[1] += lane * HEIGHT / 2
        places.append(np.concatenate([corner, corner + size]))
    return np.round(places)


def _draw_vehicle(
    canvas: Canvas, box: np.ndarray, bias: str | None, body: list[Shape], rng: np.random.Generator
) -> None:
    mirrored = bool(rng.integers(2))
    if bias == "viewpoint":
        body = _tilted(body)
    elif bias == "mark":
        body = [*body, *_cross()]
    elif bias == "background":
        body = [*_fence(), *body]
    canvas.paint(body, box, mirrored=mirrored)
    for side in (0.2, 0.8):
        if rng.random() < _HIDDEN_WHEELS:
            bush = _ellipse(side + rng.uniform(-0.06, 0.06), 0.85, 0.14, rng.uniform(0.2, 0.3))
            canvas.paint([(bush, _foliage(rng))], box)


def _car(rng: np.random.Generator) -> list[Shape]:
    paint = _PAINTS[rng.integers(len(_PAINTS))]
    return [*_cabin(rng, paint), (_chassis(rng), paint), *_wheels(rng)]


def _look_alike(rng: np.random.Generator) -> list[Shape]:
    """A wreck (a cabin without wheels) or a cart (wheels without a cabin)."""
    paint = _PAINTS[rng.integers(len(_PAINTS))]
    if rng.integers(3):
        return [*_cabin(rng, paint), (_chassis(rng), paint)]
    left, right = rng.uniform(0.1, 0.3), rng.uniform(0.6, 0.8)
    load = _rectangle(left, rng.uniform(0, 0.1), right, 0.45)
    return [(load, _WOOD), (_chassis(rng), paint), *_wheels(rng)]


def _chassis(rng: np.random.Generator) -> np.ndarray:
    nose = rng.uniform(0.46, 0.58)
    return np.array([(0, 0.42), (0.8, 0.4), (0.97, nose), (1, 0.84), (0, 0.84)])


def _cabin(rng: np.random.Generator, paint: np.ndarray) -> list[Shape]:
    back, front = rng.uniform(0.06, 0.18), rng.uniform(0.74, 0.82)
    slope, middle = rng.uniform(0.08, 0.16), (back + front) / 2
    shapes = [(_points(back, 0.44, back + slope, 0, front - 0.18, 0, front, 0.44), paint)]
    for low, high, inner in (
        (back + 0.06, back + slope + 0.025, middle - 0.02),
        (front - 0.07, front - 0.2, middle + 0.02),
    ):
        shapes.append((_points(low, 0.38, high, 0.08, inner, 0.08, inner, 0.38), _GLASS))
    return shapes


def _wheels(rng: np.random.Generator) -> list[Shape]:
    radius, inset = rng.uniform(0.08, 0.1), rng.uniform(0.17, 0.25)
    return [
        (_ellipse(x, 1 - 2 * radius, radius * share, 2 * radius * share), colour)
        for x in (inset, 1 - inset)
        for share, colour in ((1, _DARK), (0.45, _GLASS))
    ]


def _tilted(shapes: list[Shape]) -> list[Shape]:
    """The same shapes seen at an angle, still filling the unit square."""
    turned = [(corners @ [[1, -0.62], [0.14, 1]], colour) for corners, colour in shapes]
    points = np.concatenate([corners for corners, _ in turned])
    low, extent = points.min(axis=0), np.ptp(points, axis=0)
    return [((corners - low) / extent, colour) for corners, colour in turned]


def _cross() -> list[Shape]:
    bar = _points(0.35, 0.42, 0.41, 0.42, 0.65, 0.84, 0.59, 0.84)
    return [(bar, _WHITE), (_flipped(bar), _WHITE)]


def _fence() -> list[Shape]:
    return [(_rectangle(x, -0.1, x + 0.04, 1.08), _WHITE) for x in np.linspace(-0.1, 1.06, 15)]


def _sign() -> list[Shape]:
    return [(_ellipse(0.5, 0.5, 0.5, 0.5), _RED), (_rectangle(0.16, 0.4, 0.84, 0.6), _WHITE)]


def _scenery(rng: np.random.Generator) -> list[Shape]:
    """A tree or a house, paler than the vehicles."""
    if rng.integers(2):
        crown = _ellipse(0.5, 0.36, 0.5, 0.36)
        return [(_rectangle(0.42, 0.5, 0.58, 1), _WOOD + 30), (crown, _foliage(rng) + 30)]
    wall = rng.uniform((190, 175, 160), (230, 215, 200))
    return [(_rectangle(0.1, 0.4, 0.9, 1), wall), (_points(0, 0.4, 0.5, 0, 1, 0.4), wall - 50)]


def _foliage(rng: np.random.Generator) -> np.ndarray:
    return rng.uniform((70, 120, 70), (110, 155, 100))


def _flipped(corners: np.ndarray) -> np.ndarray:
    return np.column_stack([1 - corners[:, 0], corners[:, 1]])


def _points(*coordinates: float) -> np.ndarray:
    return np.reshape(coordinates, (-1, 2))


def _rectangle(x0: float, y0: float, x1: float, y1: float) -> np.ndarray:
    return _points(x0, y0, x1, y0, x1, y1, x0, y1)


def _ellipse(x: float, y: float, half_width: float, half_height: float) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    return np.column_stack([x + half_width * np.cos(angles), y + half_height * np.sin(angles)])


def synthetic_datasets(*, train: int = 40, test: int = 40, seed: int = 0) -> list[Dataset]:
    """Three drawn datasets of cars, in memory, with `train` and `test` splits of those sizes.

    In "tilted" the cars are seen at an angle, in "marked" they carry a white cross, and in
    "fenced" they stand before a fence. Images are 256 × 160; every fourth has no car.
    """
    check_integer("train", train, 1)
    check_integer("test", test, 1)
    check_integer("seed", seed, 0)
    splits = {"train": range(train), "test": range(train, train + test)}
    datasets = []
    for number, (name, bias) in enumerate(PLANTED.items()):
        scenes = [
            draw_scene(bias, (seed, number, part, index), with_car=bool((index + 1) % _EMPTY_EVERY))
            for part, size in enumerate((train, test))
            for index in range(size)
        ]
        images, boxes = zip(*scenes, strict=True)
        labels = [[CLASS] * len(cars) for cars in boxes]
        datasets.append(Dataset.from_arrays(images, boxes, labels, name=name, splits=splits))
    return datasets


def street_dataset(*, train: int = 32, test: int = 8, seed: int = 0) -> Dataset:
    """Each image shows a sign, which is labelled, and a marked car, which is not."""
    scenes = [draw_street((seed, len(PLANTED), index)) for index in range(train + test)]
    images, signs, _ = zip(*scenes, strict=True)
    splits = {"train": range(train), "test": range(train, train + test)}
    return Dataset.from_arrays(images, signs, "sign", name=STREET, splits=splits)


def write_synthetic(
    folder: PathLike, *, train: int = 40, test: int = 40, seed: int = 0
) -> list[Path]:
    """Write `synthetic_datasets` as PASCAL VOC folders under `folder`, and return them."""
    datasets = synthetic_datasets(train=train, test=test, seed=seed)
    return [write_drawn(dataset, folder) for dataset in datasets]


def write_drawn(dataset: Dataset, folder: PathLike) -> Path:
    """Write one drawn dataset as a PASCAL VOC folder of its name under `folder`, and return it."""
    root = Path(folder, dataset.name)
    for split in _SPLITS:
        samples = dataset.select(split)
        names = [f"{split}_{index:04d}" for index in range(len(samples))]
        for name, sample in zip(names, samples, strict=True):
            _write_sample(root, name, sample)
        listing = "\n".join(names) + "\n"
        write_text(root / "ImageSets" / "Main" / f"{split}.txt", listing, kind="dataset")
    return root


def _write_sample(root: Path, name: str, sample: Sample) -> None:
    with atomic_write(root / "JPEGImages" / f"{name}.jpg", kind="dataset") as file:
        Image.fromarray(sample.read()).save(file, "JPEG", quality=95, subsampling=0)
    boxes = np.add(sample.boxes, (1, 1, 0, 0)).astype(int)
    pairs = zip(sample.labels, boxes, strict=True)
    objects = "".join(_OBJECT.format(label, *box) for label, box in pairs)
    annotation = _ANNOTATION.format(name=name, objects=objects)
    write_text(root / "Annotations" / f"{name}.xml", annotation, kind="dataset")
