"""What a study's detectors find and learn (Figs. 4 to 6).

Labels and titles are drawn as given, so that they can hold mathematics.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from dpmbias.detection import Detector, network_of
from dpmbias.metrics import HIT, IGNORED, MIN_OVERLAP, iou
from dpmbias.plots._overlay import draw_heatmaps
from dpmbias.plots._studies.tiles import Tile, plot_tiles, small
from dpmbias.plots._style import MUTED, new_figure, plain_text
from dpmbias.plots._templates import (
    PATCH_NOTE,
    STROKE_NOTE,
    full_brightness,
    glyphs,
    patch_grid,
    show_glyphs,
)
from dpmbias.studies import Outcome, crop

GREEN, RED = "#009E73", "#D7191C"
_ACROSS = 10
_HEATMAPS = 8

DetectionIndex = tuple[int, int]
"""An image of the test set, and one of its detections."""


def plot_top_detections(rows: Sequence[tuple[str, Outcome]], *, title: str) -> Figure:
    """Draw a row of the highest-scoring detections of each labelled outcome (Figs. 4a and 6)."""
    tiles = [(label, [_tile(o, place) for place in ranked(o)[:_ACROSS]]) for label, o in rows]
    note = "Scores fall from left to right. Solid green ✓ is right; dashed red ✗ is wrong."
    return plot_tiles(tiles, title=title, note=note)


def ranked(outcome: Outcome) -> list[DetectionIndex]:
    """The detections that count, best first."""
    found = [
        (-score, image, index)
        for image, matches in enumerate(outcome.matches)
        for index, score in enumerate(matches.scores.tolist())
        if matches.outcomes[index] != IGNORED
    ]
    return [(image, index) for _, image, index in sorted(found)]


def _tile(outcome: Outcome, place: DetectionIndex) -> Tile:
    image, index = place
    found, hit = outcome.detections[image], outcome.matches[image].outcomes[index] == HIT
    picture = small(crop(outcome.dataset[image].read(), found.boxes[index]))
    caption = f"{'✓' if hit else '✗'} {found.scores[index]:.2f}"
    return Tile(picture, caption, GREEN if hit else RED, dashed=not hit)


def unique_hits(world: Outcome, baseline: Outcome) -> list[DetectionIndex]:
    """The hits of `world` on objects that `baseline` misses, best first.

    Each may give as many detections as the test set has objects, so their scales don't matter.
    """
    allowed = int(world.ranking.positives.sum())
    theirs: dict[int, list[np.ndarray]] = {}
    for image, index in ranked(baseline)[:allowed]:
        if baseline.matches[image].outcomes[index] == HIT:
            theirs.setdefault(image, []).append(baseline.detections[image].boxes[index])
    return [
        (image, index)
        for image, index in ranked(world)[:allowed]
        if world.matches[image].outcomes[index] == HIT
        and not _overlapping(world.detections[image].boxes[index], theirs.get(image, [])).any()
    ]


def _overlapping(box: np.ndarray, others: "np.ndarray | list[np.ndarray]") -> np.ndarray:
    """Two hits on one object may overlap each other by less than either does the object."""
    return iou([box], others)[0] >= MIN_OVERLAP / 2


def plot_unique_detections(pairs: Sequence[tuple[Outcome, Outcome]], *, title: str) -> Figure:
    """Draw objects that w_vw finds and the baseline misses, with each cell's share (Fig. 5).

    `pairs` holds w_vw's outcome and the baseline's, per test set.
    """
    found = [
        (rank, world, baseline, place)
        for world, baseline in pairs
        for rank, place in enumerate(unique_hits(world, baseline))
    ]
    columns = [_explained(*item[1:]) for item in sorted(found, key=lambda f: f[0])[:_HEATMAPS]]
    labels = ("photo", "$w_{vw}$", "pooled")
    rows = [(label, [column[row] for column in columns]) for row, label in enumerate(labels)]
    note = (
        "Orange cells raise the score and blue cells lower it. Each model is allowed as many "
        "detections as there are objects.\nThe last row is the baseline's nearest detection, "
        "which ranks too low or fits too badly."
    )
    return plot_tiles(rows, title=title, note=note)


def _explained(world: Outcome, baseline: Outcome, place: DetectionIndex) -> list[Tile]:
    image, index = place
    photo, box = world.dataset[image].read(), world.detections[image].boxes[index]
    view = box + 0.15 * np.r_[box[:2] - box[2:], box[2:] - box[:2]]

    def heatmap(outcome: Outcome, index: int) -> Tile:
        explanation = outcome.model.explain(photo, outcome.detections[image], index)
        picture = small(crop(draw_heatmaps(photo, [explanation]), view))
        return Tile(picture, f"score {explanation.score:.2f}")

    plain = Tile(small(crop(photo, view)), plain_text(world.dataset.name, limit=16))
    theirs = baseline.detections[image].boxes
    if _overlapping(box, theirs).any():
        return [plain, heatmap(world, index), heatmap(baseline, int(iou([box], theirs).argmax()))]
    return [plain, heatmap(world, index), plain._replace(caption="nothing near")]


def plot_template_pairs(pairs: Mapping[str, tuple[Detector, Detector]], *, title: str) -> Figure:
    """Draw w_vw's templates beside the baseline's, in a row per held-out dataset (Fig. 4b)."""
    rows = [[_side_by_side(model) for model in models] for models in pairs.values()]
    aspect = max(picture.shape[1] / picture.shape[0] for row in rows for picture in row)
    height = min(1.6, 4.0 / aspect)
    figure = new_figure(max(6.0, 2 * aspect * height + 1.6), len(rows) * (height + 0.1) + 1.0)
    axes = figure.subplots(len(rows), 2, squeeze=False)
    for panels, pictures, name in zip(axes, rows, pairs, strict=True):
        for panel, picture in zip(panels, pictures, strict=True):
            if picture.ndim == 3:
                panel.imshow(picture)
                panel.set(xticks=[], yticks=[], frame_on=False)
            else:
                show_glyphs(panel, picture, full_brightness([np.nan_to_num(picture)]))
        label = f"without\n{plain_text(name, limit=20)}"
        panels[0].set_ylabel(label, rotation=0, ha="right", va="center", fontsize=9)
    axes[0, 0].set_title("$w_{vw}$", fontsize=10)
    axes[0, 1].set_title("pooled", fontsize=10)
    figure.suptitle(title, fontsize=11)
    note = PATCH_NOTE if rows[0][0].ndim == 3 else f"{STROKE_NOTE} Each model has its own scale."
    figure.supxlabel(note, fontsize=8, color=MUTED)
    return figure


def _side_by_side(model: Detector) -> np.ndarray:
    """The glyphs of every component in one picture, with NaN between them; or its patches."""
    if network_of(model):
        grids = [patch_grid(model, "w:world", c) for c in range(len(model.templates()))]
        tallest = max(map(len, grids))
        pads = [((0, tallest - len(grid)), (6, 6), (0, 0)) for grid in grids]
        return np.hstack(
            [np.pad(*pair, constant_values=255) for pair in zip(grids, pads, strict=True)]
        )
    pictures = [glyphs(template) for template in model.templates(model.weights_.world)]
    tallest = max(len(picture) for picture in pictures)
    return np.hstack(
        [np.pad(p, ((0, tallest - len(p)), (5, 5)), constant_values=np.nan) for p in pictures]
    )
