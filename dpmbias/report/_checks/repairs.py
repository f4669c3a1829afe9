"""What was mended, guessed or skipped while the datasets were read."""

from collections import Counter

from dpmbias._table import Cell, Table
from dpmbias.curation import Measurements
from dpmbias.report._findings import Content, Evidence, Finding, counted, listed


def repairs(record: Measurements) -> Content:
    rows: list[list[Cell]] = []
    repaired: Counter[str] = Counter()
    unreadable = record.unreadable
    for dataset in record.datasets:
        for note in dataset.load_report.notes:
            rows.append([dataset.name, note.kind, note.count, "; ".join(note.examples)])
            repaired[dataset.name] += note.count * note.is_repair
        if files := [sample.name for sample in dataset if sample in unreadable]:
            rows.append(
                [dataset.name, "images that can't be decoded", len(files), "; ".join(files[:3])]
            )
            repaired[dataset.name] += len(files)
    yield Evidence(
        "repairs",
        5,
        "Repairs made while reading",
        "What was mended, guessed or skipped. Your files were not changed."
        if rows
        else "Every file was read as it is.",
        Table("Repairs and notices", ["dataset", "what", "times", "for example"], rows),
    )
    total, where = repaired.total(), tuple(+repaired)
    text = (
        f"Reading {listed(where)} took {counted(total, 'repair')}."
        if total
        else "Nothing needed repair."
    )
    yield Finding(
        "repairs", "note" if total else "fine", text, total, f"{total:,}", "repairs", where
    )
