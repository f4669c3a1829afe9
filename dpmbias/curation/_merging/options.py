"""What a merge is asked to do, and the command that asks for it."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

from dpmbias._command_line import dataset_arguments
from dpmbias._files import PathLike
from dpmbias.curation._merging.unlabelled import Unlabelled, parse_unlabelled
from dpmbias.data import ClassSpec, Dataset, Predictions


@dataclass(frozen=True, kw_only=True)
class MergeOptions:
    """The arguments of `merge`, which says what each means."""

    classes: list[ClassSpec]
    out: PathLike
    to: str
    prefer: list[str]
    unlabelled: Unlabelled
    complete: bool
    boxes_like: str | None
    predictions: Predictions = field(repr=False)
    features: str | None
    group: str | None
    split: str | Sequence[float] | None
    fixes: PathLike | None
    link: bool
    seed: int
    n_jobs: int | None

    def command(self, datasets: Sequence[Dataset]) -> str:
        """The same merge on the command line. Predictions in memory are written as PATH."""
        choices = parse_unlabelled(self.unlabelled, datasets)
        split = self.split if isinstance(self.split, str | None) else ":".join(map(str, self.split))
        options = [
            *(("--class", str(spec)) for spec in self.classes),
            *(("--prefer", name) for name in self.prefer),
            *(("--unlabelled", f"{name}={choice}") for name, choice in choices.items()),
            ("--boxes-like", self.boxes_like),
            *(("--predictions", each) for each in _named_paths(self.predictions)),
            ("--features", self.features),
            ("--group", self.group),
            ("--split", split),
            ("--fixes", self.fixes and os.fspath(self.fixes)),
            ("--seed", str(self.seed)),
            ("--to", self.to),
        ]
        flags = [flag for flag in ("complete", "link") if getattr(self, flag)]
        arguments = [
            *dataset_arguments(datasets),
            *chain(*(pair for pair in options if pair[1])),
            *(f"--{flag}" for flag in flags),
        ]
        return shlex.join(["dpmbias", "merge", *map(str, arguments), "-o", "DIR"])


def _named_paths(predictions: Mapping[str, object]) -> list[str]:
    return [
        f"{name}={given if isinstance(given, str | os.PathLike) else 'PATH'}"
        for name, given in predictions.items()
    ]
