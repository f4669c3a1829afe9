"""The steps of one detector's training. `recipe` puts them in order."""

import logging
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dpmbias._errors import InputError
from dpmbias.data import ClassSpec, Dataset, Sample
from dpmbias.detection._image_pass import PyramidRequest
from dpmbias.detection._regression import RegressionExamples
from dpmbias.detection._settings import Settings
from dpmbias.detection._training import adjust
from dpmbias.detection._training.cache import Cache, Examples
from dpmbias.detection._training.feature_choice import FeatureChoice
from dpmbias.detection._training.images import (
    TrainingImage,
    log_unreachable,
    place_positives,
    training_images,
)
from dpmbias.detection._training.negatives import NegativeSearch, batch_count, schedule
from dpmbias.detection._training.positives import LATENT_INTERVAL, Cutout, Positives, cut_out
from dpmbias.detection._training.reach import choose_templates
from dpmbias.detection._training.shapes import MIN_BOXES_PER_COMPONENT
from dpmbias.features import LEVEL
from dpmbias.svm import Costs, Weights, weights_by_dataset

if TYPE_CHECKING:
    from dpmbias.svm import Solution

PassOrder = tuple[float, int, str]  # how far into its dataset's share; that dataset's size and name

_POSITIVE_WEIGHT = 4.0  # against a negative's, for roots alone
_ENOUGH_POSITIVES = 100  # for a component; with fewer, every example weighs more
_MOST_WEIGHT = 4.0  # times as much
# The solver's relative duality gap follows the regulariser's share of the objective. Where the
# positives' losses are most of it, a fixed gap would leave the weights far from their optimum.
_GAP_PER_SHARE = 0.15
_LEAST_GAP = 0.0005
_GAP = 0.02  # at the start, and at most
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


