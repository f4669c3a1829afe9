"""Images labelled by their folders, `[<split>/]<class>/<image>`, and images with no labels."""

import os
from collections import defaultdict
from collections.abc import Iterator

from dpmbias._errors import InputError
from dpmbias.data._filenames import is_image_folder, split_folders
from dpmbias.data._formats.record import Record, Source
from dpmbias.data._parsers import label_or_none


def read(source: Source, files: list[str]) -> Iterator[Record]:
    for image, label in zip(source.images, class_of_each(source), strict=True):
        if label:
            yield Record(image, image=image, image_label=label)


def read_unlabelled(source: Source, files: list[str]) -> Iterator[Record]:
    kind = "images with no annotations" + (" that were read" if source.unread else "")
    for image in source.images:
        source.notes.notice(kind, image)
        yield Record(image, image=image)


def class_of_each(source: Source) -> list[str | None]:
    """Each image's class, or None. A folder of mostly loose images has no classes."""
    labels = [label_or_none(path[0]) if path else None for path in _class_folders(source)]
    loose = sum(os.path.dirname(image) == source.root for image in source.images)
    return [None] * len(labels) if 2 * loose > len(labels) else labels


def _class_folders(source: Source) -> list[list[str]]:
    """Each image's folders, less its split and the folders that wrap everything."""
    names = [source.relative(image) for image in source.images]
    paths = []
    for name, split in zip(names, split_folders(names), strict=True):
        folders = name.split("/")[:-1]
        if split:
            at = split[0]
            # Unpacking train.zip into train/ makes train/train/<class>.
            doubled = len(folders) > at + 2 and folders[at] == folders[at + 1]
            del folders[at : at + 1 + doubled]
        paths.append([part for part in folders if not is_image_folder(part) or part == "pos"])
    while len({path[0] for path in paths if path}) == 1 and all(len(path) != 1 for path in paths):
        paths = [path[1:] for path in paths]
    return paths


def refuse_several_datasets(source: Source, location: str) -> None:
    """In `<domain>/<class>/<image>`, the top folders would pass for classes."""
    images = dict(zip(source.images, _class_folders(source), strict=True))
    paths = [path for path in images.values() if path]
    parents = defaultdict(set)
    for path in paths:
        parents[path[1] if len(path) > 1 else ""].add(path[0])
    if "" not in parents and any(len(tops) > 1 for tops in parents.values()):
        tops = sorted({path[0] for path in paths})
        image = next(image for image, path in images.items() if path[:1] == tops[:1])
        parts = source.relative(image).split("/")
        example = os.path.join(location, *parts[: parts.index(tops[0]) + 1])
        raise InputError(
            f"{location}: looks like several datasets with the same classes "
            f"({', '.join(tops[:8])}). Give each, as in {example}; "
            "or, if these are the classes, give the format 'folders'"
        )
