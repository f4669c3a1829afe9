"""Telling a dataset's format from its files."""

import os
import re
import zlib
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

from dpmbias._errors import InputError
from dpmbias.data._filenames import image_stem, suffix_of
from dpmbias.data._formats import FORMATS, Format
from dpmbias.data._formats.csv_header import find_table, read_table
from dpmbias.data._formats.folders import class_of_each, refuse_several_datasets
from dpmbias.data._formats.record import Source
from dpmbias.data._matfile import read_mat
from dpmbias.data._parsers import decode, read_bytes, read_json, read_xml

_SNIFFED_BYTES = 8192
_FEW_FILES = 10
_FIRST_MAT_VARIABLE = 136
_XML_TAG = re.compile(r"<!--.*?(?:-->|$)|<(\w[\w.:-]*)", re.S)
_RUN_FOLDER = re.compile(r"(^|/)runs/(detect|segment|pose|obb|val)/")
_OUTPUT_NAME = re.compile(r"(?<![a-z])(submission|prediction|pred)s?(?![a-z])[^/]*$", re.I)
_LABELME_XML = re.compile(r"<(pt|imagesize|deleted|segm)>")
_LABELME_JSON = re.compile(r'"(shapes|imagePath|imageData)"\s*:')
_COCO = re.compile(r'"(images|annotations|categories|file_name|category_id)"\s*:')
_NUMBER = r"[-+]?[\d.,]{1,40}(?:[eE][-+]?\d+)?"
_KITTI_ROW = re.compile(rf"^[ \t]*[^\W\d][\w .-]{{0,40}}?(?:[ \t]+{_NUMBER}){{7}}", re.M)
_TRACKING_ROW = re.compile(rf"\s*\d{{1,9}} -?\d{{1,9}} [^\W\d]\w{{0,40}}(?: {_NUMBER}){{14}}")
_YOLO_ROW = re.compile(r"^[ \t]*\w[\w.+-]{0,40}(?:[ \t,;]{1,9}[-+]?[\d.][\d.,eE+-]{0,40}){4}", re.M)
_STRUCTURED = (".xml", ".json", ".csv", ".tsv", ".mat")
_SPREADSHEETS = (".xlsx", ".xls", ".ods")
_SAME_FAMILY = {"voc": "labelme-xml", "labelme-xml": "voc"}


def detect_format(source: Source, location: str, wanted: str | None) -> tuple[Format, list[str]]:
    """The format, detected unless `wanted`, and the annotation files to read."""
    seen: dict[str | None, list[str]] = defaultdict(list)
    for file in source.candidates:
        seen[_sniff_format(file)].append(file)
    unknown = seen.pop(None, [])
    _drop_predictions(seen, source)
    name = wanted or _likeliest(seen, source, location, unknown)
    form = FORMATS[name]
    files = seen.pop(name, []) + seen.pop(_SAME_FAMILY.get(name, ""), [])
    if wanted and not files and form.has_boxes:
        files = _by_extension(form, source, location)
    elif form.has_sidecars:
        files += _odd_sidecars(form, source, files, unknown + seen["kitti"] + seen["yolo"])
    taken = set(files)
    if form.background_notice:
        _withhold_images_annotated_otherwise(source, seen, taken)
    if not wanted:
        for other, its_files in seen.items():
            kind = f"files in the {other} format, not read (--format {other} reads them)"
            for file in sorted(set(its_files) - taken):
                source.notes.notice(kind, file)
    for file in sorted(set(unknown) - taken):
        if suffix_of(file) in set(form.suffixes) - {".txt"} and not os.path.getsize(file):
            source.notes.repair("empty files, skipped", file)
        elif suffix_of(file) in _STRUCTURED:
            source.notes.notice("files in no known annotation format, skipped", file)
    return form, sorted(files)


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


def _withhold_images_annotated_otherwise(
    source: Source, seen: dict[str | None, list[str]], taken: set[str]
) -> None:
    """An image whose boxes are in a file of another format is no background."""
    unread = (file for files in seen.values() for file in files if file not in taken)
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
        raise InputError(_why_unknown(source.candidates[0]))
    return _without_annotations(source, location, unknown)


def _has_class_folders(source: Source) -> bool:
    return source.whole and len(set(filter(None, class_of_each(source)))) > 1


def _without_annotations(source: Source, location: str, unknown: list[str]) -> str:
    """Class folders or bare images, unless some file was probably meant as an annotation."""
    suspects = [file for file in unknown if suffix_of(file) in (*_STRUCTURED, *_SPREADSHEETS)]
    texts = _named_after_images(FORMATS["yolo"], source, unknown)
    if texts and not any(map(os.path.getsize, texts)):
        return "yolo"
    texts += filter(_holds_tracks, unknown)  # Their sequences' folders would pass for classes.
    if source.whole and any(class_of_each(source)) and not texts and len(suspects) < _FEW_FILES:
        refuse_several_datasets(source, location)
        return "folders"
    if suspects or texts:
        way_out = ". To read only the images, give the format 'folders' or 'images'"
        raise InputError(_why_unknown((suspects + texts)[0]) + (way_out if source.images else ""))
    if not source.whole or not source.images:
        raise InputError(f"{location}: holds no images and no annotations")
    return "images"


