"""The passes over images, on real worker processes, give what one machine does."""

import json
import logging
import os
import shutil
import time

import numpy as np
import pytest
from local_cluster import two_workers

import dpmbias as db
from dpmbias import _cluster
from dpmbias._parallel import parallel_map
from dpmbias.curation._duplicates import images
from dpmbias.data import find_images


@pytest.fixture(scope="module")
def shared_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("shared-cache")


@pytest.fixture(scope="module")
def cluster(shared_cache):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DPMBIAS_CACHE", str(shared_cache))
        with two_workers() as started:
            yield started


@pytest.fixture
def address(cluster):
    return cluster[0].scheduler_address


@pytest.fixture
def both_ways(address, shared_cache, monkeypatch, tmp_path):
    """`run(scheduler)` on one machine and then on the cluster, each from an empty cache."""

    def compare(run):
        monkeypatch.setenv("DPMBIAS_CACHE", str(tmp_path / "own-cache"))
        here = run(None)
        monkeypatch.setenv("DPMBIAS_CACHE", str(shared_cache))
        db.features.clear_cache()
        return here, run(address)

    return compare


@pytest.fixture
def folders(demo_folder, tmp_path, monkeypatch):
    """Two datasets by relative paths, which the workers' own folders don't resolve."""
    for name in ("tilted", "fenced"):
        shutil.copytree(demo_folder / "datasets" / name, tmp_path / name)
    shutil.copy(find_images(tmp_path / "tilted")[0], find_images(tmp_path / "tilted")[-1])
    monkeypatch.chdir(tmp_path)
    return ["tilted", "fenced"]


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_results_messages_and_errors_come_in_order(address, caplog):
    def work(number):
        if number == 3:
            logging.getLogger("dpmbias.anywhere").warning("a word on %d", number)
        if number == 90:
            raise db.InputError("no ninety")
        return number, os.getpid()

    taken = []
    with db.use_scheduler(address), pytest.raises(db.InputError, match="no ninety"):
        taken.extend(parallel_map(work, range(200), spread=True))
    assert [number for number, _ in taken] == list(range(90))
    assert os.getpid() not in {process for _, process in taken}
    assert caplog.text.count("a word on 3") == 1


def test_check_prints_the_same_and_measures_nothing_here(both_ways, folders, cli, monkeypatch):
    def run(scheduler):
        if scheduler:
            monkeypatch.setattr(images, "summarise", None)
        return cli("check", *folders, "--json", *(["--scheduler", scheduler] if scheduler else []))

    here, there = both_ways(run)
    assert there.stdout == here.stdout
    assert any("duplicates" in finding["kind"] for finding in json.loads(here.stdout)["findings"])


@pytest.mark.parametrize(("to", "link"), [("voc", False), ("coco", True)])
def test_merge_writes_the_same_bytes(both_ways, folders, tmp_path, to, link):
    def run(scheduler):
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        db.merge(folders, "car", out="out", to=to, link=link, n_jobs=1, scheduler=scheduler)
        return contents(tmp_path / "out")

    here, there = both_ways(run)
    assert there == here
    assert len(here) > 39


def test_a_teacher_adds_the_same_boxes(both_ways, demo_folder, tmp_path):
    datasets = [demo_folder / "datasets" / name for name in ("tilted", "marked", "street")]

    def run(scheduler):
        shutil.rmtree(out := tmp_path / "out", ignore_errors=True)
        db.merge(datasets, "car", out=out, to="coco", features="hog", n_jobs=1, scheduler=scheduler)
        return {str(path): content for path, content in contents(out).items()}

    here, there = both_ways(run)
    assert there == here
    assert here["fixes.csv"].count(b"missing label") > 5


def test_an_audit_finds_the_same(both_ways, folders, cli):
    def run(scheduler):
        options = ["--task", "classify", *(["--scheduler", scheduler] if scheduler else [])]
        return json.loads(cli("audit", *folders, "--json", *options).stdout)["findings"]

    here, there = both_ways(run)
    assert there == here


