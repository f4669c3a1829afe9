"""The files that belong to a dataset, given the YOLO YAML file that says where its splits are."""

import os
from contextlib import suppress

from dpmbias._errors import InputError
from dpmbias.data._filenames import (
    folder_split,
    image_stem,
    is_image,
    is_image_folder,
    suffix_of,
    walk,
)
from dpmbias.data._formats.record import Source
from dpmbias.data._formats.yolo_paths import (
    SplitPaths,
    declare_splits,
    is_within,
    listed_images,
    locate_splits,
)
from dpmbias.data._formats.yolo_settings import YAML, YoloSettings, holds_names, read_settings
from dpmbias.data._reading.folder_keys import FolderKey, without_roles
from dpmbias.data._reading.scan import gather, note_passed_over
from dpmbias.data._repairs import Notes


def settings_that_point_away(folder: str) -> str | None:
    """A folder's one YAML file, if the dataset that it describes is not the folder itself."""
    with suppress(OSError, InputError):
        files = [os.path.join(folder, name) for name in os.listdir(folder) if name[0] != "."]
        found = [read_settings(file) for file in files if suffix_of(file) in YAML]
        found = [settings for settings in found if settings.document]
        if len(found) == 1 and (paths := locate_splits(found[0])).found:
            home = os.path.commonpath(list(_folders(paths)))
            if is_within(home, folder):
                away = home != folder and not folder_split(os.path.basename(home))
            else:
                away = not any(map(is_image, walk(folder).files))
            return found[0].path if away else None
    return None


def gather_from_settings(path: str, *, strict: bool) -> Source:
    """The images of the file's splits and their labels; with no splits, its whole folder."""
    settings = read_settings(path) if holds_names(path) else YoloSettings(path)
    paths = locate_splits(settings)
    if paths.missing and not paths.found and "path" in settings.document:
        raise InputError(
            f"{path}: its images were not found ({paths.missing[0]}, under the path "
            f"{settings.document['path']}); correct 'path', or give the dataset's folder"
        )
    source = _gather_splits(paths, strict=strict) if paths.found else None
    source = source or gather(paths.base, strict=strict)
    source.settings_file = path
    if paths.found:
        declare_splits(settings, paths, source)
        _keep_declared(source)
    return source


def _folders(paths: SplitPaths) -> set[str]:
    """The folders that hold the splits' images and labels."""
    folders = set()
    for path in (path for its_paths in paths.found.values() for path in its_paths):
        if os.path.isdir(path):
            folders.add(_with_its_labels(path))
        else:
            images = listed_images(path, paths.base).values()
            homes = {os.path.dirname(image) for image in images if image}
            folders.update(map(_with_its_labels, homes), [paths.base] if None in images else [])
    return folders or {paths.base}


def _gather_splits(paths: SplitPaths, *, strict: bool) -> Source:
    folders = _folders(paths)
    if all(is_within(folder, paths.base) for folder in folders):
        source, home = gather(paths.base, strict=strict), os.path.commonpath(list(folders))
        own = [file for file in source.others if is_within(file, home)]
        if any(suffix_of(file) == ".txt" for file in own):  # Else the labels are kept apart.
            above = [file for file in source.others if is_within(home, os.path.dirname(file))]
            source.candidates = source.others = sorted({*own, *above})
        return source
    root = os.path.commonpath(list(folders))
    notes, files = Notes(os.path.join(root, ""), strict=strict), set()
    for folder in sorted(folders):
        listing = walk(folder)
        note_passed_over(listing, notes)
        files.update(listing.files)
    others = sorted(file for file in files if not is_image(file))
    return Source(root, notes, sorted(filter(is_image, files)), others, others, True, False)


def _with_its_labels(folder: str) -> str:
    """The folder that holds both images/ and labels/."""
    parts = folder.split(os.sep)
    last = range(len(parts) - 1, max(len(parts) - 4, 1), -1)
    return os.sep.join(parts[: next((at for at in last if is_image_folder(parts[at])), None)])


def _keep_declared(source: Source) -> None:
    """Other images, and their labels, may be another dataset's."""
    declared = set().union(*source.declared_splits.values())

    def key(path: str) -> tuple[FolderKey, str]:
        folder, _, name = source.relative(path).rpartition("/")
        return without_roles(folder), image_stem(name.removesuffix(".txt"))

    rest = [image for image in source.images if image not in declared]
    for image in rest:
        source.notes.notice("images in none of the YAML file's splits, left out", image)
    theirs = set(map(key, rest)).difference(map(key, declared)) if rest else set()
    source.images = [image for image in source.images if image in declared]
    source.candidates = [
        file for file in source.candidates if not theirs or key(file) not in theirs
    ]
