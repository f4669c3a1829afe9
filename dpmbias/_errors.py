"""The one error that means "your input, not our bug", and whose words it is in."""

from collections.abc import Iterator
from contextlib import contextmanager

_on_command_line = False  # Not a context variable, as worker threads give messages too.


class InputError(ValueError):
    """A file, array or setting can't be used. The message names it and says why."""


class ImageError(InputError):
    """One image can't be used. A pass over many images skips it."""


def worded(python: str, command_line: str) -> str:
    """A part of a message, in the words of the interface that is in use."""
    return command_line if _on_command_line else python


def on_command_line() -> bool:
    return _on_command_line


@contextmanager
def command_line_wording() -> Iterator[None]:
    global _on_command_line
    before, _on_command_line = _on_command_line, True
    try:
        yield
    finally:
        _on_command_line = before
