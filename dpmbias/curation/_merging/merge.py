"""`merge`: several datasets as one, with no leak, and an account of every image."""

import logging
import os
import shlex
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from dpmbias._command_line import dataset_arguments
from dpmbias._errors import InputError
from dpmbias._files import PathLike, atomic_folder, check_new_folder
from dpmbias._parallel import worker_count
from dpmbias._params import check_choice, check_seed
from dpmbias._table import Table
from dpmbias.curation._fixes import read_fixes
from dpmbias.curation._label_map import LabelMap
from dpmbias.curation._measure import measure
from dpmbias.curation._merge_plan import SPLITS, Entry, parse_group, parse_split, settle
from dpmbias.curation._merging.categories import MergedCategories
from dpmbias.curation._merging.classes import merged_classes
from dpmbias.curation._merging.inputs import (
    checked_classes,
    fixes_by_image,
    new_entries,
    unrelated_datasets,
)
from dpmbias.curation._merging.labels import MergedLabels
from dpmbias.curation._merging.manifest import KeptImage, manifest
from dpmbias.curation._merging.readme import ClassCounts, write_readme
from dpmbias.curation._merging.unlabelled import (
    LEAVE_OUT,
    Gap,
    SearchedClasses,
    Unlabelled,
    parse_unlabelled,
    refuse_gaps,
)
from dpmbias.data import (
    WRITERS,
    Dataset,
    Datasets,
    LoadReport,
    as_datasets,
    parse_classes,
    write_files,
)

_log = logging.getLogger(__name__)


class Merged(NamedTuple):
    """What `merge` wrote.

    Attributes
    ----------
    classes : list of str
        Their names, in the order of their ids.
    manifest : Table
        That of manifest.csv, with a row for every input image.
    class_ids : list of int
        Each class's number in the written files.
    """

    classes: list[str]
    manifest: Table
    class_ids: list[int]


def merge(
    datasets: Datasets,
    classes: str | Sequence[str] | None = None,
    *,
    out: PathLike,
    to: str = "yolo",
    prefer: str | Sequence[str] = (),
    unlabelled: Unlabelled = (),
    group: str | None = None,
    split: str | Sequence[float] | None = None,
    fixes: PathLike | None = None,
    link: bool = False,
    seed: int = 0,
    n_jobs: int | None = -1,
) -> Merged:
    """Write one dataset, in which each picture has all its labels and is in one split.

    Parameters
    ----------
    datasets : Dataset, path, or a list of them
        One or more datasets with boxes.
    classes : str or list of str, optional
        Such as ["WBC", "Platelets,PC"], in the order of their ids. By default every class, in
        the order that the sources declare if they agree, and else in that of the alphabet.
    out : path
        A new or empty folder, which appears once it is complete.
    to : {"yolo", "coco", "voc"}, default "yolo"
        The format to write.
    prefer : str or list of str, optional
        The datasets whose copy of a picture, and whose labels on it, are kept.
    unlabelled : {"leave-out", "background"}, or a dict of them by dataset, optional
        What to do with images that were not searched for some class. Without it, they stop the
        merge, since a model would take that class's objects there for background.
    group : str, optional
        A regular expression. Images in whose names it finds the same stay in one split.
    split : str or sequence of float, optional
        The shares of train, val and test, such as "80:10:10", for images that have no split.
        By default 80:20, or 70:20:10 if some dataset has a test split.
    fixes : path, optional
        A CSV file of changes, as `check` and `audit` propose them.
    link : bool, default False
        Make symbolic links to the images, in place of copies.
    seed : int, default 0
        Splits a dataset that has no splits.
    n_jobs : int, default -1
        Threads, which change no result.

    Returns
    -------
    Merged
        The classes and the manifest.

    Examples
    --------
    >>> folders = ["dpmbias-demo/datasets/tilted", "dpmbias-demo/datasets/fenced"]
    >>> db.merge(folders, out="merged").classes
    ['car']
    """
    check_choice("to", to, tuple(WRITERS))
    check_seed(seed)
    worker_count(n_jobs)
    check_new_folder(out)
    given = parse_classes(classes, exclusive=True, by_case=True) if classes else []
    loaded, prefer = as_datasets(datasets), [prefer] if isinstance(prefer, str) else list(prefer)
    specs = checked_classes(loaded, given, prefer, out)
    choices, shares = parse_unlabelled(unlabelled, loaded), parse_split(split)
    groups = parse_group(group, [sample for dataset in loaded for sample in dataset])
    listed, others = ([], set()) if fixes is None else read_fixes(fixes, loaded)
    if others:
        _log.warning("%s: the fixes of %s are skipped", fixes, ", ".join(sorted(others)))

    record = measure(loaded, specs, n_jobs=n_jobs)
    label_map = LabelMap(loaded, merged_classes(record, specs))
    categories = MergedCategories(loaded, label_map, keep_ids=not given)
    changes = fixes_by_image(listed, label_map)
    unrelated = unrelated_datasets(loaded, label_map, choices)
    searched = SearchedClasses(loaded, label_map)
    entries, gaps = _plan(
        partial(new_entries, record, label_map, changes, unrelated, to),
        partial(
            settle,
            datasets=loaded,
            found=record.duplicates,
            prefer=prefer,
            group=groups,
            split=shares,
            seed=seed,
        ),
        searched,
        choices,
    )

    def labels_of(entry: Entry) -> MergedLabels:
        labels = MergedLabels(entry.sample, label_map, categories)
        labels.apply(changes.get((entry.sample.dataset, entry.sample), ()))
        return labels

    kept, applied = {}, sum(fix.action == "drop" for fix in listed)
    for entry, name in _new_names([entry for entry in entries if entry.is_kept]).items():
        labels = labels_of(entry)
        for copy, affine in entry.copies:
            labels.join(labels_of(copy), affine, searched, prefer)
        kept[entry] = _kept_image(
            entry, name, labels, gaps.get(entry), to, keep_ids=len(loaded) == 1
        )
        applied += labels.fixes_applied
    if fixes is not None:
        rest = "; the rest are of other classes, repeats, or images that were dropped"
        _log.info(
            "applied %d of %d fixes%s", applied, len(listed), rest if applied < len(listed) else ""
        )

    options = [
        *(("--class", str(spec)) for spec in given),
        *(("--prefer", name) for name in prefer),
        *(("--unlabelled", f"{name}={choice}") for name, choice in choices.items()),
        ("--group", group),
        ("--split", split if isinstance(split, str | None) else ":".join(map(str, split))),
        ("--fixes", fixes and os.fspath(fixes)),
        ("--seed", str(seed)),
        ("--to", to),
    ]
    arguments = [*dataset_arguments(loaded), *chain(*(pair for pair in options if pair[1]))]
    command = shlex.join(
        ["dpmbias", "merge", *map(str, arguments), *(["--link"] if link else []), "-o", "DIR"]
    )
    return _write(out, loaded, entries, kept, categories, command, to=to, link=link)


