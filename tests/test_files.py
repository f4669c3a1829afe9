"""Which files an output may replace, with stamps in extended attributes and without them."""

import errno
import os
import shutil

import numpy as np
import pytest

from dpmbias._errors import InputError, command_line_wording
from dpmbias._files import atomic_folder, atomic_write, check_writable, write_text, write_texts
from dpmbias._modelfile import write_model


@pytest.fixture(params=["attributes", "refused by the file system", "not in Python"])
def path(request, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOTSUP, "not supported")

    for name in ("setxattr", "getxattr"):
        if request.param == "not in Python":
            monkeypatch.delattr(os, name, raising=False)
        elif request.param != "attributes":
            monkeypatch.setattr(os, name, refuse, raising=False)
    with command_line_wording():
        yield tmp_path / "out.csv"


def assert_kept(path, reason, kind="table"):
    content = path.read_bytes()
    message = f"out.csv: .*{reason}.*move or delete it"
    with pytest.raises(InputError, match=message):
        check_writable(path, kind=kind)
    with pytest.raises(InputError, match=message):
        write_text(path, "new", kind=kind)
    assert path.read_bytes() == content
    assert not list(path.parent.glob("*.tmp"))


def test_an_empty_file_and_an_unchanged_output_are_replaced(path):
    path.touch(0o600)
    for text in ("one", "two", "three"):
        write_text(path, text, kind="table")
        os.utime(path, (0, 0))
        assert path.read_text() == text
    assert path.stat().st_mode & 0o777 == 0o600


def test_the_users_file_is_kept_also_behind_a_link(path):
    (path.parent / "mine").write_text("mine")
    path.symlink_to("mine")
    assert_kept(path, "not known to be")


def test_an_edit_that_keeps_the_size_and_the_time_is_seen(path):
    write_text(path, "yes", kind="table")
    status = path.stat()
    path.write_text("no!")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert_kept(path, "changed since")


def test_an_editor_that_saves_by_a_rename_is_seen(path):
    write_text(path, "yes", kind="table")
    (path.parent / "draft").write_text("no")
    (path.parent / "draft").replace(path)
    assert_kept(path, "")


def test_an_edit_made_while_the_command_runs_is_kept(path):
    write_text(path, "yes", kind="table")
    with pytest.raises(InputError, match="changed since"), atomic_write(path, kind="table"):
        path.write_text("no")
    assert path.read_text() == "no"


def test_another_kind_of_output_and_a_read_only_one_are_kept(path):
    write_text(path, "yes", kind="fixes")
    assert_kept(path, "another kind")
    path.chmod(0o444)
    assert_kept(path, "read-only", kind="fixes")


def test_a_folder_of_outputs_may_be_moved(path):
    write_text(path.parent / "a" / "x", "one")
    (path.parent / "a").rename(path.parent / "b")
    write_text(path.parent / "b" / "x", "two")
    assert (path.parent / "b" / "x").read_text() == "two"


def test_a_copied_model_is_replaced_but_no_other_archive(path):
    write_model(path.parent / "m.npz", "detect", {}, {})
    shutil.copyfile(path.parent / "m.npz", path)
    assert_kept(path, "not known to be")
    write_model(path, "classify", {}, {})
    assert b"classify" in np.load(path)["header"].tobytes()
    path.unlink()
    with open(path, "wb") as file:
        np.savez(file, header=np.arange(3))
    assert_kept(path, "", kind="model")


def test_files_that_belong_together_are_all_kept_if_one_fails(path, monkeypatch):
    other = path.with_name("other.csv")
    write_texts({path: "old", other: "old"}, kind="table")
    outcomes = iter([None, OSError(errno.ENOSPC, "No space left on device")])

    def sync(_):
        if error := next(outcomes):
            raise error

    monkeypatch.setattr(os, "fsync", sync)
    with pytest.raises(InputError, match=r"other\.csv: can't be written: No space"):
        write_texts({path: "new", other: "new"}, kind="table")
    assert path.read_text() == other.read_text() == "old"


def test_a_call_from_python_replaces_the_file_that_it_names(tmp_path):
    (tmp_path / "m.npz").write_text("mine")
    write_model(tmp_path / "m.npz", "detect", {}, {})
    assert np.load(tmp_path / "m.npz").files == ["header"]


def test_a_file_put_into_a_folder_while_it_is_filled_is_kept(tmp_path):
    def fill():
        with atomic_folder(tmp_path) as draft:
            (draft / "README.md").write_text("ours")
            (tmp_path / "README.md").write_text("mine")

    with pytest.raises(InputError, match="is not empty"):
        fill()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
