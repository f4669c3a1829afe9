"""A figure of many pictures, placed by hand in inches, with y down. It grows to hold them."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.transforms import Bbox

from dpmbias.plots._page import SCREEN, Page, wrapped
from dpmbias.plots._style import INK, MUTED, missing_letters_allowed, new_figure

MARGIN = 0.05  # inches
_NARROWEST_NOTE = 4.5  # inches
_MOST_PIXELS = 9000  # along a side


class Slot(NamedTuple):
    """A rectangle of the sheet."""

    left: float
    top: float
    width: float
    height: float

    @property
    def centre(self) -> float:
        return self.left + self.width / 2

    @property
    def bottom(self) -> float:
        return self.top + self.height


class Sheet:
    """All is drawn on one axes, which is far quicker to lay out than an axes for each picture."""

    def __init__(self, page: Page = SCREEN) -> None:
        self.page = page
        self._figure = new_figure(1, 1)
        self._figure.set_layout_engine("none")
        self.axes = self._figure.add_axes((0, 0, 1, 1), xlim=(0, 1), ylim=(1, 0))
        self.axes.set_axis_off()
        self._taken = Bbox.null()

    def reserve(self, slot: Slot) -> None:
        """Keep room for what is drawn straight on `axes`."""
        corners = np.array([slot[:2], (slot.left + slot.width, slot.bottom)])
        self._taken.update_from_data_xy(corners, ignore=False)

    def text(self, x: float, y: float, text: str, **style: Any) -> None:
        """The text is drawn as given, so pass a user's through `plain_text`."""
        style = {"color": INK, "size": 10, "ha": "center", "va": "center", **style}
        style["size"] = self.page.points(style["size"])
        with missing_letters_allowed():
            pixels = self.axes.text(x, y, text, **style).get_window_extent()
        self.reserve(Slot(*pixels.transformed(self.axes.transData.inverted()).bounds))

    def caption(self, slot: Slot, text: str) -> None:
        self.text(slot.centre, slot.bottom + 0.05, text, size=8, va="top")

    def row_label(self, top: float, height: float, text: str) -> None:
        self.text(-0.1, top + height / 2, text, ha="right", linespacing=1.4)

    def picture(self, slot: Slot, pixels: np.ndarray, **style: Any) -> None:
        extent = slot.left, slot.left + slot.width, slot.bottom, slot.top
        self.axes.imshow(pixels, extent=extent, aspect="auto", **style)
        self.reserve(slot)

    def frame(self, slot: Slot, colour: str, *, width: float, dashed: bool = False) -> None:
        frame = Rectangle(slot[:2], slot.width, slot.height, fill=False, linewidth=width, zorder=3)
        frame.set(edgecolor=colour, linestyle=(0, (2, 1)) if dashed else "-")
        self.axes.add_artist(frame)

    def colour_bar(self, slot: Slot, scale: ScalarMappable, label: str) -> None:
        axes = self.axes.inset_axes(slot, transform=self.axes.transData)
        bar = self._figure.colorbar(scale, cax=axes, orientation="horizontal")
        bar.set_label(label, size=self.page.points(8), color=INK)
        axes.tick_params(labelsize=self.page.points(8), colors=INK)
        self.reserve(slot._replace(height=slot.height + 0.4))

    def finish(self, *, title: str = "", note: str = "") -> Figure:
        """Put the title above and the note below, and fit the figure to it all."""
        left, top, width, height = self._taken.bounds
        room = max(width, self.page.width - 2 * MARGIN if self.page.width else _NARROWEST_NOTE)
        if self.page.titles and title:
            lines = wrapped(title, room, self.page.points(11))
            self.text(left, top - 0.1, lines, ha="left", va="bottom", size=11)
        if self.page.titles and note:
            lines = wrapped(note, room, self.page.points(8))
            self.text(left, top + height + 0.1, lines, ha="left", va="top", size=8, color=MUTED)
        whole = self._taken.padded(MARGIN)
        spare = max(0, (self.page.width or 0) - whole.width) / 2
        self._figure.set_size_inches(whole.width + 2 * spare, whole.height)
        self.axes.set(xlim=(whole.x0 - spare, whole.x1 + spare), ylim=(whole.y1, whole.y0))
        figure = self.page.fitted(self._figure, title=title, note=note)
        figure.set_dpi(min(figure.dpi, _MOST_PIXELS / max(figure.get_size_inches())))
        return figure
