"""A pass over images: each is decoded once, and each of its pyramids is built once."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpmbias._parallel import parallel_map
from dpmbias.data import Sample
from dpmbias.detection._mixture import Mixture
from dpmbias.features import PlanarImage, Pyramid


@dataclass(frozen=True, eq=False)
class PyramidRequest:
    """What one model wants from an image: `use(image, pyramid)`, run on a worker thread."""

    mixture: Mixture
    interval: int
    use: Callable[[PlanarImage, Pyramid], Any]
    levels: np.ndarray | None = None  # the only levels that it reads


def run_on_image(pixels: np.ndarray, requests: Sequence[PyramidRequest]) -> list[Any]:
    """The result of each request."""
    image = PlanarImage(pixels)
    results: dict[PyramidRequest, Any] = {}
    sharing = defaultdict(list)
    for request in requests:
        sharing[request.mixture.features, request.interval].append(request)
    for (features, interval), members in sharing.items():
        levels, wanted = features.layout(image.size, interval), None
        rows, columns = map(max, zip(*(member.mixture.padding for member in members), strict=True))
        if all(member.levels is not None for member in members):
            wanted = np.zeros(len(levels.scales), bool)
            for member in members:
                wanted[member.levels] = True
        pyramid = features.pyramid(image, levels, (rows, columns), wanted)
        results |= {member: member.use(image, pyramid) for member in members}
    return [results[request] for request in requests]


def run_on_images(
    work: Iterable[tuple[Sample, Sequence[PyramidRequest]]],
    *,
    n_jobs: int | None,
    description: str,
    prefetched: dict[Sample, np.ndarray] | None = None,
) -> Iterator[list[Any] | None]:
    """Stream each image's results, in order. An unreadable image is reported, and gives None.

    Pixels in `prefetched` are taken out of it, and not decoded again.
    """

    def run(item: tuple[Sample, Sequence[PyramidRequest]]) -> list[Any] | None:
        sample, requests = item
        if (pixels := (prefetched or {}).pop(sample, None)) is None:
            pixels = sample.read_or_skip()
        return None if pixels is None else run_on_image(pixels, requests)

    return parallel_map(run, work, n_jobs=n_jobs, description=description)
