"""Where a study's jobs run: in this process, or on the workers of a Dask cluster."""

import logging
import math
import os
import queue
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from dpmbias._errors import InputError
from dpmbias._recipes import RECIPE_REVISIONS
from dpmbias._version import __version__

T = TypeVar("T")
R = TypeVar("R")

_CONNECT_SECONDS = 10
_WORKER_SECONDS = 300
_SECONDS_BETWEEN_CHECKS = 2.0
# Two checkouts of one version may still train differently.
_RELEASE = f"dpmbias {__version__} with the recipes {RECIPE_REVISIONS}"
_log = logging.getLogger(__name__)


class Runner:
    """Runs jobs one after another; each uses this machine's threads."""

    def batches(self, items: Sequence[T], largest: int) -> list[Sequence[T]]:
        """Even runs of `items`, as long as allowed, since a batch shares its decoding."""
        count = max(self._workers(), math.ceil(len(items) / largest))
        size = max(1, math.ceil(len(items) / count))
        return [items[start : start + size] for start in range(0, len(items), size)]

    def run(self, jobs: Sequence[Callable[[], R]]) -> Iterator[tuple[int, R]]:
        """Yield each job's index and result as it finishes."""
        return enumerate(job() for job in jobs)

    def _workers(self) -> int:
        return 1


class _Cluster(Runner):
    """The scheduler hands a lost worker's job to another, which gets the same result."""

    def __init__(self, client: Any, files: Sequence[Path]) -> None:
        self._client = client
        self._files = [str(file) for file in files if file.exists()]

    def run(self, jobs: Sequence[Callable[[], R]]) -> Iterator[tuple[int, R]]:
        from distributed import KilledWorker

        submit = self._client.submit
        indices = {
            submit(partial(_run_checked, job, self._files, _RELEASE), pure=False): index
            for index, job in enumerate(jobs)
        }
        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        for future in indices:
            future.add_done_callback(finished.put)
        try:
            for _ in indices:
                future = self._next(finished)
                yield indices[future], future.result()
        except KilledWorker as error:
            raise InputError(f"one job killed several workers; out of memory? {error}") from error
        except CancelledError as error:
            raise InputError(f"the cluster dropped a job; run again to resume: {error}") from error

    def _next(self, finished: queue.SimpleQueue[Any]) -> Any:
        """The next job to end. With no worker left, the scheduler would hold it for ever."""
        while True:
            try:
                return finished.get(timeout=_SECONDS_BETWEEN_CHECKS)
            except queue.Empty:
                _await_a_worker(self._client, "has lost its last worker")

    def _workers(self) -> int:
        return max(1, len(self._client.nthreads()))


def _await_a_worker(client: Any, state: str) -> None:
    resume = "work that is in the output folder is kept"
    try:
        if not client.nthreads():
            address = client.scheduler.address
            _log.warning("%s %s; waiting up to %g s for one", address, state, _WORKER_SECONDS)
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
            _log.info("a worker has joined")
    except TimeoutError as error:
        raise InputError(f"no worker came in {_WORKER_SECONDS:g} s; {resume}") from error
    except (OSError, RuntimeError, AttributeError) as error:  # A closed client has no scheduler.
        raise InputError(f"the scheduler no longer answers; {resume}") from error


def _run_checked(job: Callable[[], R], files: list[str], release: str) -> R:
    """Run a job, but not on a worker without the data, where every image would be skipped."""
    if release != _RELEASE:
        raise InputError(f"a worker has {_RELEASE}, not {release}")
    if missing := next((file for file in files if not os.path.exists(file)), None):
        raise InputError(
            f"{missing}: a worker can't see this file; give absolute paths on a shared disk"
        )
    return job()


@contextmanager
def open_runner(scheduler: str | None, files: Sequence[Path]) -> Iterator[Runner]:
    """A runner on the Dask scheduler at that address, whose workers must see `files`; or here."""
    if scheduler is None:
        yield Runner()
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError(
            "a scheduler needs Dask: in the checkout, pip install '.[cluster]'"
        ) from error
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{scheduler}: can't reach a Dask scheduler there: {error}") from error
    with client:
        _await_a_worker(client, "has no workers yet")
        yield _Cluster(client, files)
