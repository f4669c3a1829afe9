"""Telling a dataset's format from its files."""

import os
import re
from collections import defaultdict
from contextlib import suppress
from functools import cache

from dpmbias._errors import InputError, worded
from dpmbias.data._filenames import (
    image_stem,
    is_annotation_folder,
    is_generic,
    is_image,
    suffix_of,
)
from dpmbias.data._formats import FORMATS, Format
from dpmbias.data._formats.csv_header import holds_fixes
from dpmbias.data._formats.folders import class_of_each, refuse_several_datasets
from dpmbias.data._formats.record import Source
from dpmbias.data._parsers import read_head
from dpmbias.data._reading.sniff import (
    SENSOR_FOLDERS,
    SPREADSHEETS,
    STRUCTURED,
    may_hold_annotations,
    sniff_format,
    unsupported_format,
    why_unknown,
)
from dpmbias.data._reading.unread_labels import find_unread_labels
from dpmbias.data._reading.upload_names import server_stem, uploaded_stem

_FEW_FILES = 10
_TABLES = (".csv", ".tsv")
_RUN_FOLDER = re.compile(r"(^|/)runs/(detect|segment|pose|obb|val)/")
_OUTPUT_NAME = re.compile(r"(?<![a-z])(submission|prediction|pred)s?(?![a-z])[^/]*$", re.I)
_SAME_FAMILY = {"voc": "labelme-xml", "labelme-xml": "voc"}


def detect_format(source: Source, location: str, wanted: str | None) -> tuple[Format, list[str]]:
    """The format, detected unless `wanted`, and the annotation files to read."""
    seen: dict[str | None, list[str]] = defaultdict(list)
    for file in source.candidates:
        seen[sniff_format(file)].append(file)
    unknown = seen.pop(None, [])
    if not source.is_one_file:
        fixes = {f for f in unknown if suffix_of(f) in _TABLES and holds_fixes(read_head(f))}
        source.candidates = [file for file in source.candidates if file not in fixes]
        unknown = [file for file in unknown if file not in fixes]
    _drop_predictions(seen, source)
    name = wanted or _likeliest(seen, source, location, unknown)
    form = FORMATS[name]
    files = seen.pop(name, []) + seen.pop(_SAME_FAMILY.get(name, ""), [])
    if wanted and not files and form.has_boxes:
        files = _by_extension(form, source, location)
    elif form.has_sidecars:
        files += _odd_sidecars(form, source, files, unknown + seen["kitti"] + seen["yolo"])
    _note_unread(source, form, set(files), seen, unknown, advise=not wanted)
    if form.background_notice:
        _withhold_images_annotated_otherwise(source)
    return form, sorted(files)


def _note_unread(
    source: Source,
    form: Format,
    taken: set[str],
    seen: dict[str | None, list[str]],
    unknown: list[str],
    *,
    advise: bool,
) -> None:
    """Name every file that may hold annotations and is not among those `taken`."""
    for other, its_files in seen.items():
        for file in sorted(set(its_files) - taken):
            source.unread.append(file)
            if advise:
                option = worded(f"format={other!r}", f"--format {other}")
                kind = f"files in the {other} format, not read ({option} reads them)"
                source.notes.notice(kind, file)
    for file in sorted(set(unknown) - taken):
        if suffix_of(file) in set(form.suffixes) - {".txt"} and not os.path.getsize(file):
            source.notes.repair("empty files, skipped", file)
        elif may_hold_annotations(file):
            source.unread.append(file)
            source.notes.notice("files in no known annotation format, skipped", file)
    if form.name == "images":
        for path in _annotations_around(source.root):
            source.unread.append(path)
            source.notes.notice("possible annotations outside the folder, not read", path)


def _annotations_around(root: str) -> list[str]:
    """What stands beside a folder such as images/ or images/train/, the half of a dataset."""
    found: list[str] = []
    folder, is_half = root, True
    for _ in range(2):
        is_half, folder = is_half and is_generic(os.path.basename(folder)), os.path.dirname(folder)
        with suppress(OSError):
            for path in sorted(os.path.join(folder, name) for name in os.listdir(folder)):
                if os.path.isdir(path):
                    found += [path] if is_annotation_folder(os.path.basename(path)) else []
                elif is_half and os.path.isfile(path) and not is_image(path) and sniff_format(path):
                    found.append(path)
    return found


def _drop_predictions(seen: dict[str | None, list[str]], source: Source) -> None:
    """A detector's outputs look like annotations. They are read only if there is nothing else."""
    outputs = {
        file
        for name, files in seen.items()
        for file in files
        if _RUN_FOLDER.search(source.relative(file))
        or (not FORMATS[str(name)].has_sidecars and _OUTPUT_NAME.search(source.relative(file)))
    }
    if 0 < len(outputs) < sum(map(len, seen.values())):
        for file in sorted(outputs):
            source.notes.notice("files that look like a detector's outputs, skipped", file)
        for name in list(seen):
            if kept := [file for file in seen.pop(name) if file not in outputs]:
                seen[name] = kept


