"""From a model's matches to each class's coverage, and whether the model can be trusted on it."""

import math
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from statistics import median
from typing import NamedTuple

import numpy as np

from dpmbias.curation._coverage.convention import is_other_convention, rescaled
from dpmbias.curation._coverage.coverage import Candidate, Coverage, Labelling
from dpmbias.curation._coverage.label_test import LabelTest
from dpmbias.curation._coverage.matching import LabelMatches
from dpmbias.curation._coverage.probabilities import (
    CONFIDENT,
    DOUBTFUL,
    FEWEST_LABELS,
    SURE,
    ScoreCalibration,
)
from dpmbias.curation._label_map import LabelMap
from dpmbias.metrics import Interval

FULL_COVERAGE = 0.8  # Under this share, a dataset labels a class in part,
_CLEARLY_UNDER = 0.9  # if the share's interval ends under this.
_LEAST_RECALL_FOR_FULL = 0.5
_FEWEST_OBJECTS = 3  # confident candidates, for a class to be in the pictures
_FALSE_PER_DOUBTFUL = 1 / 3  # confident false alarms, at most, for each doubtful one
_MOST_CONFUSIONS = 1 / 3  # for each confident candidate
_LEAST_RECALL_BESIDE = 1 / 3  # in the images with candidates, as a share of that in all
_FEWEST_FOR_CONVENTION = 15  # hits
_Z = 1.96  # standard deviations in half of a 95% interval


class _Tested(NamedTuple):
    """One class's matches, with the calibration and the test that its own labels give."""

    matches: LabelMatches
    calibration: ScoreCalibration
    test: LabelTest


def _by_class(matches: LabelMatches, numbers: Sequence[int]) -> dict[int, _Tested]:
    tested = {}
    for number, its in zip(numbers, matches.by_class(numbers), strict=True):
        calibration = ScoreCalibration.fit(its)
        tested[number] = _Tested(its, calibration, LabelTest.of(its, calibration))
    return tested


class CoverageRule:
    """Judges a dataset's labels by a model's `matches` in images that it never trained on.

    The model detects the classes `known`. `elsewhere` are its matches in other datasets, which
    show how good it is at a class that this one does not label.
    """

    def __init__(
        self,
        dataset: str,
        label_map: LabelMap,
        known: Collection[int],
        matches: LabelMatches,
        elsewhere: LabelMatches,
    ) -> None:
        self._dataset, self._label_map, self.known = dataset, label_map, known
        self._matches = matches
        self._classes, self._away = (_by_class(its, sorted(known)) for its in (matches, elsewhere))

    def coverage(self, number: int) -> Coverage:
        matches, calibration, test = self._classes[number]
        away = self._away[number]
        if not test.is_possible:
            calibration = away.calibration if away.test.is_possible else self._shared_calibration
        rows, hits = matches.detections, matches.hits
        probabilities = calibration(rows)
        is_confident = probabilities >= CONFIDENT
        listed = np.flatnonzero(~hits & (probabilities >= DOUBTFUL))
        listed = listed[np.argsort(-probabilities[listed], kind="stable")]
        # Where only the labels make a detection confident, they also say how often it is false.
        objects = np.where(rows["probability"] >= CONFIDENT, 1, probabilities)
        share = _share(rows["image"][is_confident], hits[is_confident], objects[is_confident])
        is_low = share.value < FULL_COVERAGE and share.high < _CLEARLY_UNDER
        is_recalibrated = bool(2 * (rows["probability"][hits] >= CONFIDENT).sum() < test.hits)

        if test.is_possible:
            is_trusted, evidence = self._verdict(number, "labels")
            # Without sure probabilities of its own, a model's mistakes may look like missing
            # labels. One that misses many labels is taken to make as many mistakes.
            is_clear = not is_recalibrated or (calibration.is_steady and share.value < test.recall)
            labelling = Labelling.UNKNOWN
            if is_low and is_clear and not _is_astray(matches, is_confident, test):
                labelling = Labelling.PARTIAL
            elif share.value >= FULL_COVERAGE and test.recall >= _LEAST_RECALL_FOR_FULL:
                labelling = Labelling.FULL
        else:
            unlabelled = _objects_among(probabilities[listed])
            confusions = LabelTest.of(matches, calibration).confusions
            is_trusted, evidence = self._trust(away.test, unlabelled, confusions)
            if self._label_map.images[self._dataset][number]:
                labelling = Labelling.PARTIAL if unlabelled and is_low else Labelling.UNKNOWN
            else:
                labelling = Labelling.NEVER if unlabelled else Labelling.ABSENT

        shown = np.where(np.isnan(rows["probability"]), rows["score"], probabilities)
        box_scale = _box_scale(rows["log_scale"][is_confident])
        is_redrawn, candidates = is_other_convention(box_scale), []
        for row in listed.tolist():
            sample, box = matches.samples[rows["image"][row]], rows["box"][row]
            box = rescaled(box, box_scale, sample.size) if is_redrawn else box
            candidates.append(Candidate(float(probabilities[row]), float(shown[row]), sample, box))
        return Coverage(
            dataset=self._dataset,
            spec=self._label_map.classes[number],
            images=len(matches.samples),
            labelling=labelling if is_trusted else Labelling.UNKNOWN,
            share=share,
            test=test,
            is_trusted=is_trusted,
            evidence=evidence,
            candidates=candidates,
            box_scale=box_scale,
            is_recalibrated=is_recalibrated,
            sure_score=float(rows["score"][probabilities >= SURE].min(initial=np.inf)),
        )

    def merit(self, number: int) -> float:
        """How good the model is at a class, from 0 to 1, for choosing among models.

        With too few labels here, it is its AP elsewhere times its best merit on another class.
        """
        if number in self._testable:
            return self._testable[number].merit
        best = max((test.merit for test in self._testable.values()), default=1.0)
        return float(np.nan_to_num(self._away[number].matches.ap())) * best

    @cached_property
    def _testable(self) -> dict[int, LabelTest]:
        return {number: its.test for number, its in self._classes.items() if its.test.is_possible}

    @cached_property
    def _shared_calibration(self) -> ScoreCalibration:
        """A model's scores mean much the same for all of its classes."""
        return ScoreCalibration.fit(self._matches.of_classes(self._testable))

    def _verdict(self, number: int, which: str) -> tuple[bool, str]:
        """Whether the model passes its test on a class's labels here, and why."""
        test = self._testable[number]
        if test.is_passed and test.has_more_fragments(self._away[number].test):
            count = f"{test.fragments:,} times in {test.labels:,} {which}"
            return False, f"takes a part of an object for a whole one, {count}"
        return test.is_passed, test.describe(which)

    def _trust(self, away: LabelTest, objects: int, confusions: int) -> tuple[bool, str]:
        """For a class with no labels here: the model must know it, and see in these pictures."""
        if away.is_possible and not away.is_passed:
            return False, away.describe("labels of other datasets")
        if self._testable:
            best_first = sorted(self._testable, key=lambda number: -self._testable[number].merit)
            verdicts = (
                self._verdict(number, f"labels of {self._label_map.classes[number].name!r}")
                for number in best_first
            )
            return max(verdicts, key=lambda verdict: verdict[0])
        if not away.is_possible:
            return False, "has no labels to be tested on"
        if objects and confusions > _MOST_CONFUSIONS * objects:
            return False, f"takes {confusions:,} objects of other classes for it"
        return True, away.describe("labels of other datasets")


