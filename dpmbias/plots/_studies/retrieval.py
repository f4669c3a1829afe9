"""The images behind "name that dataset": those that each bias retrieves, and the misnamed."""

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from dpmbias.classification import SiftFeatures
from dpmbias.detection import network_of
from dpmbias.plots._pyramid_weights import pyramid_heatmap
from dpmbias.plots._studies.tiles import Tile, plot_tiles, small
from dpmbias.plots._style import colour, plain_text
from dpmbias.plots._templates import full_brightness, glyphs
from dpmbias.studies import Pool, Retrieval

_ACROSS = 8


def plot_retrieval(pool: Pool, class_name: str) -> Figure:
    """Draw the positives that each Δ_i scores highest, bordered by their dataset (Fig. 8).

    A row starts with the bias itself: its pyramid heatmap, or a detector's Δ⁺.
    """
    names, rows, note = list(pool.model.datasets_), [], ""
    for name, scores in zip(names, pool.scores.T, strict=True):
        tiles, note = _bias(pool, class_name, name)
        for index in np.argsort(-scores, kind="stable")[:_ACROSS]:
            picture = pool.pictures[index]
            caption, border = plain_text(picture.source, limit=16), names.index(picture.source)
            tiles.append(Tile(small(picture.read()), caption, colour(border)))
        rows.append((f"Δ of\n{plain_text(name, limit=18)}", tiles))
    title = f"{plain_text(class_name)}: what each bias retrieves from equal pools of positives"
    note = f"Border and caption give the true dataset.{note}"
    return plot_tiles(rows, title=title, note=note)


def _bias(pool: Pool, class_name: str, name: str) -> tuple[list[Tile], str]:
    model, bias = pool.model, pool.model.weights_.biases[name]
    if model.task == "detect" and network_of(model):
        return [], ""
    if model.task == "detect":
        picture = glyphs(max(model.templates(bias), key=np.linalg.norm))
        shades = colormaps["gray"]((picture / full_brightness([picture])) ** 1.5, bytes=True)
        return [Tile(shades[..., :3], "Δ⁺")], " Δ⁺ is that of the component with most bias."
    if not isinstance(model.encoder_, SiftFeatures):
        return [], ""
    heat = pyramid_heatmap(model, bias[list(model.classes_).index(class_name)])
    heat -= heat.mean()
    shades = colormaps["RdBu_r"](0.5 + heat / (2 * np.abs(heat).max() or 1.0), bytes=True)
    blocks = np.kron(shades[..., :3], np.ones((24, 32, 1), np.uint8))
    return [
        Tile(blocks, "weight by region")
    ], " The bias weighs red regions above its mean, blue below."


def plot_misnamed(retrieval: Retrieval) -> Figure:
    """Draw images that one kind of features misnames and the other gets right (Tommasi, Fig. 1)."""
    rows = []
    for wrong, right in retrieval.contrasts:
        naming, misnamed = retrieval.namings[wrong], retrieval.misnamed(wrong, right)
        for source, name in enumerate(naming.names):
            tiles = [
                Tile(
                    small(retrieval.pictures[index].read()),
                    plain_text(naming.names[naming.predicted[index]], limit=16),
                    colour(naming.predicted[index]),
                )
                for index in misnamed[naming.ids[misnamed] == source][:_ACROSS]
            ]
            label = f"{plain_text(name, limit=18)},\nby {plain_text(wrong, limit=16)}"
            rows += [(label, tiles)] if tiles else []
    title = "Misnamed with one kind of features, named rightly with the other"
    note = "A row gives the true dataset and the features that erred; a caption, the wrong name."
    return plot_tiles(rows or [("", [])], title=title, note=note)
