"""Progress bars on stderr: off in the library until asked for, on in the command line."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

LONG_SECONDS = 20  # A pass that takes longer is announced.
_SECONDS_BETWEEN_LINES = 10.0
_log = logging.getLogger(__name__)
_enabled = False


def show_progress(enabled: bool = True) -> None:
    """Show progress bars on stderr during long jobs, or stop showing them.

    Parameters
    ----------
    enabled : bool, default True
        Whether to show them.
    """
    global _enabled
    _enabled = enabled


def progress(items: Iterable[T], description: str | None, total: int | None) -> Iterator[T]:
    """Yield `items` under a bar; where stderr is a file or a pipe, log a line now and then."""
    if not _enabled or description is None or total == 1:
        yield from items
    elif sys.stderr.isatty() or "ipykernel" in sys.modules:
        from tqdm.auto import tqdm

        yield from tqdm(items, desc=description, total=total, leave=False, delay=0.3)
    else:
        due = time.monotonic() + _SECONDS_BETWEEN_LINES
        for done, item in enumerate(items):
            if time.monotonic() > due:
                _log.info("%s: %d of %s", description, done, total or "?")
                due = time.monotonic() + _SECONDS_BETWEEN_LINES
            yield item


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
