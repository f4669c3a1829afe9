"""The `merge` command that applies a review."""

import os
import re
import shlex
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple


class MergeCommand(NamedTuple):
    """`arguments` are the datasets and the options, but for --fixes, --to and the new folder."""

    arguments: Sequence[str]
    fixes: str
    to: str = "yolo"
    folder: str = "merged"

    def text(self, to: str | None = None) -> str:
        """The command, with a folder like `folder` that is not there yet."""
        options = ["--fixes", self.fixes, "--to", to or self.to, "-o", _unused(self.folder)]
        return shlex.join(["dpmbias", "merge", *self.arguments, *options])


def _unused(folder: str) -> str:
    if not os.path.lexists(folder):
        return folder
    stem = re.sub(r"-\d{1,2}$", "", folder)
    return next(name for n in count(2) if not os.path.lexists(name := f"{stem}-{n}"))
