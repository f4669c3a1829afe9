"""The merge that an audit previews, and what its teachers say of each dataset's labels."""

import logging
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from dpmbias._errors import InputError
from dpmbias.completion import Key, NetworkError, Proposals, Survey, Verdict, has_objects_to_label
from dpmbias.curation import Fix, Measurements, MergeOptions, MergePlan
from dpmbias.data import NO_LABEL, ClassSpec, Dataset, Detections, Sample
from dpmbias.detection import HOG

MOST_DETECTED = 6  # classes

_LEAST_IMAGES = 8  # of a class that only one dataset labels, for it to be audited
_MERGE_LOGGERS = (
    "curation._merging",
    "curation._merge_plan",
    "curation._proposed_fixes",
    "completion._proposals",
)
_log = logging.getLogger(__name__)


class UnmergeableError(InputError):
    """A merge refuses these datasets."""


class LabelAudit:
    """The `verdicts` of the teachers that `merge --complete` would train, on the same images.

    `plan` is that merge, of the audited classes alone. `options` are those of a merge of all
    the classes but the `dropped` ones, which would need a teacher and were not audited; the
    `unaudited` ones need none. `unrelated` datasets show none of the classes. `network_error`
    says why only HOG was tried, if the user did not ask for that.
    """

    def __init__(
        self,
        record: Measurements,
        shared: Sequence[ClassSpec],
        options: MergeOptions,
        predictions: Mapping[str, Mapping[Sample, Detections]],
        listed: Sequence[Fix],
        device: str,
    ) -> None:
        self.options, self._predictions = options, predictions
        self._listed, self._device = listed, device
        try:
            self._plan_classes(record, shared)
        except InputError as error:
            raise UnmergeableError(str(error)) from error
        self.network_error: str | None = None
        try:
            self._judge()
        except NetworkError as error:
            if options.features is not None:
                raise
            self.network_error = str(error.__cause__)
            _log.warning("%s; going on as with --features hog", self.network_error)
            self.options = replace(self.options, features=HOG)
            self._judge()
        self.unrelated = [
            name
            for name in sorted(self.plan.unrelated)
            if not has_objects_to_label(name, self.verdicts)
        ]
        with quiet_merge():
            if self.unrelated:
                self.plan.leave_out(self.unrelated)

    def _plan_classes(self, record: Measurements, shared: Sequence[ClassSpec]) -> None:
        named = [spec for spec in record.classes if spec.name != NO_LABEL]
        audited = named if self.options.classes else _audited_classes(record, shared)
        has_nameless = len(named) < len(record.classes)
        if has_nameless:  # Such boxes can be merged as one class only.
            audited = audited[:1] or [ClassSpec(("object",))]
            given = audited
        else:
            given = named if self.options.classes or record.same_classes else []
        self.plan = self.planned(record.datasets, replace(self.options, classes=given))

        others = [spec for spec in named if spec not in audited]
        lacking = {number for _, number in self.plan.to_complete()}
        self.dropped = [it for it in others if has_nameless or self.number(it) in lacking]
        self.unaudited = [spec for spec in others if spec not in self.dropped]
        if self.dropped and not has_nameless:
            given = [spec for spec in named if spec not in self.dropped]
        self.options = replace(self.options, classes=given)
        if others and not has_nameless:
            in_order = [spec for spec in named if spec in audited]
            self.plan = self.planned(record.datasets, replace(self.options, classes=in_order))

    def _judge(self) -> None:
        plan = self.plan
        self.survey = Survey.of_plan(
            plan, self._predictions, features=self.options.features, device=self._device
        )
        gaps = plan.to_complete()
        self.verdicts: dict[Key, Verdict] = self.survey.verdicts(
            [
                (name, number)
                for number in plan.label_map.wanted
                for name, images in plan.label_map.images.items()
                if images[number] or (name, number) in gaps
            ]
        )

    def number(self, spec: ClassSpec) -> int | None:
        return self.plan.label_map.named([spec.name])[0]

    def spec(self, number: int) -> ClassSpec:
        return self.plan.label_map.classes[number]

    def features(self, spec: ClassSpec) -> str:
        """Those of most of a class's teachers. A tie goes to the network, which sees more."""
        if self.options.features:
            return self.options.features
        number = self.number(spec)
        teachers = (it.teacher for key, it in self.verdicts.items() if key[1] == number)
        counts = Counter(teacher.features for teacher in teachers if teacher)
        return max(counts, key=lambda name: (counts[name], name != HOG), default=HOG)

    def cannot_complete(self, key: Key, samples: Sequence[Sample]) -> bool:
        """Whether a merge would stop at these images, which were not searched for the class."""
        verdict = self.verdicts.get(key)
        if verdict is None or not verdict.is_trusted:
            return True
        return self.survey.unpredicted(key, verdict, samples) > 0

    def planned(self, datasets: Sequence[Dataset], options: MergeOptions) -> MergePlan:
        with quiet_merge():
            return MergePlan(datasets, replace(options, out=os.devnull, fixes=None), self._listed)

    def proposals(self, plan: MergePlan, samples: Sequence[Sample]) -> list[Fix]:
        """The boxes that a merge would add to these images, and to those surveyed already."""
        coverages = (it.coverage for it in self.verdicts.values() if it.coverage)
        among = {*samples, *(each.sample for its in coverages for each in its.missing)}
        with quiet_merge():
            return Proposals(plan, self._predictions, survey=self.survey, among=among).fixes


def _audited_classes(record: Measurements, shared: Sequence[ClassSpec]) -> list[ClassSpec]:
    """The shared classes, and the other common ones if all fit. Failing that, the commonest."""
    counts = record.label_map.images.values()
    images = {
        spec: sum(its[number] for its in counts)
        for number, spec in enumerate(record.classes)
        if spec.name != NO_LABEL
    }
    others = sorted((spec for spec in images if spec not in shared), key=lambda it: -images[it])
    common = [spec for spec in others if images[spec] >= _LEAST_IMAGES]
    if shared and len(shared) + len(common) > MOST_DETECTED:
        common = []
    return ([*shared, *common] or others)[:MOST_DETECTED]


@contextmanager
def quiet_merge() -> Iterator[None]:
    """A merge's messages speak of the folder that it writes, and none is written here."""
    loggers = [logging.getLogger(f"dpmbias.{name}") for name in _MERGE_LOGGERS]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
