"""What an audit is made of: findings in plain sentences, and the evidence behind each."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from PIL import Image

from dpmbias._table import Table
from dpmbias.data import ClassSpec, Sample
from dpmbias.metrics import Interval
from dpmbias.plots import Colour, draw_boxes

Level = Literal["warning", "unclear", "note", "fine"]
Style = Literal[
    "plain",
    "bars",
    "counts",
    "matrix",
    "scores",
    "changes",
    "shares",
    "ratios",
    "ranges",
    "errors",
    "hidden",
]

_THUMBNAIL = (320, 240)  # pixels


@dataclass(frozen=True)
class Finding:
    """One sentence of an audit.

    Attributes
    ----------
    kind, text : str
        What it is about, such as "duplicates" or "merging", and the sentence.
    level : {"warning", "unclear", "note", "fine"}
        "unclear" means that the data can't tell.
    value : float or None
        Its number: a count, or a share or an AP from 0 to 1.
    figure, evidence : str
        That number as the page shows it, and the name of the table that supports it.
    datasets : tuple of str
        The datasets that it singles out.
    summary : bool
        Whether it is among the sentences that open the report.
    headline : str
        For a warning, the report's title if this is the worst finding.
    extent : float
        The share of the data that it touches, by which like findings are ordered.
    """

    kind: str
    level: Level
    text: str
    value: float | None
    figure: str
    evidence: str
    datasets: tuple[str, ...] = ()
    summary: bool = False
    headline: str = ""
    extent: float = 0.0


class Picture(NamedTuple):
    """An encoded image, and the words that stand for it."""

    content: bytes
    caption: str
    format: str = "jpeg"


class Gallery(NamedTuple):
    title: str
    pictures: Sequence[Picture]


@dataclass(frozen=True)
class Evidence:
    """A table, pictures or both, under one of the report's five questions (0 for none).

    `style` says how the page draws the table's numbers; "hidden" leaves it to JSON and CSV.
    `galleries` are drawn only for a page.
    """

    name: str
    question: int
    title: str
    explanation: str
    table: Table | None = None
    style: Style = "plain"
    galleries: Callable[[], Sequence[Gallery]] = tuple
    figure: Picture | None = None


Content = Iterator[Finding | Evidence]


def photo(
    sample: Sample,
    caption: str,
    *,
    boxes: Sequence[tuple[np.ndarray, Colour]] = (),
    around: np.ndarray | None = None,
    line: int = 5,
) -> Picture:
    """A thumbnail of a readable sample with sets of `boxes` (n, 4), or of the part `around` one."""
    picture = Image.fromarray(sample.read())
    corner = np.zeros(2)
    if around is not None:
        margin = np.ptp(around.reshape(2, 2), axis=0).max() * 0.6
        corner = np.maximum(around[:2] - margin, 0).round()
        picture = picture.crop((*corner, *np.minimum(around[2:] + margin, picture.size).round()))
    scale = min(np.divide(_THUMBNAIL, picture.size))
    width, height = (max(1, round(side * scale)) for side in picture.size)
    image = np.asarray(picture.resize((width, height), Image.Resampling.BILINEAR))
    for corners, colour in boxes:
        image = draw_boxes(image, (corners - np.tile(corner, 2)) * scale, colour=colour, line=line)
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=75)
    return Picture(file.getvalue(), caption)


def points(ap: float) -> str:
    """An AP, or a difference of two, on the page's scale of 0 to 100."""
    return f"{round(100 * ap)}".replace("-", "−")


def signed(difference: float) -> str:
    return ("+" if round(100 * difference) > 0 else "") + points(difference)


def span(interval: Interval, unit: str = "") -> str:
    """An end that is near zero keeps a decimal, so that its side can be seen."""
    low, high = (
        f"{100 * end:.1f}".replace("-", "−") if 0.0005 <= abs(end) <= 0.005 else points(end)
        for end in interval[1:]
    )
    return f"{low}{unit} to {high}{unit}"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(items: Iterable[str]) -> str:
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last


def some(items: Iterable[str], most: int = 3) -> str:
    """As `listed`, but a long list is cut short."""
    every = list(items)
    return listed(every if len(every) <= most + 1 else [*every[:most], f"{len(every) - most} more"])


def quoted(spec: ClassSpec) -> str:
    return f"“{spec.name}”"
