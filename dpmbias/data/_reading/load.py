"""`load_dataset`: from a path to a `Dataset`."""

import logging
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from dpmbias._errors import InputError
from dpmbias._files import PathLike
from dpmbias._params import check_choice
from dpmbias.data._dataset import Dataset
from dpmbias.data._filenames import is_generic, is_image, suffix_of
from dpmbias.data._formats import FORMATS, Format
from dpmbias.data._formats.record import Source
from dpmbias.data._load_report import LoadReport
from dpmbias.data._parsers import collector_paused
from dpmbias.data._reading.build_samples import label_boxes, make_samples, samples_without_images
from dpmbias.data._reading.find_splits import find_splits
from dpmbias.data._reading.fit_boxes import EXIF_SETTINGS, note_percent, refuse_fractions
from dpmbias.data._reading.given_splits import GIVEN_SPLITS, with_splits
from dpmbias.data._reading.guess_format import detect_format
from dpmbias.data._reading.pair_images import pair_with_images
from dpmbias.data._reading.scan import gather
from dpmbias.data._reading.scan_yaml import gather_from_settings, settings_that_point_away
from dpmbias.data._sample import Sample
from dpmbias.data._selection import parse_spec

_log = logging.getLogger(__name__)


def load_dataset(
    path: PathLike,
    *,
    name: str | None = None,
    split: str | None = None,
    format: str | None = None,
    strict: bool = False,
    exif: str = "auto",
    background: bool = False,
    exhaustive: bool | None = None,
    train: PathLike | None = None,
    test: PathLike | None = None,
    label: str | None = None,
) -> Dataset:
    """Read a dataset from its folder or its annotation file. Repairs are logged as warnings.

    Parameters
    ----------
    path : str or path
        `[NAME=]PATH[@SPLIT]`. A path that exists as typed is taken as it is.
    name : str, optional
        By default, the folder's.
    split : str, optional
        A split's name, a file that lists images, or a pattern over file names.
    format : str, optional
        Overrules detection; docs/formats.md has the names.
    strict : bool, default False
        Raise `InputError` where a repair would be made.
    exif : {"auto", "apply", "ignore"}, default "auto"
        "apply" if boxes were drawn on the upright view, "ignore" if on the stored pixels. "auto"
        decides from declared sizes and from whether the boxes fit.
    background : bool, default False
        A class that this dataset never labels is absent from it.
    exhaustive : bool, optional
        Every object of a labelled class has a box. By default true, but for Caltech101.
    train, test : str or path, optional
        The images to train and to test on, in any form that `split` takes. They replace the
        dataset's splits.
    label : str, optional
        The label of the boxes that have none.

    Returns
    -------
    Dataset
        Only the headers of its images have been read.

    Examples
    --------
    >>> db.load_dataset("cars=dpmbias-demo/datasets/marked@test").classes.keys()
    dict_keys(['car'])
    """
    options: dict[str, Any] = {"name": name, "split": split, "format": format, "strict": strict}
    options |= {"train": train, "test": test, "label": label}
    dataset = read_dataset(path, exif=exif, background=background, exhaustive=exhaustive, **options)
    for warning in dataset.warnings:
        _log.warning("%s: %s", dataset.name, warning)
    return dataset


