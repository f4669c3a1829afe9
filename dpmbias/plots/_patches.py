"""A network's templates as pictures: the training boxes that they reward most.

A model only names those boxes, so their pixels come from the datasets.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from PIL import Image

from dpmbias._errors import InputError
from dpmbias.data import Datasets, Sample, as_datasets, image_ids
from dpmbias.detection import PATCHES, Detector, class_models, network_of

_PIXELS = 64  # the side of a square patch
_GAP = 3  # pixels
_GRID = PATCHES // 2, 2  # across, down


def with_patches(models: list[Detector], datasets: Datasets | None) -> list[Detector]:
    """Copies of one-class models, holding the pixels of the boxes that `datasets` show."""
    if not datasets or not network_of(models[0]):
        return models
    samples = [s for dataset in as_datasets(datasets, distinct=False) for s in dataset if s.labels]
    by_id = dict(zip(image_ids(samples).tolist(), samples, strict=True))
    copies = [_with_patches(model, by_id) for model in models]
    if not any(map(has_patches, copies)):
        raise InputError("these datasets hold none of the training images that the figure shows")
    return copies


def _with_patches(model: Detector, samples: Mapping[int, Sample]) -> Detector:
    copy = model.select(model.classes_)
    (only,) = class_models(copy)
    patches = {
        key: [[_cut(samples[image], box) for image, box in row if image in samples] for row in rows]
        for key, rows in only.rewarded.items()
    }
    class_models(copy)[0] = replace(only, patches=only.patches | patches)
    return copy


def _cut(sample: Sample, box: tuple[float, ...]) -> np.ndarray:
    picture = Image.fromarray(sample.read())
    x0, y0, x1, y1 = np.clip(box, 0, picture.size * 2).tolist()
    return np.asarray(picture.resize((_PIXELS, _PIXELS), box=(x0, y0, x1, y1)))


def has_patches(model: Detector) -> bool:
    return any(len(row) for rows in class_models(model)[0].patches.values() for row in rows)


def patch_grid(model: Detector, key: str, component: int) -> np.ndarray:
    """The patches under a key of `ClassModel.patches`, in two rows, in the template's shape."""
    (only,), (width, height) = class_models(model), _patch_sizes(model)[component]
    steps = np.array([width, height]) + _GAP
    grid = Image.new("RGB", tuple((steps * _GRID - _GAP).tolist()), "white")
    if key in only.patches:
        for index, patch in enumerate(only.patches[key][component]):
            x, y = (steps * divmod(index, _GRID[0])[::-1]).tolist()
            grid.paste(Image.fromarray(patch).resize((width, height)), (x, y))
    return np.asarray(grid)


def grid_aspects(model: Detector) -> np.ndarray:
    """The width over the height of each component's grid."""
    return np.divide(*(np.array(_patch_sizes(model)) * _GRID).T)


def _patch_sizes(model: Detector) -> list[tuple[int, int]]:
    """Each component's width and height in pixels, all of one area."""
    stretches = np.sqrt(np.divide(*class_models(model)[0].mixture.box_shapes.T[::-1]))
    return [(round(_PIXELS * k), round(_PIXELS / k)) for k in stretches]
