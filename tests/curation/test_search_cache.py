"""What was measured of an image, or verified of a pair, is kept under its content."""

import os
import shutil
from collections import Counter

import cv2
import numpy as np
import pytest

import dpmbias as db
from dpmbias.curation import find_duplicates
from dpmbias.curation._duplicates import images, matcher, search
from dpmbias.features import cache_usage, clear_cache

COUNT = 20


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("DPMBIAS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def folder(tmp_path, picture):
    """Distinct pictures, a mirrored copy of the first, a crop of the second, and a camera's."""
    pictures = [picture(number) for number in range(COUNT)]
    pictures += [pictures[0][:, ::-1], pictures[1][10:110, 12:150]]
    for number in range(5):
        pictures.append(picture(99))
        pictures[-1][50:56, 20 * number + 20 : 20 * number + 26] = 0
    (tmp_path / "set").mkdir()
    for number, pixels in enumerate(pictures):
        cv2.imwrite(str(tmp_path / "set" / f"{number:02}.jpg"), pixels)
        (tmp_path / "set" / f"{number:02}.txt").write_text("0 0.5 0.5 0.3 0.3\n")
    return tmp_path / "set"


@pytest.fixture
def work(monkeypatch):
    """How often each costly step has run."""
    counts = Counter()

    def count(owner, name):
        function = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a: counts.update([name]) or function(*a))

    count(images, "summarise")
    count(search, "lookalikes")
    count(search, "sharing_keypoints")
    for name in ("summarise", "alignments", "read_view", "compare"):
        count(matcher, name)
    return counts


def searched(folder, n_jobs=1):
    """Every link's bytes, and the sets of copies."""
    found = find_duplicates([db.Sample(p) for p in sorted(folder.glob("*.jpg"))], n_jobs=n_jobs)
    links = {pair: link and link.to_bytes() for pair, link in found.graph.links.items()}
    return list(links.items()), [group.tolist() for group in found.members()]


def test_a_second_search_measures_nothing_and_finds_the_same(folder, work, tmp_path):
    first = searched(folder)
    assert first[1][:2] == [[0, COUNT], [1, COUNT + 1]]
    assert work["summarise"] == COUNT + 7
    work.clear()
    assert searched(shutil.copytree(folder, tmp_path / "moved")) == first
    assert not work
    assert clear_cache().entries == 1
    assert searched(folder, n_jobs=3) == first
    assert work["summarise"] == COUNT + 7


def test_merge_after_check_searches_nothing_again(folder, work, tmp_path):
    db.check(folder, n_jobs=1)
    work.clear()
    db.merge(folder, out=tmp_path / "out", n_jobs=1)
    assert not work.keys() & {"summarise", "lookalikes", "sharing_keypoints"}
    assert work["alignments"] <= 2  # Its plan may ask about a pair that the search never met.


def test_only_an_added_image_is_measured(folder, work, picture):
    searched(folder)
    before = work.copy()
    work.clear()
    cv2.imwrite(str(folder / "50.jpg"), picture(5)[::-1])
    with_cache = searched(folder)
    assert work["summarise"] == 1
    assert work["alignments"] < before["alignments"] / 4
    assert [5, COUNT + 7] in with_cache[1]
    clear_cache()
    assert searched(folder) == with_cache


def test_a_changed_file_of_the_same_size_and_date_is_not_its_old_self(folder):
    size = max(path.stat().st_size for path in folder.glob("*.jpg"))
    target = folder / f"{COUNT}.jpg"
    target.write_bytes(target.read_bytes().ljust(size, b"\0"))
    status = target.stat()
    assert [0, COUNT] in searched(folder)[1]
    target.write_bytes((folder / "07.jpg").read_bytes().ljust(size, b"\0"))
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
    copies = searched(folder)[1]
    assert [7, COUNT] in copies
    assert [0, COUNT] not in copies


def test_a_file_that_changes_during_a_search_leaves_no_false_record(folder, monkeypatch):
    target, summarise = folder / "03.jpg", images.summarise
    content = target.read_bytes()

    def after_a_change(sample):
        if sample.path == target:
            shutil.copy(folder / "04.jpg", target)
        return summarise(sample)

    with monkeypatch.context() as patch:
        patch.setattr(images, "summarise", after_a_change)
        with pytest.raises(db.InputError, match=r"03\.jpg: changed while it was being read"):
            searched(folder)
    target.write_bytes(content)
    assert [3, 4] not in searched(folder)[1]


def test_an_interrupted_search_resumes(folder, work, monkeypatch):
    summarise = images.summarise

    def until_the_tenth(sample):
        if sample.name == "10.jpg":
            raise KeyboardInterrupt
        return summarise(sample)

    with monkeypatch.context() as patch:
        patch.setattr(images, "summarise", until_the_tenth)
        with pytest.raises(KeyboardInterrupt):
            searched(folder)
    searched(folder)
    assert work["summarise"] == COUNT + 7


@pytest.mark.parametrize("damage", ["header", "cut off", "scattered"])
def test_a_damaged_cache_changes_no_result_and_mends(folder, cache, work, damage):
    first = searched(folder)
    (file,) = cache.rglob("*.db")
    content = np.fromfile(file, np.uint8)
    if damage == "cut off":
        content = content[: len(content) // 2]
    else:
        content[slice(50) if damage == "header" else slice(9000, None, 1501)] ^= 0x55
    content.tofile(file)
    assert searched(folder) == first
    assert searched(folder) == first
    work.clear()
    assert searched(folder) == first
    assert not work


def test_a_cache_that_cannot_be_written_costs_one_warning(folder, cache, work, caplog):
    cache.write_text("a file, where a folder should be")
    assert searched(folder)[1][:2] == [[0, COUNT], [1, COUNT + 1]]
    assert work["summarise"] == COUNT + 7
    assert caplog.text.count("set DPMBIAS_CACHE") == 1


def test_the_limit_of_the_cache_holds_and_loses_no_work(folder, work, monkeypatch):
    monkeypatch.setenv("DPMBIAS_CACHE_GB", "0.00005")
    assert searched(folder)[1][:2] == [[0, COUNT], [1, COUNT + 1]]
    assert work["summarise"] == COUNT + 7
    assert cache_usage().bytes <= 50_000
