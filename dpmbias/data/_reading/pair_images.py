"""Finding the image that an annotation is about."""

import filecmp
import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import unquote

from dpmbias._errors import InputError
from dpmbias.data import _filenames
from dpmbias.data._formats.record import Record, Source
from dpmbias.data._images.header import read_header
from dpmbias.data._reading.folder_keys import (
    FolderKey,
    StatedFolders,
    split_of,
    telling_names,
    without_roles,
)
from dpmbias.data._reading.upload_names import find_uploads, uploaded_stem
from dpmbias.data._repairs import Notes


def pair_with_images(records: list[Record], source: Source, format: str) -> list[Record]:
    """Set each record's `image`, and return the records that have none."""
    waiting = [record for record in records if record.image is None]
    if not waiting:
        return []
    index = ImageIndex(source, waiting)
    matches = [(record, index.find(record)) for record in waiting]
    matches = _one_of_identical(matches, source)
    owned = {found[0] for record, found in matches if found and _is_named_after(record, found[0])}
    contested = _contested(matches)
    orphans = []
    for record, found in matches:
        if (
            found
            and (record.source, found[0]) in contested
            and not _states_folder(record, found[0])
        ):
            source.never_background.update(found)
            found = []
        if len(found) > 1:
            where = f"{record.where}: {found[0]} or {found[1]}"
            source.notes.repair("annotations that fit several images, left out", where)
            source.never_background.update(found)
        elif found and (found[0] not in owned or _is_named_after(record, found[0])):
            record.image = found[0]
            _note_other_name(record, source.notes)
            if index.is_in_another_folder(record, found[0]):
                where = f"{record.where}: {found[0]}"
                source.notes.notice("images found in another folder than the stated one", where)
        elif not _take_embedded(record, source.notes):
            orphans.append(record)
    orphans = _pair_uploads(orphans, records, source, format)
    _withhold_lookalikes(orphans, source)
    return orphans


def _pair_uploads(
    orphans: list[Record], records: list[Record], source: Source, format: str
) -> list[Record]:
    """Give Label Studio's uploads their originals, and return the records that have none."""
    if not orphans:
        return []
    taken = {record.image for record in records if record.image}
    uploads = find_uploads(orphans, taken, source, is_label_studio=format == "label-studio")
    for position, found in uploads.items():
        record = orphans[position]
        if found[1:]:
            where = f"{record.where}: {found[0]} or {found[1]}"
            source.notes.repair("annotations that fit several images, left out", where)
            source.never_background.update(found)
        else:
            record.image = found[0]
            kind = "images found without the prefix that Label Studio gives to uploads"
            source.notes.notice(kind, found[0])
    return [record for position, record in enumerate(orphans) if position not in uploads]


def _one_of_identical(
    matches: list[tuple[Record, list[str]]], source: Source
) -> list[tuple[Record, list[str]]]:
    """Of copies of one file, take the one in the folder that has most of the other images."""
    usual = Counter(os.path.dirname(found[0]) for _, found in matches if len(found) == 1)
    for at, (record, found) in enumerate(matches):
        with suppress(OSError):
            if found[1:] and all(filecmp.cmp(found[0], path, shallow=False) for path in found[1:]):
                source.never_background.update(found)
                matches[at] = record, [max(found, key=lambda path: usual[os.path.dirname(path)])]
    return matches


def _stated_folder(record: Record) -> str:
    return "".join(record.image_names[:1]).replace("\\", "/").rpartition("/")[0]


def _states_folder(record: Record, image: str) -> bool:
    stated = _stated_folder(record).rpartition("/")[2]
    return _filenames.comparable(stated) in (
        "",
        _filenames.comparable(os.path.basename(os.path.dirname(image))),
    )


def _contested(matches: list[tuple[Record, list[str]]]) -> set[tuple[str, str]]:
    """Each file and image where the file's day/a.jpg and night/a.jpg both led to that image."""
    folders = defaultdict(set)
    for record, found in matches:
        if len(found) == 1 and not record.sidecar and (folder := _stated_folder(record)):
            folders[record.source, found[0]].add(_filenames.comparable(folder))
    return {key for key, stated in folders.items() if len(stated) > 1}


