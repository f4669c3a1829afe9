"""The steps of one detector's training. `recipe` puts them in order."""

import logging
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain, compress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dpmbias._errors import InputError
from dpmbias._parallel import parallel_map
from dpmbias.data import ClassSpec, Dataset, Sample, image_ids
from dpmbias.detection._image_pass import PyramidRequest
from dpmbias.detection._inference import ClassSearch, Limits
from dpmbias.detection._settings import ClassModel, FittedState, Settings
from dpmbias.detection._training import adjust, parts
from dpmbias.detection._training.box_regression import regression_vectors
from dpmbias.detection._training.cache import Cache, Examples
from dpmbias.detection._training.feature_choice import FeatureChoice
from dpmbias.detection._training.held_out import (
    FOLDS,
    HeldOut,
    calibration_images,
    deal_folds,
    subsets,
)
from dpmbias.detection._training.images import (
    TrainingImage,
    log_unreachable,
    place_positives,
    training_images,
)
from dpmbias.detection._training.negatives import NegativeSearch, batch_count, schedule
from dpmbias.detection._training.patches import rewarded_patches
from dpmbias.detection._training.positives import (
    LATENT_INTERVAL,
    CandidateWindows,
    PositiveBox,
    Positives,
    RegressionExamples,
    cut_out,
)
from dpmbias.detection._training.shapes import MIN_BOXES_PER_COMPONENT, choose_mixture
from dpmbias.svm import WORLD, Weights, costs_of

if TYPE_CHECKING:
    from dpmbias.svm import Solution

PassOrder = tuple[float, int, str]  # how far into its dataset's share; that dataset's size and name

_POSITIVE_WEIGHT = 4.0  # for roots alone
_ENOUGH_POSITIVES, _MOST_WEIGHT = 100, 4.0  # for a component
_CACHE_WITH_PARTS = 3  # An example is about five times as long.
# The solver's relative duality gap follows the regulariser's share of the objective. Where the
# positives' losses are most of it, a fixed gap would leave the weights far from their optimum.
_LEAST_GAP, _GAP, _GAP_PER_NORM = 0.0005, 0.02, 0.15
_REGRESSION_WINDOWS = 12_000
_CALIBRATION_INTERVAL = 4
_log = logging.getLogger(__name__)


class ImageTask(NamedTuple):
    """A request for one image, and what receives its result. A pass takes tasks in `order`."""

    order: PassOrder
    sample: Sample
    request: PyramidRequest
    receive: Callable[[Any], None]


class Batch(NamedTuple):
    """The images that are mined between two solves. They end at `share` of their round."""

    name: str
    round: int
    share: float
    images: list[tuple[PassOrder, TrainingImage]]


class LastSolutions(NamedTuple):
    """The weights from all the images, and then from all but each of their `folds`, if any."""

    weights: list[Weights]
    folds: np.ndarray | None
    regression_examples: list[RegressionExamples]  # none with parts


