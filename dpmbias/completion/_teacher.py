"""The teacher: our own detector, trained on some datasets to search another."""

import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from dpmbias._errors import InputError, worded
from dpmbias._parallel import worker_count
from dpmbias._progress import LONG_SECONDS, duration
from dpmbias._recipes import RECIPE_REVISIONS
from dpmbias.completion._images import TeacherImages
from dpmbias.data import ClassSpec, Dataset, Detections, Sample
from dpmbias.features import Network, RecordCache, digest

if TYPE_CHECKING:  # A merge that needs no teacher does not load the detector.
    from dpmbias.detection import Detector

HOG = "hog"
NETWORK = "dinov2"

_REVISION = 1  # of the settings below and of `_ROW`; the cache keeps each revision apart
_LEAST_SCORE = -1.1  # well under that of a doubtful object
_OVERLAP = 0.4  # IoU up to which two detections are two objects, as touching cells are
_BOXES_FOR_THREE_COMPONENTS = 1000
_TIMED_IMAGES = 4  # a thread
_ROW = np.dtype([("box", "<f4", 4), ("probability", "<f4"), ("class", "<u2")])
_log = logging.getLogger(__name__)


class TrainingError(InputError):
    """These datasets can't train a teacher."""


class NetworkError(InputError):
    """The network that a teacher needs can't be had."""


def check_features(features: str | None, device: str = "cpu") -> None:
    """Refuse what names no kind of features. No network is opened."""
    if features is not None:
        from dpmbias.detection import Detector, checked_settings

        if not isinstance(features, str):
            raise InputError(f"a teacher's features must be a name, not {features!r}")
        checked_settings(Detector("object", features=features, device=device))


def features_key(features: str, device: str) -> str:
    """What decides the features' values. This gets the network, or says how to do without."""
    if features == HOG:
        return HOG
    try:
        return Network.open(features, device).cache_key
    except InputError as error:
        option = worded("features='hog'", "--features hog")
        raise NetworkError(f"{error}. Or give {option}, which needs no network") from error


class Teacher:
    """Detectors of some classes, which are trained only once the cache lacks a detection.

    Teachers that would learn from the same images find each other's detectors in `trained`.
    """

    def __init__(
        self,
        features: str,
        specs: Sequence[ClassSpec],
        sources: Sequence[Dataset],
        images: TeacherImages,
        pictures: Mapping[Sample, int],
        trained: dict[str, "Detector"],
        *,
        working_size: int | None,
        device: str,
        seed: int,
        n_jobs: int | None,
    ) -> None:
        self.features, self.working_size, self.tested = features, working_size, images.tested
        self._specs, self._pictures = specs, pictures
        self._device, self._seed, self._n_jobs = device, seed, n_jobs
        self._folds = [_as_datasets(fold, sources) for fold in images.folds]
        self.sources = [source.name for source in sources]
        self.training = [sample for fold in images.folds for sample in fold]
        revisions = RECIPE_REVISIONS["detect"], _REVISION
        settings = features_key(features, device), revisions, working_size, seed
        self._keys = [
            digest(*settings, list(map(str, specs)), [dataset.fingerprint() for dataset in fold])
            for fold in self._folds
        ]
        self._trained = trained
        self._cache = RecordCache("teachers")

    def __str__(self) -> str:
        folds = ", out of fold" if len(self._folds) > 1 else ""
        return f"a teacher ({self.features}, from {' and '.join(self.sources)}{folds})"

    def detections(self, samples: Sequence[Sample]) -> Iterator[tuple[Sample, Detections]]:
        """Each image's, by a detector that never saw its picture. An interrupted pass resumes."""
        for fold, key in enumerate(self._keys):
            own = [each for each in samples if self._pictures[each] % len(self._keys) == fold]
            keys = {sample: (key + sample.key).encode() for sample in own}
            records = self._cache.get(list(keys.values()))
            if missing := [sample for sample in own if keys[sample] not in records]:
                try:
                    for sample, found in zip(missing, self._search(fold, missing), strict=True):
                        records[keys[sample]] = self._packed(found)
                        self._cache.put(keys[sample], records[keys[sample]])
                finally:
                    self._cache.save()
            yield from ((sample, self._unpacked(records[keys[sample]])) for sample in own)

    def _search(self, fold: int, samples: Sequence[Sample]) -> Iterator[Detections]:
        detector = self._trained.get(self._keys[fold]) or self._train(fold)
        timed, start = _TIMED_IMAGES * worker_count(self._n_jobs), time.monotonic()
        limits: dict[str, Any] = {
            "threshold": _LEAST_SCORE,
            "overlap": _OVERLAP,
            "max_detections": None,
        }
        yield from detector.predict_many(samples[:timed], **limits)
        seconds = (time.monotonic() - start) * (len(samples) / timed - 1)
        if seconds > LONG_SECONDS:
            text = "searching %d images of %s: about %s. If you interrupt it, it resumes"
            _log.info(text, len(samples), samples[0].dataset, duration(seconds))
        yield from detector.predict_many(samples[timed:], **limits)

    def _train(self, fold: int) -> "Detector":
        from dpmbias.detection import Detector, fit_together

        datasets, names = self._folds[fold], ", ".join(repr(spec.name) for spec in self._specs)
        _log.info("training %s for %s on %d images", self, names, sum(map(len, datasets)))
        boxes = sum(len(sample.boxes) for dataset in datasets for sample in dataset)
        detector = Detector(
            list(map(str, self._specs)),
            features=self.features,
            working_size=self.working_size,
            method="pooled",
            components=3 if self.features == HOG and boxes >= _BOXES_FOR_THREE_COMPONENTS else 2,
            device=self._device,
            seed=self._seed,
            n_jobs=self._n_jobs,
        )
        try:
            fit_together([(detector, datasets)], n_jobs=self._n_jobs)
        except InputError as error:
            raise TrainingError(str(error)) from error
        self._trained[self._keys[fold]] = detector
        return detector

    def _packed(self, found: Detections) -> bytes:
        numbers = {spec.name: number for number, spec in enumerate(self._specs)}
        rows = np.empty(len(found), _ROW)
        rows["box"], rows["probability"] = found.boxes, found.probabilities
        rows["class"] = [numbers[label] for label in found.labels.tolist()]
        return rows.tobytes()

    def _unpacked(self, record: bytes) -> Detections:
        rows = np.frombuffer(record, _ROW)
        labels = np.array([spec.name for spec in self._specs])[rows["class"]]
        # Probabilities serve as scores, since those of two folds' detectors have different scales.
        probabilities = rows["probability"]
        return Detections(rows["box"], probabilities, labels=labels, probabilities=probabilities)


def _as_datasets(samples: Sequence[Sample], sources: Sequence[Dataset]) -> list[Dataset]:
    parts = [(it, [each for each in samples if each.dataset == it.name]) for it in sources]
    return [source.with_samples(its, {}) for source, its in parts if its]
