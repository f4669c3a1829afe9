"""Background images for a dataset whose photos are filled by their objects.

Such photos hold no large window without the object. A detector that has seen nothing else reports
its object in almost any scene. Crops of the sample photos that scikit-image and scikit-learn ship
supply those windows.
"""

from collections.abc import Sequence
from functools import lru_cache
from importlib.util import find_spec
from itertools import cycle
from pathlib import Path

import numpy as np

from dpmbias.data import ClassSpec, Sample, read_image

CROPS = 70
_FILLED_SHARE = 0.25  # of its image's area: from this, the median box leaves no room for another
_LEAST_CROP = 0.4  # of the largest one that its photo holds, by the side
_PEOPLE = "person people pedestrian man men face head"
# Each photo, and words for what it shows. A class whose name holds one does without it.
_PHOTOS = {
    "skimage/data/astronaut.png": f"{_PEOPLE} astronaut helmet flag",
    "skimage/data/camera.png": f"{_PEOPLE} camera tripod",
    "skimage/data/chelsea.png": "cat kitten pet animal eye",
    "skimage/data/coffee.png": "cup mug coffee saucer spoon",
    "skimage/data/motorcycle_left.png": "motorcycle motorbike bike vehicle wheel",
    "skimage/data/rocket.jpg": "rocket tower",
    "skimage/data/coins.png": "coin",
    "skimage/data/brick.png": "brick wall",
    "skimage/data/grass.png": "grass plant weed",
    "skimage/data/gravel.png": "gravel stone rock",
    "sklearn/datasets/images/china.jpg": "building pagoda temple tower tree",
    "sklearn/datasets/images/flower.jpg": "flower dahlia blossom plant",
}


def fill_their_photos(boxes: np.ndarray, image_sizes: np.ndarray) -> bool:
    """Whether boxes (n × 4) are that large, in images of those widths and heights (n × 2)."""
    shares = ((boxes[:, 2:] - boxes[:, :2]) / image_sizes).prod(axis=1)
    return bool(np.median(shares) >= _FILLED_SHARE)


def background_crops(spec: ClassSpec, size: Sequence[int]) -> tuple[Sample, ...]:
    """`CROPS` images of a `size` (width, height), from the photos that don't show the class."""
    labels = str(spec).lower()
    names = tuple(n for n, shown in _PHOTOS.items() if not any(w in labels for w in shown.split()))
    return _crops(names, *size)


@lru_cache(maxsize=2)  # Classes that share the samples share their pyramids.
def _crops(names: tuple[str, ...], width: int, height: int) -> tuple[Sample, ...]:
    from PIL import Image

    photos = [Image.fromarray(read_image(path)) for path in map(_path, names) if path.is_file()]
    random, crops = np.random.default_rng(0), []
    for number, photo in zip(range(CROPS), cycle(photos), strict=False):
        scale = random.uniform(_LEAST_CROP, 1) * min(photo.width / width, photo.height / height)
        left = random.uniform(0, photo.width - scale * width)
        top = random.uniform(0, photo.height - scale * height)
        box = left, top, left + scale * width, top + scale * height
        pixels = np.asarray(photo.resize((width, height), Image.Resampling.BICUBIC, box))
        crops.append(Sample(pixels, np.empty((0, 4)), name=f"background {number}"))
    return tuple(crops)


def _path(name: str) -> Path:
    """A file of an installed package, which is not imported."""
    package = find_spec(name.partition("/")[0])
    return Path(package.origin if package and package.origin else "").parent.parent / name
