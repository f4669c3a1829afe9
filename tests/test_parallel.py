import threading
import time

import pytest

from dpmbias._parallel import parallel_map, stop_if_cancelled


def test_results_keep_their_order():
    def slow_square(x):
        time.sleep(0.002 * (x % 3))
        return x * x

    assert list(parallel_map(slow_square, range(40), n_jobs=3)) == [x * x for x in range(40)]


def test_workers_do_not_run_far_ahead():
    started = []
    results = parallel_map(started.append, range(1000), n_jobs=2)
    next(results)
    time.sleep(0.05)
    results.close()
    assert len(started) < 50


def test_closing_the_map_stops_a_running_task():
    running, finished = threading.Event(), []

    def task(item):
        if item == 0:
            return running.wait(10)
        running.set()
        for _ in range(1000):
            stop_if_cancelled()
            time.sleep(0.01)
        return finished.append(item)

    results = parallel_map(task, [0, 1], n_jobs=2)
    assert next(results)
    results.close()
    assert not finished


def test_a_slow_item_does_not_idle_the_other_workers():
    far_on = threading.Event()

    def task(item):
        if item == 200:
            far_on.set()
        return far_on.wait(10) if item == 0 else item

    assert list(parallel_map(task, range(300), n_jobs=2)) == [True, *range(1, 300)]


def test_a_stuck_item_does_not_let_results_pile_up():
    started, too_far = [], threading.Event()

    def task(item):
        started.append(item)
        if item == 300:
            too_far.set()
        return too_far.wait(0.3) if item == 0 else None

    results = parallel_map(task, range(1000), n_jobs=2)
    assert next(results) is False
    results.close()
    assert len(started) <= 256


def test_an_error_comes_in_its_items_place():
    results = parallel_map(lambda index: [0, 1, 2][index], range(50), n_jobs=2)
    assert [next(results) for _ in range(3)] == [0, 1, 2]
    with pytest.raises(IndexError):
        next(results)


def test_every_worker_returns_after_the_queue_has_run_dry():
    together = threading.Barrier(3, timeout=10)

    def bursts():
        for _ in range(5):
            yield from range(6)
            time.sleep(0.02)

    assert sum(parallel_map(lambda _: together.wait() == 0, bursts(), n_jobs=3)) == 10
