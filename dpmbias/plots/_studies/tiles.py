"""Rows of small pictures with coloured borders. A caption says in words what a colour means."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from PIL import Image

from dpmbias.plots._hog import SHADES, draw_strokes
from dpmbias.plots._sheet import Sheet, Slot
from dpmbias.plots._style import MUTED

_PIXELS = 240  # a tile's longer side
_GAP = 0.1  # inches between tiles


class Tile(NamedTuple):
    """An RGB picture or a HOG template. Pass a user's text in a caption through `plain_text`."""

    picture: np.ndarray
    caption: str = ""
    border: str | None = None
    dashed: bool = False


def small(picture: np.ndarray) -> np.ndarray:
    """The picture at the size of a tile, so that a figure holds no whole photo."""
    height, width = picture.shape[:2]
    scale = _PIXELS / max(height, width)
    size = max(1, round(width * scale)), max(1, round(height * scale))
    return np.asarray(Image.fromarray(picture).resize(size, Image.Resampling.BILINEAR))


def plot_tiles(
    rows: Sequence[tuple[str, Sequence[Tile]]],
    *,
    title: str,
    note: str,
    inches: float = 0.95,
    colour_bar: tuple[ScalarMappable, str] | None = None,
) -> Figure:
    """Draw labelled rows of tiles, each at most `inches` wide, and a colour bar with its label."""
    every = [tile for _, tiles in rows for tile in tiles]
    shapes = [tile.picture.shape[0] / tile.picture.shape[1] for tile in every]
    tall = inches * float(np.clip(np.quantile(shapes or [0.5], 0.7), 0.5, 1.3))
    pitch = tall + 0.26 + 0.13 * max((tile.caption.count("\n") for tile in every), default=0)
    sheet = Sheet()
    for row, (label, tiles) in enumerate(rows):
        sheet.row_label(row * pitch, tall, label)
        if not tiles:
            sheet.text(0, row * pitch + tall / 2, "none", color=MUTED, ha="left")
        for column, tile in enumerate(tiles):
            _draw_tile(sheet, Slot(column * (inches + _GAP), row * pitch, inches, tall), tile)
    if colour_bar:
        right = max(len(tiles) for _, tiles in rows) * (inches + _GAP) + 0.05
        sheet.colour_bar(Slot(right, 0, 0.12, min((len(rows) - 1) * pitch + tall, 3)), *colour_bar)
    return sheet.finish(title=title, note=note)


def _draw_tile(sheet: Sheet, room: Slot, tile: Tile) -> None:
    height, width, channels = tile.picture.shape
    scale = min(room.width / width, room.height / height)
    width, height = width * scale, height * scale
    slot = Slot(room.centre - width / 2, room.top + (room.height - height) / 2, width, height)
    if channels == 3:
        sheet.picture(slot, tile.picture)
    else:
        draw_strokes(sheet.axes, slot, tile.picture, SHADES["+"])
    if tile.border:
        sheet.frame(slot, tile.border, width=2.5, dashed=tile.dashed)
    sheet.reserve(room)
    sheet.caption(room, tile.caption)
