"""What every figure shares: colours, users' text, and saving."""

import unicodedata
import warnings
from pathlib import Path
from typing import BinaryIO

from matplotlib.figure import Figure

from dpmbias._errors import InputError
from dpmbias._files import PathLike, atomic_write, check_writable
from dpmbias.plots._font import note_missing_letters

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#666666", "#F0E442")
INK, MUTED, GRID = "#1C2430", "#5B6675", "#DDE1E7"
FIGURE_FORMATS = ("png", "pdf", "svg", "jpg", "jpeg")

_DPI = 150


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


def new_figure(width: float, height: float) -> Figure:
    """An empty figure of that size in inches, which pyplot does not know of."""
    return Figure(figsize=(width, height), dpi=_DPI, layout="constrained", facecolor="white")


def check_figure_path(path: PathLike) -> str:
    """The format that the extension of `path` asks for, if such a file can be written."""
    extension = Path(path).suffix.lower().removeprefix(".")
    if extension not in FIGURE_FORMATS:
        endings = ", ".join(f".{known}" for known in FIGURE_FORMATS)
        raise InputError(f"{path}: a figure's file name must end in one of {endings}")
    check_writable(path)
    return extension


def save_figure(figure: Figure, path: PathLike) -> None:
    """Write a figure atomically.

    Parameters
    ----------
    figure, path : the extension chooses the format: .png, .pdf, .svg or .jpg.
    """
    extension = check_figure_path(path)
    with atomic_write(path) as file:
        render_figure(figure, file, extension)


def render_figure(figure: Figure, file: BinaryIO, extension: str) -> None:
    """Write `figure` to an open file. `plain_text` has warned of letters that the font lacks."""
    with warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", r"Glyph \d+ .* missing from|Matplotlib currently does not"
        )
        figure.savefig(file, format=extension, dpi="figure")
