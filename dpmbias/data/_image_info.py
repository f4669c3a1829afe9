"""What is known of an image, apart from its boxes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from dpmbias.data._classes import CheckedClasses
from dpmbias.data._images.decode import Pixels
from dpmbias.data._images.header import Header


class Licence(NamedTuple):
    """The terms on which an image may be used. `id` is its number in a COCO file."""

    name: str
    url: str = ""
    id: int | None = None


@dataclass(slots=True, eq=False)
class ImageInfo:
    """Every view of one sample shares this record. Only its last three fields ever change."""

    name: str
    path: str | None = None
    pixels: Pixels | None = None
    image_labels: tuple[tuple[str | None, bool], ...] = ()
    """The labels of an image that is labelled as a whole, and whether to ignore each."""
    upright: bool = True
    """Whether the boxes were drawn after the EXIF orientation was applied."""
    dialect: str | None = None
    """The format whose conventions the labels follow."""
    unboxed: frozenset[str | None] = frozenset()
    """The labels of objects that are somewhere in the image, but in none of its boxes."""
    checked: CheckedClasses | None = None
    """The classes that the image was searched for, if not all."""
    id: str | None = None
    licence: Licence | None = None
    fields: Mapping[str, Any] | None = None
    """Whatever else the annotation file says of the image."""

    header: Header | None = None
    key: str | None = None
    was_reported_unreadable: bool = False
