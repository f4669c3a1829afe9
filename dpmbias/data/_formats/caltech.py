"""Caltech101: a folder per class, and one MATLAB file per image with its main object's box."""

import os
import re
from collections.abc import Iterator

import numpy as np

from dpmbias._errors import InputError
from dpmbias.data._formats.coordinates import BAD_VALUES, from_inclusive
from dpmbias.data._formats.head import Head
from dpmbias.data._formats.record import Box, Record, Source, read_each
from dpmbias.data._matfile import read_mat
from dpmbias.data._repairs import Notes

_IMAGE_FOLDERS = {
    "Faces_2": "Faces",
    "Faces_3": "Faces_easy",
    "Airplanes_Side_2": "airplanes",
    "Motorbikes_16": "Motorbikes",
}
_FILE_NAME = re.compile(r"(?:(.+)_)?annotation_(\d+)\.mat", re.I)


def sniff(head: Head) -> bool:
    return (
        bool(re.search(r"annotation_\d+\.mat$", head.path, re.I))
        or b"box_coord" in head.mat_names()
    )


def read(source: Source, files: list[str]) -> Iterator[Record]:
    images = {_folder_and_stem(image): image for image in source.images}
    several_classes = len({folder for folder, _ in images}) > 1
    for record in read_each(files, _read_file, source.notes):
        label, stem = _class_and_image(record.source)
        record.image = images.get((label.lower(), stem))
        record.image_names, record.sidecar = [f"{label}/{stem}"], False
        if record.image is None and source.whole and several_classes:
            # Every class numbers its images alike, so no other folder's image will do.
            source.notes.repair("annotations whose image is missing", record.source)
        else:
            yield record
    for (folder, _), image in images.items():
        if folder == "background_google" and source.whole:
            yield Record(image, image=image)


def _folder_and_stem(path: str) -> tuple[str, str]:
    folder, name = path.lower().split(os.sep)[-2:]
    return folder, os.path.splitext(name)[0]


def _class_and_image(path: str) -> tuple[str, str]:
    folder, name = path.split(os.sep)[-2:]
    parts = _FILE_NAME.fullmatch(name)
    label = (parts and parts[1]) or folder
    return _IMAGE_FOLDERS.get(label, label), f"image_{parts[2]}" if parts else name[:-4].lower()


def _read_file(path: str, notes: Notes) -> Record:
    values = read_mat(path).get("box_coord")
    if not isinstance(values, np.ndarray) or values.size != 4:
        raise InputError(f"{path}: has no box_coord of four numbers")
    record = Record(path, sidecar=True)
    top, bottom, left, right = values.ravel().tolist()
    try:
        label = _class_and_image(path)[0]
        record.boxes.append(Box(from_inclusive((left, top, right, bottom)), label))
    except BAD_VALUES as error:
        record.lose_box(notes, "", error)
    return record
