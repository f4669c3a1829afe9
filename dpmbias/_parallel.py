"""The worker pool: an ordered, streaming map over threads.

Kernels release the GIL, so threads share images without copies. The map looks ahead by a few
items, which keeps memory flat when the consumer is slower than the workers (joblib's generator
does not wait for its consumer). It looks further only while a slow item holds up the results, so
that one large photo among small ones does not leave the other workers idle.
"""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sized
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from functools import cache
from numbers import Integral
from typing import TypeVar

from dpmbias._errors import InputError
from dpmbias._progress import progress

T = TypeVar("T")
R = TypeVar("R")

_AHEAD_PER_WORKER, _MOST_AHEAD_PER_WORKER = 8, 128
_LONGEST_NAP = 0.1  # seconds
_worker = threading.local()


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
) -> Generator[R, None, None]:
    """Yield `function(item)` in the order of `items`. Closing the generator stops the work."""
    total = len(items) if isinstance(items, Sized) else None
    workers = 1 if total == 1 else worker_count(n_jobs)
    if workers == 1:
        yield from progress(map(function, items), description, total)
        return
    closed = threading.Event()
    stops = [*getattr(_worker, "stops", ()), closed]
    pool = ThreadPoolExecutor(workers, "dpmbias", setattr, (_worker, "stops", stops))
    try:
        yield from progress(_in_order(pool, function, items, workers), description, total)
    finally:
        closed.set()
        pool.shutdown(cancel_futures=True)


def stop_if_cancelled() -> None:
    """For long tasks to call now and then: Ctrl-C reaches only the main thread by itself."""
    if any(stop.is_set() for stop in getattr(_worker, "stops", ())):
        raise CancelledError


def _in_order(
    pool: ThreadPoolExecutor, function: Callable[[T], R], items: Iterable[T], workers: int
) -> Iterator[R]:
    ahead, most = workers * _AHEAD_PER_WORKER, workers * _MOST_AHEAD_PER_WORKER
    pending: deque[Future[R]] = deque()
    for item in items:
        stop_if_cancelled()
        pending.append(pool.submit(function, item))
        while len(pending) >= ahead:
            oldest, recent = pending[0], pending[-ahead // 2]
            if not oldest.done():
                # Waking costs a worker the GIL, so wake once for several results.
                wait([recent], _LONGEST_NAP)
                wait([oldest, recent], return_when=FIRST_COMPLETED)
            if not oldest.done() and len(pending) < most:
                break  # the queue is about to run dry
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()
