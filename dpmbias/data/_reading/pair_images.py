"""Finding the image that an annotation is about."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from urllib.parse import unquote

from dpmbias._errors import InputError
from dpmbias.data import _filenames
from dpmbias.data._formats.record import Record, Source
from dpmbias.data._images.header import read_header
from dpmbias.data._repairs import Notes

Place = tuple[str, ...]


def pair_with_images(records: list[Record], source: Source) -> list[Record]:
    """Set each record's `image`, and return the records that have none."""
    waiting = [record for record in records if record.image is None]
    if not waiting:
        return []
    index = ImageIndex(source, {record.source for record in waiting})
    matches = [(record, index.find(record)) for record in waiting]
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
            where = f"{record.place}: {found[0]} or {found[1]}"
            source.notes.repair("annotations that fit several images, left out", where)
            source.never_background.update(found)
        elif found and (found[0] not in owned or _is_named_after(record, found[0])):
            record.image = found[0]
            _note_other_name(record, source.notes)
        elif not _take_embedded(record, source.notes):
            orphans.append(record)
    _withhold_lookalikes(orphans, source)
    return orphans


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
        _loose_stem(name)
        for record in orphans
        for name in ([record.own_stem] if record.sidecar else record.image_names)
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
    """Images by name and by place.

    A place is a folder's path without the words for what it holds, so `images/train` and
    `labels/train` are one place, and so are `JPEGImages` and `Annotations`.
    """

    def __init__(self, source: Source, annotation_files: Iterable[str]) -> None:
        self._source = source
        self._places: dict[str, Place] = {}
        self._paths = set(source.images)
        # Under each ending of its place, so that a name common to many folders is found at once.
        self._by_ending: dict[tuple[str, Place], list[str]] = defaultdict(list)
        self._by_place: dict[tuple[str, Place], list[str]] = defaultdict(list)
        for path in source.images:
            folder, _, name = path.rpartition(os.sep)
            stem, place = _filenames.image_stem(name), self._place(folder)
            self._by_place[stem, place].append(path)
            for start in range(len(place) + 1):
                self._by_ending[stem, place[start:]].append(path)
        self._pictured = {place for _, place in self._by_place}
        self._annotated = {self._place_of(file) for file in annotation_files}

    def _place(self, folder: str) -> Place:
        if folder not in self._places:
            self._places[folder] = _without_roles(self._source.relative(folder + os.sep))
        return self._places[folder]

    def _place_of(self, path: str) -> Place:
        return self._place(path.rpartition(os.sep)[0])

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

    def _by_path(self, record: Record, name: str) -> list[str]:
        if "/" not in name:
            return []
        paths = (
            _joined(base, name) for base in (os.path.dirname(record.source), self._source.root)
        )
        return [path for path in paths if path in self._paths][:1]

    def _by_name(self, record: Record, name: str, folders: str, spelt: Sequence[str]) -> list[str]:
        stem, home = _filenames.image_stem(name), self._place_of(record.source)
        stated = _without_roles(folders) if folders else ()
        beside = self._by_place.get((stem, home), [])
        found = beside if record.sidecar else []
        found = found or self._by_place.get((stem, home + stated), [])
        if record.sidecar or not stated:
            # train.json, beside a.jpg and train/a.jpg, means the second.
            settled = bool(found) and (record.sidecar or not record.split)
        else:
            settled = home + stated in self._pictured
        if not settled:
            found = self._elsewhere(record, stem, home, stated)
        if len(found) > 1:
            exact = {name.rpartition("/")[2] for name in spelt}
            found = [path for path in found if os.path.basename(path) in exact] or found
        if len(found) > 1 and folders:
            folder = folders.rpartition("/")[2]
            found = [path for path in found if path.split(os.sep)[-2] == folder] or found
        return found

    def _elsewhere(self, record: Record, stem: str, home: Place, stated: Place) -> list[str]:
        """The closest of the images with this stem, unless they belong to other annotations."""
        endings = [place[start:] for place in (stated, home) for start in range(len(place))] + [()]
        candidates = next(filter(None, (self._by_ending.get((stem, end)) for end in endings)), [])
        split = _filenames.split_kind(record.split) if record.split else _split_of(home)
        own_words = {
            *home,
            *re.split(r"[\W_]+", _filenames.comparable(os.path.basename(record.source))),
        }
        ranked: dict[tuple[int, ...], list[str]] = defaultdict(list)
        for path in candidates:
            place = self._place_of(path)
            its_split = _split_of(place)
            if self._belongs_to_others(place, home, sidecar=record.sidecar):
                continue
            if record.sidecar and split and its_split and its_split != split:
                continue
            shared = sum(home[:depth] == place[:depth] for depth in range(1, len(place) + 1))
            named = len(own_words.intersection(place))
            ranked[shared, bool(split) and its_split == split, named, place == home].append(path)
        return ranked[max(ranked)] if ranked else []

    def _belongs_to_others(self, place: Place, home: Place, *, sidecar: bool) -> bool:
        """Whether images at `place` are out of reach for an annotation at `home`."""
        if home[: len(place)] == place:
            return False
        has_own_images = sidecar and home in self._pictured and place[: len(home)] != home
        return has_own_images or place in self._annotated


def _joined(folder: str, name: str) -> str:
    return os.path.normpath(os.path.join(folder, name))


def _without_roles(folders: str) -> Place:
    return tuple(
        _filenames.comparable(part)
        for part in folders.split("/")[-32:]
        if part.strip(".")
        and not _filenames.is_image_folder(part)
        and not _filenames.is_annotation_folder(part)
    )


def _split_of(place: Place) -> str | None:
    return next(
        (_filenames.split_kind(split) for split in map(_filenames.folder_split, place) if split),
        None,
    )
