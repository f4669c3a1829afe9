"""A few images of each dataset with their boxes, to see that they were read right."""

import math
from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import Image

from dpmbias._files import PathLike
from dpmbias.data import Dataset, Sample, as_datasets
from dpmbias.plots._style import INK, MUTED, new_figure, plain_text

_COLUMNS = 4
_COLUMN_INCHES = 3
_IMAGES = 12  # of each dataset
_THUMBNAIL_PIXELS = 480
_MOST_CAPTIONS = 8  # on one image
_OBJECT = "#FFC107"
_IGNORED = "#56B4E9"


def plot_contact_sheet(datasets: Dataset | Iterable[Dataset | PathLike]) -> Figure:
    """Draw twelve labelled images spread over each dataset. Ignored boxes are blue and dashed.

    Parameters
    ----------
    datasets : Dataset, path or an iterable of them
        The datasets to show.

    Returns
    -------
    Figure
        A panel a dataset.
    """
    chosen = [(dataset, _spread(dataset)) for dataset in as_datasets(datasets, distinct=False)]
    rows = [math.ceil(len(samples) / _COLUMNS) for _, samples in chosen]
    heights = [0.4 + n * _row_inches(samples) for n, (_, samples) in zip(rows, chosen, strict=True)]
    figure = new_figure(_COLUMN_INCHES * _COLUMNS, sum(heights))
    panels = figure.subfigures(len(rows), 1, height_ratios=heights, squeeze=False)[:, 0]
    for panel, (dataset, samples), count in zip(panels, chosen, rows, strict=True):
        title = f"{plain_text(dataset.name)}: {len(samples)} of {len(dataset)} images"
        if any(sample.ignore.any() for sample in samples):
            title += " (dashed boxes are ignored)"
        panel.suptitle(title, color=INK, x=0.005, ha="left")
        for index, sample in enumerate(samples, 1):
            _draw(panel.add_subplot(count, _COLUMNS, index), sample)
    return figure


def _spread(dataset: Dataset) -> list[Sample]:
    samples = [sample for sample in dataset if sample.labels] or list(dataset)
    positions = np.linspace(0, len(samples) - 1, min(_IMAGES, len(samples)))
    return [samples[round(position)] for position in positions]


def _row_inches(samples: list[Sample]) -> float:
    tallest = max(height / width for width, height in (sample.size for sample in samples))
    return 0.3 + _COLUMN_INCHES * min(max(tallest, 0.2), 0.8)


def _draw(axes: Axes, sample: Sample) -> None:
    axes.set_axis_off()
    axes.set_title(plain_text(sample.name), fontsize=7, color=MUTED)
    pixels = sample.read_or_skip()
    if pixels is None:
        return
    thumbnail = Image.fromarray(pixels)
    thumbnail.thumbnail((_THUMBNAIL_PIXELS, _THUMBNAIL_PIXELS))
    axes.imshow(thumbnail, extent=(0, pixels.shape[1], pixels.shape[0], 0))
    for index, (label, ignore) in enumerate(zip(sample.labels, sample.ignore, strict=True)):
        x0, y0, x1, y1 = sample.boxes[index] if len(sample.boxes) else (0, 0, 0, 0)
        colour, style = (_IGNORED, "--") if ignore else (_OBJECT, "-")
        axes.add_patch(Rectangle((x0, y0), x1 - x0, y1 - y0, fill=False, ec=colour, ls=style))
        if label and index < _MOST_CAPTIONS:
            # Above the box, where it hides no small object, unless the image ends there.
            side = "bottom" if y0 > pixels.shape[0] / 12 else "top"
            tab = {"facecolor": colour, "edgecolor": "none", "pad": 0.8}
            axes.text(x0, y0, plain_text(label, limit=24), size=6, va=side, bbox=tab, clip_on=True)
