"""PASCAL VOC XML, and the MIT LabelMe XML that it shares its outline with."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from dpmbias._errors import InputError
from dpmbias.data._formats.coordinates import (
    BAD_VALUES,
    Corners,
    around,
    corners,
    from_inclusive,
    rotated,
)
from dpmbias.data._formats.record import Box, Record
from dpmbias.data._parsers import flag, label_or_none, read_xml, size_or_none
from dpmbias.data._repairs import Notes

SIDES = ("xmin", "ymin", "xmax", "ymax")
_FLAGS = ("difficult", "iscrowd")


def read_file(path: str, notes: Notes) -> Record:
    root = read_xml(path)
    elements = list(root.iter())  # While they are held, lxml does not wrap them anew at each look.
    for element in elements:
        if not (tag := element.tag).islower() or tag[0] == "{":
            element.tag = tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        raise InputError(f"{path}: has <{root.tag:.40}> where <annotation> is expected")
    record = Record(path, _image_names(root), _declared_size(root), sidecar=True)
    for item in _objects(root):
        fields = _texts(item)
        if flag(fields.get("deleted")):
            continue
        label = label_or_none(fields.get("name"))
        # CVAT writes a rotated box as it was before, and the angle among its attributes.
        attributes = item.iterfind("attributes/*") if "attributes" in fields else ()
        extra = {it.findtext("name"): it.findtext("value") for it in attributes}
        flags = [flag(fields.get(key)) or flag(extra.get(key)) for key in _FLAGS]
        for box in [child for child in item if child.tag == "bndbox"] or [item]:
            try:
                record.boxes.append(
                    Box(rotated(_corners(box), extra.get("rotation")), label, *flags)
                )
            except BAD_VALUES as error:
                record.lose_box(notes, "", error, label)
    return record


def _texts(element: Element) -> dict[str, str]:
    """What `findtext` gives for each child's tag, at a fraction of the cost of searching."""
    return {child.tag: child.text or "" for child in reversed(element)}


def _objects(element: Element) -> Iterator[Element]:
    """Every <object>, and whatever else holds a box without being an object's part."""
    if element.tag == "object":
        yield from element.iter("object")
        return
    children = list(element)
    if any(child.tag == "bndbox" for child in children):
        yield element
    for child in children:
        if len(child) or child.tag == "object":
            yield from _objects(child)


def _image_names(root: Element) -> list[str]:
    fields = _texts(root)
    folder, name, path = (fields.get(tag, "").strip() for tag in ("folder", "filename", "path"))
    return [text for text in (f"{folder}/{name}" if folder and name else name, path) if text]


def _declared_size(root: Element) -> tuple[int, int] | None:
    # `root.find` is slower: it runs a path expression.
    if (size := next((child for child in root if child.tag == "size"), None)) is not None:
        return size_or_none(*map(_texts(size).get, ("width", "height")))
    return size_or_none(root.findtext("imagesize/ncols"), root.findtext("imagesize/nrows"))


def _corners(item: Element) -> Corners:
    if item.tag == "bndbox":
        return from_inclusive(map(_texts(item).get, SIDES))
    if points := item.findall("polygon/pt"):
        return around((p.findtext("x") for p in points), (p.findtext("y") for p in points))
    if (box := item.find("segm/box")) is not None:
        return corners(map(box.findtext, SIDES))
    raise ValueError("an object has no <bndbox> and no polygon")
