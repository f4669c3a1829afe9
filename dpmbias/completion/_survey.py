"""How each dataset labels each class, by the best teacher that the other datasets can give."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from dpmbias.completion._images import FEWEST_BOXES, ImageChoice
from dpmbias.completion._teacher import HOG, NETWORK, Teacher, TrainingError
from dpmbias.curation import (
    FULL_COVERAGE,
    Coverage,
    CoverageRule,
    Labelling,
    LabelMap,
    Measurements,
    MergePlan,
    match_labels,
    prediction_rules,
)
from dpmbias.data import Dataset, Detections, Sample

if TYPE_CHECKING:
    from dpmbias.detection import Detector

Key = tuple[str, int]
"""A dataset's name and a class's number."""

# Small objects make a network several times as slow, so it first sees every image at one size.
_FIRST_SIDE = 336  # pixels, of the shorter side
_SMALL_BOX = 0.1  # share of that side, under which a detector would choose a larger one
_FEWEST_TO_TEACH = 20  # boxes. From fewer, a detector can pass its test by where they lie alone.
_MANY_MORE = 1.5  # times a teacher's images, which are worth a second training
_STAND_INS = 2  # classes that test a teacher, where the target has no label of its own class
_TESTED_LABELS = 30  # With fewer in the target, other classes test the teacher too.


@dataclass(frozen=True, eq=False)
class Verdict:
    """One dataset's labels of one class, as a `teacher` or else the user's predictions show them.

    There is no `coverage` if no teacher could be trained. `account` says in a clause who judged,
    and how it did in its test.
    """

    coverage: Coverage | None
    account: str
    teacher: Teacher | None = None
    merit: float = 0.0

    @property
    def labelling(self) -> Labelling:
        return self.coverage.labelling if self.coverage else Labelling.UNKNOWN

    @property
    def is_trusted(self) -> bool:
        return self.coverage is not None and self.coverage.is_trusted


class Survey:
    """Trains teachers as they are asked for, and keeps their verdicts.

    `datasets` are those of `record`, or parts of them. `held_out` gives the split of each image in
    val or test. No teacher learns from those, unless they are nearly all that label a class. With
    no `features`, both HOG and the network are tried.
    """

    def __init__(
        self,
        datasets: Sequence[Dataset],
        record: Measurements,
        label_map: LabelMap,
        *,
        predictions: Mapping[str, Mapping[Sample, Detections]] | None = None,
        features: str | None = None,
        held_out: Mapping[Sample, str] | None = None,
        device: str = "cpu",
        seed: int = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.label_map, self.predictions = label_map, predictions or {}
        self._datasets = {dataset.name: dataset for dataset in datasets}
        self._images = ImageChoice(datasets, record, label_map, held_out or {}, seed)
        self._features = [features] if features else [HOG, NETWORK]
        self._device, self._seed, self._n_jobs = device, seed, n_jobs
        matches = {
            name: match_labels(it.items(), label_map) for name, it in self.predictions.items()
        }
        self._predicted = prediction_rules(matches, label_map)
        self._verdicts: dict[tuple[Key, tuple[str, ...]], Verdict] = {}
        self._classes: dict[Teacher, Sequence[int]] = {}
        self._trained: dict[str, Detector] = {}

    @classmethod
    def of_plan(
        cls,
        plan: MergePlan,
        predictions: Mapping[str, Mapping[Sample, Detections]],
        *,
        features: str | None,
        device: str = "cpu",
    ) -> "Survey":
        """The survey of a planned merge, whose val and test pictures are held out."""
        return cls(
            plan.datasets,
            plan.record,
            plan.label_map,
            predictions=predictions,
            features=features,
            held_out=plan.held_out,
            device=device,
            seed=plan.options.seed,
            n_jobs=plan.options.n_jobs,
        )

    def verdicts(self, keys: Collection[Key]) -> dict[Key, Verdict]:
        """First the datasets that label a class test each other. Those that pass then teach."""
        untaught = {number for name, number in keys if not self._is_predicted((name, number))}
        holders = [(name, number) for number in sorted(untaught) for name in self._holders(number)]
        first = self._judge({key: others for key in holders if (others := self._others(key))})
        partial = {key for key, its in first.items() if its.labelling is Labelling.PARTIAL}
        settled = {key: its for key, its in first.items() if its.labelling is Labelling.FULL}
        asked = {
            key: self._others(key, partial) or self._last_resort(key, partial)
            for key in keys
            if key not in settled
        }
        verdicts = settled | self._judge(asked)
        return {key: verdicts[key] for key in keys}

    def searched(
        self, verdicts: Mapping[Key, Verdict], images: Mapping[Key, Sequence[Sample]]
    ) -> dict[Key, Verdict]:
        """Trusted verdicts, whose candidates are now those of a search of these `images`."""
        found = {key: verdicts[key] for key in images}
        for (target, teacher), keys in _by_teacher(found).items():
            if teacher is not None:
                count = len({sample for key in keys for sample in images[key]})
                for number, its in self._taught_more(teacher, target, _numbers(keys), count):
                    if its.is_trusted:
                        found[target, number] = replace(
                            its, coverage=found[target, number].coverage
                        )
        for (target, teacher), keys in _by_teacher(found).items():
            if teacher is None:
                rule = self._predicted[target]
            else:
                surveyed = self._images.to_survey(target, _numbers(keys))
                samples = dict.fromkeys(chain(*(images[key] for key in keys), surveyed))
                rule = self._rule(target, teacher, list(samples))
            for key in keys:
                tested, chosen = found[key].coverage, set(images[key])
                assert tested is not None
                candidates = [it for it in rule.coverage(key[1]).candidates if it.sample in chosen]
                found[key] = replace(found[key], coverage=replace(tested, candidates=candidates))
        return found

    def box_scales(self, like: str, keys: Collection[Key]) -> dict[Key, np.ndarray]:
        """The width and height (2,) of a dataset's boxes over those that `like` would draw.

        One model measures both, so that its own way of drawing cancels. NaN if it is unknown.
        """
        scales = dict.fromkeys(keys, np.full(2, np.nan))
        predicted = [k for k in keys if self._is_predicted(k) and self._is_predicted((like, k[1]))]
        for name, number in predicted:
            ours, theirs = (self._predicted[each].coverage(number) for each in (name, like))
            if ours.is_trusted and theirs.is_trusted:
                scales[name, number] = ours.box_scale / theirs.box_scale
        asked = {key: (like,) for key in keys if key not in predicted}
        for key, verdict in self._by_teachers(asked).items():
            scales[key] = self.scale_to_sources(key, verdict)
        return scales

    def scale_to_sources(self, key: Key, verdict: Verdict) -> np.ndarray:
        """As `box_scales`, against the datasets that taught its teacher. It trains nothing new."""
        teacher, coverage = verdict.teacher, verdict.coverage
        if teacher is None or coverage is None or not verdict.is_trusted:
            return np.full(2, np.nan)
        if key[0] in teacher.sources or np.isnan(coverage.box_scale).all():
            return np.full(2, np.nan)
        at_home = self._rule(teacher.sources[0], teacher, teacher.tested)
        return coverage.box_scale / at_home.coverage(key[1]).box_scale

    def unpredicted(self, key: Key, verdict: Verdict, samples: Sequence[Sample]) -> int:
        """How many of these images the user's predictions leave out, if those gave the verdict."""
        if verdict.teacher is not None:
            return 0
        return sum(sample not in self.predictions[key[0]] for sample in samples)

    def _holders(self, number: int) -> tuple[str, ...]:
        """The datasets that mean to box every object of a class."""
        return tuple(
            name
            for name, dataset in self._datasets.items()
            if dataset.exhaustive and self._images.boxes_in([name], number)
        )

    def _others(self, key: Key, partial: Collection[Key] = ()) -> tuple[str, ...]:
        """The other holders that are not known to be `partial`; none if they have too few boxes."""
        target, number = key
        holders = self._holders(number)
        others = tuple(name for name in holders if name != target and (name, number) not in partial)
        return others if self._images.boxes_in(others, number) >= _FEWEST_TO_TEACH else ()

    def _last_resort(self, key: Key, partial: Collection[Key]) -> tuple[str, ...]:
        """With no other full dataset: the target itself, out of fold; or else every holder."""
        is_own_teacher = key not in partial and key[0] in self._holders(key[1])
        if is_own_teacher and self._images.boxes_in([key[0]], key[1]) >= _TESTED_LABELS:
            return (key[0],)
        return self._holders(key[1])

    def _is_predicted(self, key: Key) -> bool:
        return key[0] in self._predicted and key[1] in self._predicted[key[0]].known

    def _judge(self, sources: Mapping[Key, tuple[str, ...]]) -> dict[Key, Verdict]:
        """By the user's predictions where there are any, and else by teachers from `sources`."""
        verdicts = self._by_teachers(
            {k: s for k, s in sources.items() if not self._is_predicted(k)}
        )
        verdicts |= self._overruled(verdicts)
        for name, number in filter(self._is_predicted, sources):
            coverage = self._predicted[name].coverage(number)
            verdicts[name, number] = Verdict(coverage, f"your model {coverage.evidence}")
        return verdicts

    def _overruled(self, verdicts: Mapping[Key, Verdict]) -> dict[Key, Verdict]:
        """The verdicts of datasets' own teachers, where one from elsewhere is unsure and doubts.

        Look-alikes may then score as high as the objects, and pass for missing labels. A teacher
        from the dataset itself, out of fold, has learnt to tell them apart.
        """
        doubted: dict[Key, tuple[str, ...]] = {}
        for key, it in verdicts.items():
            is_foreign = it.teacher is not None and key[0] not in it.teacher.sources
            is_unsure = it.coverage is not None and it.coverage.is_recalibrated
            if is_foreign and is_unsure and it.labelling is Labelling.PARTIAL:
                doubted[key] = (key[0],) if key[0] in self._holders(key[1]) else ()
        return self._by_teachers(doubted)

    def _by_teachers(self, sources: Mapping[Key, tuple[str, ...]]) -> dict[Key, Verdict]:
        """Classes with the same target and sources share a teacher."""
        groups: dict[tuple[str, tuple[str, ...]], list[int]] = defaultdict(list)
        for (target, number), its in sources.items():
            if self._images.boxes_in(its, number) < _FEWEST_TO_TEACH:
                account = f"the datasets that label it fully have under {_FEWEST_TO_TEACH} boxes"
                self._verdicts[(target, number), its] = Verdict(None, account)
            elif ((target, number), its) not in self._verdicts:
                groups[target, its].append(number)
        for (target, its), numbers in groups.items():
            for number, verdict in self._best_teachers(target, its, sorted(numbers)).items():
                self._verdicts[(target, number), its] = verdict
        return {key: self._verdicts[key, its] for key, its in sources.items()}

    def _best_teachers(
        self, target: str, sources: Sequence[str], numbers: Sequence[int]
    ) -> dict[int, Verdict]:
        """For each class, the features that pass their test, and then do better in it."""
        surveyed = self._images.to_survey(target, numbers)
        best: dict[int, Verdict] = {}

        def attempt(features: str, working_size: int | None, classes: Sequence[int]) -> None:
            if classes:
                teacher = self._teacher(features, working_size, target, sources, classes)
                for number, verdict in self._tested(teacher, target, classes, surveyed):
                    best[number] = max(best.get(number, verdict), verdict, key=_preference)

        for features in self._features:
            unsettled = [n for n in numbers if n not in best or not _is_settled(best[n])]
            attempt(features, None if features == HOG else _FIRST_SIDE, unsettled)
        if features != HOG:
            failed = [number for number in numbers if not best[number].is_trusted]
            small = [n for n in failed if self._images.box_size(sources, n) < _SMALL_BOX]
            attempt(features, None, small)
        return best

    def _taught_more(
        self, teacher: Teacher, target: str, numbers: Sequence[int], to_write: int
    ) -> Iterable[tuple[int, Verdict]]:
        """The tests of the same kind of teacher from more images; none without many more.

        One that knows less than a student would learn from the sources alone drags that down.
        """
        settings = teacher.features, teacher.working_size, target, teacher.sources
        larger = self._teacher(*settings, numbers, to_write)
        if len(larger.training) < _MANY_MORE * len(teacher.training):
            return []
        return self._tested(larger, target, numbers, self._images.to_survey(target, numbers))

    def _tested(
        self, teacher: Teacher, target: str, numbers: Sequence[int], surveyed: Sequence[Sample]
    ) -> Iterable[tuple[int, Verdict]]:
        try:
            rule = self._rule(target, teacher, surveyed)
        except TrainingError as error:
            return [(n, Verdict(None, f"no teacher can be trained: {error}")) for n in numbers]
        coverages = {number: rule.coverage(number) for number in numbers}
        return [
            (number, Verdict(its, f"{teacher} {its.evidence}", teacher, rule.merit(number)))
            for number, its in coverages.items()
        ]

    def _teacher(
        self,
        features: str,
        working_size: int | None,
        target: str,
        sources: Sequence[str],
        numbers: Sequence[int],
        to_write: int = 0,
    ) -> Teacher:
        classes = sorted({*numbers, *self._stand_ins(target, sources, numbers)})
        teacher = Teacher(
            features,
            [self.label_map.classes[number] for number in classes],
            [self._datasets[name] for name in sources],
            self._images.for_teacher(target, sources, classes, to_write),
            self._images.pictures,
            self._trained,
            working_size=working_size,
            device=self._device,
            seed=self._seed,
            n_jobs=self._n_jobs,
        )
        self._classes[teacher] = classes
        return teacher

    def _stand_ins(self, target: str, sources: Sequence[str], numbers: Sequence[int]) -> list[int]:
        """The classes that both sides label most, if the target can't test one of `numbers`."""
        if all(self._has_test((target, number)) for number in numbers):
            return []
        shared = {
            number: min(self._images.boxes_in(names, number) for names in ([target], sources))
            for number in range(len(self.label_map.classes))
        }
        enough = (number for number, boxes in shared.items() if boxes >= FEWEST_BOXES)
        return sorted(enough, key=lambda number: -shared[number])[:_STAND_INS]

    def _has_test(self, key: Key) -> bool:
        return self._images.boxes_in([key[0]], key[1]) >= _TESTED_LABELS

    def _rule(self, target: str, teacher: Teacher, samples: Sequence[Sample]) -> CoverageRule:
        classes = self._classes[teacher]
        here, elsewhere = (
            match_labels(teacher.detections(its), self.label_map)
            for its in (samples, teacher.tested)
        )
        return CoverageRule(target, self.label_map, classes, here, elsewhere)


def has_objects_to_label(dataset: str, verdicts: Mapping[Key, Verdict]) -> bool:
    """For one that labels none of the classes: it shows some, and every teacher is trusted."""
    own = [verdict for key, verdict in verdicts.items() if key[0] == dataset]
    is_trusted = all(verdict.is_trusted for verdict in own)
    return is_trusted and any(verdict.labelling is Labelling.NEVER for verdict in own)


def _by_teacher(verdicts: Mapping[Key, Verdict]) -> dict[tuple[str, Teacher | None], list[Key]]:
    """The keys of each dataset and teacher."""
    groups = defaultdict(list)
    for key, verdict in verdicts.items():
        groups[key[0], verdict.teacher].append(key)
    return groups


def _numbers(keys: Iterable[Key]) -> list[int]:
    return sorted(number for _, number in keys)


def _is_settled(verdict: Verdict) -> bool:
    """Labels that are clearly full need no better teacher, since none would write."""
    if verdict.coverage is None or verdict.labelling is not Labelling.FULL:
        return False
    return verdict.coverage.share.low >= FULL_COVERAGE


def _preference(verdict: Verdict) -> tuple[bool, bool, float]:
    return verdict.is_trusted, verdict.coverage is not None, verdict.merit
