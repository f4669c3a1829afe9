"""Folder keys: folders' paths without the words for what they hold.

`images/train` and `labels/train` have one key, and so are `JPEGImages` and `Annotations`.
"""

import re
from collections.abc import Iterable
from functools import lru_cache

from dpmbias.data import _filenames

FolderKey = tuple[str, ...]

_SAYS_NOTHING = frozenset({"data", "dataset", "datasets", "obj"})
_ABSOLUTE = re.compile(r"[/~]|\w+:")


def without_roles(folders: str) -> FolderKey:
    return tuple(
        _filenames.comparable(part)
        for part in folders.split("/")[-32:]
        if part.strip(".")
        and not _filenames.is_image_folder(part)
        and not _filenames.is_annotation_folder(part)
    )


def split_of(folder_key: FolderKey) -> str | None:
    splits = map(_filenames.folder_split, folder_key)
    return next((_filenames.split_kind(split) for split in splits if split), None)


@lru_cache(maxsize=4096)
def telling_names(folder_key: FolderKey) -> FolderKey:
    """The names that tell one folder key from another, with one spelling for each split."""
    return tuple(split_of((part,)) or part for part in folder_key if part not in _SAYS_NOTHING)


class StatedFolders:
    """Judges whether an image can be the one that an annotation puts in a certain folder.

    `folder_keys` are those of the dataset's files. `stated` has each annotation's own key, and the
    folders that it gives for its image.
    """

    def __init__(
        self, folder_keys: Iterable[FolderKey], stated: Iterable[tuple[FolderKey, str]]
    ) -> None:
        self._names = {name for folder_key in folder_keys for name in telling_names(folder_key)}
        # Stated folders that exist here, and those that the annotations put above them.
        self._in_use: set[str] = set()
        for home, folders in stated:
            names = telling_names(without_roles(folders))
            new = self._names.intersection(names[-2:]).difference(telling_names(home))
            if any(not split_of((name,)) for name in new):
                self._in_use.update(names[: max(map(names.index, new)) + 1])

    def differences(
        self, folders: str, folder_key: FolderKey, home: FolderKey
    ) -> tuple[list[str], list[str]]:
        """The stated names that `folder_key` lacks, and its own that the annotation omits."""
        stated, actual = telling_names(without_roles(folders)), telling_names(folder_key)
        known = {*stated, *telling_names(home)}
        extra = [name for name in actual if name not in known]
        shared = [at for at, name in enumerate(stated) if name in actual]
        if shared and not extra:  # What comes before is where the dataset once was.
            stated = stated[shared[0] :]
        return [name for name in stated if name not in actual], extra

    def rule_out(
        self, folders: str, folder_key: FolderKey, home: FolderKey, *, may_be_stale: bool
    ) -> bool:
        """A path from another machine may name a folder that was renamed, unless others fit."""
        missing, extra = self.differences(folders, folder_key, home)
        if not missing:
            return False
        # A sibling of the folders in use is missing, and was not merged into its parent.
        nearest = missing[-1]
        is_astray = self._in_use and set(missing) - self._in_use == {nearest} and not may_be_stale
        if (nearest in self._names or is_astray) and nearest not in telling_names(home):
            return True
        if all(split_of((name,)) for name in extra):  # Split since, or only moved.
            return bool(extra and split_of((nearest,)))
        return bool(self._in_use) or not (may_be_stale or _ABSOLUTE.match(folders))
