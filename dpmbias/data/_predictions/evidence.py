"""The one rule by which a dataset's labels choose among the ways to read a file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple, TypeVar

import numpy as np

_CLEAR_Z = 3.0  # standard deviations of a paired sign-flip test
# With too few images for that test, an option wins if it fits most labels and its rival few.
_GOOD_FIT = 0.5  # share of what a perfect model would reach
_POOR_RIVAL = 0.5  # share of the winner's fit
_LEAD = 0.9  # in exact boxes: the least lead over a rival that is no likelier
_LEAD_OVER_LIKELIER = 2.5  # the same, over a likelier one


class Rank(IntEnum):
    """How likely an option is before the labels are looked at."""

    GIVEN = 0  # The user asked for it.
    CONVENTION = 1  # It is what the format means.
    LIKELY = 2
    POSSIBLE = 3
    FAR_FETCHED = 4  # It is taken only if the labels support it.


class Support(NamedTuple):
    """How well an option fits, on cases (images or boxes) that all of its rivals share.

    `fit` is in exact boxes, and `most` is what a perfect model would reach. Two options read a
    case alike if they have the same `meaning` for it.
    """

    fit: np.ndarray
    most: np.ndarray
    meaning: np.ndarray
    is_beyond_chance: bool


@dataclass(eq=False, kw_only=True)
class Option:
    """One answer to a question that a file leaves open. Its `words` ask for it after an @."""

    description: str
    words: tuple[str, ...]
    rank: Rank


_Option = TypeVar("_Option", bound=Option)


def is_significant(differences: np.ndarray) -> bool:
    """Whether paired differences are positive by more than chance explains."""
    return bool(differences.sum() > _CLEAR_Z * np.linalg.norm(differences))


def contenders(supports: dict[_Option, Support]) -> list[_Option]:
    """The likeliest of the options that no other clearly beats. Several mean that none is clear."""

    def beats(option: _Option, rival: _Option) -> bool:
        lead = _LEAD_OVER_LIKELIER if rival.rank < option.rank else _LEAD
        return _is_clearly_better(supports[option], supports[rival], lead)

    standing = [
        option
        for option, support in supports.items()
        if (option.rank < Rank.FAR_FETCHED or support.is_beyond_chance)
        and not any(beats(rival, option) for rival in supports if rival is not option)
    ]
    best = min((option.rank for option in standing), default=None)
    return [option for option in standing if option.rank == best]


def _is_clearly_better(support: Support, rival: Support, least_lead: float) -> bool:
    if not support.is_beyond_chance:
        return False
    differs = support.meaning != rival.meaning
    fit, rival_fit = support.fit[differs], rival.fit[differs]
    if is_significant(fit - rival_fit):
        return True
    return bool(
        fit.sum() >= _GOOD_FIT * support.most[differs].sum()
        and rival_fit.sum() <= _POOR_RIVAL * fit.sum()
        and fit.sum() - rival_fit.sum() >= least_lead
    )


def asked_for(options: Sequence[_Option], words: Sequence[str]) -> list[_Option]:
    """The options that have every word which bears on them; none if no word does."""
    bearing = {word for option in options for word in option.words if word in words}
    return [option for option in options if bearing and bearing.issubset(option.words)]


def promoted(options: Sequence[_Option], asked: Sequence[_Option]) -> list[_Option]:
    """If the user `asked` for some of the options, only the likeliest of those stay likely."""
    if not asked:
        return list(options)
    best = min(option.rank for option in asked)
    given = [option for option in asked if option.rank == best]
    return [replace(it, rank=Rank.GIVEN if it in given else Rank.FAR_FETCHED) for it in options]


def ways_to_settle(path: str, options: Sequence[Option], given: Sequence[str]) -> str:
    """What to type for each option, with the words that tell it from the others."""
    shared = set.intersection(*(set(option.words) for option in options))
    ways = {}
    for option in options:
        own = [word for word in option.words if word not in shared] or option.words
        ways[f"{path}@{','.join(dict.fromkeys([*given, *own]))}"] = option.description
    return " or ".join(f"{way} ({description})" for way, description in ways.items())