class Trainer:
    """The examples and weights of one class, as they stand. It starts by choosing the shapes."""

    weights: Weights

    def __init__(
        self,
        settings: Settings,
        words: ClassSpec,
        datasets: Sequence[Dataset],
        choice: FeatureChoice,
    ) -> None:
        self.settings, self.words = settings, words
        self.names = [dataset.name for dataset in datasets]
        self.images = training_images(datasets, words)
        features, self._maps = choice.choose(settings, datasets, self.images)
        sizes = [
            (i.boxes[:, 2:] - i.boxes[:, :2]) * self._maps[i.dataset].scale(i.sample.size)
            for i in self.images
            if len(i.boxes)
        ]
        self.mixture, groups = choose_mixture(np.concatenate(sizes), features, settings)
        self.unreachable = place_positives(
            self.images, self.mixture, self._maps, groups, self.names
        )
        if not any(image.positives for image in self.images):
            raise InputError(
                f"no box of {words.name!r} in {', '.join(self.names)} can be reached by templates "
                f"of {self.mixture.box_shapes.tolist()} cells of {features.stride} pixels; "
                "try a larger working size or a smaller template area"
            )
        # One dataset's bias can't be told from the visual world, so alone it is a plain SVM.
        several = len({image.dataset for image in self.images}) > 1
        self._costs = costs_of(settings.method if several else "pooled", settings.C1, settings.C2)
        self._cutouts: list[CandidateWindows] = []
        self._batches = [self._plan(round_) for round_ in range(1, settings.rounds + 1)]
        self._unmined = deque(chain(*self._batches * (2 if settings.parts else 1)))
        self._gap = _GAP
        self._held_out = HeldOut(words, self.names)

    def log_shapes(self, *, named: bool) -> None:
        """Say where the boxes could not be given the templates that were asked for."""
        prefix = f"{self.words.name}: " if named else ""
        count, asked = len(self.mixture.shapes), self.settings.components
        if count < asked:
            boxes = sum(tally["boxes"] for tally in self.unreachable.values())
            few = boxes < MIN_BOXES_PER_COMPONENT * asked
            reason = "there are too few boxes" if few else "the boxes are alike in shape"
            _log.info("%susing %d of the %d components asked for: %s", prefix, count, asked, reason)
        log_unreachable({prefix + name: tally for name, tally in self.unreachable.items()})

    def cut_out_positives(self) -> Iterator[ImageTask]:
        """Keep the cells of every window that may stand for a box."""
        for index, name in enumerate(self.names):
            images = [image for image in self.images if image.dataset == index]
            for position, image in enumerate(images):
                if image.positives:
                    levels = np.concatenate([box.places[:, 0] for box in image.positives])
                    features, padding = self._maps[index], self.mixture.padding
                    use = partial(cut_out, image.positives, self.mixture, features)
                    request = PyramidRequest(features, padding, LATENT_INTERVAL, use, levels)
                    order = (position / len(images), len(images), name)
                    yield ImageTask(order, image.sample, request, self._cutouts.extend)

    def start_from_warped_positives(self) -> None:
        if not self._cutouts:
            raise InputError(f"none of the images that hold {self.words.name!r} could be read")
        self.positives = positives = Positives(
            self._cutouts, self.mixture, keep_groups=bool(self.settings.parts)
        )
        self._cutouts.clear()
        limit = int(self.settings.cache_mb * 2**20)
        self.cache = Cache(self.mixture, limit, positives.datasets, positives.images)
        warped = positives.warped(np.random.default_rng(self.settings.seed))
        self.cache.set_positives(warped, positives.components)

    def _mining_order(self, round_: int) -> Iterator[tuple[PassOrder, int, TrainingImage]]:
        """The images that a round mines, each with its order and its position in its dataset."""
        for index, name in enumerate(self.names):
            if images := [i for i in self.images if i.dataset == index and i.gives_negatives]:
                chosen = schedule(len(images), self.settings.rounds, self.settings.seed)[round_]
                for position, member in enumerate(chosen.tolist()):
                    order = (position + 0.5) / len(chosen), len(images), name
                    yield order, member, images[member]

    def _plan(self, round_: int) -> list[Batch]:
        images = sorted((order, image) for order, _, image in self._mining_order(round_))
        count, name = batch_count(len(images)), f"round {round_} of {self.settings.rounds}"
        batches = [
            Batch(f"{name}, batch {k} of {count}" if count > 1 else name, round_, k / count, [])
            for k in range(1, count + 1)
        ]
        for order, image in images:
            batches[int(order[0] * count)].images.append((order, image))
        return batches

    def batches(self, round_: int) -> list[Batch]:
        return self._batches[round_ - 1]

    def coming_samples(self) -> list[Sample]:
        """The images that give the next negatives."""
        if self._cutouts:
            return [image.sample for _, _, image in self._mining_order(0)]
        return [image.sample for _, image in self._unmined[0].images] if self._unmined else []

    def sample_random_negatives(self) -> Iterator[ImageTask]:
        for order, member, image in self._mining_order(0):
            search = NegativeSearch(self.mixture, image.objects, image.ignored)
            seed = self.settings.seed, order[1], member
            yield self._mining_task(order, image, partial(search.random, seed))

    def mine_hard_negatives(self, batch: Batch) -> Iterator[ImageTask]:
        """A window is hard if it violates the margin of w_vw, or of its own dataset's w_i."""
        self._unmined.popleft()
        self.cache.evict_easy_negatives()
        known, banks = self.cache.known_keys(image.number for _, image in batch.images), []
        for name in self.names:
            vectors = zip((self.weights.world, self.weights[name]), self._costs, strict=True)
            banks.append(self.mixture.bank([vector for vector, cost in vectors if cost]))
        for order, image in batch.images:
            shifts = self.mixture.features.mining_shifts
            turn = shifts // 2 * batch.round % shifts  # far from the last round's
            search = NegativeSearch(self.mixture, image.objects, image.ignored, turn)
            use = partial(search.hard, banks[image.dataset], known.get(image.number))
            yield self._mining_task(order, image, use, turn)

    def _mining_task(
        self, order: PassOrder, image: TrainingImage, use: Any, turn: int = 0
    ) -> ImageTask:
        add = partial(self.cache.add, dataset=image.dataset, image=image.number)
        features, padding = self._maps[image.dataset], self.mixture.padding
        request = PyramidRequest(
            features,
            padding,
            features.mining_interval,
            use,
            shifts=features.mining_shifts,
            turn=turn,
        )
        return ImageTask(order, image.sample, request, add)

    def choose_latent_positives(self) -> None:
        chosen = self.positives.relabel(self._placing_vectors())
        self.cache.set_positives(chosen, self.positives.components)

    def _placing_vectors(self) -> list[np.ndarray]:
        """One window serves w_vw and w_i, so their mean chooses it, weighted as their losses."""
        share = self._costs[1] / sum(self._costs)
        return [self.weights.world + share * bias for bias in self.weights.biases.values()]

    def add_parts(self) -> None:
        self.mixture, self.weights = parts.with_parts(
            self.mixture, self.weights, self.settings.parts
        )
        self._maps = [parts.with_part_octave(each) for each in self._maps]
        self.positives.forget_windows()
        del self.examples
        limit = int(_CACHE_WITH_PARTS * self.settings.cache_mb * 2**20)
        self.cache = Cache(self.mixture, limit, self.positives.datasets, self.positives.images)
        self._placed: dict[PositiveBox, parts.Placement] = {}

    def place_parts(self) -> Iterator[ImageTask]:
        """The cells around parts are too many to keep, so this reads the images again."""
        banks = [self.mixture.star_bank([vector]) for vector in self._placing_vectors()]
        for image in self.images:
            if boxes := image.positives:
                levels = np.concatenate([parts.latent_places(box)[:, 0] for box in boxes])
                request = PyramidRequest(
                    self._maps[image.dataset],
                    self.mixture.padding,
                    LATENT_INTERVAL,
                    partial(parts.best_placements, boxes, self.mixture, banks[image.dataset]),
                    np.r_[levels, levels - LATENT_INTERVAL],
                )
                yield ImageTask(
                    self._order_of(image), image.sample, request, partial(self._keep, boxes)
                )

    def _keep(self, boxes: list[PositiveBox], placements: list[parts.Placement]) -> None:
        self._placed.update(zip(boxes, placements, strict=True))

    def _order_of(self, image: TrainingImage) -> PassOrder:
        """For a pass whose results don't depend on its order."""
        return 0, 0, f"{self.names[image.dataset]}/{image.sample.name}"

    def keep_placed_positives(self) -> None:
        if lost := [box.image for box in self.positives.boxes if box not in self._placed]:
            raise InputError(f"{self.images[lost[0]].sample.name}: could no longer be read")
        placed = [self._placed[box] for box in self.positives.boxes]
        self.positives.components = np.array([each.component for each in placed])
        cells = np.concatenate([each.cells for each in placed])
        self.cache.set_positives(cells, self.positives.components)

    def solve(self) -> None:
        """Solve the Unbias SVM on the cache, starting from the last solution."""
        self.examples = self._examples()
        if self.mixture.parts and len(self.examples.y) == len(self.positives):
            return  # New parts have met no negative yet.
        solution = self._solve(self.examples.sample_weight, self._gap)
        share = np.square(solution.world).sum() / 2 / solution.objective
        self._gap = float(np.clip(_GAP_PER_NORM * share, _LEAST_GAP, _GAP))
        self.cache.remember(solution.duals, solution.margins[:, np.array(self._costs) > 0])
        self.weights = self._weights_of(solution)

    def _examples(self) -> Examples:
        """With few positives every example weighs more, or a component could not leave zero."""
        each = len(self.positives) / len(self.mixture.shapes)
        weight = float(np.clip(_ENOUGH_POSITIVES / each, 1, _MOST_WEIGHT))
        examples = self.cache.examples(1 if self.mixture.parts else _POSITIVE_WEIGHT)
        return replace(examples, sample_weight=weight * examples.sample_weight)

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
        return parts.keep_convex(self.mixture, Weights(solution.world.astype(np.float64), biases))

    def solve_last(self, n_jobs: int, *, in_folds: bool) -> LastSolutions:
        """With `in_folds`, also solve without each fold, side by side from the same duals."""
        self.examples = examples = self._examples()
        if len(examples.y) == len(self.positives):
            raise InputError(
                f"no window of {', '.join(self.names)} is clear of {self.words.name!r}, so there "
                "are no negatives; add a dataset of background images"
            )
        folds = deal_folds(self.images) if in_folds else None
        regression_examples: list[RegressionExamples] = []

        def solve_whole() -> "Solution":
            """Box regression's windows need no fold, so they are cut while those are solved."""
            solution = self._solve(examples.sample_weight, self._gap / 2)
            self.weights = self._adjusted(solution, solution)
            if not self.mixture.parts:
                vectors, random = self._placing_vectors(), np.random.default_rng(self.settings.seed)
                regression_examples.extend(
                    self.positives.regression_examples(vectors, _REGRESSION_WINDOWS, random)
                )
            return solution

        # Without a fold the rest weigh more, so that its scores are on the whole model's scale.
        steps = [solve_whole] + [
            partial(self._solve, examples.sample_weight * kept * FOLDS / (FOLDS - 1), self._gap)
            for kept in subsets(folds, len(self.images))[1:, examples.images]
        ]
        whole, *without_folds = parallel_map(lambda step: step(), steps, n_jobs=n_jobs)
        weights = [self.weights, *(self._adjusted(each, whole) for each in without_folds)]
        return LastSolutions(weights, folds, regression_examples)

    def learn_box_regression(self, solved: LastSolutions, n_jobs: int) -> np.ndarray:
        """One regression for each of the solutions, from the same images."""
        masks = subsets(solved.folds, len(self.images))
        if not self.mixture.parts:
            return regression_vectors(self.mixture, solved.regression_examples, masks, n_jobs)
        placed = [self._placed[box] for box in self.positives.boxes]
        chosen = (list(compress(placed, kept)) for kept in masks[:, self.positives.images])
        return np.array([parts.box_prediction(self.mixture, its) for its in chosen])

    def detect_held_out_images(
        self, solved: LastSolutions, regressions: np.ndarray
    ) -> Iterator[ImageTask]:
        @cache
        def request(fold: int, name: str, dataset: int) -> PyramidRequest:
            search = ClassSearch(
                mixture=self.mixture,
                features=self._maps[dataset],
                vector=solved.weights[fold][name],
                interval=_CALIBRATION_INTERVAL,
                regression=regressions[fold],
            )
            return search.request(Limits())

        names = [[WORLD, own] if self.weights.biases[own].any() else [WORLD] for own in self.names]
        for image, weight in calibration_images(self.images, self.settings.seed):
            fold = 0 if solved.folds is None else 1 + solved.folds[image.number]
            for name in names[image.dataset]:
                its = self._held_out.judging(request(fold, name, image.dataset), image, weight)
                receive = self._held_out.judged[name].append
                yield ImageTask(self._order_of(image), image.sample, its, receive)

    def fitted(self, regression: np.ndarray) -> FittedState:
        examples = self.positives, self.cache, self.images
        drawable = self.mixture.features.mirror is not None
        model = ClassModel(
            words=self.words,
            mixture=self.mixture,
            calibrations=self._held_out.calibrations(len(self.mixture.shapes)),
            unreachable=self.unreachable,
            regression=regression,
            patches={} if drawable else rewarded_patches(self.mixture, self.weights, *examples),
        )
        ids = np.unique(image_ids(image.sample for image in self.images))
        return FittedState(model, self.weights, ids)

    def _adjusted(self, solution: "Solution", whole: "Solution") -> Weights:
        """The positives that the `whole` model misses adjust every fold's weights alike."""
        missed = whole.margins[: len(self.positives)].max(axis=1) < 0
        components, count = self.positives.components, len(self.mixture.shapes)
        members = np.bincount(components, minlength=count).clip(1)
        misses = np.bincount(components, missed, minlength=count) / members
        weights = adjust.shrink_asymmetry(self.mixture, self._weights_of(solution), misses)
        if self.settings.balance_components:
            return adjust.balance_components(self.mixture, weights)
        return weights
