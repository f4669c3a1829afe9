"""Ctrl-C, too little memory, and a stdout that does not take the output."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest
from PIL import Image

from dpmbias.cli._commands import inspect


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "кот").mkdir()
    Image.new("RGB", (8, 8)).save(tmp_path / "кот/a.jpg")
    return tmp_path


def run(*arguments, stdout=subprocess.PIPE, **variables):
    command = [sys.executable, "-m", "dpmbias", *arguments]
    options = {"stdout": stdout, "stderr": subprocess.PIPE, "env": os.environ | variables}
    return subprocess.run(command, encoding="latin-1", **options)


def test_letters_that_stdout_lacks_are_escaped(photos):
    result = run("inspect", photos, PYTHONIOENCODING="cp1252")
    assert (result.returncode, result.stderr) == (0, "")
    assert r"\u043a\u043e\u0442" in result.stdout


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("flag", ["--json", "--help"])
def test_a_full_stdout_is_one_line(photos, flag):
    with open("/dev/full", "w") as full:
        result = run("inspect", photos, flag, stdout=full, PYTHONIOENCODING="ascii")
    expected = "error: the standard output can't be written: No space left on device\n"
    assert (result.returncode, result.stderr) == (2, expected)


def test_a_closed_pipe_is_no_fault(photos):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w") as pipe:
        result = run("inspect", photos, stdout=pipe)
    assert (result.returncode, result.stderr) == (1, "")


def dropped():
    with suppress(BaseException):
        signal.raise_signal(signal.SIGINT)


def disguised():
    try:
        signal.raise_signal(signal.SIGINT)
    except KeyboardInterrupt as error:
        raise ImportError from error


@pytest.mark.parametrize("press", [dropped, disguised])
def test_ctrl_c_stops_the_command_whatever_a_library_does_with_it(cli, photos, monkeypatch, press):
    went_on = []

    def work(_):
        press()
        for _ in range(2000):
            time.sleep(0.005)
        went_on.append(True)

    monkeypatch.setattr(inspect, "summarise", work)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert cli("inspect", photos, code=130).stderr == "interrupted\n"
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)
    assert not went_on


def test_too_little_memory_is_one_line(cli, photos, monkeypatch):
    monkeypatch.setattr(inspect, "summarise", lambda _: bytearray(2**62))
    assert cli("inspect", photos, code=2).stderr == "error: there is too little memory to go on\n"
