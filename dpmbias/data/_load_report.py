"""What reading a dataset found out, apart from its images and boxes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dpmbias.data._image_info import Licence
from dpmbias.data._repairs import Note


@dataclass(frozen=True)
class LoadReport:
    """Where a dataset came from, and what was repaired or left out. It is empty for arrays.

    Attributes
    ----------
    path : str or None
        As the user gave it.
    default_name : str or None
        What the dataset is called when the user gives no name.
    arguments : dict of str to str
        Those of `load_dataset` that decide what is read, unless they had their defaults.
    root : Path or None
        The folder from which its samples are named.
    notes : list of Note
        Each kind of repair or skip.
    images_left_out : list of str
        The image files in its folder that became no sample.
    has_images : bool
        False if none of the images that its annotations name was found.
    unread_file : str or None
        A file that may hold further annotations.
    declared_classes : list of str
        The labels in the order of the source's ids, unused ones too.
    category_ids : dict of int to str
        The label of each id, if the source is COCO and the files of its splits agree.
    category_fields : dict of str to dict
        What else the source says of each label, under COCO's keys, such as its "keypoints".
    licences : list of Licence
        Those that its annotation files list.
    info : dict
        The "info" of its COCO files.
    """

    path: str | None = None
    default_name: str | None = None
    arguments: Mapping[str, str] = field(default_factory=dict)
    root: Path | None = None
    notes: Sequence[Note] = ()
    images_left_out: Sequence[str] = ()
    has_images: bool = True
    unread_file: str | None = None
    declared_classes: Sequence[str] = ()
    category_ids: Mapping[int, str] = field(default_factory=dict)
    category_fields: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    licences: Sequence[Licence] = ()
    info: Mapping[str, Any] = field(default_factory=dict)
