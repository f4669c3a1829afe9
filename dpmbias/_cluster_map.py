"""The parallel map on a cluster: items go out in batches, and their results come back in order."""

import io
import logging
import os
import pickle
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import cloudpickle

from dpmbias._cluster import Cluster, refuse_unseen, unseen

T = TypeVar("T")
R = TypeVar("R")

_BATCH_SECONDS = 0.5  # Dask spends about a millisecond on a task, and a lost worker loses these.
_LARGEST_BATCH = 512  # items
_BATCHES_PER_THREAD = 3  # that are out at once
_FUNCTIONS_HELD = 2  # by a worker, with whatever they have loaded


class _Parcel(NamedTuple):
    """A pickled value, and the files and folders that it names."""

    content: bytes
    files: list[str]


class _Answer(NamedTuple):
    """A batch's results, up to the item that raised `error`, and what was logged meanwhile."""

    results: list[Any]
    error: Exception | None
    messages: list[tuple[str, int, str]]
    unseen_files: list[str]
    seconds: float


def map_on_cluster(
    cluster: Cluster, function: Callable[[T], R], items: Iterable[T]
) -> Generator[R, None, None]:
    """Yield `function(item)` in order. Dask cancels the batches of a generator that is dropped."""
    remaining, size, most = iter(items), 1, 1
    pending: deque[Any] = deque()
    shared = None
    while True:
        while len(pending) < most and (batch := list(islice(remaining, size))):
            if shared is None:
                # As a task, the function travels once, and is made again if its worker is lost.
                shared = cluster.submit(_Parcel, *_packed(function))
                most = _BATCHES_PER_THREAD * cluster.threads()
            pending.append(cluster.submit(_run_batch, shared, *_packed(batch)))
        if not pending:
            return
        ((_, answer),) = cluster.as_completed([pending.popleft()])
        refuse_unseen(file for file in answer.unseen_files if not unseen([file]))
        for name, level, text in answer.messages:
            logging.getLogger(name).log(level, "%s", text)
        yield from answer.results
        if answer.error is not None:
            raise answer.error
        fitting = int(_BATCH_SECONDS * len(answer.results) / max(answer.seconds, 1e-6))
        size = max(1, min(fitting, 2 * size, _LARGEST_BATCH))


class _Packer(cloudpickle.Pickler):
    """Notes each path that it meets, and sends of a sample only its image."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.files: list[str] = []

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Path):
            self.files.append(os.path.abspath(value))
        elif hasattr(type(value), "__for_worker__"):
            image, path = value.__for_worker__()
            if path is not None:
                self.files.append(path)
            return image.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
        return super().reducer_override(value)


def _packed(value: Any) -> _Parcel:
    packer = _Packer(file := io.BytesIO())
    packer.dump(value)
    return _Parcel(file.getvalue(), packer.files)


@lru_cache(_FUNCTIONS_HELD)
def _unpacked_function(content: bytes) -> Callable[[Any], Any]:
    return pickle.loads(content)


def _run_batch(shared: _Parcel, batch: bytes, files: list[str]) -> _Answer:
    function, results, failure = _unpacked_function(shared.content), [], None
    unseen_files, start = unseen(shared.files + files), time.monotonic()
    with _collected_messages() as messages:
        try:
            for item in pickle.loads(batch):
                results.append(function(item))
        except Exception as error:  # The results before it come first, as on one machine.
            failure = error
    return _Answer(results, failure, messages, unseen_files, time.monotonic() - start)


@contextmanager
def _collected_messages() -> Iterator[list[tuple[str, int, str]]]:
    """What this thread logs, for the user who started the work."""
    messages: list[tuple[str, int, str]] = []
    thread = threading.get_ident()

    class Collector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.thread == thread:
                messages.append((record.name, record.levelno, record.getMessage()))

    logger, handler = logging.getLogger("dpmbias"), Collector()
    logger.addHandler(handler)
    try:
        yield messages
    finally:
        logger.removeHandler(handler)