def _plan(
    new_entries: Callable[[], list[Entry]],
    settle: Callable[[list[Entry]], None],
    searched: SearchedClasses,
    choices: Mapping[str, str],
) -> tuple[list[Entry], dict[Entry, Gap]]:
    """The entries, and the gaps that are taken as background.

    A copy can fill an image's gap, so gaps are known only once the plan is made. If some are to be
    left out it is made again, lest a copy go in favour of an image that is gone.
    """
    left_out: dict[int, Gap] = {}
    while True:
        entries = new_entries()
        for position, why in left_out.items():
            entries[position].drop(f"left out, as {why}", f"left out, as {why.cause} some class")
        settle(entries)
        gaps = {entry: gap for entry in entries if entry.is_kept and (gap := searched.gap(entry))}
        refuse_gaps(gaps, choices)
        leaving = {
            entry: its for entry, its in gaps.items() if choices[entry.sample.dataset] == LEAVE_OUT
        }
        if not leaving:
            return entries, gaps
        for entry in list(leaving):  # Copies with the same choice and a gap would only go next.
            for copy, _ in entry.copies:
                if choices.get(copy.sample.dataset) == LEAVE_OUT and (gap := searched.gap(copy)):
                    leaving[copy] = gap
        left_out |= {at: leaving[entry] for at, entry in enumerate(entries) if entry in leaving}


def _new_names(kept: Sequence[Entry]) -> dict[Entry, str]:
    """DATASET_NAME. Where one dataset uses a name in several folders, all its names get theirs.

    A number added to tell day1/0007 from day2/0007 would make them look like neighbouring frames.
    """
    uses = Counter((e.sample.dataset, os.path.basename(e.sample.name).casefold()) for e in kept)
    ambiguous = {dataset for (dataset, _), count in uses.items() if count > 1}
    names = {}
    for entry in kept:
        dataset, name = entry.sample.dataset, entry.sample.name
        short = name if dataset in ambiguous else os.path.basename(name)
        names[entry] = f"{dataset}_{short}".replace("/", "_")
    return names


def _kept_image(
    entry: Entry, name: str, labels: MergedLabels, gap: Gap | None, to: str, *, keep_ids: bool
) -> KeptImage:
    sample = entry.sample
    objects, from_model = labels.finished(keep_ids=keep_ids, has_no_flags=to == "yolo")
    licences = (each.sample.licence for each in (entry, *(copy for copy, _ in entry.copies)))
    written = sample.replace(
        objects,
        name=name,
        id=sample.id if keep_ids else None,
        licence=next(filter(None, licences), None),
        image_labels=(),
        unboxed=frozenset(),
        checked=None,
    )
    rows = int(np.count_nonzero(~objects.ignore)) if to == "yolo" else len(objects)
    model_rows = (np.flatnonzero(from_model[:rows]) + 1).tolist()
    return KeptImage(written, rows, model_rows, labels.changes, gap)


def _write(
    out: PathLike,
    sources: Sequence[Dataset],
    entries: Sequence[Entry],
    kept: dict[Entry, KeptImage],
    categories: MergedCategories,
    command: str,
    *,
    to: str,
    link: bool,
) -> Merged:
    names = [category.name for category in categories.categories]
    splits = {name: [i for i, entry in enumerate(kept) if entry.split == name] for name in SPLITS}
    samples = [image.sample for image in kept.values()]
    merged = Dataset(samples, name="merged", splits={n: its for n, its in splits.items() if its})
    if not merged.has_boxes:
        raise InputError(f"no box of {', '.join(names)} is left to write")
    merged.load_report = LoadReport(
        licences=[licence for source in sources for licence in source.load_report.licences],
        info=sources[0].load_report.info if len(sources) == 1 else {},
    )
    counts = ClassCounts(kept, names)
    for split, lacked in counts.lacking().items():
        _log.warning("%s has no box of %s", split, ", ".join(map(repr, lacked)))
    with atomic_folder(out) as draft:
        written = write_files(merged, draft, to, categories.categories, link=link)
        table = manifest(entries, kept, dict(zip(kept, written.paths, strict=True)), sources)
        (draft / "manifest.csv").write_bytes(table.to_csv().encode(errors="backslashreplace"))
        write_readme(draft, sources, entries, kept, written, counts, command)
    return Merged(names, table, [written.class_ids[name] for name in names])
