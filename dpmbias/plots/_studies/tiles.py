"""Rows of small pictures with coloured borders. A caption says in words what a colour means."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import Image

from dpmbias.plots._style import GRID, INK, MUTED, new_figure

_PIXELS = 160
_INCHES = 1.0


class Tile(NamedTuple):
    """An RGB picture. The caption is drawn as given, so pass users' text through `plain_text`."""

    picture: np.ndarray
    caption: str = ""
    border: str = GRID
    dashed: bool = False


def small(picture: np.ndarray) -> np.ndarray:
    """The picture at the size of a tile, so that a figure holds no whole photo."""
    height, width = picture.shape[:2]
    scale = _PIXELS / max(height, width)
    size = max(1, round(width * scale)), max(1, round(height * scale))
    return np.asarray(Image.fromarray(picture).resize(size, Image.Resampling.BILINEAR))


def plot_tiles(rows: Sequence[tuple[str, Sequence[Tile]]], *, title: str, note: str) -> Figure:
    """Draw labelled rows of tiles on one axes, one unit to a tile."""
    across = max([6, *(len(tiles) for _, tiles in rows)])
    shapes = [tile.picture.shape[0] / tile.picture.shape[1] for _, tiles in rows for tile in tiles]
    tall = 0.92 * float(np.clip(np.quantile(shapes or [0.5], 0.8), 0.5, 1.3))
    pitch = tall + 0.24
    figure = new_figure(across * _INCHES + 1.5, len(rows) * pitch * _INCHES + 0.9)
    axes = figure.subplots()
    for row, (_, tiles) in enumerate(rows):
        middle = row * pitch + tall / 2
        if not tiles:
            axes.text(0.05, middle, "none", color=MUTED, fontsize=9, va="center")
        for column, tile in enumerate(tiles):
            height, width = tile.picture.shape[:2]
            scale = min(0.92 / width, tall / height)
            width, height = width * scale, height * scale
            left, top = column + 0.5 - width / 2, middle - height / 2
            axes.imshow(tile.picture, extent=(left, left + width, top + height, top))
            frame = Rectangle((left, top), width, height, fill=False, linewidth=2.5, zorder=3)
            frame.set(edgecolor=tile.border, linestyle=(0, (2, 1)) if tile.dashed else "-")
            axes.add_patch(frame)
            y = middle + tall / 2 + 0.04
            axes.text(column + 0.5, y, tile.caption, ha="center", va="top", fontsize=7, color=INK)
    axes.set_yticks(np.arange(len(rows)) * pitch + tall / 2, [label for label, _ in rows])
    axes.set(xlim=(0, across), ylim=(len(rows) * pitch, -0.05), xticks=[], frame_on=False)
    axes.tick_params(length=0, labelsize=9)
    figure.suptitle(title, fontsize=11)
    figure.supxlabel(note, fontsize=8, color=MUTED)
    return figure
