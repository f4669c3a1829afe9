"""One decoded image, and the pyramids that the models looking at it share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dpmbias._parallel import parallel_map
from dpmbias.data._sample import Sample
from dpmbias.detection._mixture import Mixture
from dpmbias.features._hog.planes import Warper, to_planes
from dpmbias.features._hog.pyramid import Pyramid, build_pyramid


@dataclass(frozen=True, eq=False)
class PyramidRequest:
    """What one model wants from an image: `use(scene, pyramid)`, on a worker thread."""

    mixture: Mixture
    interval: int
    use: Callable[["DecodedImage", Pyramid], Any]
    levels: np.ndarray | None = None  # the only levels that it reads


class DecodedImage:
    def __init__(self, pixels: np.ndarray) -> None:
        self.size = (pixels.shape[1], pixels.shape[0])
        self._planes = to_planes(pixels)

    @cached_property
    def warper(self) -> Warper:
        return Warper(self._planes)

    def serve(self, looks: Sequence[PyramidRequest]) -> list[Any]:
        """The result of each look, with each distinct pyramid built once."""
        by_kind: dict[tuple[int, bool, int], list[int]] = {}
        for index, look in enumerate(looks):
            kind = (look.mixture.cell_size, look.mixture.finer_octave, look.interval)
            by_kind.setdefault(kind, []).append(index)
        results: list[Any] = [None] * len(looks)
        for members in by_kind.values():
            pyramid = self._pyramid([looks[index] for index in members])
            for index in members:
                results[index] = looks[index].use(self, pyramid)
        return results

    def _pyramid(self, looks: Sequence[PyramidRequest]) -> Pyramid:
        geometry = looks[0].mixture.layout(self.size, looks[0].interval)
        rows, columns = map(max, zip(*(look.mixture.padding for look in looks), strict=True))
        wanted = None
        if all(look.levels is not None for look in looks):
            wanted = np.zeros(len(geometry.scales), bool)
            for look in looks:
                wanted[look.levels] = True
        return build_pyramid(self._planes, geometry, (rows, columns), wanted)


def serve_all(
    work: Iterable[tuple[Sample, Sequence[PyramidRequest]]],
    *,
    n_jobs: int | None,
    description: str,
    ready: dict[Sample, np.ndarray] | None = None,
) -> Iterator[list[Any] | None]:
    """Stream the images, in order. An unreadable one is reported, and gives None.

    Pixels in `ready` are taken out of it, and not decoded again.
    """

    def serve(item: tuple[Sample, Sequence[PyramidRequest]]) -> list[Any] | None:
        scene = _open(item[0], ready or {})
        return scene.serve(item[1]) if scene else None

    return parallel_map(serve, work, n_jobs=n_jobs, description=description)


def read_ahead(
    samples: Iterable[Sample], room: np.ndarray, ready: dict[Sample, np.ndarray]
) -> None:
    """Decode samples into the bytes of `room` until one does not fit, and list them in `ready`."""
    for sample in samples:
        if (pixels := sample.read_or_skip()) is None:
            continue
        if pixels.size > room.size:
            ready[sample] = pixels
            return
        ready[sample], room = room[: pixels.size].reshape(pixels.shape), room[pixels.size :]
        ready[sample][:] = pixels


def _open(sample: Sample, ready: dict[Sample, np.ndarray]) -> DecodedImage | None:
    pixels = ready.pop(sample, None)
    if pixels is None:
        pixels = sample.read_or_skip()
    return None if pixels is None else DecodedImage(pixels)