def _take_embedded(record: Record, notes: Notes) -> bool:
    if record.embeds_image:
        with suppress(InputError):
            read_header(record.source)
            record.image = record.source
            notes.notice("images read from inside their annotation files", record.source)
    return record.image is not None


def _withhold_lookalikes(orphans: list[Record], source: Source) -> None:
    """An annotation of "17" that found no image may mean 000017.jpg, which is no background."""
    names = {
        _loose_stem(form)
        for record in orphans
        for name in ([record.own_stem] if record.sidecar else record.image_names)
        for form in (name, uploaded_stem(name) or name)
    }
    if names:
        source.never_background.update(
            image for image in source.images if _loose_stem(image) in names
        )


def _loose_stem(path: str) -> str:
    stem = _filenames.image_stem(path.replace("\\", "/").rpartition("/")[2])
    return re.sub(r"(?<!\d)0+|\.0$|[\W_]", "", stem)


def _is_named_after(record: Record, image: str) -> bool:
    """An image with an annotation file of its own name is not given to one that only cites it."""
    return record.sidecar and record.own_stem == _filenames.image_stem(os.path.basename(image))


def _note_other_name(record: Record, notes: Notes) -> None:
    stated = [name.strip().replace("\\", "/").rpartition("/")[2] for name in record.image_names]
    actual = os.path.basename(str(record.image))
    if stated and _filenames.is_image(stated[0]) and actual not in stated:
        where = f"{record.source}: {actual}, not {stated[0]}"
        notes.repair("images found under another name or extension", where)


