"""YOLO text files: boxes or polygons in fractions of the image, with a list of class names."""

import os
import re

from dpmbias.data._formats.head import Head
from dpmbias.data._formats.record import Record, Source, read_each
from dpmbias.data._formats.yolo_paths import declare_splits, locate_splits
from dpmbias.data._formats.yolo_rows import Shapes
from dpmbias.data._formats.yolo_settings import YoloSettings, settings_by_folder
from dpmbias.data._parsers import number, read_text
from dpmbias.data._repairs import Notes

_ROW = re.compile(r"\d[\w.+-]{0,40}(?:[ \t,;]{1,9}[-+]?[\d.][\d.,eE+-]{0,40}){4}")


def sniff(head: Head) -> bool:
    return bool(_ROW.match(head.text.lstrip())) and ".jp" not in head.text


def read(source: Source, files: list[str]) -> list[Record]:
    by_folder = settings_by_folder(source, files)
    if not source.declared_splits:
        for settings in {settings.path: settings for settings in by_folder.values()}.values():
            if settings.document:
                declare_splits(settings, locate_splits(settings, inside=source.root), source)
    shapes = Shapes()

    def read_file(path: str, notes: Notes) -> Record:
        return _read_file(path, by_folder[os.path.dirname(path)], shapes, notes)

    records = list(read_each(files, read_file, source.notes))
    shapes.settle(source.notes)
    return records


def _read_file(path: str, settings: YoloSettings, shapes: Shapes, notes: Notes) -> Record:
    record = Record(path, sidecar=True, relative=True, licence=settings.licence)
    for line_number, line in enumerate(read_text(path).splitlines(), 1):
        fields, where = line.partition("#")[0].split(), f", line {line_number}"
        if not fields:
            continue
        if len(fields) < 5 or fields[0].endswith((",", ";")):
            fields = re.split(r"\s*;\s*" if ";" in line else r"\s*,\s*", line.strip(" \t,;"))
            if len(fields) >= 5:
                notes.repair("rows split by commas or semicolons, read", path + where)
        try:
            values = list(map(number, fields[1:]))
            label = settings.label(fields[0], notes, path + where)
            shapes.add(record, where, values, label, settings.kpt_shape)
        except ValueError as error:
            record.lose_box(notes, where, error)
    if not record.boxes and not record.lost:
        notes.notice("empty label files, taken as background", path)
    return record
