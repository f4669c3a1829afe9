"""Whether a file that no reader understands annotates images that stand in class folders."""

import os
import re
from collections.abc import Sequence

from dpmbias.data._classes import normalize_label
from dpmbias.data._filenames import image_stem, is_annotation_folder, is_image, suffix_of
from dpmbias.data._formats.record import Source
from dpmbias.data._parsers import read_head
from dpmbias.data._reading.sniff import ARCHIVES, may_hold_annotations

_GEOMETRY = re.compile(
    r"(?<![a-z])(b?box(es)?|bndbox|bounding|x_?min|x1|xy|polygons?|points|vertices|regions?"
    r"|segmentation|coordinates|geometry|contours?|rle|encodedpixels)(?![a-z])|\"x\"\s*:|\sx=\"",
    re.I,
)
_ROW_OF_FOUR = re.compile(r"(?<![\w.])-?\d[\d.]{0,40}(?:[ \t,;|()\[\]]{1,9}-?\d[\d.]{0,40}){3}")
_ANNOTATION_NAME = re.compile(r"annot|label|box|region|ground.?truth|(?<![a-z])gt(?![a-z])", re.I)
_LABEL_WORD = re.compile(r"label|class|categor|target|annot|species|breed|diagnos|tags?\b", re.I)
_MASK_FOLDER = re.compile(r"[_-]?(mask|seg|label|annot|ground.?truth|gt\b|trimap)\w*", re.I)
_WORD = re.compile(r'[^\s,;|"\'<>=]+')
_BOX_FORMATS = (".record", ".records", ".tfrecord", ".tfrecords", ".geojson")


def find_unread_labels(
    source: Source, classes: Sequence[str | None], unknown: Sequence[str]
) -> str | None:
    """The first such file among `unknown`, or a mask. `classes` are each image's."""
    stems = {_stem(image) for image in source.images}
    names = {normalize_label(name) for name in classes if name}
    is_mostly_loose = 2 * classes.count(None) > len(classes)
    for file in unknown:
        if suffix_of(file) in ARCHIVES or not may_hold_annotations(file):
            continue
        is_sidecar = _stem(os.path.splitext(file)[0]) in stems and suffix_of(file) != ".npy"
        if is_sidecar or is_mostly_loose or _annotates(file, source, stems, names):
            return file
    # Beside images/, masks/ with files of the same names is no class.
    pairs = list(zip(source.images, classes, strict=True))
    loose = {_stem(image) for image, name in pairs if name is None}
    masks = (image for image, name in pairs if name and _MASK_FOLDER.search(name))
    return next((image for image in masks if _MASK_FOLDER.sub("", _stem(image)) in loose), None)


def _stem(path: str) -> str:
    return image_stem(re.split(r"[/\\]", path)[-1])


def _annotates(file: str, source: Source, stems: set[str], classes: set[str]) -> bool:
    *folders, name = source.relative(file).split("/")
    is_named_so = bool(_ANNOTATION_NAME.search(name)) or any(map(is_annotation_folder, folders))
    text = read_head(file)
    if "\0" in text or suffix_of(file) in _BOX_FORMATS:
        return is_named_so or suffix_of(file) in _BOX_FORMATS
    words = _WORD.findall(text)
    images = [w for w in words if is_image(w) or (not w.isdecimal() and _stem(w) in stems)]
    has_numbers = bool(_ROW_OF_FOUR.search(text))
    if has_numbers and (images or is_named_so):
        return True
    if _GEOMETRY.search(text) and re.search(r"\d", text) and (images or has_numbers):
        return True
    if not images or not (is_named_so or _LABEL_WORD.search(text)):
        return False
    return not _repeats_the_folders(text, set(images), classes)


def _repeats_the_folders(text: str, images: set[str], classes: set[str]) -> bool:
    """Whether a list of images and labels has the folders' classes, by name or by number."""
    rest = _WORD.sub(lambda word: "" if word[0] in images else word[0], text)
    spaced = normalize_label(rest)
    if any(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", spaced) for name in classes):
        return True
    has_only_numbers = not any(map(str.isalpha, rest.partition("\n")[2]))
    return has_only_numbers and all(re.search(r"[/\\]", image) for image in images)
