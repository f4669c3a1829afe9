"""What the training datasets offer one detector, known before any pixel is read."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from dpmbias._errors import ImageError, InputError
from dpmbias.data import ClassSpec, Dataset, Sample
from dpmbias.detection._feature_maps import FeatureMap
from dpmbias.detection._feature_maps.image import warn_skipped
from dpmbias.detection._mixture import Mixture
from dpmbias.detection._training.backgrounds import CROPS, background_crops, fill_their_photos
from dpmbias.detection._training.positives import LATENT_INTERVAL, PositiveBox

_log = logging.getLogger(__name__)


@dataclass(eq=False)
class TrainingImage:
    sample: Sample
    dataset: int
    number: int  # among the images of all datasets
    objects: np.ndarray  # the class's boxes, and the regions that may hide it
    ignored: np.ndarray
    gives_negatives: bool
    is_added: bool = False  # as background, and not the dataset's own
    positives: list[PositiveBox] = field(default_factory=list)

    @property
    def boxes(self) -> np.ndarray:
        return self.objects[~self.ignored] if len(self.objects) else self.objects


def training_images(datasets: Sequence[Dataset], spec: ClassSpec) -> list[TrainingImage]:
    """The images of the datasets that label the class, with their objects."""
    images: list[TrainingImage] = []
    for index, dataset in enumerate(datasets):
        if not dataset.labels_class(spec):
            continue
        for sample in dataset:
            objects, ignored = sample.objects(spec)
            if not ignored.all() and not _has_size(sample):
                ignored[:] = True
            # A class folder says that the class is present, but not where.
            unboxed = not len(objects) and sample.has(spec) is not False
            usable = not unboxed and (dataset.exhaustive or not len(objects))
            images.append(TrainingImage(sample, index, len(images), objects, ignored, usable))
    _add_backgrounds(images, spec)
    names = ", ".join(dataset.name for dataset in datasets)
    if all(image.ignored.all() for image in images):
        if any(image.sample.has(spec) and len(image.objects) for image in images):
            raise InputError(f"none of the images that hold {spec.name!r} could be read")
        raise InputError(
            f"no box of {spec.name!r} in {names}; for images with labels but no boxes, "
            "use a Classifier (--task classify)"
        )
    if not any(image.gives_negatives for image in images):
        raise InputError(
            f"no negatives in {names}: every image holds {spec.name!r}, and not all objects are "
            "boxed; add a dataset of background images"
        )
    return images


def _add_backgrounds(images: list[TrainingImage], spec: ClassSpec) -> None:
    """Add images without the class, if the objects fill their photos and few images lack one."""
    boxed = [image for image in images for _ in image.boxes]
    empty = sum(image.gives_negatives and not len(image.objects) for image in images)
    if not boxed or empty >= CROPS:
        return
    sizes = np.array([image.sample.size for image in boxed])
    if fill_their_photos(np.concatenate([image.boxes for image in images]), sizes):
        # They join the dataset of the median image, at its size, which the working size suits.
        usual = boxed[np.argsort(sizes.prod(axis=1), kind="stable")[len(boxed) // 2]]
        nothing = np.empty((0, 4)), np.empty(0, bool)
        for sample in background_crops(spec, usual.sample.size):
            images.append(TrainingImage(sample, usual.dataset, len(images), *nothing, True, True))


def _has_size(sample: Sample) -> bool:
    try:
        return bool(sample.size)
    except ImageError as error:
        warn_skipped(sample, error)
        return False


def place_positives(
    images: Sequence[TrainingImage],
    mixture: Mixture,
    maps: Sequence[FeatureMap],
    groups: np.ndarray,
    reach_overlaps: np.ndarray,
    names: Sequence[str],
) -> dict[str, dict[str, int]]:
    """Give each image its positives, ignore the boxes out of reach, and count those by dataset."""
    group_of, rules = iter(groups.tolist()), mixture.features.rules
    reach_of = iter(reach_overlaps.tolist())
    smallest = mixture.box_shapes.prod(axis=1).min() * mixture.features.finest_cell**2
    counts = {name: {"boxes": 0, "too small": 0, "wrong shape": 0} for name in names}
    for image in (image for image in images if len(image.objects)):
        features, tally = maps[image.dataset], counts[names[image.dataset]]
        for index in np.flatnonzero(~image.ignored):
            box, group, size = image.objects[index], next(group_of), image.sample.size
            geometry = features.layout(size, LATENT_INTERVAL)
            reach = next(reach_of) - 1e-9
            least = min(rules.candidate_overlap, reach)
            locations, overlaps = mixture.placements(box, size, geometry, least)
            tally["boxes"] += 1
            if overlaps.max(initial=0) >= reach:
                ids = image.dataset, image.number, group
                image.positives.append(PositiveBox(box, *ids, locations, geometry.scales, overlaps))
            else:
                image.ignored[index] = True
                area = np.prod((box[2:] - box[:2]) * features.scale(size))
                tally["too small" if area < smallest else "wrong shape"] += 1
    return counts


def log_unreachable(counts: dict[str, dict[str, int]]) -> None:
    for name, tally in counts.items():
        boxes, small, odd = tally["boxes"], tally["too small"], tally["wrong shape"]
        if lost := small + odd:
            _log.info(
                f"%s: {lost} of {boxes} boxes are out of reach and ignored ({small} too small, "
                f"{odd} wrong shape), so training uses %s of them",
                name,
                f"{1 - lost / boxes:.0%}",
            )
        elif boxes:
            _log.info("%s: all %d boxes are within reach", name, boxes)
