"""What may happen to any command's process: Ctrl-C, and a stdout that does not take the output."""

import _thread
import errno
import io
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import Any, BinaryIO, NoReturn

import click


@contextmanager
def stopping_on_ctrl_c() -> Iterator[None]:
    """Exit with one line and the code 130 after Ctrl-C, whatever becomes of its exception.

    Python drops an exception that is raised in a finaliser or a C callback, and compiled modules
    drop it or turn it into another while they are imported.
    """
    pressed, running = False, True

    class Interrupt(KeyboardInterrupt):
        def __del__(self) -> None:
            if running:  # It was dropped. From another thread, or it would be raised in here.
                _thread.start_new_thread(repeat, ())

    def repeat() -> None:
        if running:
            _thread.interrupt_main()

    def interrupt(*_: object) -> None:
        nonlocal pressed
        pressed = True
        if running:
            raise Interrupt

    is_ours = (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    )
    if is_ours:
        signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    except KeyboardInterrupt:
        pressed, running = True, False
    finally:
        running = False
        if is_ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        if pressed:
            _exit("interrupted", 130)


class _Forgiving(io.RawIOBase):
    """Passes bytes on until that fails, and then keeps the error."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self.error: OSError | None = None

    def writable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return self._stream.isatty()

    def fileno(self) -> int:
        return self._stream.fileno()

    def write(self, data: Any) -> int:
        rest = bytes(data)
        try:
            while rest and self.error is None:  # Under `python -u` a write may be partial.
                rest = rest[self._stream.write(rest) :]
                self._stream.flush()
        except OSError as error:
            self.error = error
        return len(data)


@contextmanager
def guarded_stdout() -> Iterator[None]:
    """Escape what stdout's encoding lacks. If stdout fails, let the files be written first."""
    if not hasattr(sys.stdout, "buffer"):
        yield
        return
    sys.stdout.flush()
    stream: Any = _Forgiving(sys.stdout.buffer)
    text = io.TextIOWrapper(stream, sys.stdout.encoding, "backslashreplace", write_through=True)
    try:
        with redirect_stdout(text):
            yield
    finally:
        if stream.error is not None:
            # Python flushes stdout as it exits, and would report the failure once more.
            with suppress(OSError), open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), stream.fileno())
            if stream.error.errno == errno.EPIPE:  # As under `| head`, which is no fault.
                sys.exit(1)
            _exit(f"error: the standard output can't be written: {stream.error.strerror}", 2)


def stdout_has_failed() -> bool:
    """Whether output is being dropped, which a command with no end of its own must ask."""
    stream: Any = getattr(sys.stdout, "buffer", None)
    return isinstance(stream, _Forgiving) and stream.error is not None


def _exit(message: str, code: int) -> NoReturn:
    click.echo(message, err=True)
    sys.exit(code)
