"""The steps of one detector's training. `recipe` puts them in order."""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dpmbias._errors import InputError
from dpmbias._parallel import parallel_map
from dpmbias.data import ClassWords, Dataset, Sample, image_ids
from dpmbias.detection._image_pass import PyramidRequest
from dpmbias.detection._settings import FittedState, Settings
from dpmbias.detection._training import calibrate
from dpmbias.detection._training.cache import Cache
from dpmbias.detection._training.images import (
    TrainingImage,
    log_unreachable,
    place_positives,
    training_images,
)
from dpmbias.detection._training.negatives import MINING_INTERVAL, NegativeSearch, schedule
from dpmbias.detection._training.positives import (
    LATENT_INTERVAL,
    CandidateWindows,
    Positives,
    cut_out,
)
from dpmbias.detection._training.shapes import MIN_BOXES_PER_COMPONENT, choose_mixture
from dpmbias.svm import Weights, costs_of

if TYPE_CHECKING:
    from dpmbias.svm import Solution

PassOrder = tuple[float, int, str]  # how far into its dataset's share; that dataset's size and name

_POSITIVE_WEIGHT = 4.0
_GAP = 0.02
_log = logging.getLogger(__name__)


class ImageTask(NamedTuple):
    """A request for one image, and what receives its result. A pass takes tasks in `order`."""

    order: PassOrder
    sample: Sample
    request: PyramidRequest
    receive: Callable[[Any], None]


