"""Detections in a table: a dataset's CSV file, with one more column for the score."""

from dpmbias._errors import InputError
from dpmbias.data._filenames import is_image
from dpmbias.data._formats.csv import box_cells, cell_of, image_name, is_blank, number_cleaner
from dpmbias.data._formats.csv_header import Columns, read_table
from dpmbias.data._parsers import number
from dpmbias.data._predictions.evidence import Rank
from dpmbias.data._predictions.results import NO_CLASS, Results, Rows, number_or_name

_SCORES = (
    "score",
    "confidence",
    "conf",
    "probability",
    "prob",
    "scores",
    "confidences",
    "confidencescore",
    "detectionscore",
)
_RANKS = {
    "corners": {"xyxy": Rank.CONVENTION},
    "size": {"xywh": Rank.CONVENTION},
    "centre": {"cxcywh": Rank.CONVENTION},
    "size or centre": {"xywh": Rank.LIKELY, "cxcywh": Rank.LIKELY},
    "size or corners": {"xywh": Rank.LIKELY, "xyxy": Rank.LIKELY},
}


def read_table_results(path: str) -> Results:
    table, lines = read_table(path)
    table.columns["score"] = _score_column(path, table)
    plain = number_cleaner(path, table, lines)
    unit = 100 if table.in_percent else 1
    rows = Rows(path)

    def image_of(row: list[str]) -> str:
        name, split = image_name(table, row), cell_of(table, row, "split")
        if not name:
            raise ValueError("names no image")
        return f"{split}/{name}" if split and is_image(name) and "/" not in name else name

    def parse(row: list[str]) -> tuple:
        if any(row[table.width :]):
            raise ValueError(f"the row has {len(row)} fields and the header {table.width}")
        box = [number(plain(cell)) / unit for cell in box_cells(table, row)]
        if len(table.box) == 8:
            box = [min(box[::2]), min(box[1::2]), max(box[::2]), max(box[1::2])]
        if len(box) != 4:
            raise ValueError("a box must be four numbers")
        score = cell_of(table, row, "score")
        value = number(score[:-1].strip()) / 100 if score.endswith("%") else number(score)
        label: str | int = NO_CLASS
        if "label" in table.columns:
            label = number_or_name(cell_of(table, row, "label"))
        return image_of(row), label, [value, *box]

    detections = []
    for line, row in lines:
        if not is_blank(table, row) or cell_of(table, row, "score")[:1].isdecimal():
            detections.append((line, row))
        elif image_name(table, row):
            rows.mention(image_of(row))
    rows.add_each(f"{path}, line", detections, parse)
    return rows.results(
        rows.score_and_box(_RANKS[table.style]),
        naming="names" if all(map(is_image, rows.images)) else "ids",
    )


def _score_column(path: str, table: Columns) -> int:
    found = [at for name in _SCORES for at, its in enumerate(table.names) if its == name]
    if not found:
        raise InputError(f"{path}: has no column named score or confidence")
    if found[1:]:
        first, second = (table.names[at] for at in found[:2])
        raise InputError(f"{path}: both {first!r} and {second!r} may be the score; rename one")
    return found[0]
