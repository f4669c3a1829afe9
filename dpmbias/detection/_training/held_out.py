"""The end of training: weights without each fold, and their detections on the images of that fold.

Scores of the training positives can't calibrate a detector: with few of them, they lie far above
those of new objects.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import compress
from typing import Any

import numpy as np

from dpmbias._errors import InputError
from dpmbias._match_sample import match_sample
from dpmbias._parallel import parallel_map
from dpmbias.detection._calibration import Calibration, MatchedImage
from dpmbias.detection._image_pass import PyramidRequest
from dpmbias.detection._inference import ClassSearch, Limits
from dpmbias.detection._refinement import Refinement
from dpmbias.detection._regression import PartRegression, RootRegression
from dpmbias.detection._training import adjust
from dpmbias.detection._training.images import TrainingImage
from dpmbias.detection._training.trainer import ImageTask, Trainer
from dpmbias.metrics import FALSE, IGNORED, Ranking
from dpmbias.svm import WORLD

FOLDS = 3
_WITH_OBJECTS = 120  # images to calibrate on, over all datasets
_WITHOUT_OBJECTS = 60
_FEWEST = 20  # of either kind, in each dataset
_INTERVAL = 4  # levels an octave
_F1_SLACK = 0.03  # Scenes unlike the training images score lower, so prefer a low threshold.


class FinalModels:
    """The `weights` and box `regressions` from all the images, and then from all but each fold."""

    def __init__(self, trainer: Trainer, n_jobs: int) -> None:
        self._trainer = trainer
        self._folds = _assign_folds(trainer.images)
        self._matched: dict[str, list[MatchedImage]] = {n: [] for n in (WORLD, *trainer.names)}
        masks = subsets(self._folds, len(trainer.images))
        self._solve(masks, n_jobs)
        kind: Any = PartRegression if trainer.mixture.parts else RootRegression
        fit = partial(kind.fit, trainer.mixture, trainer.regression_examples)
        self.regressions = list(parallel_map(fit, masks, n_jobs=n_jobs))
        del trainer.regression_examples  # Tens of megabytes, which many classes would hold at once.
        self.refinements: list[Refinement | None] = [None] * len(masks)
        if sides := trainer.choice.sides(trainer.mixture.features, trainer.datasets):
            for fold, mask in enumerate(masks):
                samples = [image.sample for image in compress(trainer.images, mask)]
                weight = FOLDS / (FOLDS - 1) if fold else 1
                self.refinements[fold] = sides.refinement(trainer.spec, samples, weight)

    def _solve(self, masks: np.ndarray, n_jobs: int) -> None:
        trainer = self._trainer
        trainer.examples = examples = trainer.weighted_examples()
        if len(examples.y) == len(trainer.positives):
            raise InputError(
                f"no window of {', '.join(trainer.names)} is clear of {trainer.spec.name!r}, so "
                "there are no negatives; add a dataset of background images"
            )

        def solve(fold: int) -> Any:
            if fold:  # The rest weigh more, so that the fold's scores are on the whole's scale.
                weights = examples.sample_weight * masks[fold, examples.images]
                return trainer.solution(weights * FOLDS / (FOLDS - 1), trainer.gap)
            whole = trainer.solution(examples.sample_weight, trainer.gap / 2)
            trainer.weights = trainer.final_weights(whole, whole)
            if not trainer.mixture.parts:  # These windows are cut while the folds are solved.
                vectors, seed = trainer.placing_vectors(), trainer.settings.seed
                trainer.regression_examples = trainer.positives.regression_examples(vectors, seed)
            return whole

        whole, *others = parallel_map(solve, range(len(masks)), n_jobs=n_jobs)
        self.weights = [trainer.weights, *(trainer.final_weights(its, whole) for its in others)]

    def detect_held_out_images(self) -> Iterator[ImageTask]:
        trainer = self._trainer

        @cache
        def request(fold: int, name: str, dataset: int) -> PyramidRequest:
            search = ClassSearch(
                mixture=trainer.mixture,
                features=trainer.maps[dataset],
                vector=self.weights[fold][name],
                interval=_INTERVAL,
                regression=self.regressions[fold],
                refinement=self.refinements[fold],
            )
            return search.request(Limits())

        for image, weight in _calibration_images(trainer.images, trainer.settings.seed):
            fold = 0 if self._folds is None else 1 + self._folds[image.number]
            own = trainer.names[image.dataset]
            for name in [WORLD, own] if trainer.weights.biases[own].any() else [WORLD]:
                its = request(fold, name, image.dataset)
                its = replace(its, use=partial(self._match, its, image, weight))
                receive = self._matched[name].append
                yield ImageTask(trainer.order_of(image), image.sample, its, receive)

    def _match(
        self, detection: PyramidRequest, image: TrainingImage, weight: float, *seen: Any
    ) -> MatchedImage:
        found = detection.use(*seen)
        matches = match_sample(image.sample, found, self._trainer.spec, "all-point")
        if not image.gives_negatives:  # Not all of its objects are boxed.
            matches.outcomes[matches.outcomes == FALSE] = IGNORED
        return MatchedImage(matches, found.components, weight, image.dataset)

    def balance_if_better(self) -> None:
        """Balance the components if w_vw then ranks the held-out detections better."""
        trainer = self._trainer
        factors = adjust.balancing(trainer.mixture, trainer.weights)
        balanced = {n: [_stretched(i, factors) for i in its] for n, its in self._matched.items()}
        if _mean_ap(balanced[WORLD]) > _mean_ap(self._matched[WORLD]):
            trainer.weights = adjust.stretch(trainer.mixture, trainer.weights, factors)
            self._matched = balanced

    def calibrations(self) -> dict[str, Calibration]:
        """Each weight vector's. One whose own dataset holds no object takes that of w_vw."""
        fitted = {
            name: Calibration.fit(images, len(self._trainer.mixture.shapes), slack=_F1_SLACK)
            for name, images in self._matched.items()
            if name == WORLD or any(image.matches.positives for image in images)
        }
        if any(image.is_added for image in self._trainer.images):
            # Stock images are easier than real scenes, so the best F1 on them says little.
            fitted = {name: calibration.at_least_even() for name, calibration in fitted.items()}
        return {name: fitted.get(name, fitted[WORLD]) for name in self._matched}


