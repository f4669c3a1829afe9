"""The options that say how datasets are read, shared by every command that takes one."""

import functools
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import click

from dpmbias import data
from dpmbias._command_line import OWN_FLAGS
from dpmbias._errors import InputError

_OPTIONS = (
    click.option(
        "--format",
        "dataset_format",
        type=click.Choice(list(data.FORMATS), case_sensitive=False),
        metavar="FORMAT",
        help=f"Overrule detection: {', '.join(data.FORMATS)}.",
    ),
    click.option("--strict", is_flag=True, help="Stop where a dataset would need a repair."),
    click.option(
        "--exif",
        type=click.Choice(data.EXIF_SETTINGS),
        help="Whether boxes follow the EXIF rotation.  [default: auto]",
    ),
    click.option(
        "--background",
        multiple=True,
        metavar="NAME",
        help="Classes that this dataset never labels are absent from it.",
    ),
    click.option(
        "--main-object-only",
        multiple=True,
        metavar="NAME",
        help="This dataset boxes only the main object of an image.",
    ),
    *(
        click.option(OWN_FLAGS[key], f"own_{key}", multiple=True, metavar=metavar, help=help)
        for key, metavar, help in (
            ("train", "NAME=FILE", "The images of this dataset to train on; also a pattern."),
            ("test", "NAME=FILE", "Those to test on."),
            ("label", "NAME=WORD", "The label of this dataset's boxes that have none."),
        )
    ),
)


@dataclass
class DatasetReader:
    """Loads a command's DATASET arguments with its options."""

    settings: dict[str, Any]
    background: tuple[str, ...] = ()
    main_object_only: tuple[str, ...] = ()
    read: Callable[..., data.Dataset] = data.load_dataset
    own: dict[str, dict[str, str]] = field(default_factory=dict)
    """By a dataset's name, the arguments of `load_dataset` that are for it alone."""
    _classes: list[str] = field(default_factory=list)
    _loaded: list[data.Dataset] = field(default_factory=list)

    def load(self, specs: Iterable[str], *, features: bool = False) -> list[data.Dataset]:
        """Each `[NAME=]PATH[@SPLIT]`. A .toml file stands for the datasets that it names.

        With `features`, a path may also be a file of precomputed features.
        """
        datasets = [dataset for spec in specs for dataset in self._load(spec, features)]
        names = [dataset.name for dataset in datasets]
        for name in (*self.background, *self.main_object_only, *self.own):
            if name not in names:
                raise InputError(f"no dataset is named {name!r}; there are {', '.join(names)}")
        for dataset in datasets:
            dataset.background |= dataset.name in self.background
            dataset.exhaustive &= dataset.name not in self.main_object_only
        self._loaded += datasets
        return datasets

    def _load(self, spec: str, features: bool) -> list[data.Dataset]:
        if features and data.is_feature_file(spec):
            return [self._with_own(dataset) for dataset in data.feature_datasets(spec)]
        name, path, split = data.parse_spec(spec)
        if not (path.lower().endswith(".toml") and os.path.isfile(path)):
            named = data.dataset_name(spec, self.settings.get("format")) if self.own else ""
            return [self.read(spec, **self.settings, **self.own.get(named, {}))]
        if name:
            raise InputError(f"{path}: names its own datasets, so it takes no NAME=")
        config = data.read_config(path)
        self._classes += [words for words in config.classes if words not in self._classes]
        for named, settings in config.datasets.items():
            settings.update(self.own.get(named, {}))
        return config.load(self.read, **self.settings, **({"split": split} if split else {}))

    def _with_own(self, rows: data.Dataset) -> data.Dataset:
        own = self.own.get(rows.name, {})
        if "label" in own:
            raise InputError(f"{rows.name}: a file of features has no boxes to label")
        return data.with_splits(rows, **own)

    def classes(self, given: Iterable[str]) -> list[str]:
        """The --class values, else the classes of the loaded .toml files.

        A value that is the name of a class in such a file stands for all of its words. One that is
        a loaded dataset's label is one word, though it may have commas.
        """
        in_file = {data.ClassSpec.parse(text).name.casefold(): text for text in self._classes}
        texts = [in_file.get(text.casefold(), text) for text in given] or self._classes
        return [str(data.ClassSpec((text,))) if self._is_label(text) else text for text in texts]

    def _is_label(self, text: str) -> bool:
        if "," not in text:
            return False
        labels = (label for dataset in self._loaded for label in dataset.classes)
        return data.normalize_label(text) in map(data.normalize_label, labels)


def dataset_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options, and hand them to the command as one argument, `reader`."""

    @functools.wraps(command)
    def with_reader(**arguments: Any) -> None:
        settings = {
            "format": arguments.pop("dataset_format"),
            "strict": arguments.pop("strict"),
            "exif": arguments.pop("exif"),
        }
        reader = DatasetReader(
            {key: value for key, value in settings.items() if value},
            arguments.pop("background"),
            arguments.pop("main_object_only"),
            own=_by_dataset({key: arguments.pop(f"own_{key}") for key in OWN_FLAGS}),
        )
        command(reader=reader, **arguments)

    return functools.reduce(lambda wrapped, add: add(wrapped), reversed(_OPTIONS), with_reader)


def _by_dataset(given: dict[str, tuple[str, ...]]) -> dict[str, dict[str, str]]:
    """From each argument's NAME=VALUE texts to each dataset's arguments."""
    own: dict[str, dict[str, str]] = {}
    for key, texts in given.items():
        for text in texts:
            name, _, value = text.partition("=")
            if not (name and value):
                raise InputError(f"{OWN_FLAGS[key]} takes a dataset's NAME=VALUE, not {text!r}")
            if own.setdefault(name, {}).setdefault(key, value) != value:
                raise InputError(f"{OWN_FLAGS[key]} is given twice for {name!r}")
    return own
