import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from dpmbias import load_dataset
from dpmbias.classification import cache_usage
from dpmbias.classification._encoders import encode_datasets, fit_encoder, sift
from dpmbias.classification._encoders.sift import SiftFeatures

FEATURES = "sift:words=8,sizes=16"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DPMBIAS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def encoded(monkeypatch):
    """The images that were really encoded."""
    calls, encode = [], SiftFeatures.encode
    monkeypatch.setattr(SiftFeatures, "encode", lambda *a: calls.append(a[1]) or encode(*a))
    return calls


def matrix(folder, features=FEATURES, cache=True):
    dataset = load_dataset(folder)
    encoder = fit_encoder(features, [dataset], n_jobs=1, cache=cache)
    return encode_datasets(encoder, [dataset], n_jobs=1, cache=cache).X


def test_an_image_is_encoded_once_for_all_classes_and_runs(small, folders, encoded, monkeypatch):
    folder = folders("a", 1)
    first = small().fit(folder)
    monkeypatch.delattr(sift, "_cluster")
    again = small().fit(folder)
    again.score(folder)
    assert len(encoded) == 12
    np.testing.assert_array_equal(first.weights_.world, again.weights_.world)


def test_entries_follow_content_and_settings_not_names(small, folders, encoded):
    folder = folders("a", 1)
    model = small().fit(folder)
    old, new = sorted(folder.glob("down/*"))[:2]
    before = model.predict(old).scores
    np.testing.assert_array_equal(model.predict(shutil.copy(old, folder / "b.png")).scores, before)
    assert len(encoded) == 12
    shutil.copy2(new, old)
    np.testing.assert_array_equal(model.predict(old).scores, model.predict(new).scores)
    assert not np.array_equal(model.predict(old).scores, before)
    (folder / "b.png").unlink()
    assert not np.array_equal(matrix(folder), matrix(folder, FEATURES + ",beta=1"))


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-9], lambda b: b"1234" + b[4:]])
def test_damaged_entries_are_computed_again(folders, cache, damage):
    folder = folders("a", 1)
    expected = matrix(folder)
    for path in cache.rglob("*.f32"):
        path.write_bytes(damage(path.read_bytes()))
    np.testing.assert_array_equal(matrix(folder), expected)


def test_an_interrupt_keeps_what_was_finished(folders, encoded, cache, monkeypatch):
    folder = folders("a", 1)

    def interrupt(source, target):
        if len(encoded) == 5:
            raise KeyboardInterrupt
        source.rename(target)

    with monkeypatch.context() as patch:
        patch.setattr("os.replace", interrupt)
        with pytest.raises(KeyboardInterrupt):
            matrix(folder)
    assert not list(cache.rglob("*.tmp"))
    resumed = matrix(folder)
    assert len(encoded) == 5 + 8
    np.testing.assert_array_equal(resumed, matrix(folder, cache=False))


def test_two_processes_share_it():
    script = (
        "import sys, numpy as np\n"
        "from dpmbias.features import cached_vector\n"
        "print(flush=True); input()\n"
        "for i in range(100):\n"
        "    vector = np.full(5376, i, np.float32)\n"
        "    assert np.array_equal(cached_vector('test', str(i), 5376, vector.copy), vector)\n"
    )
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with (
        subprocess.Popen([sys.executable, "-c", script], **pipes, bufsize=0) as one,
        subprocess.Popen([sys.executable, "-c", script], **pipes, bufsize=0) as two,
    ):
        assert one.stdout.readline() == two.stdout.readline()
        one.stdin.write(b"\n")
        assert two.communicate(b"\n") == one.communicate() == (b"", b"")
    assert cache_usage()[1:] == (100, 100 * (5376 * 4 + 4))


def test_switched_off_it_writes_nothing(small, folders, cache):
    folder = folders("a", 1)
    small(cache=False).fit(folder).score(folder)
    assert not cache.exists()


def test_an_unwritable_cache_costs_one_warning(folders, cache, caplog):
    cache.write_text("a file in the way")
    assert matrix(folders("a", 1)).any()
    assert caplog.text.count("not cached") == 1


def test_the_command_shows_it_and_clears_only_its_own_files(cli, folders, cache):
    matrix(folders("a", 1))
    (cache / "notes.txt").write_text("the user's")
    shown = json.loads(cli("cache", "--json").stdout)
    assert (shown["folder"], shown["entries"]) == (str(cache / "features-v1"), 13)
    assert "deleted 13 entries" in cli("cache", "--clear").stdout
    assert [path.name for path in cache.rglob("*") if path.is_file()] == ["notes.txt"]
    assert ": 0 entries" in cli("cache").stdout


def test_the_default_place(monkeypatch, tmp_path):
    monkeypatch.delenv("DPMBIAS_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert cache_usage().folder.parent == tmp_path / "dpmbias"