def _stretched(image: MatchedImage, factors: np.ndarray) -> MatchedImage:
    scores = (image.matches.scores + 1) * factors[image.components] - 1
    return image._replace(matches=replace(image.matches, scores=scores))


def _mean_ap(images: Sequence[MatchedImage]) -> float:
    """The mean of each dataset's average precision, where that is defined."""
    datasets = np.array([image.dataset for image in images])
    weights = np.array([round(10 * image.weight) for image in images], np.int32)
    counts = weights * (datasets == np.unique(datasets)[:, None])
    aps = Ranking.of_matches([image.matches for image in images]).resampled_ap(counts)
    return float(np.nansum(aps)) / max(1, int(np.isfinite(aps).sum()))


def _assign_folds(images: Sequence[TrainingImage]) -> np.ndarray | None:
    """Each image's fold, with objects spread evenly; None if too few images hold one."""
    has_objects = np.array([bool(image.positives) for image in images])
    if has_objects.sum() < FOLDS:
        return None
    return np.where(has_objects, has_objects.cumsum(), np.arange(len(images))) % FOLDS


def subsets(folds: np.ndarray | None, images: int) -> np.ndarray:
    """Masks over the images: all of them, and then all but each fold."""
    return np.ones((1, images), bool) if folds is None else folds != np.arange(-1, FOLDS)[:, None]


def _calibration_images(
    images: Sequence[TrainingImage], seed: int
) -> Iterator[tuple[TrainingImage, float]]:
    """A sample of each dataset's images with and without the class, and each one's weight."""
    datasets = sorted({image.dataset for image in images})
    for dataset in datasets:
        own = [image for image in images if image.dataset == dataset]
        shuffled = [own[k] for k in np.random.default_rng([seed, len(own)]).permutation(len(own))]
        for wanted, most in ((True, _WITH_OBJECTS), (False, _WITHOUT_OBJECTS)):
            kind = [image for image in shuffled if bool(len(image.objects)) == wanted]
            chosen = kind[: max(_FEWEST, most // len(datasets))]
            yield from ((image, len(kind) / len(chosen)) for image in chosen)
