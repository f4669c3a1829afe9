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
            repaired[dataset.name] += note.count if note.is_repair else 0
        if files := [sample.name for sample in dataset if sample in unreadable]:
            examples = "; ".join(files[:3])
            rows.append([dataset.name, "images that can't be decoded", len(files), examples])
            repaired[dataset.name] += len(files)
    explanation = "Every file was read as it is."
    if rows:
        explanation = "What was mended, guessed or skipped. Your files were not changed."
    table = Table("Repairs and notices", ["dataset", "what", "times", "for example"], rows)
    yield Evidence("repairs", 5, "Repairs made while reading", explanation, table)
    if total := repaired.total():
        text = f"Reading {listed(+repaired)} took {counted(total, 'repair')}."
        yield Finding("repairs", "note", text, total, f"{total:,}", "repairs", tuple(+repaired))
    else:
        yield Finding("repairs", "fine", "Nothing needed repair.", 0, "0", "repairs")
