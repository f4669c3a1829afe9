"""What one file is, by a look at its start and end."""

import os
import re
from collections.abc import Callable

from dpmbias._errors import InputError
from dpmbias.data._filenames import folder_split, is_image, suffix_of
from dpmbias.data._formats import FORMATS
from dpmbias.data._formats.csv_header import holds_fixes, read_table
from dpmbias.data._formats.head import Head
from dpmbias.data._formats.kitti import NUMBER
from dpmbias.data._formats.open_images import is_companion
from dpmbias.data._formats.yolo_settings import YAML
from dpmbias.data._matfile import read_mat
from dpmbias.data._parsers import read_head, read_json, read_xml

STRUCTURED = (".xml", ".json", ".csv", ".tsv", ".mat")
SPREADSHEETS = (".xlsx", ".xls", ".ods")
SENSOR_FOLDERS = ("calib", "planes", "oxts", "velodyne")
ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".7z", ".rar")

_OUR_TABLES = re.compile("dataset,path,source_split,")  # The manifest that `merge` writes.
_DATA_FILES = re.compile(
    r"\.(jsonl|ndjson|geojson|parquet|arrow|feather|(tf)?records?|pkl|pickle|h5|hdf5|np[yz]|db"
    r"|sqlite3?)"
)
_NO_DATA = re.compile(
    r"(readme|licen[cs]e|copying|citation|changelog).*"
    r"|.*\.(md|rst|pdf|html?|svg|py|ipynb|sh|m|cfg|ini|toml|log|cache|pt|bin|mp4|avi|mov)",
    re.I,
)
_TRACKING_ROW = re.compile(rf"\s*\d{{1,9}} -?\d{{1,9}} [^\W\d]\w{{0,40}}(?: {NUMBER}){{14}}")
_VISDRONE_ROW = re.compile(r"\s*(-?\d+,){4}[01],\d\d?,[0-2],[0-2],?\s*?$", re.M)
_MOT_ROW = re.compile(r"\s*\d+, ?-?\d+(, ?-?[\d.]+){2}(, ?[1-9][\d.]*){2}((, ?-?[\d.]+)*)")
_FOUR_NUMBERS = re.compile(r"\d(?:[ \t,;|()\[\]]{1,9}-?[\d.]{1,40}){3}")
_BOX_FIELD = re.compile(r"(?<![a-z])(bbox|boxes|x_?min)[^\w\n]{0,2}[:=]", re.I)
# The formats to try for each suffix. Those that take more files for their own come later.
_CANDIDATES = {
    ".xml": ("voc", "labelme-xml", "imglab", "cvat"),
    ".json": ("via", "createml", "label-studio", "labelme-json", "coco"),
    ".jsonl": ("huggingface",),
    ".txt": ("pascal-text", "box-list", "yolo", "kitti", "csv"),
    ".csv": ("via", "csv", "label-studio"),
    ".tsv": ("via", "csv", "label-studio"),
    ".mat": ("caltech101", "sun09"),
}


def sniff_format(path: str) -> str | None:
    """The format that a file's beginning and end suggest."""
    if suffix_of(path) not in ("", *_CANDIDATES):
        return None
    try:
        head = Head(path)
    except OSError:
        return None
    if head.suffix == ".txt" and _unsupported(path, head.text):
        return None
    return next((n for n in _CANDIDATES.get(head.suffix, ()) if FORMATS[n].sniff(head)), None)


def unsupported_format(path: str) -> str | None:
    """What a text file holds, if it is in a well-known format that is not read."""
    return _unsupported(path, read_head(path)) if suffix_of(path) == ".txt" else None


def _unsupported(path: str, text: str) -> str | None:
    convert = "which are not read; convert them to COCO or YOLO"
    if _TRACKING_ROW.match(text):
        return "KITTI tracking labels; only KITTI object labels are read"
    if _VISDRONE_ROW.match(text):
        return f"VisDrone annotations, {convert}"
    row = _MOT_ROW.match(text)
    if row and (row[3].count(",") in (3, 4) or os.path.basename(path) in ("gt.txt", "det.txt")):
        return f"MOT tracks, {convert}"
    return None


def may_hold_annotations(path: str) -> bool:
    """For a file in no known format: whether it is a data file, or text with boxes or labels."""
    *_, folder, name = path.split(os.sep)
    suffix = suffix_of(name)
    if suffix in (*STRUCTURED, *SPREADSHEETS, *ARCHIVES) or _DATA_FILES.fullmatch(suffix):
        head = read_head(path) if suffix in (".csv", ".tsv") else ""
        return not (is_companion(head) or holds_fixes(head) or _OUR_TABLES.match(head))
    if _NO_DATA.fullmatch(name) or folder.lower() in SENSOR_FOLDERS:
        return False
    if "annotation" in name.lower():
        return True
    text = read_head(path)
    if suffix in YAML:
        return "names" not in text and bool(_BOX_FIELD.search(text))
    if holds_fixes(text):
        return False
    lines = [line for line in text.splitlines() if not is_image(line.strip(' "'))]
    has_labels = not folder_split(name.partition(".")[0]) and any(
        is_image(re.split(r"[\s,;]", line)[0]) for line in lines if "." in line
    )
    rest = "\n".join(lines)
    has_boxes = bool(_FOUR_NUMBERS.search(rest) or _BOX_FIELD.search(rest))
    return "\0" not in text and (has_labels or has_boxes)


def why_unknown(path: str) -> str:
    suffix = suffix_of(path)
    if suffix in ARCHIVES:
        return f"{path}: is an archive; unpack it and give its folder"
    if is_image(path):
        return f"{path}: is named after another image, like a mask; masks in images are not read"
    if suffix == ".toml":
        return f"{path}: a TOML file names datasets on the command line; here, give one's folder"
    if suffix in SPREADSHEETS:
        return f"{path}: is a spreadsheet; save it as CSV"
    if content := unsupported_format(path):
        return f"{path}: holds {content}"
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
