"""The worker pool: an ordered, streaming map over threads, or over a cluster.

Kernels release the GIL, so threads share images without copies. The map looks ahead by a few
items, which keeps memory flat when the consumer is slower than the workers (joblib's generator
does not wait for its consumer). It looks further only while a slow item holds up the results, so
that one large photo among small ones does not leave the other workers idle.
"""

import logging
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sized
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, partial, wraps
from numbers import Integral
from typing import Generic, ParamSpec, TypeVar, cast

from dpmbias._cluster import Cluster, connect
from dpmbias._errors import InputError
from dpmbias._progress import progress

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")

_AHEAD_PER_WORKER = 8  # items submitted before their results are taken
_MOST_AHEAD_PER_WORKER = 128  # the same, while one slow item holds up the results
_LONGEST_NAP = 0.1  # seconds
_worker = threading.local()
_cluster: ContextVar[Cluster | None] = ContextVar("cluster", default=None)
_log = logging.getLogger(__name__)


@contextmanager
def use_scheduler(scheduler: str | None) -> Iterator[None]:
    """Within this block, run the passes over images on the workers of a Dask cluster.

    Those are the search for copies, a network's maps, a classifier's features, a detector's
    `predict_many`, and writing a dataset.

    Parameters
    ----------
    scheduler : str or None
        Its address, such as "tcp://HOST:8786". The workers must see the images at the same paths.
        None changes nothing.

    Yields
    ------
    None
        Once the cluster has a worker.
    """
    if scheduler is None:
        yield
        return
    with connect(scheduler) as cluster:
        token = _cluster.set(cluster)
        try:
            yield
        finally:
            _cluster.reset(token)
        if not cluster.jobs_sent:
            _log.warning("the cluster got no work: it was all cached, or runs on one machine")


def on_scheduler(function: Callable[P, R]) -> Callable[P, R]:
    """Run a function under `use_scheduler`, with its keyword argument `scheduler`."""

    @wraps(function)
    def run(*arguments: P.args, **options: P.kwargs) -> R:
        with use_scheduler(cast(str | None, options.get("scheduler"))):
            return function(*arguments, **options)

    return run


def is_on_cluster() -> bool:
    return _cluster.get() is not None


def worker_count(n_jobs: int | None) -> int:
    """Threads to use: every usable core for None or -1, all but one for -2, and so on."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"n_jobs must be a positive number, or -1 for all cores, not {n_jobs!r}")
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    return max(1, _cores() + 1 + (n_jobs or -1))


@cache
def _cores() -> int:
    from joblib import cpu_count

    return cpu_count()


def parallel_map(
    function: Callable[[T], R],
    items: Iterable[T],
    *,
    n_jobs: int | None = None,
    description: str | None = None,
    spread: bool = False,
) -> Generator[R, None, None]:
    """Yield `function(item)` in the order of `items`. Closing the generator stops the work.

    With `spread`, it runs on the cluster if there is one. The function then gets copies, in which a
    sample has only its image, and it may run twice for an item.
    """
    total = len(items) if isinstance(items, Sized) else None
    if spread and (cluster := _cluster.get()) is not None:
        from dpmbias._cluster_map import map_on_cluster

        yield from progress(map_on_cluster(cluster, function, items), description, total)
        return
    workers = 1 if total == 1 else worker_count(n_jobs)
    if workers == 1:
        yield from progress(map(function, items), description, total)
        return
    closed = threading.Event()
    stops = [*getattr(_worker, "stops", ()), closed]
    pool = ThreadPoolExecutor(workers, "dpmbias", setattr, (_worker, "stops", stops))
    waiting: deque[_LightFuture[R]] = deque()

    def work() -> None:
        with suppress(IndexError):  # Nothing is waiting.
            while not closed.is_set():
                waiting.popleft().run()

    def submit(item: T) -> _LightFuture[R]:
        waiting.append(task := _LightFuture(partial(function, item)))
        if len(waiting) <= workers:  # Behind a longer queue, every worker is already at work.
            pool.submit(work)
        return task

    try:
        yield from progress(_in_order(map(submit, items), workers), description, total)
    finally:
        closed.set()
        pool.shutdown(cancel_futures=True)


def stop_if_cancelled() -> None:
    """For long tasks to call now and then: Ctrl-C reaches only the main thread by itself."""
    if any(stop.is_set() for stop in getattr(_worker, "stops", ())):
        raise CancelledError


class _LightFuture(Generic[R]):
    """A `Future` holds the GIL for too long, where an image takes a millisecond."""

    def __init__(self, call: Callable[[], R]) -> None:
        self.done = False
        self._call = call
        self._error: BaseException | None = None
        self._unfinished = threading.Lock()
        self._unfinished.acquire()

    def run(self) -> None:
        try:
            self._result = self._call()
        except BaseException as error:
            self._error = error
        del self._call  # Its item may be a whole image.
        self.done = True
        self._unfinished.release()

    def wait(self) -> None:
        """Until it is done, or for a nap."""
        if not self.done:
            self._unfinished.acquire(timeout=_LONGEST_NAP)

    def result(self) -> R:
        while not self.done:
            self.wait()
        if self._error is not None:
            raise self._error
        return self._result


def _in_order(tasks: Iterator[_LightFuture[R]], workers: int) -> Iterator[R]:
    """Their results. Taking a task from `tasks` submits it."""
    ahead, most = workers * _AHEAD_PER_WORKER, workers * _MOST_AHEAD_PER_WORKER
    pending: deque[_LightFuture[R]] = deque()
    for task in tasks:
        stop_if_cancelled()
        pending.append(task)
        while len(pending) >= ahead:
            oldest, recent = pending[0], pending[-ahead // 2]
            while not (oldest.done or recent.done):
                recent.wait()  # Waking costs a worker the GIL, so wake once for several results.
            if not oldest.done and len(pending) < most:
                break  # the queue is about to run dry
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()
