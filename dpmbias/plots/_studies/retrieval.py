"""The images behind "name that dataset": those that each bias retrieves, and the misnamed."""

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from dpmbias.classification import SiftFeatures
from dpmbias.detection import class_models, network_of
from dpmbias.plots._hog import full_strength
from dpmbias.plots._page import SCREEN, Page
from dpmbias.plots._pyramid_weights import pyramid_heatmap
from dpmbias.plots._studies.tiles import Tile, plot_tiles, small, tiles_across
from dpmbias.plots._style import colour, plain_text, symbol
from dpmbias.studies import Pool, Retrieval

_ACROSS = 9  # tiles in a row, at most
_NAME_LETTERS = 11  # under a tile

Rows = list[tuple[str, list[Tile]]]


def plot_retrieval(pool: Pool, class_name: str, *, page: Page = SCREEN) -> Figure:
    """Draw the positives that each Δ_i scores highest, bordered by their dataset (Fig. 8).

    A row starts with the bias itself: its pyramid heatmap, or one component's Δ⁺.
    """
    model, across = pool.model, tiles_across(page, _ACROSS)
    note, colour_bar = "Border and caption give the true dataset.", None
    if model.task == "detect" and not network_of(model):
        rows = _component_rows(pool, across)
        note += " A template is beside the boxes of its own shape. Templates share one scale."
    elif model.task != "detect" and isinstance(model.encoder_, SiftFeatures):
        rows, scale = _heatmap_rows(pool, class_name, across)
        colour_bar = scale, "a region's weight, less the map's mean"
    else:
        rows = [(symbol("Δ", name), _retrieved(pool, name, across)) for name in model.datasets_]
    if not np.ptp(pool.scores, axis=0).all():
        note += " A bias with no pictures scores them all alike."
    title = f"{plain_text(class_name)}: what each bias retrieves from equal pools of positives"
    return plot_tiles(rows, title=title, note=note, page=page, colour_bar=colour_bar)


def _retrieved(pool: Pool, name: str, count: int, among: np.ndarray | None = None) -> list[Tile]:
    """The pictures that one dataset's bias scores highest, of those that a mask allows."""
    names = pool.model.datasets_
    scores = pool.scores[:, names.index(name)]
    if not np.ptp(scores):  # A bias of zero ranks nothing.
        return []
    order = np.argsort(-scores, kind="stable")
    chosen = order if among is None else order[among[order]]
    return [
        Tile(
            small(picture.read()),
            plain_text(picture.source, limit=_NAME_LETTERS),
            colour(names.index(picture.source)),
        )
        for picture in (pool.pictures[index] for index in chosen[:count])
    ]


def picture_components(pool: Pool) -> np.ndarray:
    """The component that scored each of a detector's pictures: the nearest to it in shape."""
    rows, columns = class_models(pool.model)[0].mixture.box_shapes.T
    boxes = np.array([picture.box for picture in pool.pictures])
    widths, heights = (boxes[:, 2:] - boxes[:, :2]).T
    return np.abs(np.subtract.outer(np.log(widths / heights), np.log(columns / rows))).argmin(1)


def _component_rows(pool: Pool, across: int) -> Rows:
    """A row for each bias and each component that has pictures."""
    model, components, rows = pool.model, picture_components(pool), []
    templates = {name: model.templates(bias) for name, bias in model.weights_.biases.items()}
    full = max(full_strength(template) for own in templates.values() for template in own)
    for name, own in templates.items():
        for component in np.unique(components).tolist():
            label = symbol("Δ", name) + (f", component {component + 1}" if own[1:] else "")
            norm = np.linalg.norm(own[component].clip(0))
            template = Tile(own[component], f"Δ⁺, norm\n{norm:#.2g}", full_strength=full)
            pictures = _retrieved(pool, name, across - 1, components == component)
            rows.append((label, [template, *pictures]))
    return rows


def _heatmap_rows(pool: Pool, class_name: str, across: int) -> tuple[Rows, ScalarMappable]:
    """A row for each of a classifier's biases, and the scale of their heatmaps."""
    model, rows = pool.model, []
    index = model.classes_.index(class_name)
    heats = np.array([pyramid_heatmap(model, b[index]) for b in model.weights_.biases.values()])
    heats -= heats.mean(axis=(1, 2), keepdims=True)
    limit = np.abs(heats).max() or 1.0
    scale = ScalarMappable(Normalize(-limit, limit), "RdBu_r")
    blocks = np.ones((36, 48, 1), np.uint8)
    for name, heat in zip(model.datasets_, heats, strict=True):
        heatmap = Tile(np.kron(scale.to_rgba(heat, bytes=True)[..., :3], blocks), "by region")
        rows.append((symbol("Δ", name), [heatmap, *_retrieved(pool, name, across - 1)]))
    return rows, scale


def plot_misnamed(retrieval: Retrieval, *, page: Page = SCREEN) -> Figure:
    """Draw images that one kind of features misnames and the other gets right (Tommasi, Fig. 1)."""
    rows, across = [], tiles_across(page, _ACROSS)
    for wrong, right in retrieval.contrasts:
        classified, misnamed = retrieval.classifications[wrong], retrieval.misnamed(wrong, right)
        for source, name in enumerate(classified.names):
            tiles = [
                Tile(
                    small(retrieval.pictures[index].read()),
                    plain_text(classified.names[classified.predicted[index]], limit=_NAME_LETTERS),
                    colour(classified.predicted[index]),
                )
                for index in misnamed[classified.ids[misnamed] == source][:across]
            ]
            label = f"{plain_text(name, limit=18)}, by {plain_text(wrong, limit=16)}"
            if tiles:
                rows.append((label, tiles))
    title = "Misnamed with one kind of features, named rightly with the other"
    note = "A row gives the true dataset and the features that erred; a caption, the wrong name."
    return plot_tiles(rows or [("", [])], title=title, note=note, page=page)