def _withhold_images_annotated_otherwise(source: Source) -> None:
    """An image whose boxes are in a file of another format is no background."""
    # Ultralytics caches each image's pixels as a .npy file.
    unread = (file for file in source.unread if suffix_of(file) != ".npy")
    if stems := {_stem(os.path.splitext(file)[0]) for file in unread}:
        source.never_background.update(image for image in source.images if _stem(image) in stems)


def _likeliest(
    seen: dict[str | None, list[str]], source: Source, location: str, unknown: list[str]
) -> str:
    present = [name for name in FORMATS if name in seen]
    # A text file of numbers that is named after no image is hardly an annotation.
    credible = [
        name
        for name in present
        if name not in ("yolo", "kitti") or _named_after_images(FORMATS[name], source, seen[name])
    ]
    few_files = sum(len(seen[name]) for name in present) < _FEW_FILES
    if present and (credible or not (few_files and _has_class_folders(source))):
        first, *others = credible or present
        family = FORMATS[first].suffixes if FORMATS[first].has_sidecars else None
        rivals = [
            name
            for name in others
            if FORMATS[name].suffixes == family
            or (family and FORMATS[name].has_sidecars and len(seen[name]) > 2 * len(seen[first]))
        ]
        return max([first, *rivals], key=lambda name: len(seen[name]))
    if source.is_one_file:
        raise InputError(why_unknown(source.candidates[0]))
    return _without_annotations(source, location, unknown)


def _has_class_folders(source: Source) -> bool:
    return source.whole and len(set(filter(None, class_of_each(source)))) > 1


def _without_annotations(source: Source, location: str, unknown: list[str]) -> str:
    """Class folders or bare images, unless some file was probably meant as an annotation."""
    suspects = [file for file in unknown if suffix_of(file) in (*STRUCTURED, *SPREADSHEETS)]
    texts = _named_after_images(FORMATS["yolo"], source, unknown)
    if texts and not any(map(os.path.getsize, texts)):
        return "yolo"
    # Folders of a video's frames would pass for classes.
    unsupported = list(filter(unsupported_format, unknown))
    texts += unsupported
    classes = class_of_each(source) if source.whole else []
    if any(classes) and not texts and len(suspects) < _FEW_FILES:
        if not (labels := find_unread_labels(source, classes, unknown)):
            refuse_several_datasets(source, location)
            return "folders"
        suspects = [labels]
    if suspects or texts:
        first = min(unsupported, key=_is_detections) if unsupported else (suspects + texts)[0]
        way_out = ". To read only the images, give the format 'folders' or 'images'"
        raise InputError(why_unknown(first) + (way_out if source.images else ""))
    if not source.whole or not source.images:
        raise InputError(f"{location}: holds no images and no annotations")
    return "images"


def _is_detections(path: str) -> bool:
    """MOT has a detector's boxes beside the true ones."""
    return os.path.basename(path) == "det.txt"


def _by_extension(form: Format, source: Source, location: str) -> list[str]:
    if source.is_one_file:
        return source.candidates
    files = [file for file in source.candidates if suffix_of(file) in form.suffixes]
    if form.suffixes == (".txt",) and form.has_sidecars:
        files = _named_after_images(form, source, files)
    if not files:
        raise InputError(f"{location}: holds no annotations in the {form.name} format")
    return files


def _odd_sidecars(form: Format, source: Source, known: list[str], rest: list[str]) -> list[str]:
    """The empty and damaged annotation files, which look like no format or like another."""
    folders = set(map(os.path.dirname, known))
    return [
        file
        for file in _named_after_images(form, source, rest)
        if not known or os.path.dirname(file) in folders or not os.path.getsize(file)
    ]


def _named_after_images(form: Format, source: Source, files: list[str]) -> list[str]:
    files = [file for file in files if suffix_of(file) in form.suffixes]
    stems = set(map(_stem, source.images)) if files else set()
    originals = cache(lambda: set(map(server_stem, source.images)))

    def has_image(file: str) -> bool:
        name = os.path.basename(file)[: -len(suffix_of(file))]
        if image_stem(name) in stems:
            return True
        return (uploaded := uploaded_stem(name)) is not None and uploaded in originals()

    return [
        file
        for file in files
        if has_image(file) and file.split(os.sep)[-2].lower() not in SENSOR_FOLDERS
    ]


def _stem(path: str) -> str:
    return image_stem(os.path.basename(path))
