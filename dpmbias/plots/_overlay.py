"""Boxes and heatmaps over a photo. Pillow only, so that `predict --draw` starts quickly."""

from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from dpmbias._errors import InputError
from dpmbias.detection import Detections, Explanation
from dpmbias.plots._font import font_file, note_missing_letters

Colour = tuple[int, int, int]

AMBER: Colour = (255, 193, 7)
SKY: Colour = (86, 180, 233)

_FOR = np.array([255, 96, 0])
_AGAINST = np.array([0, 114, 255])
_STRONGEST_OPACITY = 0.8


def draw_detections(
    image: np.ndarray, detections: Detections, label: str | None = None
) -> np.ndarray:
    """Draw each detection's box, parts, label and probability; or its score, if it has none.

    Parameters
    ----------
    image : ndarray of shape (height, width, 3)
        uint8 RGB.
    detections : Detections
        What was found there.
    label : str, optional
        One name for all the boxes, in place of their own.

    Returns
    -------
    ndarray
        A copy of the image.
    """
    if not isinstance(detections, Detections):  # Anything with boxes and scores will do.
        detections = Detections(detections.boxes, detections.scores)
    names = detections.labels.tolist() if label is None else [label] * len(detections)
    numbers = np.where(
        np.isnan(detections.probabilities), detections.scores, detections.probabilities
    )
    captions = [f"{name} {number:.2f}".strip() for name, number in zip(names, numbers, strict=True)]
    if detections.parts.size:
        line = max(1, round(max(image.shape) / 600))
        image = draw_boxes(image, detections.parts.reshape(-1, 4), colour=SKY, line=line)
    return draw_boxes(image, detections.boxes, captions=captions)


def draw_boxes(
    image: np.ndarray,
    boxes: np.ndarray,
    *,
    captions: Sequence[str] | None = None,
    colour: Colour = AMBER,
    line: int | None = None,
) -> np.ndarray:
    """A copy of an (H, W, 3) uint8 image with (n, 4) boxes; the first is drawn on top."""
    picture = Image.fromarray(image)
    pen = ImageDraw.Draw(picture)
    line = line or max(2, round(max(picture.size) / 300))
    for index in reversed(range(len(boxes))):
        x0, y0, x1, y1 = (round(float(edge)) for edge in boxes[index])
        pen.rectangle((x0, y0, max(x0, x1 - 1), max(y0, y1 - 1)), outline=colour, width=line)
        if captions is not None:
            _caption(pen, " ".join(captions[index].split()), (x0, y0), picture.width, line, colour)
    return np.array(picture)


def _caption(
    pen: ImageDraw.ImageDraw,
    text: str,
    corner: tuple[int, int],
    image_width: int,
    line: int,
    colour: Colour,
) -> None:
    """Write `text` on a tab above `corner`, moved if need be to stay inside the image."""
    note_missing_letters(text)
    font = _font(6 * line)
    width, height = pen.textlength(text, font) + 2 * line, 7 * line
    x, y = max(0, min(corner[0], image_width - width)), max(0, corner[1] - height)
    pen.rectangle((x, y, x + width, y + height), fill=colour)
    pen.text((x + line, y), text, fill=(0, 0, 0), font=font)


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(font_file(), size)


def draw_heatmaps(
    image: np.ndarray, explanations: Iterable[Explanation], *, limit: float | None = None
) -> np.ndarray:
    """Draw each cell's share of each detection's score: orange raises it, and blue lowers it.

    Under a window the photo turns grey, so that its own colours can't mislead.

    Parameters
    ----------
    image : ndarray of shape (height, width, 3)
        uint8 RGB.
    explanations : iterable of Explanation
        Results of `explain`. The first is drawn on top.
    limit : float, optional
        The share that is drawn most opaque; by default each window's strongest. Give one to all the
        heatmaps that you compare.

    Returns
    -------
    ndarray
        A copy of the image.
    """
    if limit is not None and not limit > 0:
        raise InputError(f"limit must be above 0, not {limit}")
    result = image.copy()
    for explanation in reversed(list(explanations)):
        x0, y0, x1, y1 = explanation.window
        cells = explanation.cells
        ys, rows = _cells_along(y0, y1, cells.shape[0], image.shape[0])
        xs, columns = _cells_along(x0, x1, cells.shape[1], image.shape[1])
        share = (cells / (limit or np.abs(cells).max() or 1.0))[np.ix_(rows, columns)][..., None]
        result[ys, xs] = tinted(image[ys, xs].mean(axis=2, keepdims=True), share.clip(-1, 1))
    return result


def tinted(grey: np.ndarray, share: np.ndarray) -> np.ndarray:
    """RGB (..., 3) for grey levels (..., 1) under shares (..., 1) from -1 to 1."""
    return grey + _STRONGEST_OPACITY * np.abs(share) * (np.where(share > 0, _FOR, _AGAINST) - grey)


def _cells_along(start: float, end: float, cells: int, size: int) -> tuple[slice, np.ndarray]:
    """The pixels of one axis that a window covers inside the image, and the cell of each."""
    first, last = np.clip([round(float(start)), round(float(end))], 0, size)
    position = (np.arange(first, last) + 0.5 - start) / (end - start)
    return slice(first, last), np.clip((position * cells).astype(int), 0, cells - 1)
