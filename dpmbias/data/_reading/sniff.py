"""What one file is, by a look at its start and end."""

import os
import re
import zlib
from collections.abc import Callable
from contextlib import suppress

from dpmbias._errors import InputError
from dpmbias.data._filenames import folder_split, is_image, suffix_of
from dpmbias.data._formats import FORMATS
from dpmbias.data._formats.box_list import FIRST_BOX
from dpmbias.data._formats.csv import OPEN_IMAGES_NAME
from dpmbias.data._formats.csv_header import find_table, read_table
from dpmbias.data._formats.yolo_settings import YAML
from dpmbias.data._matfile import read_mat
from dpmbias.data._parsers import HEAD_BYTES, decode, read_bytes, read_head, read_json, read_xml

STRUCTURED = (".xml", ".json", ".csv", ".tsv", ".mat")
SPREADSHEETS = (".xlsx", ".xls", ".ods")
SENSOR_FOLDERS = ("calib", "planes", "oxts", "velodyne")

_ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".7z", ".rar")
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
_FIRST_MAT_VARIABLE = 136
_XML_TAG = re.compile(r"<!--.*?(?:-->|$)|<(\w[\w.:-]*)", re.S)
_LABELME_XML = re.compile(r"<(pt|imagesize|deleted|segm)>")
_LABELME_JSON = re.compile(r'"(shapes|imagePath|imageData)"\s*:')
_COCO = re.compile(r'"(images|annotations|categories|file_name|category_id)"\s*:')
_NUMBER = r"[-+]?[\d.,]{1,40}(?:[eE][-+]?\d+)?"
_KITTI_ROW = re.compile(rf"^[ \t]*[^\W\d][\w .-]{{0,40}}?(?:[ \t]+{_NUMBER}){{7}}", re.M)
_TRACKING_ROW = re.compile(rf"\s*\d{{1,9}} -?\d{{1,9}} [^\W\d]\w{{0,40}}(?: {_NUMBER}){{14}}")
_YOLO_ROW = re.compile(r"^[ \t]*\w[\w.+-]{0,40}(?:[ \t,;]{1,9}[-+]?[\d.][\d.,eE+-]{0,40}){4}", re.M)
_CREATEML = re.compile(r'"coordinates"\s*:\s*{|"annotations"\s*:\s*\[\s*]')
_CREATEML_IMAGE = re.compile(r'"image(filename)?"\s*:', re.I)
_LABEL_STUDIO = re.compile(r'"(data|annotations|completions)"\s*:|annotation_id|original_width')
_HUGGING_FACE = re.compile(r'"(bbox|bboxes|boxes)"\s*:')
_VISDRONE_ROW = re.compile(r"\s*(-?\d+,){4}[01],\d\d?,[0-2],[0-2],?\s*?$", re.M)
_MOT_ROW = re.compile(r"\s*\d+, ?-?\d+(, ?-?[\d.]+){2}(, ?[1-9][\d.]*){2}((, ?-?[\d.]+)*)")
_FOUR_NUMBERS = re.compile(r"\d(?:[ \t,;|()\[\]]{1,9}-?[\d.]{1,40}){3}")
_BOX_FIELD = re.compile(r"(?<![a-z])(bbox|boxes|x_?min)[^\w\n]{0,2}[:=]", re.I)


def sniff_format(path: str) -> str | None:
    """The format that a file's beginning and end suggest."""
    suffix = suffix_of(path)
    if suffix not in (*STRUCTURED, ".jsonl", ".txt", ""):
        return None
    try:
        with open(path, "rb", buffering=0) as file:
            head = file.read(HEAD_BYTES)
            if suffix == ".json" and len(head) == HEAD_BYTES:
                file.seek(-HEAD_BYTES, os.SEEK_END)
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
        return _json_format(path, text, is_whole=len(head) < HEAD_BYTES)
    if suffix == ".jsonl":
        return "huggingface" if '"file_name"' in text and _HUGGING_FACE.search(text) else None
    if suffix == ".txt" and _unsupported(path, text):
        return None
    if suffix == ".txt" and (found := _text_format(text)):
        return found
    if find_table(text):
        return "csv"
    return "label-studio" if suffix != ".txt" and _is_label_studio(path, text) else None


