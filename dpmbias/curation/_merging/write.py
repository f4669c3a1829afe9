"""Writing a planned merge: each kept picture with all its labels, and an account of every image."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dpmbias._errors import InputError
from dpmbias._files import atomic_folder
from dpmbias._table import Table
from dpmbias.curation._fixes import ACCEPTED, REJECTED, Fix, write_fixes
from dpmbias.curation._merge_plan import SPLITS, Entry
from dpmbias.curation._merging.labels import MergedLabels
from dpmbias.curation._merging.manifest import KeptImage, manifest
from dpmbias.curation._merging.plan import MergePlan
from dpmbias.curation._merging.readme import ClassCounts, write_readme
from dpmbias.curation._merging.unlabelled import BACKGROUND
from dpmbias.data import Dataset, LoadReport, Sample, with_shared_columns, write_files

_IMAGES_PER_TABLE = 256  # whose boxes share their columns, to save memory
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


def write_merged(plan: MergePlan, proposals: Sequence[Fix], notes: Sequence[str]) -> Merged:
    """Write the folder. A model's `proposals` yield to the fixes file, and to copies' labels.

    `notes` are sentences for its README, on how the proposals were made.
    """
    kept, fixes, applied = _kept_images(plan, proposals, plan.kept)
    if plan.options.fixes is not None:
        notes = [*notes, _account_of_fixes(plan.listed, applied)]
        _log.info("%s", notes[-1])
    categories, sources = plan.categories.categories, plan.datasets
    names = [category.name for category in categories]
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
    options = plan.options
    with atomic_folder(options.out) as draft:
        written = write_files(
            merged, draft, options.to, categories, link=options.link, n_jobs=options.n_jobs
        )
        table = manifest(plan.entries, kept, dict(zip(kept, written.paths, strict=True)), sources)
        (draft / "manifest.csv").write_bytes(table.to_csv().encode(errors="backslashreplace"))
        if fixes:
            write_fixes(draft / "fixes.csv", fixes)
        command = options.command(sources)
        write_readme(draft, sources, plan.entries, kept, written, counts, notes, command)
    return Merged(names, table, [written.class_ids[name] for name in names])


def merged_samples(
    plan: MergePlan, proposals: Sequence[Fix], entries: Sequence[Entry]
) -> list[Sample]:
    """Some kept images, with the labels that `write_merged` would give them."""
    return [image.sample for image in _kept_images(plan, proposals, entries)[0].values()]


def _kept_images(
    plan: MergePlan, proposals: Sequence[Fix], entries: Sequence[Entry]
) -> tuple[dict[Entry, KeptImage], list[Fix], int]:
    """The images; the listed fixes and the proposals taken; how many listed ones were applied."""
    proposed: dict[tuple[str, Sample], list[Fix]] = defaultdict(list)
    for fix in proposals:
        rows = plan.listed_by_image.get((fix.dataset, fix.sample), ())
        if not any(row.answers(fix) for row in rows):
            proposed[fix.dataset, fix.sample].append(fix)

    def labels_of(entry: Entry) -> MergedLabels:
        labels = MergedLabels(entry.sample, plan.label_map, plan.categories)
        key = entry.sample.dataset, entry.sample
        labels.apply(plan.listed_by_image.get(key, ()), proposed.get(key, ()))
        return labels

    kept, fixes = {}, list(plan.listed)
    applied = sum(fix.action == "drop" and fix.decision != REJECTED for fix in plan.listed)
    for number, (entry, name) in enumerate(_new_names(entries).items(), 1):
        labels = labels_of(entry)
        for copy, affine in entry.copies:
            labels.join(labels_of(copy), affine, plan.searched, plan.options.prefer)
        kept[entry] = _kept_image(plan, entry, name, labels)
        fixes += labels.proposals_taken
        applied += labels.fixes_applied
        if number % _IMAGES_PER_TABLE == 0:
            last = entries[number - _IMAGES_PER_TABLE : number]
            samples = with_shared_columns([kept[each].sample for each in last])
            for each, sample in zip(last, samples, strict=True):
                kept[each] = kept[each]._replace(sample=sample)
    return kept, fixes, applied


def _account_of_fixes(listed: Sequence[Fix], applied: int) -> str:
    decisions = Counter(fix.decision for fix in listed)
    text = f"applied {applied:,} of {len(listed):,} fixes"
    if decisions[REJECTED]:
        text += f"; {decisions[REJECTED]:,} are rejected"
    if applied + decisions[REJECTED] < len(listed):
        text += "; the rest are of other classes, repeats, or images that were dropped"
    if undecided := len(listed) - decisions[REJECTED] - decisions[ACCEPTED]:
        text += f"; {undecided:,} that nobody has decided on count as accepted"
    return text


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


def _kept_image(plan: MergePlan, entry: Entry, name: str, labels: MergedLabels) -> KeptImage:
    sample, keep_ids, is_yolo = entry.sample, len(plan.datasets) == 1, plan.options.to == "yolo"
    objects, from_model, confirmed = labels.finished(keep_ids=keep_ids, has_no_flags=is_yolo)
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
    rows = int(np.count_nonzero(~objects.ignore)) if is_yolo else len(objects)
    return KeptImage(
        sample=written,
        boxes=rows,
        from_model=(np.flatnonzero(from_model[:rows]) + 1).tolist(),
        confirmed=(np.flatnonzero(confirmed[:rows]) + 1).tolist(),
        changes=labels.changes,
        gap=plan.gaps.get(entry) if plan.choice(sample.dataset) == BACKGROUND else None,
    )
