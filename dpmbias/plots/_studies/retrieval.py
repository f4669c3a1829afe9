"""The images behind "name that dataset": those that each bias retrieves, and the misnamed."""

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from dpmbias.classification import SiftFeatures
from dpmbias.detection import network_of
from dpmbias.plots._pyramid_weights import pyramid_heatmap
from dpmbias.plots._studies.tiles import Tile, plot_tiles, small
from dpmbias.plots._style import colour, plain_text, symbol
from dpmbias.studies import Pool, Retrieval

_ACROSS = 8  # tiles in a row


def plot_retrieval(pool: Pool, class_name: str) -> Figure:
    """Draw the positives that each Δ_i scores highest, bordered by their dataset (Fig. 8).

    A row starts with the bias itself: its pyramid heatmap, or a detector's Δ⁺.
    """
    names, rows = list(pool.model.datasets_), []
    biases, note, colour_bar = _biases(pool, class_name)
    for name, scores, tiles in zip(names, pool.scores.T, biases, strict=True):
        if np.ptp(scores):  # A bias of zero ranks nothing.
            for index in np.argsort(-scores, kind="stable")[:_ACROSS]:
                picture = pool.pictures[index]
                caption, border = plain_text(picture.source, limit=14), names.index(picture.source)
                tiles.append(Tile(small(picture.read()), caption, colour(border)))
        rows.append((symbol("Δ", name), tiles))
    if not np.ptp(pool.scores, axis=0).all():
        note += " A bias with no pictures scores them all alike."
    title = f"{plain_text(class_name)}: what each bias retrieves from equal pools of positives"
    note = f"Border and caption give the true dataset.{note}"
    return plot_tiles(rows, title=title, note=note, colour_bar=colour_bar)


def _biases(
    pool: Pool, class_name: str
) -> tuple[list[list[Tile]], str, tuple[ScalarMappable, str] | None]:
    """What each row starts with, a note on it, and its colour bar."""
    model = pool.model
    biases = [model.weights_.biases[name] for name in model.datasets_]
    if model.task == "detect" and not network_of(model):
        largest = [max(model.templates(bias), key=np.linalg.norm) for bias in biases]
        tiles = [[Tile(t, f"Δ⁺, norm {np.linalg.norm(t.clip(0)):#.2g}")] for t in largest]
        return tiles, " Δ⁺ is that of the component with most bias, on its own scale.", None
    if model.task == "detect" or not isinstance(model.encoder_, SiftFeatures):
        return [[] for _ in biases], "", None
    index = list(model.classes_).index(class_name)
    heats = np.array([pyramid_heatmap(model, bias[index]) for bias in biases])
    heats -= heats.mean(axis=(1, 2), keepdims=True)
    limit = np.abs(heats).max() or 1.0
    scale = ScalarMappable(Normalize(-limit, limit), "RdBu_r")
    blocks = np.ones((36, 48, 1), np.uint8)
    tiles = [
        [Tile(np.kron(scale.to_rgba(h, bytes=True)[..., :3], blocks), "by region")] for h in heats
    ]
    return tiles, "", (scale, "a region's weight, less the map's mean")


def plot_misnamed(retrieval: Retrieval) -> Figure:
    """Draw images that one kind of features misnames and the other gets right (Tommasi, Fig. 1)."""
    rows = []
    for wrong, right in retrieval.contrasts:
        classified, misnamed = retrieval.classifications[wrong], retrieval.misnamed(wrong, right)
        for source, name in enumerate(classified.names):
            tiles = [
                Tile(
                    small(retrieval.pictures[index].read()),
                    plain_text(classified.names[classified.predicted[index]], limit=14),
                    colour(classified.predicted[index]),
                )
                for index in misnamed[classified.ids[misnamed] == source][:_ACROSS]
            ]
            label = f"{plain_text(name, limit=18)},\nby {plain_text(wrong, limit=16)}"
            if tiles:
                rows.append((label, tiles))
    title = "Misnamed with one kind of features, named rightly with the other"
    note = "A row gives the true dataset and the features that erred; a caption, the wrong name."
    return plot_tiles(rows or [("", [])], title=title, note=note)
