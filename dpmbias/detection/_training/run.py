"""Training or running several detectors on images that are decoded once for all of them."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import takewhile
from typing import TYPE_CHECKING

import numpy as np

from dpmbias._parallel import parallel_map, worker_count
from dpmbias.data._sample import Sample
from dpmbias.data._validation import Datasets, as_datasets, check_classes
from dpmbias.detection._image_pass import read_ahead, serve_all
from dpmbias.detection._inference import EVALUATION_THRESHOLD, Detections
from dpmbias.detection._training.trainer import Request, Trainer

if TYPE_CHECKING:
    from dpmbias.detection._detector import Detector

_READ_AHEAD_BYTES = 120_000_000


def fit_together(
    jobs: Sequence[tuple["Detector", Datasets]],
    *,
    n_jobs: int | None = -1,
    keep_examples: bool = False,
) -> None:
    """Fit each detector on its datasets, to the same weights as it would reach alone.

    `keep_examples` leaves each one's final cache in `_examples`, for tuning on.
    """
    trainers = [_trainer(detector, datasets) for detector, datasets in jobs]
    _serve((r for t in trainers for r in t.positive_requests()), {}, n_jobs, "positives")
    # One block serves every round: fresh pages would cost half of what decoding ahead saves.
    room = np.empty(_READ_AHEAD_BYTES, np.uint8)
    rounds = max((trainer.settings.rounds for trainer in trainers), default=-1)
    for round_ in range(rounds + 1):
        active = [trainer for trainer in trainers if round_ <= trainer.settings.rounds]
        requests, ready = _prepare(active, round_, room, n_jobs)
        _serve(requests, ready, n_jobs, f"round {round_} of {rounds}")
    share = max(1, worker_count(n_jobs) // max(1, len(trainers)))
    results = parallel_map(lambda trainer: trainer.finish(share), trainers, n_jobs=n_jobs)
    for trainer, result in zip(trainers, results, strict=True):
        trainer.settings._adopt(trainer, *result, keep_examples=keep_examples)


def _trainer(detector: "Detector", datasets: Datasets) -> Trainer:
    words = detector._checked_words()
    chosen = [dataset.for_training() for dataset in as_datasets(datasets)]
    check_classes(chosen, [words])
    return Trainer(detector, words, chosen)


def _prepare(
    trainers: list[Trainer], round_: int, room: np.ndarray, n_jobs: int | None
) -> tuple[list[Request], dict[Sample, np.ndarray]]:
    """Learn from what came before a round, and give its requests.

    A solve is serial, so spare threads decode the round's first images into `room` meanwhile.
    """
    solving = set(trainers)
    ready: dict[Sample, np.ndarray] = {}

    def learn(trainer: Trainer) -> list[Request]:
        try:
            if round_:
                trainer.learn(round_ - 1)
            else:
                trainer.start()
            return list(trainer.negative_requests(round_))
        finally:
            solving.remove(trainer)

    def read(thread: int) -> list[Request]:
        visits = sorted(trainers[0].visits(round_), key=lambda visit: visit[0])
        samples = (image.sample for *_, image in visits[thread::spare])
        read_ahead(
            takewhile(lambda _: solving, samples), np.array_split(room, spare)[thread], ready
        )
        return []

    spare = worker_count(n_jobs) - len(trainers)
    tasks = [partial(learn, t) for t in trainers] + [partial(read, k) for k in range(spare)]
    results = parallel_map(lambda task: task(), tasks, n_jobs=n_jobs)
    return [request for result in results for request in result], ready


def _serve(
    requests: Iterable[Request],
    ready: dict[Sample, np.ndarray],
    n_jobs: int | None,
    description: str,
) -> None:
    """Read each image once for all who want it in the same turn.

    Turns take the datasets by turns, in an order that doesn't depend on which others are there.
    """
    groups: dict[tuple[object, int], list[Request]] = {}
    for request in sorted(requests, key=lambda request: request.turn):
        groups.setdefault((request.turn, id(request.sample)), []).append(request)
    work = [(group[0].sample, [request.look for request in group]) for group in groups.values()]
    served = serve_all(work, n_jobs=n_jobs, description=description, ready=ready)
    for group, results in zip(groups.values(), served, strict=True):
        for request, result in zip(group, results or (), strict=False):
            request.take(result)


def detect_together(
    models: Sequence[tuple["Detector", str]], samples: Sequence[Sample], *, n_jobs: int | None = -1
) -> Iterator[list[Detections] | None]:
    """For each sample, the detections of each (detector, weights); None if it can't be read."""
    looks = [detector._look(weights, EVALUATION_THRESHOLD) for detector, weights in models]
    work = [(sample, looks) for sample in samples]
    return serve_all(work, n_jobs=n_jobs, description="detecting")