def read_dataset(
    path: PathLike, format: str | None = None, exif: str = "auto", **given: Any
) -> Dataset:
    """`load_dataset` without the warnings, for those who show the repairs themselves."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"expected the path of a dataset, not {type(path).__name__}")
    check_choice("exif", exif, EXIF_SETTINGS)
    if format is not None and str(format) not in FORMATS:
        raise InputError(f"unknown format {format!r}; the formats are {', '.join(FORMATS)}")
    own = {key: given[key] for key in ("train", "test", "label") if given.get(key) is not None}
    for key, value in own.items():
        if not isinstance(value, str if key == "label" else str | os.PathLike):
            raise InputError(f"{key} must be text, not {type(value).__name__}")
        if not os.fspath(value).strip():
            raise InputError(f"{key} is empty")
    given_name, location, given_split = parse_spec(os.fspath(path))
    with collector_paused():
        strict, label = given.get("strict", False), own.get("label")
        dataset = _read(location, format, strict=strict, exif=exif, label=label)
    arguments = {"format": format, "exif": None if exif == "auto" else exif} | own
    dataset.load_report = replace(
        dataset.load_report,
        arguments={key: os.fspath(value) for key, value in arguments.items() if value},
    )
    dataset.name = given.get("name") or given_name or dataset.name
    dataset.background = given.get("background", False)
    if given.get("exhaustive") is not None:
        dataset.exhaustive = given["exhaustive"]
    split, lists = given.get("split") or given_split, (own.get("train"), own.get("test"))
    if split in GIVEN_SPLITS:
        return with_splits(dataset, *lists).select(split)
    return with_splits(dataset.select(split) if split else dataset, *lists)


def dataset_name(spec: str, format: str | None = None) -> str:
    """What `[NAME=]PATH[@SPLIT]` will be called, without reading its annotations."""
    name, location, _ = parse_spec(spec)
    return name or _default_name(location, _gather(location, format, strict=False))


def _read(
    location: str, format: str | None, *, strict: bool, exif: str, label: str | None
) -> Dataset:
    source = _gather(location, format, strict=strict)
    if source.settings_file:
        format = format or "yolo"
    form, files = detect_format(source, location, format)
    records = list(form.read(source, files))
    source.others = sorted(set(source.others).difference(files))  # They are no split lists.
    refuse_fractions(records)
    if label is not None and not label_boxes(records, label):
        _log.warning("%s: no box lacks a label, so none becomes %r", location, label)
    orphans = pair_with_images(records, source, form.name)
    alone = source.is_one_file and len(orphans) == len(records) > 0
    for record in orphans:
        source.notes.repair("annotations whose image is missing", record.where)
    if alone:
        made = samples_without_images(records, source, form)
    else:
        made = make_samples(records, source, form, exif=exif)
        note_percent(records, [sample for sample, _ in made], source.notes)
    if not made:
        causes = "".join(f"\n  {note}" for note in source.notes.repairs_first())
        raise InputError(f"{location}: read as {form.name}, it has no usable images{causes}")
    return _dataset(made, source, form, location, has_images=not alone)


def _gather(location: str, format: str | None, *, strict: bool) -> Source:
    if os.path.isdir(location):
        if format in (None, "yolo") and (
            file := settings_that_point_away(os.path.abspath(location))
        ):
            source = gather_from_settings(file, strict=strict)
            source.notes.notice("YAML files that say which images are the dataset, followed", file)
            return source
        follow_images = format is None or FORMATS[format].has_boxes
        return gather(location, strict=strict, follow_images=follow_images)
    if not os.path.isfile(location) or is_image(location):
        raise InputError(f"{location}: give a dataset's folder or its annotation file")
    if suffix_of(location) not in (".yaml", ".yml", ".names", ".data"):
        return gather(location, strict=strict)
    return gather_from_settings(os.path.abspath(location), strict=strict)


def _dataset(
    made: list[tuple[Sample, frozenset[str]]],
    source: Source,
    form: Format,
    location: str,
    *,
    has_images: bool,
) -> Dataset:
    samples, stated = zip(*made, strict=True)
    splits = find_splits(source, [sample.name for sample in samples], stated)
    name, ids = _default_name(location, source), dict(source.category_ids)
    dataset = Dataset(samples, name=name, splits=splits, exhaustive=form.exhaustive)
    dataset.format = form.name
    left_out = []
    if source.whole and len(source.images) > len(samples):
        left_out = sorted(set(source.images).difference(s._info.path for s in samples))
    dataset.load_report = LoadReport(
        path=location,
        default_name=name,
        root=Path(source.root),
        notes=source.notes.repairs_first(),
        images_left_out=left_out,
        has_images=has_images,
        unread_file=next(iter(source.unread), None),
        declared_classes=list(dict.fromkeys(source.classes)),
        category_fields=source.category_fields,
        licences=list(dict.fromkeys(source.licences)),
        info=source.info,
        category_ids=ids if len(ids) == len(set(source.category_ids)) else {},
    )
    return dataset


def _default_name(location: str, source: Source) -> str:
    stem = Path(location).stem
    if source.is_one_file and not is_generic(stem):
        return stem
    folder = os.path.abspath(location) if source.settings_file and os.path.isdir(location) else None
    return os.path.basename(folder or source.root) or "dataset"
