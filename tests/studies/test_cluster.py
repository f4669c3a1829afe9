"""A study on real worker processes."""

import sys
import time
from functools import partial

import pytest
from distributed import SchedulerPlugin
from local_cluster import two_workers

from dpmbias import InputError, _cluster as engine, study
from dpmbias.studies._engine.cluster import open_runner


class KillOneBusyWorker(SchedulerPlugin):
    """Once the first job has ended, kill the worker that is given the next."""

    def __init__(self, scheduler, workers):
        self.scheduler, self.workers = scheduler, workers
        self.finished, self.victim, self.starts = 0, None, []

    def transition(self, key, start, finish, *_, **__):
        self.finished += finish == "memory"
        if finish == "processing":
            self.starts.append(key)
            if self.finished and self.victim is None:
                self.victim = key
                self.workers[int(self.scheduler.tasks[key].processing_on.name)].kill()


@pytest.fixture(scope="module")
def cluster():
    with two_workers() as started:
        yield started


def test_a_worker_killed_midway_changes_no_result(cluster, scenes):
    local, workers = cluster
    killer = KillOneBusyWorker(local.scheduler, workers)
    local.scheduler.add_plugin(killer)
    there = study("unseen", scenes, "car", rounds=1, n_jobs=1, scheduler=local.scheduler_address)
    assert sorted(worker.poll() is None for worker in workers) == [False, True]
    assert killer.starts.count(killer.victim) == 2
    assert there.to_dict() == study("unseen", scenes, "car", rounds=1, n_jobs=1).to_dict()


def test_a_worker_that_cannot_see_the_images_is_refused(cluster, tmp_path):
    image = tmp_path / "photo.jpg"
    image.touch()
    with open_runner(cluster[0].scheduler_address, [image]) as runner:
        assert list(runner.run([int])) == [(0, 0)]
        image.unlink()
        with pytest.raises(InputError, match=r"photo\.jpg: a worker can't see this file"):
            list(runner.run([int]))


def test_losing_the_last_worker_is_said_and_ends_the_wait(cluster, monkeypatch, caplog):
    local, workers = cluster
    monkeypatch.setattr(engine, "_SECONDS_BETWEEN_CHECKS", 0.05)
    monkeypatch.setattr(engine, "_WORKER_SECONDS", 0.2)
    with open_runner(local.scheduler_address, []) as runner:
        for worker in workers:
            worker.kill()
        with pytest.raises(InputError, match="no worker came"):
            list(runner.run([partial(time.sleep, 60)]))
    assert "has lost its last worker" in caplog.text


def test_a_missing_dask_names_the_extra(scenes, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"\.\[cluster\]"):
        study("cross", scenes, "car", scheduler="unused")
