"""Training several detectors side by side, so that each pass decodes an image once for all."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np

from dpmbias._errors import ImageError
from dpmbias._parallel import parallel_map, worker_count
from dpmbias.data import Sample, read_into
from dpmbias.detection._feature_maps.image import LazyImage, map_images, warn_skipped
from dpmbias.detection._image_pass import run_on_image
from dpmbias.detection._settings import FittedState
from dpmbias.detection._training.recipe import Recipe, recipe
from dpmbias.detection._training.trainer import ImageTask, Trainer

_PREFETCH_BYTES = 120_000_000


@dataclass
class _Progress:
    """Where one detector stands: its recipe, the rounds behind it, and what is left of a pass."""

    trainer: Trainer
    steps: Recipe
    name: str = ""
    round: int = 0
    share: float = 1.0
    tasks: list[ImageTask] = field(default_factory=list)
    fitted: FittedState | None = None

    def advance(self) -> None:
        self.round += self.share == 1
        try:
            self.name, tasks, self.share = next(self.steps)
            self.tasks = list(tasks)
        except StopIteration as finished:
            self.fitted = finished.value

    def take(self, share: float) -> list[ImageTask]:
        taken = [task for task in self.tasks if task.order[0] < share]
        self.tasks = [task for task in self.tasks if task.order[0] >= share]
        return taken


def train_together(trainers: Sequence[Trainer], n_jobs: int | None) -> list[FittedState]:
    """Follow each trainer's recipe, to the same weights as it would reach alone.

    All read a round's images together, and stop wherever one of them is due to solve.
    """
    threads = worker_count(n_jobs)
    each_has = max(1, threads // len(trainers))
    everyone = [_Progress(t, recipe(t, each_has)) for t in trainers]
    # One block serves every pass: fresh pages would cost half of what decoding ahead saves.
    block, due = np.empty(_PREFETCH_BYTES, np.uint8), everyone
    while True:
        prefetched = _advance(due, threads, block)
        if not (active := [each for each in everyone if each.fitted is None]):
            return [each.fitted for each in everyone if each.fitted]
        first = min(active, key=lambda each: (each.round, each.share))
        reading = [each for each in active if each.round == first.round]
        tasks = [task for each in reading for task in each.take(first.share)]
        _run_pass(tasks, prefetched, n_jobs, first.name)
        due = [each for each in reading if each.share == first.share]


def _advance(due: list[_Progress], threads: int, block: np.ndarray) -> dict[Sample, np.ndarray]:
    """Take each recipe to its next pass. Spare threads decode the coming images into `block`."""
    solving: list[_Progress] = due.copy()
    prefetched: dict[Sample, np.ndarray] = {}

    def advance(each: _Progress) -> None:
        try:
            each.advance()
        finally:
            solving.pop()

    steps = [partial(advance, each) for each in due]
    if (spare := threads - len(due)) > 0 and due[0].trainer.mixture.features.needs_pixels:
        coming = due[0].trainer.coming_samples()
        for k, room in enumerate(np.array_split(block, spare)):
            samples = takewhile(lambda _: solving, coming[k::spare])
            steps.append(partial(_decode_into, room, samples, prefetched))
    list(parallel_map(lambda step: step(), steps, n_jobs=threads))
    return prefetched


def _run_pass(
    tasks: list[ImageTask], prefetched: dict[Sample, np.ndarray], n_jobs: int | None, label: str
) -> None:
    """Decode each image once, and run every detector's request on it.

    Datasets are interleaved. A dataset's order does not depend on the other datasets, so a
    detector gets the same weights alone as among others.
    """
    groups = defaultdict(list)
    for task in sorted(tasks, key=lambda task: task.order):
        groups[task.order, task.sample].append(task)

    def run(group: list[ImageTask]) -> list[tuple[ImageTask, Any]]:
        image = LazyImage(group[0].sample, prefetched.pop(group[0].sample, None))
        return list(zip(group, run_on_image(image, [task.request for task in group]), strict=True))

    def skip(group: list[ImageTask], error: ImageError) -> None:
        warn_skipped(group[0].sample, error)

    for results in map_images(run, groups.values(), n_jobs, label, skip):
        for task, result in results or ():
            task.receive(result)


def _decode_into(
    room: np.ndarray, samples: Iterable[Sample], decoded: dict[Sample, np.ndarray]
) -> None:
    """Decode samples into the bytes of `room`, until one does not fit."""
    for sample in samples:
        with suppress(ImageError):  # The pass reports it.
            decoded[sample] = pixels = read_into(sample, room)
            if pixels.size >= room.size:
                return
            room = room[pixels.size :]
