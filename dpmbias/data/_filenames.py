"""Listing folders, what the names of files and folders say, and safe new names."""

import os
import re
import unicodedata
from collections import defaultdict, deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".bmp", ".gif", ".tif", ".tiff"}
    | {".webp", ".avif", ".jp2", ".ppm", ".pgm", ".pbm", ".pnm", ".heic", ".heif"}
)
_STRAY_NAMES = frozenset({"__macosx", "thumbs.db", "desktop.ini", "@eadir", "__pycache__"})
_SPLIT_KINDS = {
    "trainval": "trainval",
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}
_HELD_OUT = ("dev", "eval", "evaluation", "validate", "holdout")
_IMAGE_ROLE = r"(jpeg|jpg|png)?(images?|imgs?)|photos|pictures|frames|pos"
_ANNOTATION_ROLE = (
    r"annotations?|annots?|anns?|annos?|labels?|xmls?|jsons?|csvs?|txts?|gt|bbox(es)?|boxes"
)
_FILLER = r"data|dataset|sets?|split|obj|seg|\d+"


@dataclass
class Listing:
    """Paths below a folder: the files, and what was passed over."""

    files: list[str] = field(default_factory=list)
    stray: list[str] = field(default_factory=list)
    broken: list[str] = field(default_factory=list)
    repeated: list[str] = field(default_factory=list)


def suffix_of(path: str) -> str:
    """The extension, with its dot, in lower case."""
    _, dot, ending = path.rpartition(".")
    return "" if not dot or os.sep in ending else "." + ending.lower()


def is_image(path: str) -> bool:
    return path[path.rfind(".") :].lower() in IMAGE_SUFFIXES


def walk(root: str) -> Listing:
    """List `root` in sorted order. Each folder is entered once, by its real name if it has one."""
    listing = Listing()
    real_root = os.path.join(os.path.realpath(root), "")
    seen: set[str] = set()
    pending = deque([root])
    while pending:
        folder = pending.popleft()
        real = os.path.join(os.path.realpath(folder), "")
        if real in seen or (real != real_root and real_root.startswith(real)):
            listing.repeated.append(folder)
        else:
            seen.add(real)
            _list_folder(folder, listing, pending)
    listing.files.sort()
    return listing


def _list_folder(folder: str, listing: Listing, pending: deque[str]) -> None:
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        listing.broken.append(folder)
        return
    for entry in entries:
        try:
            if entry.name.startswith((".", "~$")) or entry.name.lower() in _STRAY_NAMES:
                listing.stray.append(entry.path)
            elif entry.is_file():
                listing.files.append(entry.path)
            elif not entry.is_dir():
                listing.broken.append(entry.path)
            elif entry.is_symlink():
                pending.append(entry.path)
            else:
                pending.appendleft(entry.path)
        except OSError:
            listing.broken.append(entry.path)


def _only_words(*patterns: str) -> re.Pattern[str]:
    return re.compile(rf"(({'|'.join(patterns)}) )+")


_IMAGE_FOLDER = _only_words(_IMAGE_ROLE)
_ANNOTATION_FOLDER = _only_words(_ANNOTATION_ROLE)
_SPLIT_FOLDER = _only_words(_IMAGE_ROLE, _ANNOTATION_ROLE, _FILLER, *_SPLIT_KINDS)
_GENERIC_NAME = _only_words(
    _IMAGE_ROLE, _ANNOTATION_ROLE, _FILLER, *_SPLIT_KINDS, "instances|coco|default|config|all"
)


def _words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name[:255]).lower()
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"train[ _-]?val\b", "trainval", spaced))


def _is(pattern: re.Pattern[str], name: str) -> bool:
    return bool(pattern.fullmatch("".join(word + " " for word in _words(name))))


@lru_cache(maxsize=4096)
def split_word(name: str) -> str | None:
    """The split that a file's name mentions: "val" for instances_val2017.json."""
    found = {word for word in _words(name) if word in _SPLIT_KINDS}
    return found.pop() if len(found) == 1 else None


