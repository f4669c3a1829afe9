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
from dpmbias.plots._overlay import draw_boxes, draw_heatmaps, tinted
from dpmbias.plots._sheet import Sheet
from dpmbias.plots._studies import disagreement
from dpmbias.plots._studies.disagreement import Contrast, Ranked, allowance, clear_wins, ranked
from dpmbias.plots._studies.tiles import Tile, plot_tiles, small
from dpmbias.plots._style import column_label, plain_text, signed
from dpmbias.studies import Outcome, crop

GREEN = "#009E73"
RED = "#D7191C"
_ACROSS = 10  # tiles in a row
_HEATMAPS = 7  # cases shown
_BORDERS = "Solid green ✓ is right; dashed red ✗ is wrong."
W_VW = column_label("w_vw")
POOLED = column_label("pooled")

Pair = tuple[Outcome, Outcome]
"""w_vw's outcome and the pooled SVM's, on one test set."""


def plot_top_detections(rows: Sequence[tuple[str, Outcome]], *, title: str) -> Figure:
    """Draw a row of the highest-scoring detections of each labelled outcome (Fig. 6)."""
    tiles = [
        (label, [_tile(outcome, f, signed(f"{f.score:.2f}")) for f in ranked(outcome)[:_ACROSS]])
        for label, outcome in rows
    ]
    return plot_tiles(tiles, title=title, note=f"Scores fall from left to right. {_BORDERS}")


def plot_differences(pairs: Sequence[Pair], *, title: str) -> Figure:
    """Draw the top detections that each model has and the other lacks (Fig. 4a)."""
    rows = []
    for pair in pairs:
        heading = f"{plain_text(pair[0].dataset.name, limit=18)}, top {allowance(pair[0])}"
        for model, (outcome, other) in ((W_VW, pair), (POOLED, pair[::-1])):
            found = disagreement.differences(outcome, other)
            right = sum(own.hit for own, _ in found)
            label = f"{heading}\nonly {model}: {right} ✓, {len(found) - right} ✗"
            tiles = [
                _tile(outcome, own, f"{own.rank} ({same.rank if same else '–'})")
                for own, same in found[:_ACROSS]
            ]
            rows.append((label, tiles))
    note = (
        "Each model's top is as many detections as there are objects; those that both have are "
        f"left out. Under each is its rank and, in brackets, that of the other model's like "
        f"detection, if any. {_BORDERS}"
    )
    return plot_tiles(rows, title=title, note=note)


def _tile(outcome: Outcome, found: Ranked, caption: str) -> Tile:
    picture = small(crop(outcome.dataset[found.image].read(), found.box))
    mark, border = ("✓", GREEN) if found.hit else ("✗", RED)
    return Tile(picture, f"{mark} {caption}", border, dashed=not found.hit)


def plot_unique_detections(pairs: Sequence[Pair], *, title: str) -> Figure:
    """Draw objects that w_vw finds and the baseline overlooks, with each cell's share (Fig. 5)."""
    wins = [[(pair, contrast) for contrast in clear_wins(*pair)] for pair in pairs]
    mixed = [win for tier in zip_longest(*wins) for win in tier if win]
    losses = sum(len(clear_wins(*pair[::-1])) for pair in pairs)
    note = (
        f"Clear cases: {len(mixed)}, against {losses} that only the baseline finds. A case is "
        "clear if one model finds the object among as many detections as there are objects, and "
        "the other's best box near it lies beyond those, scores lower and has at least twice the "
        "rank."
    )
    if not mixed:
        sheet = Sheet()
        sheet.text(0, 0, f"No object is clearly found by {W_VW} alone.", ha="left")
        return sheet.finish(title=title, note=note)
    cases = [_explain(*win) for win in mixed[:_HEATMAPS]]
    limit = max(np.abs(each.cells).max() for case in cases for each in case if each) or 1.0
    columns = [
        _heatmaps(pair[0], contrast, explanations, limit)
        for (pair, contrast), explanations in zip(mixed, cases, strict=False)
    ]
    rows = list(zip(("", W_VW, POOLED), zip(*columns, strict=True), strict=True))
    shades = tinted(np.full((255, 1), 150), np.linspace(-1, 1, 255)[:, None]) / 255
    bar = ScalarMappable(Normalize(-limit, limit), ListedColormap(shades))
    label = "what a cell adds to the score"
    return plot_tiles(rows, title=title, note=note, inches=1.6, colour_bar=(bar, label))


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
    photo = world.dataset[contrast.own.image].read()
    boxes = [found.box for found in contrast if found] + [e.window for e in explanations if e]
    low, high = np.min(boxes, axis=0)[:2], np.max(boxes, axis=0)[2:]
    view = np.r_[low, high] + 0.08 * np.r_[low - high, high - low]
    cropped = crop(photo, view)
    picture, corner = small(cropped), np.tile(np.floor(view[:2]).clip(0), 2)
    zoom = np.tile(np.divide(picture.shape[1::-1], cropped.shape[1::-1]), 2)
    tiles = [Tile(picture, plain_text(world.dataset.name, limit=18))]
    for found, explanation in zip(contrast, explanations, strict=True):
        if explanation is None:
            tiles.append(Tile(picture, "no box"))
            continue
        moved = replace(explanation, window=(explanation.window - corner) * zoom)
        heatmap = draw_heatmaps(picture, [moved], limit=limit)
        if found:
            heatmap = draw_boxes(heatmap, (found.box[None] - corner) * zoom, colour=(255, 255, 255))
        rank = f"rank {found.rank}" if found else "no box"
        tiles.append(Tile(heatmap, signed(f"{rank}, score {explanation.score:.2f}")))
    return tiles
