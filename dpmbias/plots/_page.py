"""The room that a figure has in print: its width, and whether its title and note are drawn."""

import logging
import re
from dataclasses import dataclass

from matplotlib.figure import Figure
from matplotlib.text import Text

from dpmbias._params import check_choice, check_number
from dpmbias.plots._style import MUTED, PaperFigure, new_figure

_NARROWEST = 2.0  # inches
_WIDEST = 20.0  # inches
_PRINT_DPI = 300
_PRINT_TEXT = 0.8  # times the size on screen
_USUAL_POINTS = 7.0  # Smaller text is not made smaller for print.
_LEGIBLE_POINTS = 5.0
_LETTER_WIDTH = 0.56  # on average, in units of the font's size
_SYMBOL_LETTERS = 5  # that a piece of mathematics is taken for
_MATHEMATICS = r"(?<!\\)\$.*?(?<!\\)\$"
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Page:
    """A `width` in inches, or None for as much as a figure likes; and whether to draw `titles`."""

    width: float | None = None
    titles: bool = True

    def __post_init__(self) -> None:
        if self.width is not None:
            check_number("width", self.width, _NARROWEST, _WIDEST)
        check_choice("titles", self.titles, (True, False))

    def points(self, size: float) -> float:
        """The size in print of text that has `size` points on screen."""
        if self.width is None:
            return size
        return min(size, max(_PRINT_TEXT * size, _USUAL_POINTS))

    def figure(self, width: float, height: float, *, least: float = 0) -> PaperFigure:
        """An empty figure of these inches. In print it has the page's width, or the `least`."""
        if self.width is None:
            return new_figure(width, height)
        return new_figure(max(self.width, least), _PRINT_TEXT * height)

    def finish(self, figure: PaperFigure, *, title: str, note: str = "") -> Figure:
        """Size the text of a chart, give it its title and note, and fit it to the page."""
        for text in figure.findobj(Text):
            text.set_fontsize(self.points(float(text.get_fontsize())))
        width, height = figure.get_size_inches()
        if self.titles:
            heading = wrapped(title, width, self.points(11))
            figure.suptitle(heading, size=self.points(11))
            height += heading.count("\n") * self.points(11) / 60
            if note:
                lines = wrapped(note, width, self.points(8))
                figure.supxlabel(lines, size=self.points(8), color=MUTED)
                height += lines.count("\n") * self.points(8) / 60
        else:
            height -= self.points(11) / 60 * (2 if note else 1)
        figure.set_size_inches(width, height)
        return self.fitted(figure, title=title, note=note)

    def fitted(self, figure: PaperFigure, *, title: str, note: str) -> Figure:
        """The figure with its caption, shrunk with all its text if it is wider than the page."""
        sentences = [line.rstrip(".") + "." for line in (*title.splitlines(), note.strip()) if line]
        figure.caption = " ".join(sentences)
        if self.width is None:
            return figure
        figure.set_dpi(_PRINT_DPI)
        scale = self.width / figure.get_figwidth()
        figure.set_size_inches(self.width, scale * figure.get_figheight())
        for text in figure.findobj(Text):
            text.set_fontsize(scale * float(text.get_fontsize()))
        if scale * _USUAL_POINTS < _LEGIBLE_POINTS:
            _log.warning(
                "at a width of %g inches, a figure's text is %.1f points; it needs %.1f inches",
                self.width,
                scale * _USUAL_POINTS,
                self.width / scale * _LEGIBLE_POINTS / _USUAL_POINTS,
            )
        return figure


SCREEN = Page()


def text_inches(text: str, points: float) -> float:
    """About how wide a line of text is."""
    return len(re.sub(_MATHEMATICS, "x" * _SYMBOL_LETTERS, text)) * _LETTER_WIDTH * points / 72


def wrapped(text: str, inches: float, points: float) -> str:
    """The text in lines of about that width. Unlike `textwrap`, it keeps mathematics whole."""
    lines = []
    for paragraph in text.splitlines():
        line = ""
        for word in re.findall(rf"(?:{_MATHEMATICS}|\S)+", paragraph):
            if line and text_inches(f"{line} {word}", points) > inches:
                lines.append(line)
                line = ""
            line = f"{line} {word}".lstrip()
        lines.append(line)
    return "\n".join(lines)