def prediction_rules(
    matches: Mapping[str, LabelMatches], label_map: LabelMap
) -> dict[str, CoverageRule]:
    """The rule for each dataset that has `matches`. They are taken to be those of one model."""
    known = set().union(*(its.classes for its in matches.values()))
    rules = {}
    for name, own in matches.items():
        others = LabelMatches.joined([its for other, its in matches.items() if other != name])
        rules[name] = CoverageRule(name, label_map, known, own, others)
    return rules


def _is_astray(matches: LabelMatches, is_confident: np.ndarray, test: LabelTest) -> bool:
    """Whether the candidates are likelier the model's mistakes than missing labels.

    It may take another class's objects for this one, and as many again may have no label. If that
    explains the low coverage, they are. So they are if they lie in images whose labels it misses,
    as if those were of another kind.
    """
    images, hits = matches.detections["image"][is_confident], matches.hits[is_confident]
    if test.hits >= FULL_COVERAGE * (len(hits) - test.confusions):
        return True
    labels = np.isin(matches.labels["image"], images[~hits]).sum()
    found = np.isin(images[hits], images[~hits]).sum()
    return bool(labels >= FEWEST_LABELS and found < _LEAST_RECALL_BESIDE * test.recall * labels)


def _objects_among(probabilities: np.ndarray) -> int:
    """How many candidates are confident, or 0 if false alarms could explain that many.

    False alarms gather at the lowest probabilities, and objects at the highest.
    """
    confident = int(np.count_nonzero(probabilities >= CONFIDENT))
    false = _FALSE_PER_DOUBTFUL * (len(probabilities) - confident)
    is_clear = confident >= _FEWEST_OBJECTS and confident - math.sqrt(confident) >= false
    return confident if is_clear else 0


def _share(images: np.ndarray, hits: np.ndarray, objects: np.ndarray) -> Interval:
    """The share of the `objects` that are hits, with Wilson's interval.

    It is widened as far as the objects of one image are labelled alike.
    """
    if not len(hits):
        return Interval(math.nan, math.nan, math.nan)
    count = float(objects.sum())
    share = min(1.0, float(hits.sum()) / count)
    residuals = hits - share * objects
    if 0 < share < 1:
        count /= max(1.0, (np.bincount(images, residuals) ** 2).sum() / (residuals**2).sum())
    middle = share + _Z**2 / (2 * count)
    half = _Z * math.sqrt(share * (1 - share) / count + (_Z / (2 * count)) ** 2)
    low, high = ((middle + sign * half) / (1 + _Z**2 / count) for sign in (-1, 1))
    return Interval(share, min(max(low, 0.0), share), max(min(high, 1.0), share))


def _box_scale(log_scales: np.ndarray) -> np.ndarray:
    known = (column[~np.isnan(column)] for column in log_scales.T)
    return np.exp(
        [median(its.tolist()) if len(its) >= _FEWEST_FOR_CONVENTION else np.nan for its in known]
    )
