"""A connection to a Dask cluster, whose workers must have this release and see the same files."""

import logging
import os
import queue
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from dpmbias._errors import InputError
from dpmbias._recipes import RECIPE_REVISIONS
from dpmbias._version import __version__

R = TypeVar("R")

_CONNECT_SECONDS = 10
_WORKER_SECONDS = 300
_SECONDS_BETWEEN_CHECKS = 2.0
# Two checkouts of one version may still train differently.
_RELEASE = f"dpmbias {__version__} with the recipes {RECIPE_REVISIONS}"
_RESUME = "run the command again to resume"
_log = logging.getLogger(__name__)


class Cluster:
    """The scheduler hands a lost worker's job to another, which gets the same result."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self.jobs_sent = 0

    def workers(self) -> int:
        return max(1, len(self._ask(self._client.nthreads)))

    def threads(self) -> int:
        return max(1, sum(self._ask(self._client.nthreads).values()))

    def submit(self, job: Callable[..., Any], *arguments: Any) -> Any:
        """The future of `job(*arguments)`. An argument may be a future, whose result it gets."""
        self.jobs_sent += 1
        return self._ask(self._client.submit, partial(_run, job, _RELEASE), *arguments, pure=False)

    def as_completed(self, futures: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
        """Each future with its result, as it ends."""
        from distributed import KilledWorker

        waiting = list(futures)
        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        for future in waiting:
            future.add_done_callback(finished.put)
        try:
            for _ in waiting:
                future = self._next(finished)
                yield future, future.result()
        except KilledWorker as error:
            raise InputError(f"one job killed several workers; out of memory? {error}") from error
        except CancelledError as error:
            raise InputError(f"the cluster dropped a job; {_RESUME}: {error}") from error

    def _next(self, finished: queue.SimpleQueue[Any]) -> Any:
        """The next job to end. With no worker left, the scheduler would hold it for ever."""
        while True:
            try:
                return finished.get(timeout=_SECONDS_BETWEEN_CHECKS)
            except queue.Empty:
                self.await_a_worker("has lost its last worker")

    def await_a_worker(self, state: str) -> None:
        if not self._ask(self._client.nthreads):
            address = self._client.scheduler.address
            _log.warning("%s %s; waiting up to %g s for one", address, state, _WORKER_SECONDS)
            self._ask(self._client.wait_for_workers, 1, timeout=_WORKER_SECONDS)
            _log.info("a worker has joined")

    def _ask(self, request: Callable[..., R], *arguments: Any, **options: Any) -> R:
        try:
            return request(*arguments, **options)
        except TimeoutError as error:
            raise InputError(f"no worker came in {_WORKER_SECONDS:g} s; {_RESUME}") from error
        except (
            OSError,
            RuntimeError,
            AttributeError,
        ) as error:  # A closed client has no scheduler.
            raise InputError(f"the scheduler no longer answers; {_RESUME}") from error


def _run(job: Callable[..., R], release: str, *arguments: Any) -> R:
    if release != _RELEASE:
        raise InputError(f"a worker has {_RELEASE}, not {release}")
    return job(*arguments)


def unseen(files: Iterable[str]) -> list[str]:
    """Those that this machine can't read."""
    return [file for file in files if not os.access(file, os.R_OK)]


def refuse_unseen(files: Iterable[str]) -> None:
    """Stop for files that a worker can't see: it would skip their images as unreadable."""
    for file in files:
        raise InputError(
            f"{file}: a worker can't see this file; give absolute paths on a shared disk"
        )


@contextmanager
def connect(scheduler: str) -> Iterator[Cluster]:
    """The cluster at that address, once it has a worker."""
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError(
            "a scheduler needs Dask: in the checkout, pip install '.[cluster]'"
        ) from error
    if not isinstance(scheduler, str) or not scheduler.strip():
        raise InputError(f"a scheduler is an address, such as tcp://HOST:8786, not {scheduler!r}")
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{scheduler}: can't reach a Dask scheduler there: {error}") from error
    with client:
        cluster = Cluster(client)
        cluster.await_a_worker("has no workers yet")
        yield cluster
