"""The words that name a class, and which labels answer to them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from dpmbias._errors import InputError

_ANY_CLASS = frozenset({"dontcare", "dont care", "ignore", "ignored", "ignored regions"})
_PASCAL_LABEL = re.compile(r"PAS([a-z]+)(?:[A-Z][A-Za-z]*)?")
_QUALIFIER = re.compile(
    r"occluded|occlude|crop|cropped|truncated|whole|side|rear|front|frontal|back|left|right|top"
    r"|view|walking|standing|sitting|running|parked|flying|az\d+deg|\d+"
)
_KITTI_LOOKALIKES = {"van": {"car"}, "person sitting": {"pedestrian"}}


@lru_cache(maxsize=65536)
def normalize_label(label: str) -> str:
    """The form in which labels are compared: no case, one space between words, nothing unseen."""
    words = unicodedata.normalize("NFKC", label).casefold().replace("_", " ").split()
    return "".join(filter(str.isprintable, " ".join(words))).strip(" .")


def is_dont_care(label: str | None) -> bool:
    """Whether the label marks a region to be ignored for every class."""
    return label is not None and normalize_label(label) in _ANY_CLASS


@lru_cache(maxsize=65536)
def _without_qualifiers(label: str) -> str:
    words = normalize_label(re.sub(r"[,-]|(?<=[a-z])(?=[A-Z])", " ", label)).split()
    return " ".join(word for word in words if not _QUALIFIER.fullmatch(word))


@lru_cache(maxsize=65536)
def label_forms(label: str, dialect: str | None) -> tuple[str, ...]:
    """The normalized words that a label answers to."""
    if pascal := _PASCAL_LABEL.fullmatch(label):
        return normalize_label(label), pascal[1]
    if dialect == "labelme":
        return normalize_label(label), _without_qualifiers(label)
    return (normalize_label(label),)


@dataclass(frozen=True)
class ClassSpec:
    """One class, and the words that different datasets use for it. The first names it."""

    words: tuple[str, ...]

    @classmethod
    def parse(cls, text: "str | ClassSpec") -> "ClassSpec":
        r"""Read "car,car_side". A comma inside a word is written `\,`."""
        if isinstance(text, ClassSpec):
            return text
        if not isinstance(text, str):
            raise InputError(f"a class is named by words such as 'car,car_side', not {text!r}")
        words = [word.replace("\\,", ",").strip() for word in re.split(r"(?<!\\),", text)]
        if not any(words):
            raise InputError(f"the class {text!r} has no name")
        return cls(tuple(dict.fromkeys(filter(None, words))))

    @property
    def name(self) -> str:
        return self.words[0]

    def __str__(self) -> str:
        return ",".join(word.replace(",", "\\,") for word in self.words)

    @cached_property
    def _folded(self) -> frozenset[str]:
        """The words; and all of them as one, since a label may have commas of its own."""
        whole = [separator.join(self.words) for separator in (",", ", ")]
        return frozenset(map(normalize_label, (*self.words, *whole)))

    def matches(self, label: str | None, *, dialect: str | None = None) -> bool:
        """Whether `label` names this class. A box with no label takes any class.

        In the "labelme" dialect, labels are free text: "car occluded" is a car.
        """
        return label is None or not self._folded.isdisjoint(label_forms(label, dialect))

    def may_cover(self, label: str | None, *, dialect: str | None = None) -> bool:
        """Whether a box with another label may hold this class, and so is no negative."""
        if label is None or is_dont_care(label):
            return True
        if dialect == "kitti":
            return not self._folded.isdisjoint(_KITTI_LOOKALIKES.get(normalize_label(label), ()))
        if dialect == "labelme":
            text = " " + _without_qualifiers(label).removesuffix(" part")
            return any(text.endswith((f" {word}", f" {word}s")) for word in self._folded)
        return False


def find_class(specs: Sequence[ClassSpec], wanted: ClassSpec) -> int | None:
    """The position of the class that `wanted` names: by all its words as one name, else by any."""
    whole = [separator.join(wanted.words) for separator in (",", ", ")]
    names = [spec.name for spec in specs]
    for word in whole:
        if word in names:
            return names.index(word)
    for word in (*whole, *wanted.words):
        for position, spec in enumerate(specs):
            if spec.matches(word):
                return position
    return None


class CheckedClasses(NamedTuple):
    """The `labels` whose objects all have boxes in one image, `among` those of its dataset."""

    labels: frozenset[str]
    among: frozenset[str]

    def covers(self, spec: ClassSpec) -> bool:
        return _matching(spec, self.among) <= self.labels


@lru_cache(maxsize=4096)
def _matching(spec: ClassSpec, labels: frozenset[str]) -> frozenset[str]:
    return frozenset(filter(spec.matches, labels))


def parse_classes(
    classes: Any, *, exclusive: bool = False, by_case: bool = False
) -> list[ClassSpec]:
    """One class or a list of them, each given once.

    If `exclusive`, no word belongs to two. With `by_case`, words that differ in case are two.
    """
    single = isinstance(classes, str) or not isinstance(classes, Iterable)
    specs = [ClassSpec.parse(text) for text in ([classes] if single else classes)]
    if not specs:
        raise InputError("no class was given")
    uses: Counter[str] = Counter()
    for spec in specs:
        words = spec.words if exclusive else [spec.name]
        uses.update(set(words if by_case else map(normalize_label, words)))
    ((word, count),) = uses.most_common(1)
    if count > 1:
        raise InputError(f"{word!r} is given twice, for two classes; commas join a class's words")
    return specs
