"""What a study's detectors find (Figs. 4a, 5 and 6).

Labels and titles are drawn as given, so that they can hold mathematics.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure

from dpmbias.detection import Explanation, class_models
from dpmbias.metrics import iou
from dpmbias.plots._overlay import draw_heatmaps, tinted
from dpmbias.plots._page import SCREEN, Page
from dpmbias.plots._sheet import Sheet
from dpmbias.plots._studies.disagreement import Contrast, Ranked, clear_wins, leads, ranked
from dpmbias.plots._studies.tiles import Outline, Tile, plot_tiles, small, tiles_across
from dpmbias.plots._style import column_label, plain_text, signed
from dpmbias.studies import Outcome, crop

GREEN = "#00C88C"
RED = "#F0282D"
WHITE = "#FFFFFF"
_ACROSS = 10  # tiles in a row, at most
_HEATMAPS = 6  # cases shown, at most
_HEATMAP_INCHES = 1.4
_LEGIBLE_SIDE = 48  # pixels, of the shorter side of a box that is worth showing
_FULL_SHADE = 0.98  # the quantile of cells, so that a few strong ones don't fade the rest
_CONTEXT = 0.15  # of a view's size, added on each side
_BOXES = "A solid green box ✓ is right, a dashed red one ✗ is wrong, and white boxes are the truth."
W_VW = column_label("w_vw")
POOLED = column_label("pooled")

Pair = tuple[Outcome, Outcome]
"""w_vw's outcome and the pooled SVM's, on one test set."""


def plot_top_detections(
    rows: Sequence[tuple[str, Outcome]], *, title: str, page: Page = SCREEN
) -> Figure:
    """Draw a row of the highest-scoring detections of each labelled outcome (Figs. 4a and 6)."""
    across = tiles_across(page, _ACROSS)
    tiles = [
        (label, [_tile(outcome, found) for found in ranked(outcome)[:across]])
        for label, outcome in rows
    ]
    note = f"The best come first, each with its score. {_BOXES}"
    return plot_tiles(tiles, title=title, note=note, page=page)


def _tile(outcome: Outcome, found: Ranked) -> Tile:
    """A detection among its surroundings, with the true boxes that it touches."""
    sample = outcome.dataset[found.image]
    objects, ignored = sample.objects(outcome.model.class_specs_[0])
    overlaps = iou([found.box], objects[~ignored])[0]
    truths = objects[~ignored][overlaps > 0]
    nearest = [objects[~ignored][overlaps.argmax()]] if len(truths) else []
    view = _view([found.box, *nearest], sample.size)
    mark, colour = ("✓", GREEN) if found.hit else ("✗", RED)
    outlines = [Outline(_within(box, view), WHITE, points=0.8) for box in truths]
    outlines.append(Outline(_within(found.box, view), colour, dashed=not found.hit))
    caption = signed(f"{mark} {found.score:z.2f}")
    return Tile(small(crop(sample.read(), view)), caption, outlines=outlines)


def _view(boxes: Sequence[np.ndarray], size: tuple[int, int]) -> np.ndarray:
    """Whole pixels of an image of that size: the boxes, and a little around them."""
    low, high = np.min(boxes, axis=0)[:2], np.max(boxes, axis=0)[2:]
    margin = _CONTEXT * (high - low)
    start = np.floor(low - margin).clip(0, np.subtract(size, 1))
    return np.r_[start, np.ceil(high + margin).clip(start + 1, size)]


def _within(box: np.ndarray, view: np.ndarray) -> np.ndarray:
    """A box as shares of a view's width and height."""
    return (box - np.tile(view[:2], 2)) / np.tile(view[2:] - view[:2], 2)


