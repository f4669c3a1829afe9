"""What every figure shares: colours, symbols, users' text, and saving."""

import io
import re
import unicodedata
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from matplotlib import rc_context
from matplotlib.figure import Figure

from dpmbias._errors import InputError
from dpmbias._files import PathLike, atomic_write, check_writable
from dpmbias._notation import BASES, column_phrase, typeset
from dpmbias.plots._font import note_missing_letters

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#666666", "#F0E442")
INK = "#1C2430"
MUTED = "#5B6675"
GRID = "#DDE1E7"
FIGURE_FORMATS = ("png", "pdf", "svg", "jpg", "jpeg")

_DPI = 150
_TRUE_TYPE: Any = {"pdf.fonttype": 42, "ps.fonttype": 42}  # Publishers refuse Type 3, the default.
_LONGEST_SUBSCRIPT = 18  # characters


@contextmanager
def missing_letters_allowed() -> Iterator[None]:
    """Silence Matplotlib about letters that the font lacks: `plain_text` has warned of them."""
    with warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", r"Glyph \d+ .* missing from|Matplotlib currently does not"
        )
        yield


class PaperFigure(Figure):
    """A figure that a notebook shows without pyplot, and whose PDF has no Type 3 font."""

    caption = ""
    """Its title and note, as sentences with LaTeX's mathematics."""

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with rc_context(_TRUE_TYPE), missing_letters_allowed():
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        file = io.BytesIO()
        self.savefig(file, format="png", dpi=min(self.dpi, 100))
        return file.getvalue()


def colour(index: int) -> str:
    """The colour of the dataset or method at `index`."""
    return PALETTE[index % len(PALETTE)]


def plain_text(text: object, *, limit: int = 40) -> str:
    """A user's text as Matplotlib must be given it to draw it literally, on one short line."""
    line = "".join("�" if unicodedata.category(c) in ("Cc", "Cs") else c for c in str(text))
    note_missing_letters(line)
    if len(line) > limit:
        line = f"{line[: limit // 2]}…{line[len(line) - (limit - 1) // 2 :]}"
    return line.replace("$", r"\$")


def signed(numbers: str) -> str:
    """Formatted numbers with a true minus sign, as on the axes."""
    return numbers.replace("-", "−")


def symbol(base: str, subscript: str) -> str:
    """The paper's w, Δ or SVM with a subscript, which may be a user's name for a dataset."""
    if len(subscript) <= _LONGEST_SUBSCRIPT and re.fullmatch(r"[\w .,+-]+", subscript, re.ASCII):
        index = "i" if subscript == "i" else rf"\text{{{subscript}}}"
        return f"${BASES[base]}_{{{index}}}$"
    return f"${BASES[base]}_i$ of {plain_text(subscript, limit=_LONGEST_SUBSCRIPT)}"


def column_label(name: str) -> str:
    """A table's name for a model or a column, in the paper's symbols."""
    return typeset(column_phrase(name), lambda t: plain_text(t, limit=24), lambda s: symbol(*s))


def new_figure(width: float, height: float) -> PaperFigure:
    """An empty figure of that size in inches, which pyplot does not know of."""
    return PaperFigure(figsize=(width, height), dpi=_DPI, layout="constrained", facecolor="white")


def check_figure_path(path: PathLike) -> str:
    """The format that the extension of `path` asks for, if such a file can be written."""
    extension = Path(path).suffix.lower().removeprefix(".")
    if extension not in FIGURE_FORMATS:
        endings = ", ".join(f".{known}" for known in FIGURE_FORMATS)
        raise InputError(f"{path}: a figure's file name must end in one of {endings}")
    check_writable(path, kind=None)
    return extension


def save_figure(figure: Figure, path: PathLike) -> None:
    """Write a figure atomically.

    Parameters
    ----------
    figure : Figure
        Any of Matplotlib's.
    path : path
        Its extension chooses the format: .png, .pdf, .svg or .jpg.
    """
    extension = check_figure_path(path)
    with atomic_write(path, kind="figure") as file:
        render_figure(figure, file, extension)


def render_figure(figure: Figure, file: BinaryIO, extension: str) -> None:
    """Write `figure` to an open file. A PDF has no date, so that it is the same each time."""
    undated: Any = {"metadata": {"CreationDate": None}} if extension == "pdf" else {}
    with rc_context(_TRUE_TYPE), missing_letters_allowed():  # It may be a figure of the user's.
        figure.savefig(file, format=extension, dpi=figure.dpi, **undated)
