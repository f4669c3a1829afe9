"""What share of each class's objects each dataset labels, and pictures of the rest."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from dpmbias._table import Cell, Table
from dpmbias.curation import FULL_COVERAGE, Coverage, Labelling
from dpmbias.data import ClassSpec
from dpmbias.metrics import Interval
from dpmbias.plots import AMBER, SKY
from dpmbias.report._findings import (
    Content,
    Evidence,
    Finding,
    Gallery,
    Level,
    counted,
    photo,
    quoted,
)

KIND = "label coverage"
TABLE = "label-coverage"

_MISSING = "missing-labels"
_PICTURES = 6  # in a gallery
_GALLERIES = 6
_WANTING = (Labelling.PARTIAL, Labelling.NEVER)
_LEVELS: dict[str, Level] = {
    Labelling.FULL: "fine",
    Labelling.PARTIAL: "warning",
    Labelling.NEVER: "warning",
    Labelling.ABSENT: "note",
    Labelling.UNKNOWN: "unclear",
}
_WORDS: dict[str, str] = {
    Labelling.NEVER: "never",
    Labelling.ABSENT: "none seen",
    Labelling.UNKNOWN: "can't tell",
}


class Judged(NamedTuple):
    """One dataset's labels of one class. `account` is a clause on who judged, and how well.

    There is no `coverage` if no model could be had.
    """

    dataset: str
    spec: ClassSpec
    coverage: Coverage | None
    account: str

    @property
    def labelling(self) -> Labelling:
        return self.coverage.labelling if self.coverage else Labelling.UNKNOWN

    @property
    def share(self) -> Interval | None:
        """None where the number means nothing: the model failed its test, or saw no object."""
        if self.coverage is None or not self.coverage.is_trusted:
            return None
        share = self.coverage.share
        return share if share.value >= 0 and self.labelling is not Labelling.ABSENT else None


class GridCell(NamedTuple):
    """A coverage in a few characters, with its `interval` apart."""

    level: Level
    text: str
    interval: str = ""

    def __str__(self) -> str:
        return f"{self.text} ({self.interval})" if self.interval else self.text


def label_coverage(judged: Sequence[Judged]) -> Content:
    rows: list[list[Cell]] = []
    wanting = [it.coverage for it in judged if it.coverage and it.labelling in _WANTING]
    for it in judged:
        images = it.coverage.images if it.coverage else None
        missing = len(it.coverage.missing) if it.coverage in wanting and it.coverage else None
        labelling = str(it.labelling)
        rows.append([it.dataset, it.spec.name, labelling, it.share, images, missing, it.account])
    columns = ["dataset", "class", "labelling", "labelled", "images searched", "missing", "test"]
    yield Evidence(
        TABLE,
        5,
        "Label coverage",
        "A teacher is a detector that never saw the images that it searches. Coverage is the share "
        "of its confident detections that have a label. It errs upward, since the small and hidden "
        "objects that labellers skip are missed by a detector too. A teacher counts only if it "
        "finds far more of the labels than random boxes do.",
        Table("Label coverage", columns, rows),
        "shares",
    )
    if wanting:
        yield _missing_labels(wanting)
    findings = list(map(_finding, judged))
    unclear = next((finding for finding in findings if finding.level == "unclear"), None)
    for finding in findings:
        yield replace(finding, summary=True) if finding is unclear else finding


def _finding(judged: Judged) -> Finding:
    dataset, subject, labelling = judged.dataset, quoted(judged.spec), judged.labelling
    coverage, share, account = judged.coverage, judged.share, judged.account
    finding = partial(Finding, KIND, _LEVELS[labelling], evidence=TABLE, datasets=(dataset,))
    if coverage is not None and labelling is Labelling.ABSENT:
        text = (
            f"{dataset} has no label of {subject}, and seems to show none in "
            f"{counted(coverage.images, 'image')}: {account}."
        )
        return finding(text, None, "–")
    if coverage is None or share is None:
        text = f"The data can't tell how fully {dataset} labels {subject}: {account}."
        return finding(text, None, "?")

    figure, span = f"{share.value:.0%}", f"{share.low:.0%} to {share.high:.0%}"
    if labelling is Labelling.FULL:
        text = f"{dataset} labels {figure} ({span}) of the {subject} objects that a model finds."
        return finding(text, share.value, figure)
    if labelling is Labelling.UNKNOWN:
        reason = f"the model misses too much to rule out more: {account}"
        if share.value < FULL_COVERAGE:
            reason = "chance, or the model's own mistakes, could explain the rest"
        text = f"{dataset} labels {figure} ({span}) of the {subject} objects found, but {reason}."
        return finding(text, share.value, figure)

    found = f"{len(coverage.missing):,} without a box in {counted(coverage.images, 'image')}"
    if labelling is Labelling.NEVER:
        text = f"{dataset} never labels {subject}, yet shows it: a model finds {found}."
        headline = f"{dataset} shows {subject}, but never labels it."
    else:
        text = (
            f"{dataset} labels at most about {figure} of its {subject} objects ({span}): a model "
            f"finds {found}."
        )
        headline = f"{dataset} labels at most about {figure} of its {subject} objects."
    text += " A plain merge teaches them as background."
    extent = 1 - share.value
    return finding(text, share.value, figure, summary=True, headline=headline, extent=extent)


def _missing_labels(wanting: Sequence[Coverage]) -> Evidence:
    rows: list[list[Cell]] = []
    for coverage in wanting:
        for each in coverage.missing:
            image = [coverage.dataset, each.sample.name]
            corners = each.box.round(1).tolist()
            rows.append([*image, each.score, *corners, coverage.spec.name, None])
    columns = ["dataset", "image", "score", "x0", "y0", "x1", "y1", "class", "labelled"]
    shown = sorted((it for it in wanting if it.missing), key=lambda it: -len(it.missing))
    return Evidence(
        _MISSING,
        5,
        "Objects without a label",
        "Amber boxes are confident detections where nothing is labelled, and blue ones are labels. "
        "The pictures run from the surest case to the least sure, so some may be false alarms. "
        "The JSON file lists them all.",
        Table("Likely missing labels", columns, rows),
        "hidden",
        lambda: [_gallery(coverage) for coverage in shown[:_GALLERIES]],
    )


def _gallery(coverage: Coverage) -> Gallery:
    missing, pictures = coverage.missing, []
    last, steps = len(missing) - 1, _PICTURES - 1
    for rank in sorted({round(step * last / steps) for step in range(_PICTURES)}):
        sample, box = missing[rank].sample, missing[rank].box
        boxes = [(sample.objects(coverage.spec)[0], SKY), (box[None], AMBER)]
        pictures.append(photo(sample, sample.name, boxes=boxes, around=box))
    return Gallery(f"{coverage.dataset}: {len(missing):,} of {quoted(coverage.spec)}", pictures)


def coverage_grid(records: Iterable[Mapping[str, Any]]) -> dict[str, dict[str, GridCell | None]]:
    """The records of the table of coverage, by dataset and then class."""
    cells = {(record["dataset"], record["class"]): _cell(record) for record in records}
    datasets = dict.fromkeys(dataset for dataset, _ in cells)
    classes = dict.fromkeys(name for _, name in cells)
    return {dataset: {name: cells.get((dataset, name)) for name in classes} for dataset in datasets}


def _cell(record: Mapping[str, Any]) -> GridCell:
    labelling, share = record["labelling"], record["labelled"]
    level = _LEVELS[labelling]
    if share is None or labelling == Labelling.NEVER:
        return GridCell(level, _WORDS[labelling])
    doubt = "?" if labelling == Labelling.UNKNOWN else ""
    interval = f"{100 * share['low']:.0f} to {100 * share['high']:.0f}"
    return GridCell(level, f"{share['value']:.0%}{doubt}", interval)