def _is_label_studio(path: str, text: str) -> bool:
    """Its first tasks may have no region yet, and a project with none at all is no detection."""
    return bool(_LABEL_STUDIO.search(text)) and _contains(path, b'original_width"')


def _contains(path: str, word: bytes) -> bool:
    with suppress(InputError):
        return word in read_bytes(path).replace(b"\0", b"")
    return False


def _xml_format(text: str) -> str | None:
    root = next((match[1] for match in _XML_TAG.finditer(text) if match[1]), "")
    if root.lower() == "annotation":
        return "labelme-xml" if "<bndbox" not in text and _LABELME_XML.search(text) else "voc"
    if root == "dataset" and ("<images" in text or "</dataset>" not in text):
        return "imglab"
    return "cvat" if root == "annotations" else None


def _json_format(path: str, text: str, *, is_whole: bool) -> str | None:
    if text.lstrip().startswith("["):
        if '"data"' not in text and _CREATEML.search(text) and _CREATEML_IMAGE.search(text):
            return "createml"
        return "label-studio" if _is_label_studio(path, text) else None
    if not text.lstrip().startswith("{"):
        return None
    if _LABELME_JSON.search(text):
        return "labelme-json"
    keys = set(_COCO.findall(text))
    if is_whole:
        return "coco" if keys > {"images"} else None
    if keys == {"categories"}:  # Label Studio writes such a list beside its YOLO files.
        return "coco" if _contains(path, b'"images"') else None
    return "coco" if keys else None


def _text_format(text: str) -> str | None:
    if "PASCAL Annotation Version" in text or "Bounding box for object" in text:
        return "pascal-text"
    if FIRST_BOX.search(text):
        return "box-list"
    if _YOLO_ROW.match(text.lstrip()) and text.lstrip()[0].isdigit() and ".jp" not in text:
        return "yolo"
    return "kitti" if _KITTI_ROW.search(text) else None


def _mat_format(path: str, head: bytes) -> str | None:
    """By the file's name, else by the names at the start of its first variable."""
    name = os.path.basename(path).lower()
    with suppress(zlib.error):
        head = zlib.decompressobj().decompress(head[_FIRST_MAT_VARIABLE:], HEAD_BYTES)
    if re.search(r"annotation_\d+\.mat$", name) or b"box_coord" in head:
        return "caltech101"
    return "sun09" if name == "sun09_groundtruth.mat" or b"annotation\0" in head else None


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
    if suffix in (*STRUCTURED, *SPREADSHEETS, *_ARCHIVES) or _DATA_FILES.fullmatch(suffix):
        head = read_head(path) if suffix == ".csv" else ""
        return not (OPEN_IMAGES_NAME.match(head) or _OUR_TABLES.match(head))
    if _NO_DATA.fullmatch(name) or folder.lower() in SENSOR_FOLDERS:
        return False
    if "annotation" in name.lower():
        return True
    text = read_head(path)
    if suffix in YAML:
        return "names" not in text and bool(_BOX_FIELD.search(text))
    lines = [line for line in text.splitlines() if not is_image(line.strip(' "'))]
    has_labels = not folder_split(name.partition(".")[0]) and any(
        is_image(re.split(r"[\s,;]", line)[0]) for line in lines if "." in line
    )
    rest = "\n".join(lines)
    has_boxes = bool(_FOUR_NUMBERS.search(rest) or _BOX_FIELD.search(rest))
    return "\0" not in text and (has_labels or has_boxes)


def why_unknown(path: str) -> str:
    suffix = suffix_of(path)
    if suffix in _ARCHIVES:
        return f"{path}: is an archive; unpack it and give its folder"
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