class ImageIndex:
    """Images by name and by folder key."""

    def __init__(self, source: Source, records: list[Record]) -> None:
        self._source = source
        self._folder_keys: dict[str, FolderKey] = {}
        self._paths = set(source.images)
        # Under each ending of its key, so that a name common to many folders is found at once.
        self._by_ending: dict[tuple[str, FolderKey], list[str]] = defaultdict(list)
        self._by_folder_key: dict[tuple[str, FolderKey], list[str]] = defaultdict(list)
        for path in source.images:
            folder, _, name = path.rpartition(os.sep)
            stem, folder_key = _filenames.image_stem(name), self._folder_key(folder)
            self._by_folder_key[stem, folder_key].append(path)
            for start in range(len(folder_key) + 1):
                self._by_ending[stem, folder_key[start:]].append(path)
        self._pictured = {folder_key for _, folder_key in self._by_folder_key}
        stated = {
            (self._folder_key_of(record.source), _stated_folder(record)) for record in records
        }
        self._annotated = {home for home, _ in stated}
        self._mirrored = {
            folder_key[:-1] for folder_key in self._annotated & self._pictured if folder_key
        }
        self._stated = StatedFolders(self._pictured, stated)

    def _folder_key(self, folder: str) -> FolderKey:
        if folder not in self._folder_keys:
            self._folder_keys[folder] = without_roles(self._source.relative(folder + os.sep))
        return self._folder_keys[folder]

    def _folder_key_of(self, path: str) -> FolderKey:
        return self._folder_key(path.rpartition(os.sep)[0])

    def find(self, record: Record) -> list[str]:
        """The images that fit `record` best: none, one, or several that can't be told apart."""
        names = [name.strip().replace("\\", "/") for name in record.image_names]
        names += [unquote(name.partition("?")[0]) for name in names if "%" in name or "?" in name]
        names = [name for name in names if name and "\0" not in name]
        if record.sidecar:
            own = record.own_name
            folders = names[0].rpartition("/")[0] if names else ""
            if found := self._by_name(record, own, folders, spelt=[own, *names]):
                return found
        for name in names:
            folders, _, base = name.rpartition("/")
            if found := self._by_path(record, name) or self._by_name(record, base, folders, [name]):
                return found
        outside = (_joined(os.path.dirname(record.source), name) for name in names)
        return [path for path in outside if os.path.isfile(path)][:1]

    def is_in_another_folder(self, record: Record, image: str) -> bool:
        """Whether the image is in a folder of one name, and the annotation says another."""
        if record.sidecar or not (folders := _stated_folder(record)):
            return False
        folder_keys = self._folder_key_of(image), self._folder_key_of(record.source)
        missing, extra = self._stated.differences(folders, *folder_keys)
        return bool(missing and extra and not split_of(tuple(extra)))

    def _by_path(self, record: Record, name: str) -> list[str]:
        if "/" not in name:
            return []
        paths = (
            _joined(base, name) for base in (os.path.dirname(record.source), self._source.root)
        )
        return [path for path in paths if path in self._paths][:1]

    def _by_name(self, record: Record, name: str, folders: str, spelt: Sequence[str]) -> list[str]:
        stem, home = _filenames.image_stem(name), self._folder_key_of(record.source)
        stated = without_roles(folders) if folders else ()
        beside = self._by_folder_key.get((stem, home), [])
        found = beside if record.sidecar else []
        found = found or self._by_folder_key.get((stem, home + stated), [])
        if record.sidecar or not stated:
            # train.json, beside a.jpg and train/a.jpg, means the second.
            settled = bool(found) and (record.sidecar or not record.split)
        else:
            settled = home + stated in self._pictured
        if not settled:
            found = self._elsewhere(record, stem, home, folders)
        if len(found) > 1:
            exact = {name.rpartition("/")[2] for name in spelt}
            found = [path for path in found if os.path.basename(path) in exact] or found
        if len(found) > 1 and folders:
            folder = folders.rpartition("/")[2]
            found = [path for path in found if path.split(os.sep)[-2] == folder] or found
        return found

    def _elsewhere(self, record: Record, stem: str, home: FolderKey, folders: str) -> list[str]:
        """The closest of the images with this stem, unless they belong to other annotations."""
        stated = without_roles(folders)
        endings = [
            folder_key[start:] for folder_key in (stated, home) for start in range(len(folder_key))
        ] + [()]
        candidates = next(filter(None, (self._by_ending.get((stem, end)) for end in endings)), [])
        split = _filenames.split_kind(record.split) if record.split else split_of(home)
        own_words = {
            *home,
            *re.split(r"[\W_]+", _filenames.comparable(os.path.basename(record.source))),
        }
        ranked: dict[tuple[int, ...], list[str]] = defaultdict(list)
        for path in candidates:
            folder_key = self._folder_key_of(path)
            its_split = split_of(folder_key)
            if self._belongs_to_others(folder_key, home, sidecar=record.sidecar):
                continue
            if folders and self._stated.rule_out(
                folders, folder_key, home, may_be_stale=record.sidecar
            ):
                continue
            if record.sidecar and split and its_split and its_split != split:
                continue
            shared = sum(
                home[:depth] == folder_key[:depth] for depth in range(1, len(folder_key) + 1)
            )
            named = len(own_words.intersection(folder_key))
            ranked[shared, bool(split) and its_split == split, named, folder_key == home].append(
                path
            )
        return ranked[max(ranked)] if ranked else []

    def _belongs_to_others(self, folder_key: FolderKey, home: FolderKey, *, sidecar: bool) -> bool:
        """Whether images at `folder_key` are out of reach for an annotation at `home`."""
        if home[: len(folder_key)] == folder_key:
            return False
        # Where labels/day goes with images/day, labels/dusk does not go with images/night.
        own, its = telling_names(home), telling_names(folder_key)
        has_own_images = sidecar and (
            (home in self._pictured and folder_key[: len(home)] != home)
            or (home[:-1] in self._mirrored and own[: len(its)] != its and its[: len(own)] != own)
        )
        return has_own_images or folder_key in self._annotated


def _joined(folder: str, name: str) -> str:
    return os.path.normpath(os.path.join(folder, name))
