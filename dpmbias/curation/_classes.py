"""The classes that several datasets share, and their boxes."""

from collections.abc import Iterable, Sequence

import numpy as np

from dpmbias.curation._label_map import LabelMap
from dpmbias.data import NO_LABEL, ClassSpec, Dataset, Sample

_LEAST_IMAGES = 8


def shared_classes(datasets: Sequence[Dataset], classes: Sequence[ClassSpec]) -> list[ClassSpec]:
    """Those of `classes` that two datasets hold: by how many do, then by the poorest's count.

    A dataset whose boxes have no labels can serve one class only, so then one is returned.
    """
    label_map = LabelMap(datasets, classes, everything=True)
    counts = {
        spec: [images[number] for images in label_map.images.values()]
        for number, spec in enumerate(label_map.classes)
    }
    nameless = counts.pop(ClassSpec((NO_LABEL,)), None)
    if nameless:
        counts = counts or {ClassSpec(("object",)): [0] * len(nameless)}
        counts = {w: [*map(sum, zip(row, nameless, strict=True))] for w, row in counts.items()}
    enough = {spec: [n for n in row if n >= _LEAST_IMAGES] for spec, row in counts.items()}
    shared = [spec for spec, row in enough.items() if len(row) > 1]
    shared.sort(key=lambda spec: (-len(enough[spec]), -min(enough[spec]), -sum(enough[spec])))
    return shared[: 1 if nameless else None]


def labelled_boxes(samples: Iterable[Sample], specs: Sequence[ClassSpec]) -> np.ndarray:
    """The boxes (n, 4) of these classes that are not to be ignored."""
    objects = (sample.objects(spec) for sample in samples for spec in specs)
    return np.concatenate([np.empty((0, 4)), *(boxes[~ignore] for boxes, ignore in objects)])
