"""The files that belong to a dataset, given its folder or one of its annotation files."""

import os
from contextlib import suppress
from pathlib import Path

from dpmbias.data import _filenames
from dpmbias.data._formats.record import Source
from dpmbias.data._repairs import Notes

_MASK_FOLDERS = frozenset({"segmentationclass", "segmentationobject", "pedmasks"})
_COMPANION_FOLDERS = frozenset({"101_objectcategories", "imagesets"})
_LEVELS_UP = 3


def gather(path: str, *, strict: bool, follow_images: bool = False) -> Source:
    """List a folder, or the folder around a file. If it has no images, look beside it.

    With `follow_images`, a folder such as images/train stands for its twin, labels/train.
    """
    path = os.path.abspath(path)
    is_file = os.path.isfile(path)
    folder = os.path.dirname(path) if is_file else path
    listing = _filenames.walk(folder)
    only_images = not is_file and all(map(_filenames.is_image, listing.files))
    if follow_images and only_images and (twin := _annotation_twin(folder)):
        folder, listing = _if_it_annotates(twin, listing) or (folder, listing)
    root, nearby = (
        (folder, []) if any(map(_filenames.is_image, listing.files)) else _look_beside(folder)
    )
    notes = Notes(os.path.join(root, ""), strict=strict)
    if not is_file:
        note_passed_over(listing, notes)
    files = list(dict.fromkeys(listing.files + nearby))
    return Source(
        root=root,
        notes=notes,
        images=[file for file in files if _filenames.is_image(file) and not _is_mask(file)],
        candidates=[path]
        if is_file
        else [file for file in listing.files if not _filenames.is_image(file)],
        others=[file for file in files if not _filenames.is_image(file)],
        whole=not is_file and root == folder,
        is_one_file=is_file,
    )


def _annotation_twin(folder: str) -> str | None:
    parts = folder.split(os.sep)
    for at in (-1, -2):
        if len(parts) > 2 and _filenames.is_image_folder(parts[at]):
            parent = os.sep.join(parts[:at]) + os.sep
            with suppress(OSError):
                for name in sorted(filter(_filenames.is_annotation_folder, os.listdir(parent))):
                    if os.path.isdir(twin := os.path.join(parent, name, *parts[at:][1:])):
                        return twin
    return None


def _if_it_annotates(
    twin: str, images: _filenames.Listing
) -> tuple[str, _filenames.Listing] | None:
    listing = _filenames.walk(twin)
    stems = {Path(image).stem for image in images.files}
    found = any(
        Path(file).stem in stems and not _filenames.is_image(file) for file in listing.files
    )
    return (twin, listing) if found else None


def _is_mask(path: str) -> bool:
    return _filenames.suffix_of(path) == ".png" and path.split(os.sep)[-2].lower() in _MASK_FOLDERS


def note_passed_over(listing: _filenames.Listing, notes: Notes) -> None:
    for path in listing.stray:
        notes.notice("stray files and folders, skipped", path)
    for path in listing.repeated:
        notes.notice("links to folders that were already read, skipped", path)
    for path in listing.broken:
        notes.repair("broken links and unreadable entries, skipped", path)


def _look_beside(folder: str) -> tuple[str, list[str]]:
    """Climb out of Annotations/ or labels/train/ to where the image folders are."""
    root, in_annotations = folder, False
    for level in range(_LEVELS_UP):
        root, left = os.path.split(root)
        in_annotations = in_annotations or _filenames.is_annotation_folder(left)
        if level and not in_annotations:
            continue
        files = _files_beside(root, loose_images=in_annotations)
        if any(map(_filenames.is_image, files)):
            return root, files
    return folder, []


def _files_beside(root: str, *, loose_images: bool) -> list[str]:
    try:
        names = sorted(name for name in os.listdir(root) if not name.startswith("."))
    except OSError:
        return []
    files = []
    for name in names:
        path = os.path.join(root, name)
        if not os.path.isdir(path):
            files += [path] if loose_images or not _filenames.is_image(name) else []
        elif (
            _filenames.is_image_folder(name)
            or _filenames.folder_split(name)
            or name.lower() in _COMPANION_FOLDERS
        ):
            files += _filenames.walk(path).files
    return files
