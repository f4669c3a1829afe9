"""Images that were not searched for a class, whose objects a trainer would take for background."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from dpmbias._errors import InputError, worded
from dpmbias._params import check_choice
from dpmbias.curation._label_map import LabelMap
from dpmbias.curation._merge_plan import Entry
from dpmbias.curation._merging.join_labels import shows_all
from dpmbias.data import Dataset, Sample, declared_classes, printable

COMPLETE = "complete"
LEAVE_OUT = "leave-out"
BACKGROUND = "background"

Unlabelled = str | Sequence[str] | Mapping[str, str]

# A class that a dataset declares but never uses is absent from it, if at the other datasets' rate
# it would be in fewer images than this. One time in twenty, chance then puts it in none.
_EXPECTED_IMAGES = 3
_NAMED = 5


class Gap(NamedTuple):
    """The `numbers` of the classes that an image may show without a box.

    `cause` says why for the first of them, and `classes` names those with that cause.
    """

    cause: str
    classes: tuple[str, ...]
    numbers: tuple[int, ...]

    def __str__(self) -> str:
        more = f" and {len(self.classes) - _NAMED} more" if self.classes[_NAMED:] else ""
        return f"{self.cause} {', '.join(map(repr, self.classes[:_NAMED]))}{more}"


def parse_unlabelled(given: Unlabelled, datasets: Sequence[Dataset]) -> dict[str, str]:
    """By dataset, what to do with its images that have a gap. `NAME=` overrules a bare choice."""
    if isinstance(given, Mapping):
        pairs = list(given.items())
    else:
        texts = [given] if isinstance(given, str) or not isinstance(given, Iterable) else given
        pairs = [str(text).rpartition("=")[::2] for text in texts]
    names, choices = [dataset.name for dataset in datasets], dict[str, str]()
    option = worded("unlabelled", "--unlabelled")
    for name, choice in pairs:
        check_choice(option, choice, (COMPLETE, LEAVE_OUT, BACKGROUND))
        if name and name not in names:
            raise InputError(
                f"{option}: no dataset is named {name!r}; there are {', '.join(names)}"
            )
        if choices.setdefault(name, choice) != choice:
            raise InputError(f"{option} is given twice for {name or 'all datasets'}")
    return {name: its for name in names if (its := choices.get(name, choices.get("")))}


class SearchedClasses:
    """Which of a merge's classes each image was searched for, as far as the inputs show."""

    def __init__(self, datasets: Sequence[Dataset], label_map: LabelMap) -> None:
        self._label_map = label_map
        self._is_exhaustive = {dataset.name: dataset.exhaustive for dataset in datasets}
        self._used = [number for number in label_map.wanted if label_map.holders(number)]
        sizes = {dataset.name: len(dataset) for dataset in datasets}
        self._never: dict[str, set[int]] = {}
        for dataset in datasets:
            declared = set(label_map.named(declared_classes(dataset)))
            self._never[dataset.name] = {
                number
                for number in self._used
                if not dataset.labels_class(label_map.classes[number])
                and not (number in declared and self._is_rare(number, dataset.name, sizes))
            }

    def _is_rare(self, number: int, dataset: str, sizes: Mapping[str, int]) -> bool:
        holders = self._label_map.holders(number)
        images = sum(self._label_map.images[name][number] for name in holders)
        return images / sum(sizes[name] for name in holders) * sizes[dataset] < _EXPECTED_IMAGES

    def labels(self, dataset: str, number: int) -> bool:
        """Whether a dataset boxes a class where it occurs."""
        return number not in self._never[dataset]

    def unsearched(self, sample: Sample) -> dict[int, str]:
        """Why, for each class that the image may show without a box."""
        causes = dict.fromkeys(sorted(self._never[sample.dataset]), "its dataset never labels")
        if not self._is_exhaustive[sample.dataset]:
            held = set(self._label_map.of(sample).tolist()).intersection(self._used)
            causes |= dict.fromkeys(sorted(held), "only the main object is boxed of")
        if not sample.is_fully_labelled:
            for number in self._used:
                if number not in causes and sample.may_hide(self._label_map.classes[number]):
                    causes[number] = "it is not known to be fully labelled for"
        return causes

    def gap(self, entry: Entry) -> Gap | None:
        """What neither a kept image, nor a dropped copy that shows all of it, was searched for."""
        causes = self.unsearched(entry.sample)
        for copy, affine in entry.copies:
            if causes and shows_all(copy.sample, affine, entry.sample):
                theirs = self.unsearched(copy.sample)
                causes = {number: cause for number, cause in causes.items() if number in theirs}
        if not causes:
            return None
        first = next(iter(causes.values()))
        specs = [self._label_map.classes[n] for n, cause in causes.items() if cause == first]
        return Gap(first, tuple(spec.name for spec in specs), tuple(causes))


def gap_error(gaps: Mapping[Entry, Gap], reasons: Mapping[str, str]) -> InputError:
    """For the datasets whose gaps can't be completed, each with the reason why not."""
    lines = []
    for dataset, reason in reasons.items():
        own = {entry: gap for entry, gap in gaps.items() if entry.sample.dataset == dataset}
        gap = Counter(own.values()).most_common(1)[0][0]
        example = printable(next(entry for entry in own if own[entry] == gap).sample.name)
        lines.append(f"  {dataset}: {len(own):,} images, such as {example}: {gap}. {reason}")
    name = next(iter(reasons))
    leave_out, background = (
        worded(f"unlabelled={{{name!r}: {choice!r}}}", f"--unlabelled {name}={choice}")
        for choice in (LEAVE_OUT, BACKGROUND)
    )
    return InputError(
        "a model would learn that objects with no box are background, and these may hold some:\n"
        + "\n".join(lines)
        + f"\nGive {leave_out} to leave those images out, or {background} if they hold no such "
        f"object. {worded('unlabelled=CHOICE', '--unlabelled CHOICE')} decides for all datasets. "
        f"Or merge fewer classes, with {worded('classes=', '--class')}, or give your own model's "
        f"{worded('predictions=', '--predictions')}"
    )
