"""Where each image is: its dataset and its split."""

from collections.abc import Sequence
from typing import NamedTuple

from dpmbias.data import Dataset, Sample, split_kind

_HELD_OUT = {"test": "test", "holdout": "test"} | dict.fromkeys(
    ("val", "dev", "eval", "evaluation", "validate"), "val"
)


class Place(NamedTuple):
    """An image in a dataset. It has two `splits` if it is listed for training and held out too."""

    dataset: str
    splits: tuple[str, ...]
    sample: Sample


def role(split: str) -> str:
    """What a split is for: "train", "val" or "test"."""
    return _HELD_OUT.get(split_kind(split.lower()), "train")


def find_places(datasets: Sequence[Dataset]) -> list[Place]:
    """Every image of every dataset, in order."""
    places = []
    for dataset in datasets:
        splits = _splits_of(dataset)
        places += [Place(dataset.name, splits.get(sample, ()), sample) for sample in dataset]
    return places


def _splits_of(dataset: Dataset) -> dict[Sample, tuple[str, ...]]:
    """A split that is made of others, such as "trainval", gives way to them; "train" never does."""
    members = {name: set(dataset.select(name)) for name in dataset.splits}
    sides: dict[Sample, dict[bool, str]] = {}
    for name in sorted(members, key=lambda name: (role(name) != "test", len(members[name]))):
        own = members[name]
        if role(name) == "train" and split_kind(name.lower()) != "train":
            own = own.difference(*(o for n, o in members.items() if o < own or role(n) == "val"))
        for sample in own:
            sides.setdefault(sample, {}).setdefault(role(name) != "train", name)
    return {sample: tuple(n for _, n in sorted(names.items())) for sample, names in sides.items()}
