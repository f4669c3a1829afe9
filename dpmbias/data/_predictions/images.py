"""The ways to match a file's images to a dataset's: by path, name or id, and in which split."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from dpmbias.data._dataset import Dataset
from dpmbias.data._predictions.evidence import Option, Rank
from dpmbias.data._predictions.results import Results
from dpmbias.data._sample import Sample
from dpmbias.data._selection import NameIndex

Candidates = dict[int, list[int]]  # by a file's image, the positions of the samples that it may be

_MOST_OTHER_PARTS = 8  # folders outside the chosen images that are tried as a rival
_LAST_NUMBER = re.compile(r"0*(\d+)\D*$")


@dataclass(eq=False, kw_only=True)
class Matching(Option):
    """The sample that each of a file's images is.

    `doubt` names an image that may be either of two samples of one split.
    """

    samples: dict[int, Sample]
    doubt: str | None = None


class Images:
    """A dataset's images: first the chosen ones, then those that a `select` left out."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self.chosen = set(dataset)
        rest = [sample for sample in dataset.all_samples if sample not in self.chosen]
        self.samples = [*dataset, *rest]

    @cached_property
    def _names(self) -> NameIndex:
        return NameIndex([sample.name for sample in self.samples])

    def named(self, names: Sequence[str]) -> Candidates:
        """By file name or stem. A whole file name tells a.jpg from a.png."""
        found = {}
        for image, name in enumerate(names):
            positions = self._names.find(name, flags=False)
            if len(positions) > 1:
                whole = name.replace("\\", "/").rpartition("/")[2]
                exact = [at for at in positions if _file_name(self.samples[at]) == whole]
                positions = exact or positions
            if positions:
                found[image] = positions
        return found

    def matchings(self, results: Results) -> list[Matching]:
        """Every matching that fits some of the file's images, the likeliest first."""
        found = [
            matching
            for option, candidates in self._candidates(results)
            for matching in self._by_split(option, candidates)
        ]
        sizes = [len(m.samples) for m in found if m.rank < Rank.FAR_FETCHED and self.touches(m)]
        for matching in found:
            if len(matching.samples) < max(sizes, default=0) or not self.touches(matching):
                matching.rank = Rank.FAR_FETCHED
        return sorted(found, key=lambda matching: (matching.rank, -len(matching.samples)))

    def touches(self, matching: Matching) -> bool:
        """Whether it has any of the chosen images."""
        return not self.chosen.isdisjoint(matching.samples.values())

    def _candidates(self, results: Results) -> Iterator[tuple[Option, Candidates]]:
        names = results.images
        if results.naming == "paths":
            paths = [
                os.path.realpath(sample.path) if sample.path else None for sample in self.samples
            ]
            if found := _equal([os.path.realpath(n.replace("\0", "")) for n in names], paths):
                yield Option(description="by path", words=("paths",), rank=Rank.CONVENTION), found
                return
        are_ids = results.naming == "ids"
        rank = Rank.LIKELY if are_ids else Rank.CONVENTION
        by_id = _equal(names, [sample.id for sample in self.samples])
        option = Option(description="by COCO id", words=("ids",), rank=rank)
        yield option if are_ids else replace(option, rank=Rank.FAR_FETCHED), by_id
        by_name = self.named(names)
        are_numbers = are_ids and all(map(str.isdecimal, names))
        stems = [os.path.splitext(_file_name(sample))[0] for sample in self.samples]
        if are_ids:  # As a number, the stem 000012 is 12.
            by_name |= _equal(names, [stem.lstrip("0") or "0" for stem in stems])
        yield Option(description="by file name", words=("names",), rank=rank), by_name
        if are_numbers and not by_id:
            yield from self._counted(names, stems)

    def _counted(self, names: list[str], stems: list[str]) -> Iterator[tuple[Option, Candidates]]:
        """The ids that a converter to COCO may have given to a dataset that has none."""
        numbers = [found[1] if (found := _LAST_NUMBER.search(stem)) else None for stem in stems]
        marks = {"by the number in its file name": numbers}
        order = sorted(range(len(stems)), key=lambda at: self.samples[at].name)
        for start in (0, 1):
            counts: dict[str, int] = defaultdict(int)
            overall: list[str | None] = [None] * len(order)
            in_part = overall.copy()
            for count, at in enumerate(order):
                overall[at] = str(start + count)
                in_part[at] = str(start + counts[self._part(at)])
                counts[self._part(at)] += 1
            marks[f"by position in the order of names, from {start}"] = overall
            marks[f"by position in its split, from {start}"] = in_part
        for description, its_marks in marks.items():
            if len(equal := _equal(names, its_marks)) == len(names):
                yield Option(description=description, words=(), rank=Rank.FAR_FETCHED), equal

    def _part(self, position: int) -> str:
        """A chosen sample's split. The others' splits are not known, so their folder serves."""
        sample = self.samples[position]
        if position < len(self.dataset):
            return sample.splits[-1] if sample.splits else ""
        return os.path.dirname(sample.name) + "/"

    def _by_split(self, option: Option, candidates: Candidates) -> Iterator[Matching]:
        """One matching, or one for each split if several splits use the same names or ids."""
        if not any(its[1:] for its in candidates.values()):
            if candidates:
                yield self._matching(option, candidates)
            return
        parts: dict[str, Candidates] = defaultdict(lambda: defaultdict(list))
        for image, positions in candidates.items():
            for position in positions:
                parts[self._part(position)][image].append(position)
        # If no split has them all, the file covers several, and only shared names are open.
        spans_splits = all(len(part) < len(candidates) for part in parts.values())
        settled = {image: its for image, its in candidates.items() if spans_splits and not its[1:]}
        others = sorted(
            (name for name in parts if name.endswith("/")), key=lambda n: -len(parts[n])
        )
        splits = [name for name in parts if not name.endswith("/")]
        for name in (*splits, *others[:_MOST_OTHER_PARTS]):
            words = (*option.words, name) if name and name in splits else option.words
            place = f", in {name}" if name.strip("/") else ""
            part = replace(option, description=option.description + place, words=words)
            matching = self._matching(part, settled | parts[name])
            if name in others:
                matching.rank, matching.doubt = Rank.FAR_FETCHED, None
            yield matching

    def _matching(self, option: Option, candidates: Candidates) -> Matching:
        samples = {image: self.samples[its[0]] for image, its in candidates.items()}
        twins = next((its[:2] for its in candidates.values() if its[1:]), [])
        doubt = " or ".join(self.samples[position].name for position in twins)
        return Matching(**vars(option), samples=samples, doubt=doubt or None)


def _equal(names: Sequence[str], marks: Sequence[str | None]) -> Candidates:
    """The samples whose mark is each name."""
    index = defaultdict(list)
    for position, mark in enumerate(marks):
        index[mark].append(position)
    return {image: index[name] for image, name in enumerate(names) if name in index}


def _file_name(sample: Sample) -> str:
    return sample.name.rpartition("/")[2]
