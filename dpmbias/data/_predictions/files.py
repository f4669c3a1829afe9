"""Which files at a path hold the detections, and the class names beside them."""

import logging
import os
import re
from collections.abc import Sequence
from contextlib import suppress

from dpmbias._errors import InputError
from dpmbias.data._filenames import is_annotation_folder, suffix_of, walk
from dpmbias.data._formats.csv_header import find_table
from dpmbias.data._formats.yolo_settings import YAML, holds_names, read_settings
from dpmbias.data._parsers import collector_paused, read_head
from dpmbias.data._predictions.json_files import read_json_results
from dpmbias.data._predictions.results import Results
from dpmbias.data._predictions.tables import read_table_results
from dpmbias.data._predictions.text_files import WHOLE_SCORES, read_text_results

_TABLES = (".csv", ".tsv")
_NUMBERED_NAME = re.compile(r"(\d{1,9})[\s:,]+(\D.*)")
_log = logging.getLogger(__name__)


def split_words(given: str) -> tuple[str, list[str]]:
    """The path and the words of `PATH[@WORD,...]`. A path that exists is taken as it is."""
    given = os.path.expanduser(given)
    if not os.path.exists(given):
        for at in reversed([at for at, character in enumerate(given) if character == "@"]):
            if os.path.exists(given[:at]):
                return given[:at], list(filter(None, given[at + 1 :].split(",")))
    return given, []


def holds_results(given: str) -> bool:
    """Whether the path is one of predictions, and not of a model."""
    path, _ = split_words(given)
    return os.path.isdir(path) or suffix_of(path) in (".json", ".txt", *_TABLES)


@collector_paused()
def read_results(path: str, words: Sequence[str]) -> list[Results]:
    """Each way to tell the file's images from its classes. Only text files have two."""
    if not os.path.exists(path):
        raise InputError(f"{path}: no such file or folder")
    if os.path.isdir(path):
        files = walk(path).files
        readings = _read(path, [file for file in files if not holds_names(file)], words)
    else:
        files = []
        readings = _read(path, [path], words)
    if any(isinstance(label, int) for label in readings[0].classes):
        readings[0].name_lists = _name_lists(files) or _name_lists(_files_beside(path))
    return readings


def _read(path: str, files: list[str], words: Sequence[str]) -> list[Results]:
    documents = [file for file in files if suffix_of(file) == ".json"]
    documents += [
        file
        for file in files
        if suffix_of(file) in _TABLES and (file == path or _holds_boxes(file))
    ]
    texts = [file for file in files if suffix_of(file) == ".txt"]
    if len(texts) == 1 and find_table(read_head(texts[0])):
        documents.append(texts.pop())
    if texts:
        try:
            return read_text_results(path, texts, whole_scores=WHOLE_SCORES in words)
        except InputError as error:
            # Ultralytics may leave rows with no confidence beside its JSON file.
            if len(documents) != 1:
                raise
            _log.warning("%s; reading %s in its place", error, documents[0])
    if len(documents) != 1:
        raise InputError(
            f"{path}: give one JSON or CSV file of predictions, or a folder of text files"
        )
    read = read_json_results if suffix_of(documents[0]) == ".json" else read_table_results
    return [read(documents[0])]


def _holds_boxes(file: str) -> bool:
    table = find_table(read_head(file))
    return table is not None and not table.holds_fixes


def _files_beside(path: str) -> list[str]:
    """Those next to a file, or next to a folder such as labels/."""
    folder, name = os.path.split(os.path.abspath(path))
    if os.path.isfile(path) or is_annotation_folder(name):
        with suppress(OSError):
            names = sorted(name for name in os.listdir(folder) if not name.startswith("."))
            return [os.path.join(folder, name) for name in names]
    return []


def _name_lists(files: list[str]) -> dict[str, dict[int, str]]:
    lists: dict[str, dict[int, str]] = {}
    for file in filter(os.path.isfile, filter(holds_names, files)):
        try:
            names = read_settings(file).names
        except InputError as error:
            if suffix_of(file) not in YAML:
                raise
            _log.warning("%s; it is not used for class names", error)
            continue
        numbered = [found for name in names.values() if (found := _NUMBERED_NAME.fullmatch(name))]
        if suffix_of(file) not in YAML and len({found[1] for found in numbered}) == len(names):
            names = {int(found[1]): found[2] for found in numbered}
        if names and names not in lists.values():
            lists[file] = names
    return lists
