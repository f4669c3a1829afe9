"""The README.md of a merged folder, for whoever receives it."""

import os
import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from textwrap import indent

from dpmbias._table import Cell, Table, escape_markdown
from dpmbias._version import __version__
from dpmbias.curation._merge_plan import SPLITS, Entry
from dpmbias.curation._merging.manifest import UNREAD, KeptImage
from dpmbias.data import Dataset, Written, printable, read_head, safe_file_name

_TERMS = re.compile(r"(licen[cs]e|copying|notice)([.-][\w.-]*)?|readme\.dataset\.txt", re.I)
_LICENCE_LINE = re.compile(r"^licen[cs]e: *(.+)", re.I | re.M)
_MOST_TERMS_BYTES = 2**20


class ClassCounts:
    """How many images hold each class in each split, and how many boxes it has there."""

    def __init__(self, kept: Mapping[Entry, KeptImage], classes: Sequence[str]) -> None:
        self.classes = classes
        self.sizes = Counter(entry.split for entry in kept)
        self.splits = [split for split in SPLITS if self.sizes[split]]
        self.images: Counter[tuple[str | None, str | None]] = Counter()
        self.boxes: Counter[tuple[str | None, str | None]] = Counter()
        for entry, image in kept.items():
            pairs = zip(image.sample.labels, image.sample.ignore, strict=True)
            keys = [(label, entry.split) for label, ignore in pairs if not ignore]
            self.boxes.update(keys)
            self.images.update(set(keys))

    def lacking(self) -> dict[str, list[str]]:
        """By split, the classes that it lacks and another split has."""
        used = [c for c in self.classes if any(self.boxes[c, split] for split in self.splits)]
        lacked = {split: [c for c in used if not self.boxes[c, split]] for split in self.splits}
        return {split: classes for split, classes in lacked.items() if classes}


def write_readme(
    folder: Path,
    datasets: Sequence[Dataset],
    entries: Sequence[Entry],
    kept: Mapping[Entry, KeptImage],
    written: Written,
    counts: ClassCounts,
    notes: Sequence[str],
    command: str,
) -> None:
    """Also copy each source's licence files, which many licences require."""
    sections = [
        "# Merged dataset\n",
        f"{len(kept):,} images, merged by dpmbias {__version__}. "
        "`manifest.csv` says what became of each input image.\n",
        "## " + _sources(folder, datasets, entries).to_markdown(),
        *_classes(counts, written),
        _dropped(datasets, entries),
        *_label_changes(kept, written, notes),
        *_model_boxes(kept, counts.splits),
        "## Command\n",
        indent("\n".join(printable(line, limit=len(line)) for line in command.split("\n")), "    ")
        + "\n",
    ]
    text = "\n".join(sections)
    (folder / "README.md").write_bytes(text.encode(errors="backslashreplace"))


def _sources(folder: Path, datasets: Sequence[Dataset], entries: Sequence[Entry]) -> Table:
    fates = Counter((e.sample.dataset, e.split if e.is_kept else "dropped") for e in entries)
    rows: list[list[Cell]] = []
    taken: dict[str, int] = {}
    for dataset in datasets:
        licences = [*(sample.licence for sample in dataset), *dataset.load_report.licences]
        stated = {f"{it.name} {it.url}".strip(): None for it in licences if it}
        target = Path("licences", safe_file_name(dataset.name, taken))
        for file in _terms_files(dataset):
            (folder / target).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, folder / target / file.name)
            text = read_head(str(file))
            named = _LICENCE_LINE.search(text)
            title = named[1] if named else text.strip().partition("\n")[0]
            stated.pop(title.strip(), None)
            stated[f"{title.strip():.80} ({target.as_posix()}/{file.name})"] = None
        fate_counts = [fates[dataset.name, fate] for fate in (*SPLITS, "dropped")]
        rows.append([dataset.name, "; ".join(stated) or "not stated", *fate_counts])
    return Table("Sources", ["source", "licence", *SPLITS, "dropped"], rows)


