"""A dataset's splits, from its folders, its annotation files and its lists."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence

from dpmbias._errors import InputError
from dpmbias.data._filenames import folder_split, folder_splits, split_kind, split_word, suffix_of
from dpmbias.data._formats.record import Source
from dpmbias.data._selection import NameIndex, list_entries

_ORDER = ("train", "val", "trainval", "test")


def find_splits(
    source: Source, names: Sequence[str], stated: Sequence[frozenset[str]]
) -> dict[str, list[int]]:
    """Positions by split. Lists overrule what annotations state, which overrules folders."""
    splits: dict[str, set[int]] = defaultdict(set)
    declared = {
        source.relative(path) for paths in source.declared_splits.values() for path in paths
    }
    for position, by_folder in enumerate(folder_splits(names)):
        if names[position] not in declared:
            for split in stated[position] or filter(None, [by_folder]):
                splits[split].add(position)
    listed = _listed_splits(source, names, splits)
    kinds = set(map(split_kind, listed))
    found = {name: members for name, members in splits.items() if split_kind(name) not in kinds}
    found |= listed
    _note_leaks(found, names, source)
    order = sorted(
        found, key=lambda name: ((*_ORDER, split_kind(name)).index(split_kind(name)), name)
    )
    return {name: sorted(found[name]) for name in order}


def _listed_splits(
    source: Source, names: Sequence[str], others: dict[str, set[int]]
) -> dict[str, set[int]]:
    listed: dict[str, set[int]] = defaultdict(set)
    indexes: dict[str, tuple[list[int], NameIndex]] = {}
    unannotated_test = "test" not in map(split_kind, others) and _has_test_folder(source)
    for split, scope, file in _list_files(source, names):
        if split_kind(split) == "test" and unannotated_test:
            continue  # KITTI numbers its unannotated test images as it does the training images.
        if scope not in indexes:
            inside = [position for position, name in enumerate(names) if name.startswith(scope)]
            indexes[scope] = inside, NameIndex([names[position] for position in inside])
        inside, index = indexes[scope]
        if members := _members(source, file, index):
            listed[split].update(inside[member] for member in members)
    positions = {name: position for position, name in enumerate(names)}
    for split, images in source.declared_splits.items():
        if declared := {positions[n] for n in map(source.relative, images) if n in positions}:
            listed[split] = declared
    return listed


def _has_test_folder(source: Source) -> bool:
    folders = {image.rpartition(os.sep)[0] for image in source.images}
    return any("testing" in source.relative(folder).lower().split("/") for folder in folders)


def _list_files(source: Source, names: Sequence[str]) -> Iterator[tuple[str, str, str]]:
    """Each split's name, the folder that its entries are in, and its file."""
    stems = {os.path.splitext(os.path.basename(name))[0] for name in names}
    for file in source.others:
        if suffix_of(file) != ".txt":
            continue
        *folders, name = source.relative(file).split("/")
        stem, lowered = name[:-4], [folder.lower() for folder in folders]
        if "imagesets" in lowered:
            at = lowered.index("imagesets")
            per_class = "_" in stem and split_word(stem.rpartition("_")[2])
            if lowered[at + 1 :] in ([], ["main"]) and not per_class and stem != "all":
                yield stem.lower(), "".join(folder + "/" for folder in folders[:at]), file
        elif len(folders) < 3 and stem not in stems and (split := folder_split(stem)):
            scope = "".join(folder + "/" for folder in folders)
            yield split, scope if any(name.startswith(scope) for name in names) else "", file


def _members(source: Source, file: str, index: NameIndex) -> set[int]:
    try:
        found = {entry: index.find(entry) for entry in list_entries(file)}
    except InputError as error:
        source.notes.repair("unreadable split lists, skipped", str(error))
        return set()
    members = {positions[0] for positions in found.values() if len(positions) == 1}
    for entry, positions in found.items():
        if len(positions) > 1:
            source.notes.repair("listed names that fit several images, skipped", f"{file}: {entry}")
        elif not positions and source.whole:
            source.notes.notice("listed images that are not in the dataset", f"{file}: {entry}")
    return members


def _note_leaks(splits: dict[str, set[int]], names: Sequence[str], source: Source) -> None:
    by_kind = {split_kind(name): members for name, members in splits.items()}
    training = by_kind.get("trainval") or by_kind.get("train", set())
    testing = by_kind.get("test") or by_kind.get("val", set())
    for position in sorted(training & testing):
        source.notes.notice("images in both the training and the evaluation split", names[position])
