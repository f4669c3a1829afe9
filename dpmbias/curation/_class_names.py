"""Labels that are probably names of one class."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from dpmbias.curation._label_map import LabelMap
from dpmbias.curation._shared_labels import SharedPicture
from dpmbias.data import NO_LABEL, ClassSpec, normalize_label

_SYNONYMS = """
aeroplane airplane plane aircraft, motorbike motorcycle, bicycle bike, sofa couch,
tvmonitor tv television, person pedestrian people human, car automobile auto, truck lorry,
cellphone mobilephone smartphone, trafficlight trafficsignal, trafficsign roadsign,
pottedplant houseplant, refrigerator fridge, donut doughnut, hairdrier hairdryer,
licenseplate licenceplate numberplate, helmet hardhat, cow cattle, drone uav,
rbc redbloodcell erythrocyte, wbc whitebloodcell leukocyte, platelet thrombocyte
"""
_MEANINGS = {word: group.split()[0] for group in _SYNONYMS.split(",") for word in group.split()}
# Plurals that name something else than their singulars do.
_ONLY_PLURAL = frozenset({"arms", "glasses", "goods", "greens", "scales", "shades", "shorts"})
_LEAST_COINCIDING = 3  # boxes on shared pictures, for two names to be one class
_LEAST_SHARE = 0.8  # of either name's boxes there
_LEAST_LETTERS_FOR_A_TYPO = 7


class SameClass(NamedTuple):
    """Two classes of a `LabelMap` that are probably one, and the evidence."""

    first: int
    second: int
    reason: str


def same_classes(label_map: LabelMap, pictures: Sequence[SharedPicture]) -> list[SameClass]:
    """A dataset that uses both of two words tells them apart, unless only spaces differ."""
    holders = [set(label_map.holders(number)) for number in range(len(label_map.classes))]
    found: dict[tuple[int, int], SameClass] = {}
    for one, other, reason in (*_by_boxes(label_map, pictures), *_by_words(label_map.classes)):
        first, second = sorted((one, other))
        names = [label_map.classes[number].name for number in (first, second)]
        apart = holders[first] & holders[second] and _letters(names[0]) != _letters(names[1])
        if second >= label_map.chosen and not apart and NO_LABEL not in names:
            found.setdefault((first, second), SameClass(first, second, reason))
    return [found[pair] for pair in sorted(found)]


def is_spelling_variant(one: str, other: str) -> bool:
    """Whether two names differ only in case, spacing or number, and so are surely one class."""
    short, long = sorted(map(_letters, (one, other)), key=len)
    return short == long or (long in (short + "s", short + "es") and long not in _ONLY_PLURAL)


def joined(label_map: LabelMap, same: Sequence[SameClass]) -> list[ClassSpec]:
    """The chosen classes, or all, each with the words of those that are probably the same."""
    groups = {number: [number] for number in range(len(label_map.classes))}
    for first, second, _ in same:
        both = sorted({*groups[first], *groups[second]})
        if sum(number < label_map.chosen for number in both) < 2:
            groups |= dict.fromkeys(both, both)
    classes = []
    for number in label_map.wanted:
        if (group := groups[number])[0] == number:
            # The name is the chosen one, else that of the first dataset to label the class.
            ordered = sorted(group, key=lambda n: (n >= label_map.chosen, _first(label_map, n)))
            classes.append(ClassSpec(sum((label_map.classes[n].words for n in ordered), ())))
    return classes


def _first(label_map: LabelMap, number: int) -> list[bool]:
    return [not counts[number] for counts in label_map.images.values()]


def _letters(word: str) -> str:
    return re.sub(r"[ _]|(?<=\w)-(?=\w)", "", normalize_label(word))


def _by_words(classes: Sequence[ClassSpec]) -> Iterator[SameClass]:
    sharing: dict[tuple[str, str], set[int]] = defaultdict(set)
    for number, spec in enumerate(classes):
        for letters in map(_letters, spec.words):
            singulars = {letters}
            if len(letters) > 3:
                singulars |= {letters.removesuffix("s"), re.sub(r"(?<=[sxh])es$", "", letters)}
            for singular in singulars:
                sharing["spelling", singular].add(number)
                if singular in _MEANINGS:
                    sharing["synonyms", _MEANINGS[singular]].add(number)
            if len(letters) >= _LEAST_LETTERS_FOR_A_TYPO and letters.isalpha():
                for at in range(2, len(letters) - 1):
                    sharing["spelling", letters[:at] + letters[at + 1 :]].add(number)
    for (reason, _), numbers in sorted(sharing.items()):
        for pair in combinations(sorted(numbers), 2):
            yield SameClass(*pair, reason)
    plain = {
        normalize_label(word): number for number, spec in enumerate(classes) for word in spec.words
    }
    for label, number in plain.items():  # "car_side" is a car, as it would be in LabelMe.
        for word in label.split():
            other = plain.get(word, number)
            if other != number and ClassSpec((word,)).matches(label, dialect="labelme"):
                yield SameClass(other, number, "spelling")


def _by_boxes(label_map: LabelMap, pictures: Sequence[SharedPicture]) -> Iterator[SameClass]:
    pairs: Counter[tuple[str, str, int, int]] = Counter()
    totals: Counter[tuple[str, str, int]] = Counter()
    for one, other in pictures:
        names, matched = (one.sample.dataset, other.sample.dataset), one.partners >= 0
        ours = label_map.of(one.sample)[: len(matched)][matched].tolist()
        theirs = label_map.of(other.sample)[one.partners[matched]].tolist()
        pairs.update((*names, *pair) for pair in zip(ours, theirs, strict=True))
        totals.update((names[0], names[1], number) for number in ours)
        totals.update((names[1], names[0], number) for number in theirs)
    for (name, other_name, first, second), count in pairs.items():
        most = max(totals[name, other_name, first], totals[other_name, name, second])
        if first != second and count >= max(_LEAST_COINCIDING, _LEAST_SHARE * most):
            yield SameClass(first, second, f"{count:,} boxes coincide")
