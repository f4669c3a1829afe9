"""Where a study's jobs run: in this process, or on the workers of a Dask cluster."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

from dpmbias._cluster import Cluster, connect, refuse_unseen, unseen

T = TypeVar("T")
R = TypeVar("R")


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


class _ClusterRunner(Runner):
    def __init__(self, cluster: Cluster, files: Sequence[Path]) -> None:
        self._cluster = cluster
        self._files = [str(file) for file in files if file.exists()]

    def run(self, jobs: Sequence[Callable[[], R]]) -> Iterator[tuple[int, R]]:
        indices = {
            self._cluster.submit(partial(_run_with_files, job, self._files)): index
            for index, job in enumerate(jobs)
        }
        for future, result in self._cluster.as_completed(indices):
            yield indices[future], result

    def _workers(self) -> int:
        return self._cluster.workers()


def _run_with_files(job: Callable[[], R], files: list[str]) -> R:
    refuse_unseen(unseen(files))
    return job()


@contextmanager
def open_runner(scheduler: str | None, files: Sequence[Path]) -> Iterator[Runner]:
    """A runner on the Dask scheduler at that address, whose workers must see `files`; or here."""
    if scheduler is None:
        yield Runner()
        return
    with connect(scheduler) as cluster:
        yield _ClusterRunner(cluster, files)
