"""Running a network on every image that has no stored map yet, before any other work."""

import logging
import time
from collections.abc import Iterable

from dpmbias._errors import InputError
from dpmbias._parallel import is_on_cluster, parallel_map, worker_count
from dpmbias._progress import LONG_SECONDS, duration
from dpmbias.data import Sample
from dpmbias.detection._feature_maps.image import LazyImage, map_images
from dpmbias.detection._feature_maps.network import NetworkInput
from dpmbias.features import cache_limit, stored_bytes

_TIMED_IMAGES = 2  # a thread
_log = logging.getLogger(__name__)


def store_maps(source: NetworkInput, samples: Iterable[Sample], n_jobs: int | None) -> None:
    """Store each missing map as soon as it is made, so that an interrupted pass resumes."""

    def size_on_disk(sample: Sample) -> int | None:
        try:
            return stored_bytes(source.network, source.key(LazyImage(sample)))
        except InputError:  # The passes that need the image report it.
            return None

    def run(sample: Sample) -> int:
        return sum(part.nbytes for part in source.byte_map(LazyImage(sample)))

    samples = list(dict.fromkeys(samples)) if source.cache else []
    sizes = list(parallel_map(size_on_disk, samples, n_jobs=n_jobs))
    missing = [sample for sample, size in zip(samples, sizes, strict=True) if size == 0]
    if not missing:
        return
    source.network.load()
    timed, start = _TIMED_IMAGES * worker_count(n_jobs), time.monotonic()
    each = sum(filter(None, map_images(run, missing[:timed], n_jobs))) / len(missing[:timed])
    seconds = (time.monotonic() - start) * (len(missing) / timed - 1)
    if seconds > LONG_SECONDS and not is_on_cluster():
        _log.info(
            "running %s on %d images (%d are cached): about %s, and %.1f GB of cache",
            source.network.name,
            len(missing),
            len(samples) - len(missing),
            duration(seconds),
            max(0.1, each * len(missing) / 1e9),
        )
    if (needed := each * len(missing) + sum(filter(None, sizes))) > cache_limit():
        _log.warning(
            "these images' maps take %.2g GB, which is past the cache's limit, so the network will "
            "run several times an image; raise DPMBIAS_CACHE_GB",
            needed / 1e9,
        )
        return
    stored_here = next(filter(size_on_disk, missing[:timed]), None) if is_on_cluster() else None

    def run_if_shared(sample: Sample) -> int:
        if stored_here is not None and size_on_disk(stored_here) == 0:
            raise InputError(
                "a worker's cache is not this machine's, so its maps would be lost; "
                "set DPMBIAS_CACHE to one shared folder on all of them"
            )
        return run(sample)

    list(map_images(run_if_shared, missing[timed:], n_jobs, "running the network", spread=True))
