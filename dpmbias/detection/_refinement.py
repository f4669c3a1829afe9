"""Tight boxes on a network's map: each side moves to where the object is seen to end.

Linear functions of a cell say how far it is covered by a box of the class, and how near it is to a
box's left, top, right and bottom. These maps, each cell's likeness to the box's centre, and the
image's gradients are sampled in a strip around a side. From that strip, one small perceptron, which
all sides and classes share, gives the side's shift and the error to expect of it. A second one
judges the box that results: see `_rescoring`.

Boxes are in cells of the network's map, unless they are said to be in pixels.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dpmbias.detection import _rescoring, _sides
from dpmbias.detection._feature_maps import NetworkMap
from dpmbias.detection._feature_maps.image import LazyImage

Layers = tuple[np.ndarray, ...]  # a perceptron's matrices

OUTWARDS = np.array([-1.0, -1.0, 1.0, 1.0])
SHIFT_UNIT = 0.2  # of a box's size: what the perceptron's output of 1 stands for
LEAST_SIZE = 3.0  # cells. A smaller box is sampled and shifted as if it were this large.
# Where a strip is sampled, outwards from the side in units of the box's size.
_MAP_OFFSETS = np.array([-0.4, -0.24, -0.11, -0.03, 0.03, 0.11, 0.24, 0.4])
_GRADIENT_OFFSETS = np.linspace(-0.2, 0.2, 17)
_MAP_BANDS = 4  # along a side
_GRADIENT_BANDS = 3
_PIXELS_PER_CELL = 6  # of the gradients
_INPUTS = 7 * _MAP_BANDS * len(_MAP_OFFSETS) + 2 * _GRADIENT_BANDS * len(_GRADIENT_OFFSETS) + 7
LAYER_SIZES = (_INPUTS, 128, 64, 2)
# For each side: the nearness to itself, to one neighbour, to the opposite side and to the other.
_SEEN_FROM = np.array([[0, 1, 2, 3], [1, 0, 3, 2], [2, 1, 0, 3], [3, 0, 1, 2]])
_PASSES = 2
_USUAL_COVERAGE = 0.7  # within a box
_CELLS_AT_ONCE = 1 << 20  # boxes × cells, to bound memory


class ImageMaps(NamedTuple):
    """What refinement reads of one image. Each array is rows × columns × channels."""

    cells: np.ndarray  # the network's own
    directions: np.ndarray  # the projected cells, of unit length
    nearness: np.ndarray  # to a box's x0, y0, x1 and y1
    gradients: np.ndarray  # their strength across and down, on a finer grid
    per_pixel: np.ndarray  # the cells to a pixel, for x0, y0, x1 and y1


@dataclass(frozen=True, eq=False)
class SideModel:
    """What all classes share. The last row of each matrix is its bias."""

    nearness: np.ndarray  # the network's channels + 1, by 4 sides
    layers: Layers  # from a side's strip to its shift and spread
    overlap_layers: Layers  # from a refined box to the logit of its overlap with an object


@dataclass(frozen=True, eq=False)
class Refinement:
    """The refinement of one class's boxes."""

    sides: SideModel
    coverage: np.ndarray  # the network's channels + 1

    def predict(
        self, features: NetworkMap, image: LazyImage, boxes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Refine one or more boxes in pixels, and give each one's `_rescoring.bonuses`."""
        if (key := (self.sides, features)) not in image.derived:
            image.derived[key] = image_maps(features, image, self.sides.nearness)
        maps = image.derived[key]
        coverage = linear(maps.cells, self.coverage)
        refined, bonuses = [], []
        for batch in batches(boxes * maps.per_pixel, coverage.size):
            moved, inputs = move_sides(self.sides.layers, maps, coverage, batch)
            logits = activations(self.sides.overlap_layers, inputs)[-1][:, 0]
            coverages = _means(covered(moved, coverage.shape), coverage[..., None])[:, 0]
            refined.append(moved)
            bonuses.append(_rescoring.bonuses(coverages, logits))
        return (np.vstack(refined) / maps.per_pixel).clip(0, image.size * 2), np.hstack(bonuses)


def move_sides(
    layers: Layers, maps: ImageMaps, coverage: np.ndarray, boxes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The refined boxes, and the inputs from which their overlap with an object is expected."""
    boxes = inside(boxes, coverage.shape)
    for _ in range(_PASSES):
        inputs = side_inputs(maps, coverage, boxes)
        shifts, spreads = activations(layers, inputs)[-1].T.reshape(2, -1, 4)
        units = SHIFT_UNIT * sizes(boxes, LEAST_SIZE)
        boxes = inside(boxes + OUTWARDS * shifts * units, coverage.shape)
    errors = expected_errors(spreads) * units / sizes(boxes)
    return boxes, _rescoring.overlap_inputs(coverage, maps.nearness, maps.directions, boxes, errors)


def batches(boxes: np.ndarray, cells: int) -> list[np.ndarray]:
    """The boxes, in batches that take little memory on a map of so many cells."""
    step = max(1, _CELLS_AT_ONCE // cells)
    return np.split(boxes, range(step, len(boxes), step))


def image_maps(features: NetworkMap, image: LazyImage, nearness: np.ndarray) -> ImageMaps:
    from PIL import Image

    cells = features.source.cells(image)
    rows, columns = cells.shape[:2]
    size = columns * _PIXELS_PER_CELL, rows * _PIXELS_PER_CELL
    small = Image.fromarray(image.read()).resize(size, Image.Resampling.BOX)
    planes = np.asarray(small).transpose(2, 0, 1).astype(np.float32, "C")
    gradients = np.dstack([np.abs(np.gradient(planes, axis=axis)).max(axis=0) for axis in (2, 1)])
    return ImageMaps(
        cells,
        _unit_length(features.projected(image)),
        linear(cells, nearness),
        np.sqrt(gradients) / 2 - 1,
        np.tile([columns, rows], 2) / np.tile(image.size, 2),
    )


def side_inputs(maps: ImageMaps, coverage: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """The perceptron's inputs for each side of each box, scaled to lie near -1..1."""
    count, shape = len(boxes), coverage.shape
    centres = covered(boxes - OUTWARDS * sizes(boxes) / 4, shape)
    margins = np.maximum(0.3 * sizes(boxes), 1.5)
    rings = covered(boxes + OUTWARDS * margins, shape) - covered(boxes, shape)
    centre, ring = _means(centres, maps.directions), _means(rings, maps.directions)
    probes = _unit_length(np.stack([centre, centre - ring], axis=1)).reshape(2 * count, -1)
    cosines = (probes @ maps.directions.reshape(coverage.size, -1).T).reshape(count, 2, *shape)

    def strips(channels: np.ndarray) -> np.ndarray:
        channels = np.broadcast_to(channels, (count, *channels.shape[-3:]))
        return _sides.strips(channels, boxes, _MAP_OFFSETS, _MAP_BANDS, LEAST_SIZE)

    nearness = strips(5 * maps.nearness - 0.5)
    gradients = _sides.strips(
        np.broadcast_to(maps.gradients, (count, *maps.gradients.shape)),
        boxes * _PIXELS_PER_CELL,
        _GRADIENT_OFFSETS,
        _GRADIENT_BANDS,
        LEAST_SIZE * _PIXELS_PER_CELL,
    )
    gradients[:, 1::2] = gradients[:, 1::2, ..., ::-1].copy()  # First the one across the side.
    log_sizes = np.log(sizes(boxes)) - 1.5
    to_border = np.abs(boxes - [0, 0, *shape[::-1]]) / sizes(boxes, LEAST_SIZE)
    columns = [
        strips((3 * cosines - np.array([[[1]], [[0]]], np.float32)).transpose(0, 2, 3, 1)),
        strips(2 * coverage[..., None] - _USUAL_COVERAGE),
        np.stack([nearness[:, side][..., order] for side, order in enumerate(_SEEN_FROM)], axis=1),
        gradients,
        np.dstack([log_sizes, log_sizes[:, ::-1], 2 * to_border.clip(0, 1) - 1]),
        np.tile(np.eye(4), (count, 1)),
    ]
    return np.concatenate([its.reshape(4 * count, -1) for its in columns], 1, dtype=np.float32)


def activations(layers: Layers, inputs: np.ndarray) -> list[np.ndarray]:
    """The inputs, each hidden layer's rectified values, and the outputs."""
    values = [inputs]
    for layer in layers[:-1]:
        values.append(np.maximum(linear(values[-1], layer), 0))
    return [*values, linear(values[-1], layers[-1])]


def expected_errors(spreads: np.ndarray) -> np.ndarray:
    """The mean absolute error of a shift, in the shift's unit."""
    return np.exp(spreads.clip(-3, 2) - 1)


def linear(inputs: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return inputs @ matrix[:-1] + matrix[-1]


def sizes(boxes: np.ndarray, least: float = 0) -> np.ndarray:
    """n × 4: the width, height, width and height, which is the extent that each side bounds."""
    return np.maximum(boxes[:, [2, 3, 2, 3]] - boxes[:, [0, 1, 0, 1]], least)


def inside(boxes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The boxes within a map of `shape` (rows, columns), and at least half a cell a side."""
    limits = np.array(shape[::-1])
    low, high = boxes[:, :2].clip(0, limits), boxes[:, 2:].clip(0, limits)
    centres = ((low + high) / 2).clip(0.25, limits - 0.25)
    halves = np.maximum((high - low) / 2, 0.25)
    return np.hstack([centres - halves, centres + halves])


def covered(boxes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """n × rows × columns: the share of each cell that lies in each box."""
    ends = boxes.astype(np.float32)[..., None]
    edges = np.arange(max(shape), dtype=np.float32)
    shares = (np.minimum(ends[:, 2:], edges + 1) - np.maximum(ends[:, :2], edges)).clip(0)
    return shares[:, 1, : shape[0], None] * shares[:, 0, None, : shape[1]]


def _means(shares: np.ndarray, channels: np.ndarray) -> np.ndarray:
    shares = shares.reshape(len(shares), -1)
    return shares @ channels.reshape(shares.shape[1], -1) / (shares.sum(axis=1)[:, None] + 1e-3)


def _unit_length(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-6)
