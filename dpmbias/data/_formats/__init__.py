"""One module per annotation format. Each turns files into records, and looks at no image."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from dpmbias.data._formats import (
    box_list,
    caltech,
    coco,
    createml,
    csv,
    cvat,
    folders,
    huggingface,
    imglab,
    kitti,
    label_studio,
    labelme_json,
    pascal_text,
    sun09,
    via,
    voc,
    yolo,
)
from dpmbias.data._formats.head import Head
from dpmbias.data._formats.record import Record, Source, read_each
from dpmbias.data._repairs import Notes

Reader = Callable[[Source, list[str]], Iterable[Record]]


@dataclass(frozen=True)
class Format:
    """A reader and its format's conventions.

    `sniff`: whether a file with one of the `suffixes` is in this format.
    `has_sidecars`: each image has an annotation file of its name. `background_notice`: an image
    that no annotation mentions, among images that are annotated, holds no object.
    """

    name: str
    read: Reader
    sniff: Callable[[Head], bool] = lambda _: False
    suffixes: tuple[str, ...] = ()
    has_sidecars: bool = False
    background_notice: str | None = None
    dialect: str | None = None
    exhaustive: bool = True

    @property
    def has_boxes(self) -> bool:
        return bool(self.suffixes)


def _per_file(read: Callable[[str, Notes], Record]) -> Reader:
    return lambda source, files: read_each(files, read, source.notes)


# A folder that holds several formats is read in the first: those with ignore flags lead.
FORMATS = {
    form.name: form
    for form in (
        Format("voc", _per_file(voc.read_file), voc.sniff, (".xml",), has_sidecars=True),
        Format("sun09", sun09.read, sun09.sniff, (".mat",), dialect="labelme"),
        Format(
            "labelme-xml",
            _per_file(voc.read_file),
            voc.sniff_labelme,
            (".xml",),
            has_sidecars=True,
            dialect="labelme",
        ),
        Format("coco", coco.read, coco.sniff, (".json",)),
        Format("cvat", cvat.read, cvat.sniff, (".xml",)),
        Format("imglab", imglab.read, imglab.sniff, (".xml",)),
        Format("label-studio", label_studio.read, label_studio.sniff, (".json", ".csv", ".tsv")),
        Format("via", via.read, via.sniff, (".json", ".csv", ".tsv")),
        Format("createml", createml.read, createml.sniff, (".json",)),
        Format("huggingface", huggingface.read, huggingface.sniff, (".jsonl",)),
        Format(
            "labelme-json",
            _per_file(labelme_json.read_file),
            labelme_json.sniff,
            (".json",),
            has_sidecars=True,
        ),
        Format(
            "pascal-text",
            _per_file(pascal_text.read_file),
            pascal_text.sniff,
            (".txt",),
            has_sidecars=True,
        ),
        Format("caltech101", caltech.read, caltech.sniff, (".mat",), exhaustive=False),
        Format(
            "kitti",
            _per_file(kitti.read_file),
            kitti.sniff,
            (".txt",),
            has_sidecars=True,
            dialect="kitti",
        ),
        Format(
            "yolo",
            yolo.read,
            yolo.sniff,
            (".txt",),
            has_sidecars=True,
            background_notice="images with a missing label file, taken as background",
        ),
        Format("box-list", box_list.read, box_list.sniff, (".txt",)),
        Format(
            "csv",
            csv.read,
            csv.sniff,
            (".csv", ".tsv"),
            background_notice="images with no row, taken as background",
        ),
        Format("folders", folders.read),
        Format("images", folders.read_unlabelled),
    )
}
