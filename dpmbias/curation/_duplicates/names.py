"""What the names of files suggest: versions of one source file, and frames of one clip.

A name alone proves nothing, so these are only proposals for the pixels to confirm.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dpmbias.data import Sample

_ROBOFLOW = re.compile(r"(.+?)(?:_(?:jpe?g|png|bmp|webp|tiff?))*\.rf\.", re.IGNORECASE)
_EXTENSION = re.compile(r"\.(?:jpe?g|png|bmp|webp|tiff?|gif|ppm|pgm)$", re.IGNORECASE)
_LAST_NUMBER = re.compile(r"(.*?)(?<![0-9])([0-9]{1,18})([^0-9]*)$")
_SPLIT_FOLDER = re.compile(r"(?:train|val|test|dev|eval|holdout)", re.IGNORECASE)
_MOST_VERSIONS = 64  # files of one source; a name that more share, such as "image", says nothing
_USUAL_STEP = 0.1  # quantile of the steps between a sequence's numbers


class Frame(NamedTuple):
    """A numbered file. Those of a `sequence` have one dataset, folder and name but for `number`."""

    sequence: tuple[str, ...]
    number: int


def _parts(sample: Sample) -> tuple[list[str], str, bool]:
    """An image's folders, the stem of its source file, and whether Roboflow renamed that."""
    *folders, name = sample.name.replace("\\", "/").split("/")
    if exported := _ROBOFLOW.match(name):
        return folders, exported[1], True
    return folders, _EXTENSION.sub("", name), False


def sharing_a_source(samples: Sequence[Sample]) -> list[list[int]]:
    """The files that Roboflow's names derive from one source file, with that file if it is here."""
    by_stem = defaultdict(list)
    exported = set()
    for position, sample in enumerate(samples):
        _, stem, is_exported = _parts(sample)
        by_stem[stem].append(position)
        if is_exported:
            exported.add(stem)
    return [
        its for stem, its in by_stem.items() if stem in exported and 1 < len(its) <= _MOST_VERSIONS
    ]


def frame_of(sample: Sample) -> Frame | None:
    """Where the last number in its name puts an image. The folder of a split doesn't count."""
    folders, stem, _ = _parts(sample)
    numbered = _LAST_NUMBER.match(stem)
    if numbered is None:
        return None
    folder = "/".join(name for name in folders if not _SPLIT_FOLDER.match(name))
    return Frame((sample.dataset, folder, numbered[1], numbered[3]), int(numbered[2]))


def sequences(
    samples: Sequence[Sample], positions: Iterable[int]
) -> Iterator[tuple[list[int], list[tuple[list[int], list[int]]]]]:
    """Each sequence's images, and the files of each two numbers that directly follow each other.

    Numbers do so if they are less than twice the sequence's usual step apart.
    """
    found: dict[tuple[str, ...], dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for position in positions:
        if frame := frame_of(samples[position]):
            found[frame.sequence][frame.number].append(position)
    for files in found.values():
        if len(files) > 1:
            numbers = sorted(files)
            step = int(np.quantile(np.diff(numbers), _USUAL_STEP, method="lower"))
            steps = [(files[a], files[b]) for a, b in pairwise(numbers) if b - a < 2 * step]
            yield [position for number in numbers for position in files[number]], steps
