"""Rows of small pictures with coloured borders. A caption says in words what a colour means."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from PIL import Image

from dpmbias.plots._hog import SHADES, draw_strokes
from dpmbias.plots._page import SCREEN, Page
from dpmbias.plots._sheet import MARGIN, Sheet, Slot
from dpmbias.plots._style import MUTED

USUAL_INCHES = 0.95  # a tile's width on screen
_PRINT_SHARE = 0.68  # of its width on screen, that a tile keeps at least in print
_PIXELS = 360  # a tile's longer side
_GAP = 0.08  # inches between tiles
_LABEL = 0.2  # inches above a row
_CAPTION_LINE = 0.14  # inches


class Outline(NamedTuple):
    """A box drawn on a picture: x0, y0, x1, y1 as shares of the picture's width and height."""

    box: np.ndarray
    colour: str
    dashed: bool = False
    points: float = 1.5


class Tile(NamedTuple):
    """An RGB picture or a HOG template. Pass a user's text in a caption through `plain_text`."""

    picture: np.ndarray
    caption: str = ""
    border: str | None = None
    outlines: Sequence[Outline] = ()
    full_strength: float | None = None  # of a template's strokes, to share a scale


def small(picture: np.ndarray) -> np.ndarray:
    """The picture at the size of a tile, so that a figure holds no whole photo."""
    height, width = picture.shape[:2]
    scale = _PIXELS / max(height, width)
    size = max(1, round(width * scale)), max(1, round(height * scale))
    return np.asarray(Image.fromarray(picture).resize(size, Image.Resampling.BICUBIC))


def tiles_across(page: Page, most: int, inches: float = USUAL_INCHES) -> int:
    """How many tiles of about that width a row has room for, up to the `most`."""
    if page.width is None:
        return most
    return int(np.clip(_room(page.width) // (_PRINT_SHARE * inches + _GAP), 1, most))


def _room(width: float) -> float:
    return width - 2 * MARGIN + _GAP


def plot_tiles(
    rows: Sequence[tuple[str, Sequence[Tile]]],
    *,
    title: str,
    note: str,
    page: Page = SCREEN,
    inches: float = USUAL_INCHES,
    colour_bar: tuple[ScalarMappable, str] | None = None,
) -> Figure:
    """Draw labelled rows of tiles, each at most `inches` wide, and a colour bar with its label."""
    every = [tile for _, tiles in rows for tile in tiles]
    across = max(1, *(len(tiles) for _, tiles in rows))
    if page.width is not None:
        inches = min(inches, _room(page.width) / across - _GAP)
    shapes = [tile.picture.shape[0] / tile.picture.shape[1] for tile in every]
    tall = inches * float(np.clip(np.quantile(shapes or [0.5], 0.7), 0.5, 1.3))
    sheet, top = Sheet(page), 0.0
    for label, tiles in rows:
        if label:
            top += _LABEL
            sheet.text(0, top - 0.04, label, ha="left", va="bottom")
        if not tiles:
            sheet.text(0, top + tall / 2, "none", color=MUTED, ha="left")
        for column, tile in enumerate(tiles):
            _draw_tile(sheet, Slot(column * (inches + _GAP), top, inches, tall), tile)
        lines = max((len(tile.caption.splitlines()) for tile in tiles), default=0)
        top += tall + _GAP + _CAPTION_LINE * lines
    if colour_bar:
        width = min(2.4, (page.width or np.inf) - 0.6)
        sheet.colour_bar(Slot(0.2, top + 0.05, width, 0.08), *colour_bar)
    return sheet.finish(title=title, note=note)


def _draw_tile(sheet: Sheet, room: Slot, tile: Tile) -> None:
    height, width, channels = tile.picture.shape
    scale = min(room.width / width, room.height / height)
    width, height = width * scale, height * scale
    slot = Slot(room.centre - width / 2, room.top + (room.height - height) / 2, width, height)
    if channels == 3:
        sheet.picture(slot, tile.picture)
    else:
        draw_strokes(sheet.axes, slot, tile.picture, SHADES["+"], tile.full_strength)
    if tile.border:
        sheet.frame(slot, tile.border, width=2)
    for outline in tile.outlines:
        x0, y0, x1, y1 = outline.box.clip(0, 1) * np.tile([width, height], 2)
        box = Slot(slot.left + x0, slot.top + y0, x1 - x0, y1 - y0)
        sheet.frame(box, outline.colour, width=outline.points, dashed=outline.dashed)
    sheet.reserve(room)
    sheet.caption(room, tile.caption)