class Trainer:
    """The examples and weights of one class, as they stand. It starts by choosing the shapes."""

    def __init__(self, settings: Settings, words: ClassWords, datasets: Sequence[Dataset]) -> None:
        self.settings, self.words = settings, words
        self.names = [dataset.name for dataset in datasets]
        self.images = training_images(datasets, words)
        boxes = np.concatenate([image.objects[~image.ignored] for image in self.images])
        self.mixture, groups = choose_mixture(boxes, settings)
        self.unreachable = place_positives(self.images, self.mixture, groups, self.names)
        if not any(image.positives for image in self.images):
            raise InputError(
                f"no box of {words.name!r} in {', '.join(self.names)} can be reached by templates "
                f"of {self.mixture.shapes.tolist()} cells of {settings.cell_size} pixels; "
                "try a smaller cell size or template area"
            )
        # One dataset's bias can't be told from the visual world, so alone it is a plain SVM.
        several = len({image.dataset for image in self.images}) > 1
        self._costs = costs_of(settings.method if several else "pooled", settings.C1, settings.C2)
        self._cutouts: list[CandidateWindows] = []

    def log_shapes(self) -> None:
        """Say where the boxes could not be given the templates that were asked for."""
        count, asked = len(self.mixture.shapes), self.settings.components
        if count < asked:
            boxes = sum(tally["boxes"] for tally in self.unreachable.values())
            few = boxes < MIN_BOXES_PER_COMPONENT * asked
            reason = "there are too few boxes" if few else "the boxes are alike in shape"
            _log.info("using %d of the %d components asked for: %s", count, asked, reason)
        log_unreachable(self.unreachable)

    def cut_out_positives(self) -> Iterator[ImageTask]:
        """Keep the cells of every window that may stand for a box."""
        for index, name in enumerate(self.names):
            images = [image for image in self.images if image.dataset == index]
            for position, image in enumerate(images):
                if image.positives:
                    levels = np.concatenate([box.places[:, 0] for box in image.positives])
                    use = partial(cut_out, image.positives, self.mixture)
                    request = PyramidRequest(self.mixture, LATENT_INTERVAL, use, levels)
                    order = (position / len(images), len(images), name)
                    yield ImageTask(order, image.sample, request, self._cutouts.extend)

    def start_from_warped_positives(self) -> None:
        if not self._cutouts:
            raise InputError(f"none of the images that hold {self.words.name!r} could be read")
        self.positives = positives = Positives(self._cutouts, self.mixture)
        self._cutouts.clear()
        limit = int(self.settings.cache_mb * 2**20)
        self.cache = Cache(self.mixture, limit, positives.datasets, positives.images)
        warped = positives.warped(np.random.default_rng(self.settings.seed))
        self.cache.set_positives(warped, positives.components)

    def mining_order(self, round_: int) -> Iterator[tuple[PassOrder, int, TrainingImage]]:
        """The images that a round mines, each with its order and its position in its dataset."""
        for index, name in enumerate(self.names):
            if images := [i for i in self.images if i.dataset == index and i.gives_negatives]:
                chosen = schedule(len(images), self.settings.rounds, self.settings.seed)[round_]
                for position, member in enumerate(chosen.tolist()):
                    order = (position + 0.5) / len(chosen), len(images), name
                    yield order, member, images[member]

    def sample_random_negatives(self) -> Iterator[ImageTask]:
        for order, member, image in self.mining_order(0):
            search = NegativeSearch(self.mixture, image.objects, image.ignored)
            seed = self.settings.seed, order[1], member
            yield self._mining_task(order, image, partial(search.random, seed))

    def mine_hard_negatives(self, round_: int) -> Iterator[ImageTask]:
        """A window is hard if it violates the margin of w_vw, or of its own dataset's w_i."""
        known, banks = self.cache.known_keys(), []
        for name in self.names:
            vectors = zip((self.weights.world, self.weights[name]), self._costs, strict=True)
            banks.append(self.mixture.bank([vector for vector, cost in vectors if cost]))
        for order, _, image in self.mining_order(round_):
            search = NegativeSearch(self.mixture, image.objects, image.ignored)
            use = partial(search.hard, banks[image.dataset], known.get(image.number))
            yield self._mining_task(order, image, use)

    def _mining_task(self, order: PassOrder, image: TrainingImage, use: Any) -> ImageTask:
        add = partial(self.cache.add, dataset=image.dataset, image=image.number)
        return ImageTask(
            order, image.sample, PyramidRequest(self.mixture, MINING_INTERVAL, use), add
        )

    def choose_latent_positives(self) -> None:
        """One window serves w_vw and w_i, so their mean chooses it, weighted as their losses."""
        share = self._costs[1] / sum(self._costs)
        vectors = [self.weights.world + share * bias for bias in self.weights.biases.values()]
        self.cache.set_positives(self.positives.relabel(vectors), self.positives.components)

    def solve(self) -> None:
        """Solve the Unbias SVM on the cache, starting from the last solution."""
        self.examples = self.cache.examples(_POSITIVE_WEIGHT)
        solution = self._solve(self.examples.sample_weight, _GAP)
        self.cache.remember(solution.duals, solution.margins[:, np.array(self._costs) > 0])
        self.weights = self._weights_of(solution)

    def _solve(self, sample_weight: np.ndarray, tol: float) -> "Solution":
        from dpmbias.svm import solve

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

    def solve_and_calibrate(self, n_jobs: int) -> FittedState:
        """The last solve, its adjustments, and the default threshold.

        The threshold's folds start from the same duals as the last solve, so all run side by side.
        """
        self.examples = examples = self.cache.examples(_POSITIVE_WEIGHT)
        if len(examples.y) == len(self.positives):
            raise InputError(
                f"no window of {', '.join(self.names)} is clear of {self.words.name!r}, so there "
                "are no negatives; add a dataset of background images, with --background"
            )
        tasks = [
            (examples.sample_weight, _GAP / 2),
            *((w, _GAP) for w in calibrate.fold_weights(examples)),
        ]
        solutions = list(parallel_map(lambda task: self._solve(*task), tasks, n_jobs=n_jobs))
        missed = solutions[0].margins[: len(self.positives)].max(axis=1) < 0
        weights = [self._adjusted(self._weights_of(solution), missed) for solution in solutions]
        scores, *fold_scores = parallel_map(
            lambda each: self.cache.scores(examples, each.world), weights, n_jobs=n_jobs
        )
        return FittedState(
            mixture=self.mixture,
            weights=weights[0],
            threshold=calibrate.choose_threshold(examples, scores, fold_scores),
            unreachable=self.unreachable,
            training_images=np.unique(image_ids(image.sample for image in self.images)),
        )

    def _adjusted(self, weights: Weights, missed: np.ndarray) -> Weights:
        components, count = self.positives.components, len(self.mixture.shapes)
        members = np.bincount(components, minlength=count).clip(1)
        misses = np.bincount(components, missed, minlength=count) / members
        weights = calibrate.shrink_asymmetry(self.mixture, weights, misses)
        if self.settings.balance_components:
            return calibrate.balance_components(self.mixture, weights)
        return weights
