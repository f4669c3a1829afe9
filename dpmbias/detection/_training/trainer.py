"""One detector's training, as steps that `_batch` runs in lockstep with other detectors'.

1. Cut out the positives.
2. Round 0: solve with warped positives and random negatives.
3. Each later round: mine hard negatives, choose latent positives, and solve from the last solution.
4. Adjust the weights, and choose a threshold.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from dpmbias._errors import InputError
from dpmbias._parallel import parallel_map
from dpmbias.data._classes import ClassWords
from dpmbias.data._dataset import Dataset
from dpmbias.data._sample import Sample
from dpmbias.detection._image_pass import DecodedImage, PyramidRequest
from dpmbias.detection._training.cache import Cache
from dpmbias.detection._training.calibrate import (
    balance_components,
    choose_threshold,
    fold_weights,
    shrink_asymmetry,
)
from dpmbias.detection._training.images import TrainingImage, place_targets, training_images
from dpmbias.detection._training.negatives import MINING_INTERVAL, NegativeSearch, schedule
from dpmbias.detection._training.positives import (
    LATENT_INTERVAL,
    CandidateWindows,
    PositiveBox,
    Positives,
    cut_out,
)
from dpmbias.detection._training.shapes import choose_mixture
from dpmbias.features._hog.pyramid import Pyramid
from dpmbias.svm._weights import Weights

if TYPE_CHECKING:
    from dpmbias.detection._detector import Detector
    from dpmbias.svm._problem import Solution

Turn = tuple[float, int, str]  # how far into its dataset's share; that dataset's size and name

_POSITIVE_WEIGHT = 4.0
_GAP = 0.02
_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Request:
    """A look at an image, and who takes its result. Requests are served in their `turn`."""

    turn: Turn
    sample: Sample
    look: PyramidRequest
    take: Callable[[Any], None]


class Trainer:
    def __init__(
        self, settings: "Detector", words: ClassWords, datasets: Sequence[Dataset]
    ) -> None:
        self.settings, self.words = settings, words
        self.names = [dataset.name for dataset in datasets]
        self.images = training_images(datasets, words)
        grouping = choose_mixture(
            np.concatenate([image.objects[~image.ignored] for image in self.images]),
            components=settings.components,
            cell_size=settings.cell_size,
            template_area=settings.template_area,
            finer_octave=settings.finer_octave,
        )
        self.mixture = grouping.mixture
        self.unreachable = place_targets(self.images, grouping, self.names)
        if not any(image.targets for image in self.images):
            raise InputError(
                f"no box of {words.name!r} in {', '.join(self.names)} can be reached by templates "
                f"of {self.mixture.shapes.tolist()} cells of {settings.cell_size} pixels; "
                "try a smaller cell size or template area"
            )
        # One dataset's bias can't be told from the visual world, so alone it is a plain SVM.
        unbias = settings.method == "unbias" and len({i.dataset for i in self.images}) > 1
        C1, C2 = settings.C1, settings.C2
        self._costs = (C1, C2) if unbias else (C1 + C2, 0.0)
        self._cutouts: list[CandidateWindows] = []

    def positive_requests(self) -> Iterator[Request]:
        for index, name in enumerate(self.names):
            images = [image for image in self.images if image.dataset == index]
            for position, image in enumerate(images):
                if image.targets:
                    levels = np.concatenate([target.places[:, 0] for target in image.targets])
                    use = partial(self._cut_out, image.targets)
                    look = PyramidRequest(self.mixture, LATENT_INTERVAL, use, levels)
                    turn = (position / len(images), len(images), name)
                    yield Request(turn, image.sample, look, self._cutouts.extend)

    def _cut_out(
        self, targets: list[PositiveBox], scene: DecodedImage, pyramid: Pyramid
    ) -> list[CandidateWindows]:
        return [cut_out(target, self.mixture, scene, pyramid) for target in targets]

    def start(self) -> None:
        """Take the positives that were cut out."""
        if not self._cutouts:
            raise InputError(f"none of the images that hold {self.words.name!r} could be read")
        self.positives = positives = Positives(self._cutouts, self.mixture)
        self._cutouts.clear()
        limit = int(self.settings.cache_mb * 2**20)
        self.cache = Cache(self.mixture, limit, positives.datasets, positives.images)
        warped = positives.warped(np.random.default_rng(self.settings.seed))
        self.cache.set_positives(warped, positives.components)

    def visits(self, round_: int) -> Iterator[tuple[Turn, int, TrainingImage]]:
        """The images that a round mines: each one's turn, and its place in its dataset."""
        for index, name in enumerate(self.names):
            images = [i for i in self.images if i.dataset == index and i.gives_negatives]
            if images:
                chosen = schedule(len(images), self.settings.rounds, self.settings.seed)[round_]
                for position, member in enumerate(chosen.tolist()):
                    yield (
                        ((position + 0.5) / len(chosen), len(images), name),
                        member,
                        images[member],
                    )

    def negative_requests(self, round_: int) -> Iterator[Request]:
        known = self.cache.known_keys()
        banks = [self.mixture.bank(self._constrained(name)) for name in self.names if round_]
        for turn, member, image in self.visits(round_):
            search = NegativeSearch(self.mixture, image.objects, image.ignored)
            if round_:
                use = partial(search.hard, banks[image.dataset], known.get(image.number))
            else:
                use = partial(search.random, (self.settings.seed, turn[1], member))
            take = partial(self.cache.add, dataset=image.dataset, image=image.number)
            yield Request(
                turn, image.sample, PyramidRequest(self.mixture, MINING_INTERVAL, use), take
            )

    def _constrained(self, name: str) -> list[np.ndarray]:
        """The vectors whose margins a window of this dataset must clear."""
        vectors = self.weights.world, self.weights[name]
        return [vector for vector, cost in zip(vectors, self._costs, strict=True) if cost]

    def learn(self, round_: int) -> None:
        """End a round whose negatives have arrived. The last round ends with `finish` instead."""
        self._gather(round_)
        solution = self._solve(self.examples.sample_weight, _GAP)
        self.cache.remember(solution.duals, solution.margins[:, np.array(self._costs) > 0])
        self.weights = self._weights_of(solution)
        self.cache.evict()

    def _gather(self, round_: int) -> None:
        if round_:
            self._relabel()
        self.examples = self.cache.examples(np.full(len(self.positives), _POSITIVE_WEIGHT))
        _log.debug("round %d: %d examples", round_, len(self.examples.y))

    def _relabel(self) -> None:
        # One window serves w_vw and w_i, so it is chosen by their mean, weighted as their losses.
        share = self._costs[1] / sum(self._costs)
        vectors = [self.weights.world + share * bias for bias in self.weights.biases.values()]
        self.cache.set_positives(self.positives.relabel(vectors), self.positives.components)

    def _solve(self, sample_weight: np.ndarray, tol: float) -> "Solution":
        from dpmbias.svm._dual import solve

        return solve(
            self.examples.rows,
            self.examples.y,
            self.examples.datasets,
            n_datasets=len(self.names),
            C1=self._costs[0],
            C2=self._costs[1],
            lam=self.settings.lam,
            sample_weight=sample_weight,
            duals=self.examples.duals,
            tol=tol,
            seed=self.settings.seed,
        )

    def _weights_of(self, solution: "Solution") -> Weights:
        biases = dict(zip(self.names, solution.biases.astype(np.float64), strict=True))
        return Weights(solution.world.astype(np.float64), biases)

    def finish(self, n_jobs: int) -> tuple[Weights, float]:
        """The final weights, and the default threshold.

        The threshold's folds start from the same duals as the last solve, so all run side by side.
        """
        self._gather(self.settings.rounds)
        examples = self.examples
        if len(examples.y) == len(self.positives):
            raise InputError(
                f"no window of {', '.join(self.names)} is clear of {self.words.name!r}, so there "
                "are no negatives; add a dataset of background images, with --background"
            )
        tasks = [(examples.sample_weight, _GAP / 2), *((w, _GAP) for w in fold_weights(examples))]
        solutions = list(parallel_map(lambda task: self._solve(*task), tasks, n_jobs=n_jobs))
        missed = solutions[0].margins[: len(self.positives)].max(axis=1) < 0
        weights = [self._finished(self._weights_of(solution), missed) for solution in solutions]
        scores, *fold_scores = parallel_map(
            lambda each: self.cache.scores(examples, each.world), weights, n_jobs=n_jobs
        )
        return weights[0], choose_threshold(examples, scores, fold_scores)

    def _finished(self, weights: Weights, missed: np.ndarray) -> Weights:
        components, count = self.positives.components, len(self.mixture.shapes)
        members = np.bincount(components, minlength=count).clip(1)
        misses = np.bincount(components, missed, minlength=count) / members
        weights = shrink_asymmetry(self.mixture, weights, misses)
        if self.settings.balance_components:
            return balance_components(self.mixture, weights)
        return weights