def stand_in_network():
    """Mean colours of 14-pixel cells. As a closure it travels by value, as a notebook's would."""

    def network(pixels):
        rows, columns = pixels.shape[0] // 14, pixels.shape[1] // 14
        cells = pixels[: 14 * rows, : 14 * columns].reshape(rows, 2, 7, columns, 2, 7, 3)
        means = cells.mean(axis=(2, 5)).transpose(0, 2, 1, 3, 4).reshape(rows, columns, 12)
        return np.sin(means @ np.random.default_rng(0).normal(0, 0.01, (12, 64)))

    return network


@pytest.mark.parametrize("features", ["hog", stand_in_network()], ids=["hog", "network"])
def test_a_detector_learns_and_finds_the_same(both_ways, folders, features):
    def run(scheduler):
        with db.use_scheduler(scheduler):
            model = db.Detector("car", features=features, rounds=1, n_jobs=1).fit(folders[0])
            found = list(model.predict_many(db.load_dataset(folders[1]), threshold=-2))
        assert sum(map(len, found)) > 0
        boxes = [(its.boxes.tobytes(), its.scores.tobytes()) for its in found]
        return model.weights_.world.tobytes(), boxes

    here, there = both_ways(run)
    assert there == here


def test_a_classifier_learns_the_same(both_ways, folders, cli, tmp_path):
    def run(scheduler):
        options = ["--task", "classify", "--features", "sift:step=16,words=8", "-o", "model.npz"]
        options += ["--scheduler", scheduler] if scheduler else []
        assert "no work" not in cli("train", *folders, "--class", "car", *options).stderr
        return db.load_model(tmp_path / "model.npz").weights_.world.tobytes()

    here, there = both_ways(run)
    assert there == here


def test_maps_are_not_left_in_a_cache_that_is_not_shared(address, folders, tmp_path, monkeypatch):
    monkeypatch.setenv("DPMBIAS_CACHE", str(tmp_path / "own-cache"))
    db.features.clear_cache()
    network = stand_in_network()
    model = db.Detector("car", features=lambda pixels: -network(pixels), rounds=1, n_jobs=1)
    with db.use_scheduler(address), pytest.raises(db.InputError, match="one shared folder"):
        model.fit(folders)


def test_an_unreadable_image_is_skipped_but_an_unseen_one_is_refused(
    address, folders, caplog, monkeypatch
):
    dataset = db.load_dataset(folders[0])
    dataset[1].path.unlink()
    with db.use_scheduler(address):
        assert db.curation.find_duplicates(dataset).readable.sum() == len(dataset) - 1
        assert caplog.text.count(dataset[1].path.name) == 1
        # As if this machine still saw the file.
        monkeypatch.setattr("dpmbias._cluster_map.os.access", lambda *_: True)
        with pytest.raises(db.InputError, match=f"{dataset[1].path.name}: a worker can't see"):
            db.curation.find_duplicates(dataset)


def test_a_worker_of_another_release_is_refused(address, monkeypatch):
    monkeypatch.setattr(_cluster, "_RELEASE", "dpmbias 0.0")
    with db.use_scheduler(address), pytest.raises(db.InputError, match=r"not dpmbias 0\.0"):
        list(parallel_map(abs, range(3), spread=True))


def test_a_lost_worker_costs_only_its_tasks(cluster, address, tmp_path):
    _, workers = cluster

    def work(number):
        with open(tmp_path / "runs", "a") as file:
            file.write(f"{number}\n")
        time.sleep(0.02)
        return -number

    with db.use_scheduler(address):
        results = parallel_map(work, range(200), spread=True)
        taken = [next(results) for _ in range(100)]
        workers[0].kill()
        taken += results
    assert taken == [-number for number in range(200)]
    runs = list(map(int, (tmp_path / "runs").read_text().split()))
    # The scheduler may not have heard yet that the last batches, of up to 25 items, were taken.
    assert all(runs.count(number) == 1 for number in range(50))
