"""A pass over images: each is decoded once at most, and each of its pyramids is built once."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpmbias._errors import ImageError
from dpmbias.detection._feature_maps import FeatureMap
from dpmbias.detection._feature_maps.image import LazyImage
from dpmbias.features import Pyramid, coarsest_levels


@dataclass(frozen=True, eq=False)
class PyramidRequest:
    """What one model wants from an image: `use(image, pyramid)`, run on a worker thread."""

    features: FeatureMap
    padding: tuple[int, int]
    interval: int
    use: Callable[[LazyImage, Pyramid], Any]
    levels: np.ndarray | None = None  # the only levels that it reads
    least_scale: float = 0  # of the image, if the usual working size may be too small
    scale_offset: int | None = None  # in mining: which of the `mining_shifts` the image takes


def run_on_image(image: LazyImage, requests: Sequence[PyramidRequest]) -> list[Any]:
    """The result of each request."""
    try:
        return _run(image, requests)
    except MemoryError:
        name = image.sample.path or image.sample.name
        raise ImageError(f"{name}: there is not enough memory for this image") from None


def _run(image: LazyImage, requests: Sequence[PyramidRequest]) -> list[Any]:
    if any(request.features.needs_pixels for request in requests):
        image.read()
    sharing: dict[Hashable, dict[PyramidRequest, FeatureMap]] = defaultdict(dict)
    for request in requests:
        features = request.features.at_least(request.least_scale, image.size)
        key = features.pyramid_key(image.size, request.interval)
        sharing[key, request.scale_offset][request] = features
    results: dict[PyramidRequest, Any] = {}
    for members in sharing.values():
        results |= _on_one_pyramid(image, members)
    return [results[request] for request in requests]


def _on_one_pyramid(
    image: LazyImage, members: dict[PyramidRequest, FeatureMap]
) -> dict[PyramidRequest, Any]:
    """Build the pyramid of the largest working size. The others take its coarser levels."""
    first = next(iter(members))
    shift = _shift(image, first)
    layouts = {r: its.layout(image.size, first.interval, shift) for r, its in members.items()}
    counts = {request: len(its.scales) for request, its in layouts.items()}
    largest, wanted = max(counts, key=counts.__getitem__), None
    if all(request.levels is not None for request in members):
        wanted = np.zeros(counts[largest], bool)
        for request, count in counts.items():
            wanted[-count:][request.levels] = True
    rows, columns = map(max, zip(*(request.padding for request in members), strict=True))
    whole = members[largest].pyramid(image, layouts[largest], (rows, columns), wanted)
    pyramids = {count: coarsest_levels(whole, count) for count in set(counts.values())}
    return {request: request.use(image, pyramids[count]) for request, count in counts.items()}


def _shift(image: LazyImage, request: PyramidRequest) -> float:
    """The share of a step by which the levels are coarser. Images start from different ones."""
    if request.scale_offset is None:
        return 0
    first = zlib.crc32(request.features.signature(image))
    count = request.features.rules.mining_shifts
    return (first + request.scale_offset) % count / count
