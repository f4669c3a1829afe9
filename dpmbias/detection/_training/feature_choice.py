"""Each class's feature map. Classes that would choose the same one alone share it."""

import threading
from collections.abc import Sequence

import numpy as np

from dpmbias.data import Dataset, Sample
from dpmbias.detection._feature_maps import FeatureMap
from dpmbias.detection._feature_maps.first_pass import store_maps
from dpmbias.detection._feature_maps.image import LazyImage, map_images
from dpmbias.detection._feature_maps.network import NetworkInput, NetworkMap
from dpmbias.detection._settings import HOG, Settings
from dpmbias.detection._training.images import TrainingImage
from dpmbias.detection._training.sides import FEWEST_BOXES, SideTraining, box_count
from dpmbias.detection._training.working_size import hog_maps, network_side, object_sizes
from dpmbias.features import Network, Projection

_PROJECTION_IMAGES = 100


class FeatureChoice:
    def __init__(self, *, device: str, cache: bool, n_jobs: int | None) -> None:
        self._device, self._cache, self._n_jobs = device, cache, n_jobs
        self._networks: dict[str | int, Network] = {}
        self._maps: dict[tuple[object, ...], NetworkMap] = {}
        self._sides: dict[FeatureMap, SideTraining | None] = {}
        self._lock = threading.Lock()

    def choose(
        self, settings: Settings, datasets: Sequence[Dataset], images: Sequence[TrainingImage]
    ) -> tuple[FeatureMap, Sequence[FeatureMap]]:
        """The map for new images, and the one to train on each dataset with."""
        sizes, features = object_sizes(images, len(datasets)), settings.features
        if features == HOG:
            return hog_maps(sizes, settings)
        name = features if isinstance(features, str) else id(features)
        if name not in self._networks:
            self._networks[name] = Network.open(features, self._device)
        source = NetworkInput(self._networks[name], network_side(sizes, settings), self._cache)
        if (key := (source, *map(id, datasets))) not in self._maps:
            store_maps(source, (sample for dataset in datasets for sample in dataset), self._n_jobs)
            self._maps[key] = NetworkMap(source, self._projection(source, datasets))
        return self._maps[key], [self._maps[key]] * len(datasets)

    def sides(self, features: FeatureMap, datasets: Sequence[Dataset]) -> SideTraining | None:
        """What refines boxes on one of these maps. There is none for HOG, or with too few boxes."""
        if not isinstance(features, NetworkMap):
            return None
        with self._lock:
            if features not in self._sides:
                enough = box_count(datasets) >= FEWEST_BOXES
                self._sides[features] = (
                    SideTraining(features, datasets, self._n_jobs) if enough else None
                )
            return self._sides[features]

    def _projection(self, source: NetworkInput, datasets: Sequence[Dataset]) -> Projection:
        """A projection from evenly spaced images of every dataset. It reads no label."""
        share = -(-_PROJECTION_IMAGES // len(datasets))
        chosen: list[Sample] = []
        for dataset in datasets:
            indices = np.linspace(0, len(dataset) - 1, min(share, len(dataset)), dtype=int)
            chosen += [dataset[index] for index in indices.tolist()]
        maps = map_images(lambda sample: source.byte_map(LazyImage(sample)), chosen, self._n_jobs)
        return Projection.fit(filter(None, maps))