def plot_unique_detections(pairs: Sequence[Pair], *, title: str, page: Page = SCREEN) -> Figure:
    """Draw objects that w_vw ranks before the baseline does, with each cell's share (Fig. 5)."""
    wins = sum(len(clear_wins(*pair)) for pair in pairs)
    losses = sum(len(clear_wins(*pair[::-1])) for pair in pairs)
    note = (
        f"These are chosen for the lead of {W_VW}. In all, it clearly finds {wins} objects that "
        f"{POOLED} overlooks, and overlooks {losses} that {POOLED} clearly finds. A white box is a "
        "model's detection."
    )
    examples = _examples(pairs)[: tiles_across(page, _HEATMAPS, _HEATMAP_INCHES)]
    if not examples:
        sheet = Sheet(page)
        sheet.text(0, 0, f"{W_VW} ranks no object higher.", ha="left")
        return sheet.finish(title=title)
    cases = [_explain(*example) for example in examples]
    cells = np.concatenate([each.cells.ravel() for case in cases for each in case if each])
    limit = float(np.quantile(np.abs(cells), _FULL_SHADE)) or 1.0
    columns = [
        _heatmaps(pair[0], contrast, explanations, limit)
        for (pair, contrast), explanations in zip(examples, cases, strict=True)
    ]
    rows = list(zip(("", W_VW, POOLED), zip(*columns, strict=True), strict=True))
    shades = tinted(np.full((255, 1), 150), np.linspace(-1, 1, 255)[:, None]) / 255
    scale = ScalarMappable(Normalize(-limit, limit), ListedColormap(shades))
    bar = scale, "what a cell adds to the score"
    return plot_tiles(
        rows, title=title, note=note, page=page, inches=_HEATMAP_INCHES, colour_bar=bar
    )


def _examples(pairs: Sequence[Pair]) -> list[tuple[Pair, Contrast]]:
    """Each test set's greatest leads in turn. Objects too small to see come last."""
    by_dataset = [[(pair, each) for each in sorted(leads(*pair), key=_is_tiny)] for pair in pairs]
    mixed = [example for tier in zip_longest(*by_dataset) for example in tier if example]
    return sorted(mixed, key=lambda example: _is_tiny(example[1]))


def _is_tiny(contrast: Contrast) -> bool:
    box = contrast.own.box
    return bool(min(box[2:] - box[:2]) < _LEGIBLE_SIDE)


def _explain(pair: Pair, contrast: Contrast) -> list[Explanation | None]:
    """A baseline with no box near is shown on w_vw's window, unless their layouts differ."""
    (world, baseline), (own, other) = pair, contrast
    photo, found = world.dataset[own.image].read(), world.detections[own.image]
    first = world.model.explain(photo, found, own.row)
    if other:
        return [first, baseline.model.explain(photo, baseline.detections[own.image], other.row)]
    ours, theirs = (class_models(each.model)[0].mixture for each in pair)
    if ours.parts or not np.array_equal(ours.shapes, theirs.shapes):
        return [first, None]
    return [first, baseline.model.explain(photo, found, own.row)]


def _heatmaps(
    world: Outcome, contrast: Contrast, explanations: Sequence[Explanation | None], limit: float
) -> list[Tile]:
    """One view of the photo, and then of each model's box and cells."""
    sample = world.dataset[contrast.own.image]
    boxes = [found.box for found in contrast if found] + [e.window for e in explanations if e]
    view = _view(boxes, sample.size)
    picture = small(crop(sample.read(), view))
    pixels = np.tile(picture.shape[1::-1], 2)
    tiles = [Tile(picture, plain_text(world.dataset.name, limit=16))]
    for found, explanation in zip(contrast, explanations, strict=True):
        if explanation is None:
            tiles.append(Tile(picture, "no box"))
            continue
        moved = replace(explanation, window=_within(explanation.window, view) * pixels)
        outlines = [Outline(_within(found.box, view), WHITE, points=0.8)] if found else []
        rank = f"rank {found.rank}" if found else "no box"
        caption = signed(f"{rank}\nscore {explanation.score:z.2f}")
        tiles.append(Tile(draw_heatmaps(picture, [moved], limit=limit), caption, outlines=outlines))
    return tiles
