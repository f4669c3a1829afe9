"""Training several detectors side by side, so that each pass decodes an image once for all."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import takewhile

import numpy as np

from dpmbias._parallel import parallel_map, worker_count
from dpmbias.data import Sample
from dpmbias.detection._image_pass import run_on_images
from dpmbias.detection._settings import FittedState
from dpmbias.detection._training.recipe import passes, recipe
from dpmbias.detection._training.trainer import ImageTask, Trainer

_PREFETCH_BYTES = 120_000_000


def train_together(trainers: Sequence[Trainer], n_jobs: int | None) -> list[FittedState]:
    """Follow each trainer's recipe, to the same weights as it would reach alone."""
    threads = worker_count(n_jobs)
    running = {t: recipe(t, max(1, threads // len(trainers))) for t in trainers}
    states: dict[Trainer, FittedState] = {}
    # One block serves every round: fresh pages would cost half of what decoding ahead saves.
    block = np.empty(_PREFETCH_BYTES, np.uint8)
    solving: set[Trainer] = set()
    prefetched: dict[Sample, np.ndarray] = {}

    def advance(trainer: Trainer) -> list[ImageTask]:
        try:
            return list(next(running[trainer]))
        except StopIteration as finished:
            states[trainer] = finished.value
            return []
        finally:
            solving.remove(trainer)

    def prefetch(samples: list[Sample], room: np.ndarray) -> list[ImageTask]:
        _decode_into(room, takewhile(lambda _: solving, samples), prefetched)
        return []

    for description, round_ in max((passes(trainer.settings) for trainer in trainers), key=len):
        active = [trainer for trainer in trainers if trainer not in states]
        solving.update(active)
        steps = [partial(advance, trainer) for trainer in active]
        # A solve is serial, so spare threads decode the coming round's first images meanwhile.
        spare = threads - len(active) if active[0].mixture.features.needs_pixels else 0
        if spare > 0 and round_ is not None and round_ <= active[0].settings.rounds:
            coming = [image.sample for *_, image in sorted(active[0].mining_order(round_))]
            rooms = enumerate(np.array_split(block, spare))
            steps += [partial(prefetch, coming[k::spare], room) for k, room in rooms]
        results = parallel_map(lambda step: step(), steps, n_jobs=n_jobs)
        _run_pass([task for tasks in results for task in tasks], prefetched, n_jobs, description)
        prefetched.clear()
    return [states[trainer] for trainer in trainers]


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
    work = [(sample, [task.request for task in group]) for (_, sample), group in groups.items()]
    results = run_on_images(work, n_jobs=n_jobs, description=label, prefetched=prefetched)
    for group, its_results in zip(groups.values(), results, strict=True):
        for task, result in zip(group, its_results or (), strict=False):
            task.receive(result)


def _decode_into(
    room: np.ndarray, samples: Iterable[Sample], decoded: dict[Sample, np.ndarray]
) -> None:
    """Decode samples into the bytes of `room`, until one does not fit."""
    for sample in samples:
        if (pixels := sample.read_or_skip()) is None:
            continue
        if pixels.size > room.size:
            decoded[sample] = pixels
            return
        decoded[sample], room = room[: pixels.size].reshape(pixels.shape), room[pixels.size :]
        decoded[sample][:] = pixels