@lru_cache(maxsize=4096)
def folder_split(name: str) -> str | None:
    """The split that a folder is: train2017 and training_images are one, train_station is not."""
    return split_word(name) if _is(_SPLIT_FOLDER, name) else None


def sibling_splits(names: Collection[str]) -> dict[str, str]:
    """Those of one folder's subfolders that are splits, with the split that each is."""
    found = {name: split for name in names if (split := folder_split(name))}
    alike: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
    for name in names:
        if split := split_word(name):
            alike[tuple(word for word in _words(name) if word != split)][name] = split
    for group in alike.values():
        if len(set(group.values())) > 1:  # cars_train beside cars_test
            found |= group
    kinds = set(map(split_kind, found.values()))
    for name in sorted(names):
        if "train" in kinds and name.lower() in _HELD_OUT:
            found[name] = name.lower() if "val" in kinds else "val"
            kinds.add("val")
    # Beside car/ and dog/, and no other split, train/ holds trains.
    return {} if len(names) > 1 and [name.lower() for name in found] == ["train"] else found


def split_kind(split: str) -> str:
    """One spelling for each split: "val" for "valid" and "validation"."""
    return _SPLIT_KINDS.get(split, split)


@lru_cache(maxsize=4096)
def is_image_folder(name: str) -> bool:
    """Whether the name says only that images are kept here."""
    return name.lower() == "image_2" or _is(_IMAGE_FOLDER, name)


@lru_cache(maxsize=4096)
def is_annotation_folder(name: str) -> bool:
    """Whether the name says only that annotations are kept here."""
    return name.lower() == "label_2" or _is(_ANNOTATION_FOLDER, name)


def is_generic(name: str) -> bool:
    """Whether the name, like instances_val2017 or data, does not tell one dataset from another."""
    return _is(_GENERIC_NAME, name)


def without_image_suffix(name: str) -> str:
    return name.rpartition(".")[0] if is_image(name) else name


def comparable(name: str) -> str:
    """A file's name as Windows and macOS compare it."""
    return unicodedata.normalize("NFC", name).casefold()


def image_stem(name: str) -> str:
    """What an annotation and its image have in common: the name, less case and extension."""
    return comparable(without_image_suffix(name.strip()))


def safe_file_name(text: str, taken: dict[str, int]) -> str:
    """Users' text as an `unused_name` that any file system takes."""
    plain = re.sub(r"[^\w.()+ -]", "_", text).encode()[-200:].decode(errors="ignore")
    return unused_name(plain.strip(". ") or "_", taken)


def unused_name(stem: str, taken: dict[str, int], suffix: str = "") -> str:
    """`stem`, or stem_2, stem_3 and so on, and `suffix`. `taken` counts the uses of each name."""
    name = wanted = stem + suffix
    while comparable(name) in taken:
        taken[comparable(wanted)] += 1
        name = f"{stem}_{taken[comparable(wanted)]}{suffix}"
    taken[comparable(name)] = 1
    return name


def folder_splits(names: Sequence[str]) -> list[str | None]:
    """The split that each path's folders put it in."""
    return [found[1] if found else None for found in split_folders(names)]


def split_folders(names: Sequence[str]) -> list[tuple[int, str] | None]:
    """For each path, the depth of the folder that is its split, and that split."""
    folders = [name.rpartition("/")[0] for name in names]
    children: dict[Sequence[str], set[str]] = defaultdict(set)
    paths = {folder: tuple(folder.split("/")) for folder in set(folders)}
    for parts in paths.values():
        for depth, part in enumerate(parts):
            children[parts[:depth]].add(part)
    splits = {parent: sibling_splits(siblings - {""}) for parent, siblings in children.items()}

    def split_of(parts: tuple[str, ...]) -> tuple[int, str] | None:
        levels = ((depth, splits[parts[:depth]].get(part)) for depth, part in enumerate(parts))
        return next(((depth, split) for depth, split in levels if split), None)

    by_folder = {folder: split_of(parts) for folder, parts in paths.items()}
    return [by_folder[folder] for folder in folders]