def _holds_tracks(path: str) -> bool:
    with suppress(OSError):
        if suffix_of(path) == ".txt":
            with open(path, "rb") as file:
                return bool(_TRACKING_ROW.match(decode(file.read(_SNIFFED_BYTES))))
    return False


def _by_extension(form: Format, source: Source, location: str) -> list[str]:
    if source.is_one_file:
        return source.candidates
    files = [file for file in source.candidates if suffix_of(file) in form.suffixes]
    if form.suffixes == (".txt",):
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
    return [
        file
        for file in files
        if _stem(file[: -len(suffix_of(file))]) in stems
        and file.split(os.sep)[-2].lower() not in ("calib", "planes", "oxts")
    ]


def _stem(path: str) -> str:
    return image_stem(os.path.basename(path))


def _sniff_format(path: str) -> str | None:
    """The format that a file's beginning and end suggest."""
    suffix = suffix_of(path)
    if suffix not in (*_STRUCTURED, ".txt", ""):
        return None
    try:
        with open(path, "rb", buffering=0) as file:
            head = file.read(_SNIFFED_BYTES)
            if suffix == ".json" and len(head) == _SNIFFED_BYTES:
                file.seek(-_SNIFFED_BYTES, os.SEEK_END)
                head += file.read()
    except OSError:
        return None
    if suffix == ".mat":
        return _mat_format(path, head)
    text = decode(head)
    if not suffix:  # Stanford Dogs names its VOC files so.
        return _xml_format(text) if text.lstrip().startswith("<") else None
    if suffix == ".xml":
        return _xml_format(text)
    if suffix == ".json":
        return _json_format(path, text, is_whole=len(head) < _SNIFFED_BYTES)
    if suffix == ".txt" and (found := _text_format(text)):
        return found
    return "csv" if find_table(text) else None


def _xml_format(text: str) -> str | None:
    root = next(filter(None, _XML_TAG.findall(text)), "")
    if root.lower() == "annotation":
        return "labelme-xml" if "<bndbox" not in text and _LABELME_XML.search(text) else "voc"
    if root == "dataset" and ("<images" in text or "</dataset>" not in text):
        return "imglab"
    return "cvat" if root == "annotations" else None


def _json_format(path: str, text: str, *, is_whole: bool) -> str | None:
    if not text.lstrip().startswith("{"):
        return None
    if _LABELME_JSON.search(text):
        return "labelme-json"
    keys = set(_COCO.findall(text))
    if is_whole:
        return "coco" if keys > {"images"} else None
    if keys == {"categories"}:  # Label Studio writes such a list beside its YOLO files.
        with suppress(InputError):
            return "coco" if b'"images"' in read_bytes(path).replace(b"\0", b"") else None
    return "coco" if keys else None


def _text_format(text: str) -> str | None:
    if "PASCAL Annotation Version" in text or "Bounding box for object" in text:
        return "pascal-text"
    if _YOLO_ROW.match(text.lstrip()) and text.lstrip()[0].isdigit() and ".jp" not in text:
        return "yolo"
    return "kitti" if _KITTI_ROW.search(text) else None


def _mat_format(path: str, head: bytes) -> str | None:
    """By the file's name, else by the names at the start of its first variable."""
    name = os.path.basename(path).lower()
    with suppress(zlib.error):
        head = zlib.decompressobj().decompress(head[_FIRST_MAT_VARIABLE:], _SNIFFED_BYTES)
    if re.search(r"annotation_\d+\.mat$", name) or b"box_coord" in head:
        return "caltech101"
    return "sun09" if name == "sun09_groundtruth.mat" or b"annotation\0" in head else None


def _why_unknown(path: str) -> str:
    suffix = suffix_of(path)
    if suffix in (".zip", ".tar", ".gz", ".tgz", ".7z", ".rar"):
        return f"{path}: is an archive; unpack it and give its folder"
    if suffix == ".toml":
        return f"{path}: a TOML file names datasets on the command line; here, give one's folder"
    if suffix in _SPREADSHEETS:
        return f"{path}: is a spreadsheet; save it as CSV"
    if _holds_tracks(path):
        return f"{path}: holds KITTI tracking labels; only KITTI object labels are read"
    parsers: dict[str, Callable[[str], object]] = {
        ".xml": read_xml,
        ".json": read_json,
        ".mat": read_mat,
        ".csv": read_table,
        ".tsv": read_table,
    }
    try:
        if suffix in parsers:
            parsers[suffix](path)
    except InputError as error:
        return str(error)
    return f"{path}: is in no known annotation format; the formats are {', '.join(FORMATS)}"