def _terms_files(dataset: Dataset) -> list[Path]:
    root = dataset.load_report.root
    if root is None or not os.access(root, os.R_OK):
        return []
    files = (path for path in sorted(root.iterdir()) if _TERMS.fullmatch(path.name))
    return [
        path
        for path in files
        if path.is_file()
        and not path.is_symlink()
        and os.access(path, os.R_OK)
        and path.stat().st_size <= _MOST_TERMS_BYTES
    ]


def _classes(counts: ClassCounts, written: Written) -> list[str]:
    columns = [f"{split} {what}" for split in counts.splits for what in ("images", "boxes")]
    rows: list[list[Cell]] = []
    for name in counts.classes:
        tallies = [
            of[name, split] for split in counts.splits for of in (counts.images, counts.boxes)
        ]
        rows.append([written.class_ids[name], name, *tallies])
    every: list[Cell] = ["", "(all)"]
    for split in counts.splits:
        every += [counts.sizes[split], sum(counts.boxes[name, split] for name in counts.classes)]
    table = Table("Classes", ["id", "class", *columns], [*rows, every])
    return ["## " + table.to_markdown()] + [
        f"**{split} has no box of {escape_markdown(', '.join(classes))}.**\n"
        for split, classes in counts.lacking().items()
    ]


def _dropped(datasets: Sequence[Dataset], entries: Sequence[Entry]) -> str:
    causes = Counter((entry.sample.dataset, entry.cause) for entry in entries if not entry.is_kept)
    for dataset in datasets:
        if dataset.split is None and dataset.load_report.images_left_out:
            causes[dataset.name, UNREAD] = len(dataset.load_report.images_left_out)
    rows: list[list[Cell]] = [
        [dataset, count, cause] for (dataset, cause), count in causes.most_common()
    ]
    table = Table("Dropped images", ["source", "images", "why"], rows)
    return "## " + (table.to_markdown() if rows else "Dropped images\n\nNone.\n")


def _label_changes(
    kept: Mapping[Entry, KeptImage], written: Written, notes: Sequence[str]
) -> list[str]:
    changes: Counter[str] = Counter()
    for image in kept.values():
        changes.update(image.changes)
    lines = [f"{note.removesuffix('.')}." for note in notes]
    lines += [
        f"{count:,} {'box' if count == 1 else 'boxes'} {what}." for what, count in changes.items()
    ]
    gaps = Counter((e.sample.dataset, str(i.gap)) for e, i in kept.items() if i.gap is not None)
    for (dataset, gap), count in gaps.most_common(20):
        lines.append(f"{count:,} images of {dataset} are taken as fully labelled, though {gap}.")
    if written.losses:
        lines.append(f"This format can't hold, and so lacks: {written.losses}.")
    return ["## Labels\n", "".join(f"- {escape_markdown(it)}\n" for it in lines)] if lines else []


def _model_boxes(kept: Mapping[Entry, KeptImage], splits: Sequence[str]) -> list[str]:
    counts: dict[tuple[str, str, str], Counter[str | None]] = defaultdict(Counter)
    for entry, image in kept.items():
        labels, ignore = image.sample.labels, image.sample.ignore
        for row in image.from_model:
            kind = "ignore regions" if ignore[row - 1] else "boxes"
            if row in image.confirmed:
                kind += " that a person confirmed"
            counts[entry.sample.dataset, str(labels[row - 1]), kind][entry.split] += 1
    if not counts:
        return []
    rows: list[list[Cell]] = [[*key, *(counts[key][it] for it in splits)] for key in sorted(counts)]
    table = Table("Model-labelled objects", ["source", "class", "written as", *splits], rows)
    text = (
        "`manifest.csv` marks them, and `fixes.csv` lists them. "
        "To accept or reject each, run `dpmbias review fixes.csv .` in this folder."
    )
    if any(split != "train" for by_split in counts.values() for split in by_split):
        text += " Some are held out, so a score on this dataset is partly against a model's labels."
    return ["## " + table.to_markdown(), text + "\n"]