class Trainer:
    """The examples and weights of one class, as they stand. It starts by choosing the shapes."""

    weights: Weights
    regression_examples: list[RegressionExamples]

    def __init__(
        self,
        settings: Settings,
        spec: ClassSpec,
        datasets: Sequence[Dataset],
        choice: FeatureChoice,
    ) -> None:
        self.settings, self.spec = settings, spec
        self.datasets, self.choice = datasets, choice
        self.names = [dataset.name for dataset in datasets]
        self._dataset_weights = weights_by_dataset(settings.dataset_weights, self.names)
        self.images = training_images(datasets, spec)
        features, self.maps = choice.choose(settings, datasets, self.images)
        self.mixture, groups, reach = choose_templates(self.images, features, self.maps, settings)
        self.unreachable = place_positives(
            self.images, self.mixture, self.maps, groups, reach, self.names
        )
        if not any(image.positives for image in self.images):
            raise InputError(
                f"no box of {spec.name!r} in {', '.join(self.names)} can be reached by templates "
                f"of {self.mixture.box_shapes.tolist()} cells of {features.stride} pixels; "
                "try a larger working size or a smaller template area"
            )
        # One dataset's bias can't be told from the visual world, so alone it is a plain SVM.
        several = len({image.dataset for image in self.images}) > 1
        method = settings.method if several else "pooled"
        self._costs = Costs(settings.C1, settings.C2).for_method(method)[:2]
        self._cutouts: list[Cutout] = []
        self._batches = [self._plan(round_) for round_ in range(1, settings.rounds + 1)]
        self._unmined = deque(chain(*self._batches * (2 if settings.parts else 1)))
        self.gap = _GAP

    def log_shapes(self, *, named: bool) -> None:
        """Say where the boxes could not be given the templates that were asked for."""
        prefix = f"{self.spec.name}: " if named else ""
        count, asked = len(self.mixture.shapes), self.settings.components
        if count < asked:
            boxes = sum(tally["boxes"] for tally in self.unreachable.values())
            few = boxes < MIN_BOXES_PER_COMPONENT * asked
            reason = "there are too few boxes" if few else "the boxes are alike in shape"
            _log.info("%susing %d of the %d components asked for: %s", prefix, count, asked, reason)
        if count > asked:
            _log.info("%susing %d components, to reach every dataset's boxes", prefix, count)
        if added := sum(image.is_added for image in self.images):
            text = "%sthe objects fill their photos, so %d stock images are added as background"
            _log.info(text, prefix, added)
        log_unreachable({prefix + name: tally for name, tally in self.unreachable.items()})

    def cut_out_positives(self) -> Iterator[ImageTask]:
        """Keep the cells of every window that may stand for a box."""
        for index, name in enumerate(self.names):
            images = [image for image in self.images if image.dataset == index]
            for position, image in enumerate(images):
                if image.positives:
                    levels = np.concatenate([box.locations[:, LEVEL] for box in image.positives])
                    features, padding = self.maps[index], self.mixture.padding
                    use = partial(cut_out, image.positives, self.mixture, features)
                    request = PyramidRequest(features, padding, LATENT_INTERVAL, use, levels)
                    order = (position / len(images), len(images), name)
                    yield ImageTask(order, image.sample, request, self._cutouts.extend)

    def start_from_warped_positives(self) -> None:
        if not self._cutouts:
            raise InputError(f"none of the images that hold {self.spec.name!r} could be read")
        self.positives = Positives(self._cutouts, self.mixture, keep_groups=self.settings.parts > 0)
        self._cutouts.clear()
        self.start_cache(self.settings.cache_mb)
        warped = self.positives.warped(np.random.default_rng(self.settings.seed))
        self.cache.set_positives(warped, self.positives.components)

    def start_cache(self, megabytes: float) -> None:
        limit = int(megabytes * 2**20)
        self.cache = Cache(self.mixture, limit, self.positives.datasets, self.positives.images)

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
        """Find the windows that violate the margin of w_vw, or of their own dataset's w_i."""
        self._unmined.popleft()
        self.cache.evict_easy_negatives()
        known, banks = self.cache.known_keys(image.number for _, image in batch.images), []
        for name in self.names:
            vectors = zip((self.weights.world, self.weights[name]), self._costs, strict=True)
            banks.append(self.mixture.bank([vector for vector, cost in vectors if cost]))
        shifts = self.mixture.features.rules.mining_shifts
        scale_offset = shifts // 2 * batch.round % shifts  # far from the last round's
        for order, image in batch.images:
            search = NegativeSearch(self.mixture, image.objects, image.ignored, scale_offset)
            use = partial(search.hard, banks[image.dataset], known.get(image.number))
            yield self._mining_task(order, image, use, scale_offset)

    def _mining_task(
        self, order: PassOrder, image: TrainingImage, use: Any, scale_offset: int = 0
    ) -> ImageTask:
        add = partial(self.cache.add, dataset=image.dataset, image=image.number)
        features, padding = self.maps[image.dataset], self.mixture.padding
        interval = features.rules.mining_interval
        request = PyramidRequest(features, padding, interval, use, scale_offset=scale_offset)
        return ImageTask(order, image.sample, request, add)

    def choose_latent_positives(self) -> None:
        chosen = self.positives.relabel(self.placing_vectors())
        self.cache.set_positives(chosen, self.positives.components)

    def placing_vectors(self) -> list[np.ndarray]:
        """What places each dataset's positives: the mean of w_vw and w_i, weighted by their C."""
        share = self._costs[1] / sum(self._costs)
        return [self.weights.world + share * bias for bias in self.weights.biases.values()]

    def order_of(self, image: TrainingImage) -> PassOrder:
        """An image's order in a pass whose results don't depend on it."""
        return 0, 0, f"{self.names[image.dataset]}/{image.sample.name}"

    def solve(self) -> None:
        """Solve the Unbias SVM on the cache, starting from the last solution."""
        self.examples = self.weighted_examples()
        if self.mixture.parts and len(self.examples.y) == len(self.positives):
            return  # New parts have met no negative yet.
        solution = self.solution(self.examples.sample_weight, self.gap)
        share = np.square(solution.world).sum() / 2 / solution.objective
        self.gap = float(np.clip(_GAP_PER_SHARE * share, _LEAST_GAP, _GAP))
        self.cache.remember(solution.duals, solution.margins[:, np.array(self._costs) > 0])
        self.weights = self._weights_of(solution)

    def weighted_examples(self) -> Examples:
        """The cache, weighted up where positives are too few for a component to leave zero."""
        each = len(self.positives) / len(self.mixture.shapes)
        weight = float(np.clip(_ENOUGH_POSITIVES / each, 1, _MOST_WEIGHT))
        examples = self.cache.examples(1 if self.mixture.parts else _POSITIVE_WEIGHT)
        weights = weight * self._dataset_weights[examples.datasets]
        return replace(examples, sample_weight=weights * examples.sample_weight)

    def solution(self, sample_weight: np.ndarray, tol: float) -> "Solution":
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
        return adjust.keep_convex(self.mixture, Weights(solution.world.astype(np.float64), biases))

    def final_weights(self, solution: "Solution", whole: "Solution") -> Weights:
        """A solution's adjusted weights. The positives that `whole` misses adjust every fold."""
        missed = whole.margins[: len(self.positives)].max(axis=1) < 0
        components, count = self.positives.components, len(self.mixture.shapes)
        members = np.bincount(components, minlength=count).clip(1)
        misses = np.bincount(components, missed, minlength=count) / members
        weights = adjust.shrink_asymmetry(self.mixture, self._weights_of(solution), misses)
        if self.settings.balance_components:
            return adjust.stretch(self.mixture, weights, adjust.balancing(self.mixture, weights))
        return weights
